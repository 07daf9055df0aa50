"""Indices that need only each cluster's mean and spread. They are Euclidean, and use every row."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Labels
from core.centers import NO_WEIGHTS, distances_to_centers, means
from core.distances.blocks import Targets
from core.distances.space import Space
from core.jit import lean_kernel
from core.metrics.names import Undefined, require_two_clusters
from core.metrics.sampling import as_counts
from core.threads import map_ranges, step_for


class Tally(NamedTuple):
    """By cluster: its rows, their weight, and the weighted sums of a value and of its square."""

    sizes: Floats
    weights: Floats
    sums: Floats
    squares: Floats

    @classmethod
    def of(cls, space: Space, labels: Labels, k: int, values: Floats = NO_WEIGHTS) -> "Tally":
        table = np.zeros((k, 4))
        _tally(labels, NO_WEIGHTS if space.weights is None else space.weights, values, table)
        return cls(*table.T)


class Moments:
    """Each method is the index of its name. Noise and empty clusters are left out."""

    def __init__(self, space: Space, labels: Labels, k: int) -> None:
        self.space, self.labels = Space(space.points, weights=space.weights), labels
        self.all_means, totals = means(self.space, labels, k)
        tally = Tally.of(space, labels, k, distances_to_centers(self.space, labels, self.all_means))
        # Copies of one row have no spread, though rounding may leave their mean a hair away.
        rounding = 1e-15 * (self.all_means - space.points[0])
        has_spread = tally.squares > totals * np.einsum("ij,ij->i", rounding, rounding)
        self.cluster_sse = tally.squares * has_spread
        filled = totals > 0
        self.means, self.totals, self.rows = self.all_means[filled], totals[filled], tally.sizes.sum()
        self.spreads = (tally.sums * has_spread)[filled] / self.totals

    def sse(self) -> float:
        return float(self.cluster_sse.sum())

    def calinski_harabasz(self) -> float:
        k, weights = len(self.means), self.space.weights
        require_two_clusters(k)
        rows = self.rows if weights is None else as_counts(weights)[self.labels >= 0].sum()
        if rows <= k:
            raise Undefined("every cluster has one row")
        between, within = float(np.vdot(self._offsets, self._offsets)), self.sse()
        return float(between / within * (rows - k) / (k - 1)) if within else np.inf if between else 0.0

    def davies_bouldin(self) -> float:
        k = len(self.means)
        require_two_clusters(k)
        if self.totals.sum() == self.rows == k:
            raise Undefined("every cluster has one row")
        targets = Targets(Space(self.means))

        def worst_ratios(start: int, stop: int) -> float:
            gaps = np.sqrt(targets.reduced(self.means[start:stop]))
            gaps.reshape(-1)[start :: k + 1] = np.inf
            if not gaps.all():
                return np.inf
            return float(((self.spreads[start:stop, None] + self.spreads) / gaps).max(axis=1).sum())

        return sum(map_ranges(worst_ratios, k, 64)) / k

    def scatter_trace(self) -> float:
        scales, variances, axes = self._within
        return float((((self._offsets / scales) @ axes) ** 2 / variances).sum())

    def scatter_log_det(self) -> float:
        scales, variances, _ = self._within
        return float(np.log(variances).sum() + 2 * np.log(scales).sum())

    @cached_property
    def _offsets(self) -> Floats:
        """The means about the grand mean, scaled so that `offsets.T @ offsets` is the scatter between."""
        shifted = self.means - self.means[0]
        return np.asarray(
            (shifted - self.totals @ shifted / self.totals.sum()) * np.sqrt(self.totals)[:, None]
        )

    @cached_property
    def _within(self) -> tuple[Floats, Floats, Floats]:
        """The scatter within clusters: each column's scale, and the eigenpairs of the correlations."""
        space, features = self.space, self.space.n_features

        def scatter(start: int, stop: int) -> Floats:
            rows = start + np.flatnonzero(self.labels[start:stop] >= 0)
            gaps = space.points[rows] - self.all_means[self.labels[rows]]
            if space.weights is not None:
                gaps *= np.sqrt(space.weights[rows, None])
            return np.asarray(gaps.T @ gaps)

        if self.rows - len(self.means) >= features and self.sse() > 0:
            step = max(step_for(len(space), features**2), len(space) // 32)
            within = np.sum(map_ranges(scatter, len(space), step), axis=0)
            scales = np.sqrt(within.diagonal())
            if scales.all():
                variances, axes = np.linalg.eigh(within / scales / scales[:, None])
                if variances[0] > 1e-12:
                    return scales, variances, axes
        raise Undefined(
            "the scatter within clusters is singular: a feature is constant within them or follows from "
            "the others, or there are too few rows"
        )


@lean_kernel
def _tally(labels: Labels, weights: Floats, values: Floats, table: Floats) -> None:
    for row in range(len(labels)):
        if labels[row] >= 0:
            weight = weights[row] if len(weights) else 1.0
            value = values[row] if len(values) else 0.0
            sums = table[labels[row]]
            sums[0] += 1.0
            sums[1] += weight
            sums[2] += weight * value
            sums[3] += weight * value * value
