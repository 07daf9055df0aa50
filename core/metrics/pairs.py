"""Indices that need the distance between every two rows. One pass, over half the pairs, serves them all."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices
from core.distances.blocks import Targets
from core.distances.space import Space
from core.distances.tiles import HALF, SAME, SQUARED, TILE_ROWS, Measure, expand
from core.jit import lean_kernel, summing_kernel
from core.metrics.names import Undefined, require_two_clusters
from core.metrics.sampling import Sample, in_float32
from core.run import Run
from core.threads import map_ranges, step_for

MOST_CLUSTERS_BETWEEN = 500  # the table of every two clusters is kept up to here
_BLOCK_ROWS, _BLOCK_COLUMNS = 256, 512
_WAVE_CELLS = 1 << 22  # bounds the memory of the pieces that wait to be merged


class _Piece(NamedTuple):
    """Some rows of one cluster. They are measured against themselves and all later rows."""

    cluster: int
    first: int
    last: int


class PairPass:
    """Each row's mean distance to its own cluster and to the nearest other; optionally, the extremes.

    The sample's strata are the clusters. Memory is linear in the rows, however many clusters there are.
    """

    def __init__(self, sample: Sample, extremes: bool, run: Run) -> None:
        self.sample, self.extremes = sample, extremes
        self.weights = sample.space.row_weights
        self.k = k = len(sample.starts) - 1
        self.sizes = sample.starts[1:] - sample.starts[:-1]
        self.totals = self._by_cluster(self.weights)
        self.others = self.totals.repeat(self.sizes) - sample.selves
        self.has_company = self.others > 1e-12 * self.weights
        self.diameters, self.separations = np.zeros(k), np.full(k, np.inf)
        self.between = np.zeros((3, k, k)) if extremes and k <= MOST_CLUSTERS_BETWEEN else None
        """The least, greatest and mean distance from each cluster to each later one."""
        if has_closed_form(sample.space) and not extremes:
            self._from_moments()
        elif sample.is_whole or extremes or not self._sweep_in_float32(run):
            self._sweep(sample.space, run)

    @cached_property
    def row_silhouettes(self) -> Floats:
        require_two_clusters(self.k)
        if not self.has_company.any():
            raise Undefined("every cluster has one row")
        return silhouettes(self.own_sums, self.others * self.has_company, self.nearest_means)

    def silhouette(self) -> float:
        return float(self.row_silhouettes @ self.weights / self.totals.sum())

    def cluster_silhouettes(self) -> Floats:
        return self._by_cluster(self.row_silhouettes * self.weights) / self.totals

    def mean_distances(self) -> Floats:
        """Within each cluster; 0 for one row."""
        pairs = self._by_cluster(self.others * self.weights)
        return self._by_cluster(self.own_sums * self.weights) / np.where(pairs > 0, pairs, 1.0)

    def cohesion(self) -> float:
        return float(self.mean_distances() @ self.totals / self.totals.sum())

    def margin(self) -> float:
        require_two_clusters(self.k)
        return float(self.separations.min())

    def dunn(self) -> float:
        margin, widest = self.margin(), self.diameters.max()
        return float(margin / widest) if widest else np.inf if margin else 0.0

    def _by_cluster(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.sample.starts[:-1])

    def _from_moments(self) -> None:
        """The mean squared distance to a cluster is that to its mean, plus its variance."""
        space = self.sample.space.as_float64()
        # About a row of each cluster, so that copies of one row have a variance of exactly 0.
        anchors = space.points[self.sample.starts[:-1]]
        gaps = space.points - anchors.repeat(self.sizes, axis=0)
        shifts = self._by_cluster(gaps * self.weights[:, None]) / self.totals[:, None]
        gaps -= shifts.repeat(self.sizes, axis=0)
        squares = np.einsum("ij,ij->i", gaps, gaps)
        variances = self._by_cluster(squares * self.weights) / self.totals
        targets, clusters = Targets(space.with_points(anchors + shifts)), np.arange(self.k).repeat(self.sizes)

        def nearest_other(start: int, stop: int) -> Floats:
            block = targets.reduced(space.points[start:stop]) + variances
            block[np.arange(stop - start), clusters[start:stop]] = np.inf
            return np.asarray(block.min(axis=1))

        unit = 0.5 if space.measure.expansion == HALF else 1.0
        self.own_sums = unit * (squares + variances[clusters]) * self.totals[clusters]
        step = max(_BLOCK_ROWS * _BLOCK_COLUMNS // self.k, 32)
        self.nearest_means = unit * np.concatenate(map_ranges(nearest_other, len(space), step))

    def _sweep_in_float32(self, run: Run) -> bool:
        """Twice as fast, and far finer than a sample's own error. False if it lost too many digits."""
        if self.sample.space.points.dtype == np.float32 or (space := in_float32(self.sample.space)) is None:
            return False
        self._sweep(space, run)
        return bool((self.nearest_means > 1e-4 * np.abs(space.points).max(axis=1)).all())

    def _sweep(self, space: Space, run: Run) -> None:
        rows, starts, targets = len(space), self.sample.starts.tolist(), Targets(space)
        self.own_sums, self.nearest_means = np.zeros(rows), np.full(rows, np.inf)
        piece_rows = _BLOCK_ROWS * max(rows // (64 * _BLOCK_ROWS), 1)
        pieces = [
            _Piece(cluster, first, min(first + piece_rows, starts[cluster + 1]))
            for cluster in range(self.k)
            for first in range(starts[cluster], starts[cluster + 1], piece_rows)
        ]
        step = step_for(1, rows * rows * (space.n_features + 4) / (4 * len(pieces)))
        wave_size = max(_WAVE_CELLS // (3 * rows), 8)
        toward = self._blank_columns()
        for wave in (pieces[start : start + wave_size] for start in range(0, len(pieces), wave_size)):

            def measure(start: int, stop: int, wave: list[_Piece] = wave) -> list[Floats]:
                run.progress(1 - (1 - wave[start].first / rows) ** 2)
                return [self._measure(targets, piece) for piece in wave[start:stop]]

            measured = (columns for part in map_ranges(measure, len(wave), step) for columns in part)
            for piece, columns in zip(wave, measured, strict=True):
                toward = columns if piece.first == starts[piece.cluster] else _merged(toward, columns)
                if piece.last == starts[piece.cluster + 1]:
                    self._close(piece.cluster, toward)

    def _blank_columns(self) -> Floats:
        """For each row: the sum of its distances to some cluster, then the greatest and the least."""
        columns = np.zeros((3 if self.extremes else 1, len(self.weights)))
        columns[2:] = np.inf
        return columns

    def _measure(self, targets: Targets, piece: _Piece) -> Floats:
        """Settles what the piece's rows see of later rows, and returns what those see of the piece."""
        space, columns = targets.space, self._blank_columns()
        for first in range(piece.first, piece.last, _BLOCK_ROWS):
            queries = space.points[first : min(first + _BLOCK_ROWS, piece.last)]
            running = np.zeros(len(queries))
            width = _BLOCK_COLUMNS * (_BLOCK_ROWS // len(queries))
            for start in range(first - first % TILE_ROWS, len(space), width):
                block = targets.reduced(queries, start, start + width)
                _fold(
                    space.measure,
                    block,
                    first,
                    start,
                    piece.cluster,
                    self.sample.starts,
                    self.weights,
                    self.totals,
                    running,
                    self.own_sums,
                    self.nearest_means,
                    columns,
                )
        return columns

    def _close(self, cluster: int, toward: Floats) -> None:
        """Take in what all of a cluster's rows were measured against."""
        starts, later = self.sample.starts, slice(cluster + 1, None)
        first, last = starts[cluster], starts[cluster + 1]
        self.own_sums[first:last] += toward[0, first:last]
        nearest_means = self.nearest_means[last:]
        np.minimum(nearest_means, toward[0, last:] / self.totals[cluster], out=nearest_means)
        if not self.extremes:
            return
        greatest = np.maximum.reduceat(toward[1], starts[cluster:-1])
        least = np.minimum.reduceat(toward[2], starts[cluster:-1])[1:]
        self.diameters[cluster] = greatest[0]
        self.separations[cluster] = least.min(initial=self.separations[cluster])
        self.separations[later] = np.minimum(self.separations[later], least)
        if self.between is not None:
            means = self._by_cluster(toward[0] * self.weights) / self.totals / self.totals[cluster]
            self.between[:, cluster, later] = least, greatest[1:], means[later]


def has_closed_form(space: Space) -> bool:
    """Whether the distance is a multiple of the squared Euclidean: cosine, correlation and itself."""
    return space.measure.code == SQUARED and space.measure.expansion in (SAME, HALF)


def silhouettes(own_sums: Floats, others: Floats, nearest_means: Floats) -> Floats:
    """From the summed distance to, and weight of, the rest of each row's cluster. A row alone has 0."""
    own_means = own_sums / np.where(others > 0, others, 1.0)
    larger = np.maximum(own_means, nearest_means)
    counts = (others > 0) & (larger > 0) & (larger < np.inf)
    return np.divide(nearest_means - own_means, larger, out=np.zeros_like(larger), where=counts)


def _merged(columns: Floats, more: Floats) -> Floats:
    for row, combine in enumerate((np.add, np.maximum, np.minimum)[: len(columns)]):
        combine(columns[row], more[row], out=columns[row])
    return columns


@lean_kernel
def _fold(
    measure: Measure,
    block: Array,
    first_row: int,
    first_column: int,
    own_cluster: int,
    starts: Indices,
    weights: Floats,
    totals: Floats,
    running: Floats,
    own_sums: Floats,
    nearest_means: Floats,
    columns: Floats,
) -> None:
    """Add the part of a block above the diagonal to the sums of its rows and of its columns.

    `running` carries a row's sum over a cluster that continues in the next block.
    """
    stop, first_cluster = first_column + block.shape[1], own_cluster
    while starts[first_cluster + 1] <= first_column:
        first_cluster += 1
    for query in range(len(block)):
        row, cluster = first_row + query, first_cluster
        start = max(first_column, row + 1)
        if start > stop:
            continue
        values = block[query][start - first_column :]
        expand(measure, values, len(values))
        if len(columns) > 1:
            _widen(values, columns[1][start:], columns[2][start:])
        while cluster < len(totals):
            end = min(starts[cluster + 1], stop)
            running[query] += _exchange(
                values[: end - start], weights[row], weights[start:], columns[0][start:]
            )
            if starts[cluster + 1] > stop:
                break
            if cluster == own_cluster:
                own_sums[row] += running[query]
            else:
                nearest_means[row] = min(nearest_means[row], running[query] / totals[cluster])
            running[query], values, start, cluster = 0.0, values[end - start :], end, cluster + 1


@summing_kernel
def _exchange(distances: Array, weight: float, weights: Floats, sums: Floats) -> float:
    total = 0.0
    for column in range(len(distances)):
        total += weights[column] * distances[column]
        sums[column] += weight * distances[column]
    return total


@lean_kernel
def _widen(distances: Array, greatest: Floats, least: Floats) -> None:
    for column in range(len(distances)):
        distance = np.float64(distances[column])
        greatest[column] = distance if distance > greatest[column] else greatest[column]
        least[column] = distance if distance < least[column] else least[column]
