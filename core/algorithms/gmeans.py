"""G-means: k-means that splits each cluster until it looks Gaussian."""

import math
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import log_ndtr

from core.algorithms.base import IDENTITY, About, Algorithm, Count, Fit, Frame, Shape
from core.algorithms.kmeans import KMeans
from core.arrays import Floats, Indices, Labels
from core.centers import means
from core.distances.blocks import pairwise
from core.distances.names import FLAT_DISTANCES
from core.distances.space import Space
from core.kmeans.lloyd import Solution, lloyd
from core.labels import canonical, group_rows
from core.metrics.sampling import counted
from core.run import Run
from core.schema import Output
from core.threads import map_items

_LEAST_TESTED = 8  # the test means nothing on fewer rows
_MANY_FEATURES, _ROWS_PER_FEATURE = 10, 100  # where a split must also hold on rows that did not shape it
_POWER_STEPS = 8
_TOL = 1e-4


class GMeansSplit(Output):
    """A cluster that failed the test, and became two."""

    round: int
    size: int
    statistic: float
    """Anderson-Darling, corrected for the sample's size."""


class GMeansDetails(Output):
    splits: list[GMeansSplit]
    critical_value: float
    """The statistic that `alpha` stands for."""
    n_merges: int
    """Neighbours rejoined at the end because together they pass the test. The paper has no such step."""


class _Test(NamedTuple):
    statistic: float
    children: Floats


class GMeans(Algorithm):
    """Finds the number of clusters by testing each for normality along the line that would split it."""

    about = About(
        use_when="An unknown number of roughly Gaussian clusters.",
        cost="A run of k-means for each doubling of the clusters. Memory linear in the rows.",
        paper="Hamerly and Elkan, Learning the k in k-means (2003)",
        details=GMeansDetails,
        distances=FLAT_DISTANCES,
        weights=True,
    )

    name: Literal["gmeans"] = "gmeans"
    alpha: float = Field(1e-4, ge=1e-100, le=0.5)
    """The chance of splitting a cluster that is Gaussian. A lower one gives fewer clusters."""
    max_k: Count = 200

    def memory(self, shape: Shape) -> float:
        return 3 * 8 * shape.n_rows * (shape.n_features + 5) + self._largest_kmeans(shape).memory(shape)

    def seconds(self, shape: Shape) -> float:
        return 0.01 + shape.n_rows * (shape.n_features + 10) * 1e-7

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        space = counted(space)
        critical, labels = critical_value(self.alpha), np.zeros(len(space), np.int32)
        centers = means(space, labels, 1)[0]
        splits: list[GMeansSplit] = []
        number = 0
        while True:
            number += 1
            members = _members(labels, len(centers))
            tests = map_items(lambda rows: _test(space.take(rows), critical), members)
            worst_first = sorted(range(len(tests)), key=lambda cluster: -tests[cluster].statistic)
            failed = [cluster for cluster in worst_first if tests[cluster].statistic > critical]
            chosen = failed[: self.max_k - len(centers)]
            if not chosen:
                break
            splits += [
                GMeansSplit(round=number, size=len(members[cluster]), statistic=tests[cluster].statistic)
                for cluster in chosen
            ]
            children = [tests[cluster].children for cluster in chosen]
            solution = lloyd(space, np.vstack([np.delete(centers, chosen, axis=0), *children]), tol=_TOL)
            labels, centers = solution.labels, solution.centers
            run.progress(0.8 * number / (number + 3))
        if failed:
            message = (
                f"At max_k, {self.max_k}, some clusters still do not look Gaussian. Raise it, or try hdbscan."
            )
            run.warn("k_at_edge", message)
        solution, count = lloyd(space, centers, tol=_TOL), len(centers)
        while not failed and (joined := _rejoined(solution, critical)) is not None:
            solution = lloyd(space, joined, tol=_TOL)
        labels, order = canonical(solution.labels)
        details = GMeansDetails(splits=splits, critical_value=critical, n_merges=count - len(order))
        return Fit(self, labels, solution.centers[order], details=details, rule="center")

    def _largest_kmeans(self, shape: Shape) -> KMeans:
        return KMeans(k=max(min(self.max_k, shape.n_rows // 4), 1))


def critical_value(alpha: float) -> float:
    """The inverse of D'Agostino and Stephens's (1986) approximations to the test's p-value."""
    constant, linear, square = (1.2937, -5.709, 0.0186) if alpha < 0.119 else (0.9177, -4.279, -1.38)
    return (-linear - math.sqrt(linear**2 - 4 * square * (constant - math.log(alpha)))) / (2 * square)


def anderson_darling(values: Floats, weights: Floats | None = None) -> float:
    """Against the normal distribution of the values' own mean and variance, with weights as repeats."""
    if weights is None:
        values, weights = np.sort(values), np.ones(len(values))
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    total = float(weights.sum())
    gaps = values - weights @ values / total
    if total < _LEAST_TESTED or values[0] == values[-1]:
        return 0.0
    scores = gaps / math.sqrt(weights @ np.square(gaps) / (total - 1))
    # The farther tail keeps its digits, and gives the nearer one.
    farther = log_ndtr(-np.abs(scores))
    nearer = np.log1p(-np.exp(farther))
    below, above = np.where(scores < 0, farther, nearer), np.where(scores < 0, nearer, farther)
    ranks = (2 * np.cumsum(weights) - weights) / total
    statistic = -total - float(weights @ (ranks * below + (2 - ranks) * above))
    return statistic * (1 + 4 / total - 25 / total**2)


def _members(labels: Labels, k: int) -> list[Indices]:
    rows, starts = group_rows(labels, k)
    return np.split(rows, starts[1:-1])


def _test(cluster: Space, critical: float) -> _Test:
    """Split in two by k-means, and test along the line between the halves."""
    if cluster.row_weights.sum() < _LEAST_TESTED or cluster.distinct_rows(2) < 2:
        return _Test(0.0, np.empty(0))
    children = _bisect(cluster)
    statistic = anderson_darling(_along(children, cluster), cluster.weights)
    features = cluster.n_features
    if statistic > critical and features >= _MANY_FEATURES and len(cluster) < _ROWS_PER_FEATURE * features:
        statistic = min(statistic, _held_out_statistic(cluster))
    return _Test(statistic, children)


def _held_out_statistic(cluster: Space) -> float:
    """With few rows to a feature, k-means finds a gap in any data. A real one shows in other rows too."""
    order = np.random.default_rng(0).permutation(len(cluster))
    halves = [cluster.take(order[parity::2]) for parity in (0, 1)]
    if min(half.distinct_rows(2) for half in halves) < 2:
        return np.inf
    first, second = map(_bisect, halves)
    if (first[1] - first[0]) @ (second[1] - second[0]) < 0:
        second = second[::-1]
    values = [_along(second, halves[0]), _along(first, halves[1])]
    weights = [half.row_weights for half in halves]
    return max(
        *map(anderson_darling, values, weights), anderson_darling(*map(np.concatenate, (values, weights)))
    )


def _bisect(cluster: Space) -> Floats:
    """Two centers, by k-means from either side of the main axis."""
    weights, center = cluster.row_weights, means(cluster, np.zeros(len(cluster), np.int32), 1)[0][0]
    gaps = cluster.points - center
    axis = _unit(gaps[np.einsum("ij,ij->i", gaps, gaps).argmax()])
    for _ in range(_POWER_STEPS):
        axis = _unit((weights * (gaps @ axis)) @ gaps)
    shift = axis * math.sqrt(2 / math.pi * (weights @ np.square(gaps @ axis)) / weights.sum())
    return lloyd(cluster, np.array([center - shift, center + shift]), 30, _TOL).centers


def _along(pair: Floats, rows: Space) -> Floats:
    """Where the rows lie on the line through a pair of centers."""
    return np.asarray((rows.points - pair.mean(axis=0)) @ _unit(pair[1] - pair[0]))


def _unit(vector: Floats) -> Floats:
    scaled = vector / np.abs(vector).max()
    return np.asarray(scaled / np.linalg.norm(scaled))


def _rejoined(solution: Solution, critical: float) -> Floats | None:
    """The centers after joining each two mutually nearest clusters whose union passes the test, if any does.

    An early split may cut through a Gaussian, and nothing in the published algorithm mends that.
    """
    space, labels, centers = solution.space, solution.labels, solution.centers
    k, members = len(centers), _members(labels, len(centers))
    closest = (pairwise(Space(centers)) + np.diag(np.full(k, np.inf))).argmin(axis=1)
    pairs = [
        (first, int(second))
        for first, second in enumerate(closest)
        if first < second and closest[second] == first
    ]

    def passes(pair: tuple[int, int]) -> bool:
        union = space.take(np.concatenate([members[cluster] for cluster in pair]))
        if union.row_weights.sum() < _LEAST_TESTED:
            return False
        between = anderson_darling(_along(centers[list(pair)], union), union.weights)
        return between <= critical and _test(union, critical).statistic <= critical

    joined = np.arange(k, dtype=np.int32)
    for (first, second), passed in zip(pairs, map_items(passes, pairs), strict=True):
        if passed:
            joined[second] = first
    joined_centers, sizes = means(space, joined[labels], k)
    return None if sizes.all() else joined_centers[sizes > 0]
