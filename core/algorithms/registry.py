"""Every algorithm. Validation, OpenAPI, the catalogue, the warm-up and the contract test derive from it."""

from importlib import import_module
from importlib.util import find_spec

from core.algorithms.base import Algorithm

_PLANNED = {
    "kmeans": "KMeans",
    "kmedoids": "KMedoids",
    "gmm": "GaussianMixture",
    "isodata": "Isodata",
    "gmeans": "GMeans",
    "kernel_kmeans": "KernelKMeans",
    "max_margin": "MaxMargin",
    "agglomerative": "Agglomerative",
    "diana": "Diana",
    "dbscan": "Dbscan",
    "optics": "Optics",
    "hdbscan": "Hdbscan",
    "density_peaks": "DensityPeaks",
    "spectral": "Spectral",
}

ALGORITHMS: tuple[type[Algorithm], ...] = tuple(
    getattr(import_module(f"core.algorithms.{module}"), name)
    for module, name in _PLANNED.items()
    if find_spec(f"core.algorithms.{module}")
)
