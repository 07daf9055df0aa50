"""Covey's own candidates: center-based, mixture, hierarchical, density and graph methods."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from core.algorithms.agglomerative import Agglomerative
from core.algorithms.base import Algorithm, Fit, Shape, TakesK
from core.algorithms.density_peaks import DensityPeaks
from core.algorithms.gmm import GaussianMixture
from core.algorithms.hdbscan import Hdbscan
from core.algorithms.kmeans import KMeans
from core.algorithms.kmedoids import KMedoids
from core.algorithms.spectral import Spectral
from core.arrays import Labels
from core.distances.space import Space
from core.errors import CoveyError
from core.hierarchy.cuts import cut
from core.hierarchy.genie import genie_linkage
from core.labels import cluster_count
from core.neighbours.index import Index
from core.neighbours.spanning import spanning_tree
from core.run import Run
from core.selection.curves import mixture_rank
from core.threads import map_items

_GINIS = (0.1, 0.3, 0.5, 0.7, 1.0)
_MOST_FEATURES: dict[Literal["full", "tied", "diag"], float] = {"full": 40, "tied": 64, "diag": np.inf}
_MOST_MEDOIDS = 12  # in a sweep: each costs a search of its own
_MOST_SECONDS = 600  # on all the rows


class Trial(NamedTuple):
    algorithm: Algorithm
    labels: Labels
    fit_rank: tuple[int, float] | None = None
    """Of a mixture: its collapsed components, then its BIC. Lower is better."""

    @classmethod
    def of(cls, algorithm: Algorithm, fit: Fit) -> "Trial":
        return cls(algorithm, fit.labels, mixture_rank(fit) if hasattr(fit.details, "bic") else None)

    @property
    def k(self) -> int:
        return cluster_count(self.labels)


def usable(algorithm: Algorithm, shape: Shape) -> bool:
    try:
        algorithm.check(shape)
    except CoveyError:
        return False
    return isinstance(algorithm, KMeans) or algorithm.seconds(shape) < _MOST_SECONDS


def center_based(shape: Shape) -> TakesK:
    """The method that is always at hand, under any distance and at any size."""
    if shape.distance in KMeans.about.distances:
        return KMeans()
    return KMedoids() if usable(KMedoids(), shape) else KMedoids(method="clara")


def wide_search(sample: Space, shape: Shape, growth: float, ks: Sequence[int], run: Run) -> list[Trial]:
    """The methods whose many k share their work. The whole has `shape`, and `growth` times the weight."""
    centers = center_based(shape)
    searches = [
        partial(_swept, centers, sample, ks if isinstance(centers, KMeans) else ks[:_MOST_MEDOIDS], run),
        partial(_tree_cuts, sample, shape, ks, run),
        partial(_density_levels, sample, shape, growth, run),
    ]
    if sample.has_coordinates:
        forms = [form for form, most in _MOST_FEATURES.items() if sample.n_features <= most]
        searches += [partial(_mixtures, GaussianMixture(covariance=form), sample, ks, run) for form in forms]
    finished = 0

    def search(trials: partial[Iterator[Trial]]) -> list[Trial]:
        nonlocal finished
        found = list(trials())
        finished += 1
        run.progress(finished / len(searches))
        return found

    return [trial for found in map_items(search, searches) for trial in found if ks[0] <= trial.k <= ks[-1]]


def second_opinions(sample: Space, shape: Shape, k: int, run: Run) -> list[Trial]:
    """The methods that are tried only at the k that leads."""
    methods = [Spectral(k=k), DensityPeaks(k=k), Agglomerative(k=k, linkage="ward")]
    trials = []
    for method in methods:
        if usable(method, shape):
            with suppress(CoveyError):
                trials.append(Trial.of(method, method.fit(sample, run.quiet())))
    return [trial for trial in trials if trial.k == k]


def _swept(method: TakesK, sample: Space, ks: Sequence[int], run: Run) -> Iterator[Trial]:
    for k, fit in zip(ks, method.sweep(sample, run.quiet(), ks), strict=True):
        yield Trial.of(method.having(k=k), fit)


def _mixtures(method: GaussianMixture, sample: Space, ks: Sequence[int], run: Run) -> Iterator[Trial]:
    """In the search coordinates, and only while more components still lower the BIC."""
    best = (np.inf, 0)
    for trial in _swept(method.having(tol=1e-3), Space(sample.points, weights=sample.weights), ks, run):
        yield trial._replace(algorithm=method.having(k=trial.k))
        assert trial.fit_rank
        best = min(best, (trial.fit_rank[1], trial.k))
        if trial.k > 1.3 * best[1] + 4:
            break


def _tree_cuts(sample: Space, shape: Shape, ks: Sequence[int], run: Run) -> Iterator[Trial]:
    if len(sample) > 1 and usable(Agglomerative(linkage="genie"), shape):
        edges = spanning_tree(Index(sample), run.quiet())
        for gini in _GINIS:
            linkage = genie_linkage(edges, gini)
            for k in ks:
                yield Trial(Agglomerative(k=k, linkage="genie", gini=gini), cut(linkage, k))


def _density_levels(sample: Space, shape: Shape, growth: float, run: Run) -> Iterator[Trial]:
    index, total = Index(sample), len(sample)
    for min_samples in (2, 5, 12):
        method = Hdbscan(min_samples=min_samples)
        if growth >= 1 and total > 4 * min_samples and usable(method, shape):
            hierarchy = method.hierarchy(index, run.quiet())
            for size in np.geomspace(max(4, total / 2000), total / 2, 12).astype(int).tolist():
                fit = method.having(min_cluster_size=size).fit_from(*hierarchy, sample, run.quiet())
                yield Trial(method.having(min_cluster_size=min(round(size * growth), 2**31 - 1)), fit.labels)
