"""Every algorithm. Validation, OpenAPI, the catalogue, the warm-up and the contract test derive from it."""

from core.algorithms.agglomerative import Agglomerative
from core.algorithms.base import Algorithm
from core.algorithms.dbscan import Dbscan
from core.algorithms.density_peaks import DensityPeaks
from core.algorithms.diana import Diana
from core.algorithms.gmeans import GMeans
from core.algorithms.gmm import GaussianMixture
from core.algorithms.hdbscan import Hdbscan
from core.algorithms.isodata import Isodata
from core.algorithms.kernel_kmeans import KernelKMeans
from core.algorithms.kmeans import KMeans
from core.algorithms.kmedoids import KMedoids
from core.algorithms.max_margin import MaxMargin
from core.algorithms.optics import Optics
from core.algorithms.spectral import Spectral

ALGORITHMS: tuple[type[Algorithm], ...] = (
    KMeans,
    KMedoids,
    GaussianMixture,
    Isodata,
    GMeans,
    KernelKMeans,
    MaxMargin,
    Agglomerative,
    Diana,
    Dbscan,
    Optics,
    Hdbscan,
    DensityPeaks,
    Spectral,
)
