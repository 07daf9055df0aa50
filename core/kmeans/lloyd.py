"""Lloyd's loop: assign each row to its nearest center, move each center to its rows, repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.arrays import Floats, Indices, Labels, Points
from core.centers import NO_WEIGHTS, distances_to_centers, means, medians, onto_surface
from core.distances.blocks import is_wide
from core.distances.space import Space
from core.distances.tiles import MANHATTAN, SQUARED, Measure
from core.jit import lean_kernel
from core.kmeans.assignment import Assignment
from core.kmeans.narrow import NarrowAssignment
from core.kmeans.wide import WideAssignment

Observer = Callable[[int, Labels, Floats], None]


@dataclass
class Solution:
    """Each label is the row's nearest center. Only data with too few distinct rows leaves a cluster empty."""

    space: Space
    labels: Labels
    centers: Floats
    n_iter: int
    converged: bool

    @cached_property
    def costs(self) -> Floats:
        """Each row's weighted share of the objective."""
        costs = _costs(self.space, self.labels, self.centers)
        return costs if self.space.weights is None else costs * self.space.weights

    @cached_property
    def objective(self) -> float:
        """The sum of squared distances in search coordinates, or of Manhattan distances."""
        return float(self.costs.sum())


def assign(space: Space, centers: Floats) -> Assignment:
    # With many centers, a bound for each pays from fewer features on.
    crowded = space.measure.code == SQUARED and space.n_features >= 12 and len(centers) >= 150
    kind = WideAssignment if crowded or is_wide(space) else NarrowAssignment
    return kind(space, np.array(centers, np.float64))


def lloyd(
    space: Space,
    centers: Floats,
    max_iter: int = 300,
    tol: float = 0.0,
    *,
    mean_centers: bool = False,
    observe: Observer | None = None,
) -> Solution:
    """Run until no label changes, or moving the centers gains less than `tol` of the objective.

    Centers are medians under Manhattan, unless `mean_centers`. `observe` sees each assignment.
    """
    assignment = assign(space, centers)
    use_medians = assignment.power == 1 and not mean_centers
    assignment.update()
    totals = _Totals(assignment)
    least_gain = tol * _squared_error(assignment) if tol else 0.0
    n_iter, stable, converged = 0, False, False
    while not converged and n_iter < max_iter:
        n_iter += 1
        if observe:
            observe(n_iter, assignment.labels, assignment.centers)
        moved_to = totals.medians() if use_medians else totals.means()
        moves = np.empty(len(moved_to))
        manhattan = assignment.power == 1
        gain = _measure_moves(assignment.centers, moved_to, totals.weights, manhattan, space.points, moves)
        assignment.move_to(moved_to, moves)
        stable = not totals.follow(*assignment.update())
        if least_gain and gain <= least_gain:  # the error may have fallen far since it was summed
            least_gain = tol * _squared_error(assignment)
        converged = stable or gain <= least_gain
    centers = assignment.centers
    if totals.refilled:
        centers = totals.medians() if use_medians else totals.means()
    if observe:
        observe(n_iter + 1, assignment.labels, centers)
    return Solution(space, assignment.labels, centers, n_iter, converged)


def _costs(space: Space, labels: Labels, centers: Floats) -> Floats:
    measure = Measure(MANHATTAN if space.measure.code == MANHATTAN else SQUARED)
    return distances_to_centers(Space(space.points, measure=measure), labels, centers)


def _squared_error(assignment: Assignment) -> float:
    """As of each row's last look. Squared, a Manhattan length is about the features times a Euclidean one."""
    space, squares = assignment.space, np.square(assignment.distances, dtype=np.float64)
    total = squares.sum() if space.weights is None else squares @ space.weights
    return float(total / (space.n_features if assignment.power == 1 else 1))


class _Totals:
    """Each cluster's sum and weight, kept by following the rows that change, and never left empty."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._space = assignment, assignment.space
        self._row_weights = NO_WEIGHTS if self._space.weights is None else self._space.weights
        self._recount()
        self.refilled = self._refill()

    def _recount(self) -> None:
        labels, k = self._assignment.labels, len(self._assignment.centers)
        # Later changes are summed about these means, so that no digits are lost to an offset.
        self._anchors, self.weights = means(self._space, labels, k)
        self._sums = np.zeros_like(self._anchors)
        self._sizes = (
            self.weights.astype(np.int64) if self._space.weights is None else np.bincount(labels, minlength=k)
        )
        self._changed = np.ones(k, np.bool_)

    def follow(self, rows: Indices, before: Labels) -> bool:
        """Account for rows that changed cluster. Returns whether any label has changed."""
        if len(rows) > max(len(self._space) // 8, 1000):
            self._recount()
        elif len(rows):
            _transfer(
                self._space.points, self._row_weights, rows, before, self._assignment.labels,
                self._anchors, self._sums, self.weights, self._sizes, self._changed,
            )  # fmt: skip
        self.refilled = self._refill()
        return self.refilled or len(rows) > 0

    def _refill(self) -> bool:
        """Give each empty cluster the worst-served row of a cluster that can spare it."""
        if self._sizes.all():
            return False
        labels = self._assignment.labels
        costs = _costs(self._space, labels, self._assignment.centers)
        refilled = False
        for empty in np.flatnonzero(self._sizes == 0).tolist():
            row = int(np.where(self._sizes[labels] > 1, costs, 0).argmax())
            if costs[row] == 0 or self._sizes[labels[row]] == 1:
                break
            suspects = np.flatnonzero(costs == costs[row])
            costs[suspects[(self._space.points[suspects] == self._space.points[row]).all(axis=1)]] = 0
            self._sizes[labels[row]] -= 1
            self._assignment.force(row, empty)
            refilled = True
        if refilled:
            self._recount()
        return refilled

    def means(self) -> Floats:
        centers = self._assignment.centers.copy()
        _divide(self._anchors, self._sums, self.weights, self._sizes, centers)
        return onto_surface(self._space, centers)

    def medians(self) -> Floats:
        centers, labels = self._assignment.centers.copy(), self._assignment.labels
        stale = self._changed & (self._sizes > 0)
        centers[stale] = medians(self._space, np.where(stale[labels], labels, -1), len(centers))[stale]
        self._changed[:] = False
        return centers


@lean_kernel
def _transfer(
    points: Points,
    row_weights: Floats,
    rows: Indices,
    before: Labels,
    labels: Labels,
    anchors: Floats,
    sums: Floats,
    weights: Floats,
    sizes: Indices,
    changed: np.ndarray,
) -> None:
    for position in range(len(rows)):
        row = rows[position]
        for cluster, sign in ((before[position], -1), (labels[row], 1)):
            weight = sign * (row_weights[row] if len(row_weights) else 1.0)
            for feature in range(points.shape[1]):
                sums[cluster, feature] += weight * (points[row, feature] - anchors[cluster, feature])
            weights[cluster] += weight
            sizes[cluster] += sign
            changed[cluster] = True


@lean_kernel
def _divide(anchors: Floats, sums: Floats, weights: Floats, sizes: Indices, centers: Floats) -> None:
    for cluster in range(len(centers)):
        if sizes[cluster]:
            for feature in range(centers.shape[1]):
                centers[cluster, feature] = (
                    anchors[cluster, feature] + sums[cluster, feature] / weights[cluster]
                )


@lean_kernel
def _measure_moves(
    old: Floats, new: Floats, weights: Floats, manhattan: bool, points: Points, moves: Floats
) -> float:
    """Fill in each center's move, as the kernels see it in the points' dtype. Returns the fall in SSE."""
    gain = 0.0
    for cluster in range(len(old)):
        squares = length = 0.0
        for feature in range(old.shape[1]):
            gap = np.float64(points.dtype.type(new[cluster, feature])) - points.dtype.type(
                old[cluster, feature]
            )
            squares += gap * gap
            length += abs(gap)
        moves[cluster] = length if manhattan else np.sqrt(squares)
        gain += weights[cluster] * squares
    return gain
