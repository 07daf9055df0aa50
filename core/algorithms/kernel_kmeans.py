"""k-means in the space of a kernel."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Count, Fit, Frame, Shape, TakesK
from core.algorithms.kmeans import KMeans
from core.arrays import Floats, Indices, Labels
from core.centers import means
from core.distances.names import FLAT_DISTANCES, SPHERICAL_DISTANCES
from core.distances.space import Space
from core.errors import CoveyError
from core.jit import inlined, lean_kernel
from core.kmeans.lloyd import lloyd
from core.labels import canonical, cluster_count
from core.run import Run
from core.schema import Output
from core.seeding import seed_rows
from core.similarity.features import (
    Features,
    Kernel,
    KernelName,
    default_gamma,
    feature_type,
    principal_axes,
    sample_rows,
    warn_if_fewer,
)
from core.threads import map_items

EXACT_ROWS = 4000  # the most for which the whole kernel matrix is made
_SPECTRAL_STARTS = 5
_MAX_PASSES = 300
_LEAST_SPREAD = 1e-12  # of the mean squared length: below it, rounding drowns a polynomial's differences


class KernelKMeansDetails(Output):
    objective: float
    """The summed squared distance, in the kernel's space, from each row to its cluster's mean."""
    sample_size: int | None = None
    """The rows that the search ran on, where that was not all of them."""
    rank: int | None = None
    """Of the approximation that stood in for the kernel matrix, if one did."""
    approximation_error: float | None = None
    """The share of the kernel matrix's trace that the approximation leaves out."""


class KernelKMeans(TakesK):
    """k-means after a kernel's implicit change of coordinates, so that boundaries may curve."""

    about = About(
        use_when="Clusters that no straight boundary parts, such as a ring around a core; your own kernel.",
        cost="Time and memory rows squared up to 4,000 rows; past that, linear, by a low-rank approximation.",
        paper="Dhillon, Guan and Kulis, Kernel k-means, spectral clustering and normalized cuts (2004)",
        details=KernelKMeansDetails,
        distances=(*FLAT_DISTANCES, *SPHERICAL_DISTANCES),
        weights=True,
        examples=({"k": 3}, {"k": 3, "kernel": "polynomial"}),
    )

    name: Literal["kernel_kmeans"] = "kernel_kmeans"
    kernel: KernelName = "rbf"
    """`rbf` is exp(-gamma |x - y|^2) and `polynomial` is (gamma x.y + coef0)^degree. With `precomputed`,
    the data is the kernel matrix."""
    gamma: float | None = Field(None, gt=0)
    """Omitted: 3 over the total variance for `rbf`, 1 over the mean squared length for `polynomial`."""
    degree: Annotated[Count, Field(le=20)] | None = None
    """Of the polynomial. Omitted: 3."""
    coef0: float | None = None
    """Of the polynomial. Omitted: 1."""
    n_init: Annotated[Count, Field(le=1000)] = 10
    """Starts to try; the lowest objective wins."""

    def takes_similarities(self) -> bool:
        return self.kernel == "precomputed"

    def check(self, shape: Shape) -> None:
        if shape.distance == "precomputed" and self.kernel != "precomputed":
            self.refuse("A kernel is not a matrix of distances: set kernel to precomputed, or use kmedoids.")
        super().check(Shape(shape.n_rows, shape.n_features) if self.kernel == "precomputed" else shape)
        if self.kernel != "polynomial":
            self.refuse_unused(dict.fromkeys(("degree", "coef0"), "it belongs to the polynomial kernel"))
        if self.kernel in ("linear", "precomputed"):
            self.refuse_unused({"gamma": "it belongs to the rbf and polynomial kernels"})

    def memory(self, shape: Shape) -> float:
        k = self.largest_k
        searched, rank = self._searched_rows(shape.n_rows, k), self._rank(shape)
        features = Shape(shape.n_rows, rank, itemsize=feature_type(self.kernel).itemsize)
        search = 8 * searched * (3 * rank + 4 * k + (0 if self.kernel == "precomputed" else searched))
        return search + 2 * shape.data_bytes + features.data_bytes + KMeans(k=k).memory(features)

    def leaner(self, shape: Shape) -> str:
        return "a smaller k, spectral with its knn graph, or kmeans"

    def seconds(self, shape: Shape) -> float:
        k = self.largest_k
        searched, rank = self._searched_rows(shape.n_rows, k), self._rank(shape)
        search = searched**2 * 5e-9 + self.n_init * searched * (searched * 1e-9 + k * rank * 1e-9)
        return 0.01 + search + shape.n_rows * rank * (2e-8 + 2e-10 * k)

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        return next(self._fits(space, run, [self.fixed_k]))

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        return self._fits(space, run.quiet(), ks)

    def _fits(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        resolved = self._resolved(space)
        if self.kernel == "linear":
            # Its objective does not depend on the origin, but its rounding does.
            space = Space(space.points - space.points.mean(axis=0), weights=space.weights)
        kernel = Kernel(self.kernel, resolved.gamma or 1.0, resolved.degree or 1, resolved.coef0 or 0.0)
        search = _Search(kernel, space, self._searched_rows(len(space), ks[-1]), _landmarks(ks[-1]), run)
        for k in ks:
            labels, details = search.best(k, self.n_init, run)
            labels = canonical(labels)[0]
            warn_if_fewer(cluster_count(labels), k, run)
            yield Fit(resolved.having(k=k), labels, details=details)

    def _rank(self, shape: Shape) -> int:
        return shape.n_features if self.kernel == "linear" else _landmarks(self.largest_k)

    def _searched_rows(self, n_rows: int, k: int) -> int:
        return n_rows if self.kernel == "precomputed" else min(n_rows, max(EXACT_ROWS, 2 * k))

    def _resolved(self, space: Space) -> Self:
        if self.kernel == "rbf":
            return self.having(gamma=self.gamma or default_gamma(space))
        if self.kernel == "polynomial":
            mean_square = float(np.average(Kernel("linear").diagonal(space), weights=space.weights)) or 1.0
            _require_visible_spread(space, mean_square)
            coef0 = 1.0 if self.coef0 is None else self.coef0
            return self.having(gamma=self.gamma or 1 / mean_square, degree=self.degree or 3, coef0=coef0)
        return self


def _landmarks(k: int) -> int:
    return min(max(256, 2 * k), 1024)


def _require_visible_spread(space: Space, mean_square: float) -> None:
    if 0 < np.var(space.points - space.points[0], axis=0).sum() < _LEAST_SPREAD * mean_square:
        detail = (
            "The rows lie too far from the origin for the polynomial kernel to tell them apart. "
            "Set preprocess.scale to standard, or use the rbf kernel."
        )
        raise CoveyError("invalid_data", detail, "/algorithm/kernel")


class _Search:
    """Starts come from low-rank features, and are finished on the exact kernel matrix.

    If that is only a sample's, Lloyd's passes over the features carry the best start to all rows.
    """

    def __init__(self, kernel: Kernel, space: Space, n_searched: int, n_landmarks: int, run: Run) -> None:
        self.features = Features.of(kernel, space, n_landmarks, run.rng(0))
        self.is_approximate = kernel.name != "linear"
        self.everything = Space(self.features.coordinates, weights=space.weights)
        rows = sample_rows(len(space), n_searched, run.rng(1))
        self.searched = self.everything.take(rows)
        is_given = kernel.name == "precomputed"
        self.matrix = (
            space.measure.matrix if is_given else kernel.matrix(space.take(rows), np.arange(len(rows)))
        )
        centred = self.searched.points - self.searched.points.mean(axis=0, dtype=np.float64)
        self.components = centred @ principal_axes(centred)[1]
        run.progress(0.3)

    def best(self, k: int, n_init: int, run: Run) -> tuple[Labels, KernelKMeansDetails]:
        def attempt(start: int) -> tuple[float, Labels]:
            labels = self._start(k, start, run.rng(2, start))
            run.progress(0.3 + 0.5 * start / n_init)
            return self._finish(labels, k), labels

        objective, labels = min(map_items(attempt, range(n_init)), key=lambda outcome: outcome[0])
        if len(self.searched) == len(self.everything):
            return labels, KernelKMeansDetails(objective=objective)
        solution = lloyd(self.everything, means(self.searched, labels, k)[0], _MAX_PASSES, 1e-4)
        objective = solution.objective + float(self.features.missed @ self.everything.row_weights)
        details = KernelKMeansDetails(objective=objective, sample_size=len(self.searched))
        if self.is_approximate:
            self.features.report(run, EXACT_ROWS)
            details.rank, details.approximation_error = self.features.rank, self.features.error
        return solution.labels, details

    def _start(self, k: int, start: int, rng: np.random.Generator) -> Labels:
        """The first starts cluster k - 1 leading components, the relaxed optimum, and then later ones.

        Seeds alone seldom find a ring: its mean is near none of its rows.
        """
        first = start if start < min(_SPECTRAL_STARTS, self.components.shape[1]) else None
        columns = slice(4 * k + 24) if first is None else slice(first, first + max(k - 1, 1))
        space = Space(np.ascontiguousarray(self.components[:, columns]), weights=self.searched.weights)
        return lloyd(space, space.points[seed_rows(space, k, "kmeans++", rng)], 20, 1e-3).labels

    def _finish(self, labels: Labels, k: int) -> float:
        sums, (totals, inner) = np.zeros((k, len(labels))), np.zeros((2, k))
        weights = self.searched.row_weights
        _move_rows(self.matrix, weights, labels, np.bincount(labels, minlength=k), sums, totals, inner)
        return float(np.diag(self.matrix) @ weights - (inner / totals).sum())


@lean_kernel
def _move_rows(
    matrix: Floats,
    weights: Floats,
    labels: Labels,
    sizes: Indices,
    sums: Floats,
    totals: Floats,
    inner: Floats,
) -> None:
    """Hartigan's method: move any row whose move lowers the objective. It ends for an indefinite kernel too.

    Of each cluster, `totals` is its weight, `sums` its weighted rows of the kernel added up, and `inner`
    the weighted sum of the kernel over its pairs.
    """
    for row in range(len(labels)):
        _add_row(matrix, row, weights[row], labels[row], sums, totals, inner)
    for _ in range(_MAX_PASSES):
        moves = 0
        for row in range(len(labels)):
            own, weight = labels[row], weights[row]
            if sizes[own] == 1:
                continue
            saving = -_added_cost(matrix[row, row], -weight, sums[own, row], totals[own], inner[own])
            best, least = own, saving - 1e-12 * weight * abs(matrix[row, row])
            for other in range(len(sizes)):
                cost = -np.inf
                if sizes[other]:
                    cost = _added_cost(
                        matrix[row, row], weight, sums[other, row], totals[other], inner[other]
                    )
                if other != own and cost < least:
                    best, least = other, cost
            if best != own:
                _add_row(matrix, row, -weight, own, sums, totals, inner)
                _add_row(matrix, row, weight, best, sums, totals, inner)
                labels[row], sizes[own], sizes[best] = best, sizes[own] - 1, sizes[best] + 1
                moves += 1
        if moves == 0:
            return


@inlined
def _added_cost(own_product: float, weight: float, summed: float, total: float, inner: float) -> float:
    """The rise in the objective when a row joins a cluster, or with a negative weight, leaves it."""
    return weight * total / (total + weight) * (own_product - 2 * summed / total + inner / total**2)


@inlined
def _add_row(
    matrix: Floats, row: int, weight: float, cluster: int, sums: Floats, totals: Floats, inner: Floats
) -> None:
    inner[cluster] += weight * (2 * sums[cluster, row] + weight * matrix[row, row])
    totals[cluster] += weight
    cluster_sums, values = sums[cluster], matrix[row]
    for column in range(len(values)):
        cluster_sums[column] += weight * values[column]
