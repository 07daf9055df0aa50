"""Assignment with many features: a lower bound for each row and center (Elkan, 2003).

Bounds come wholesale from a float32 matrix product, less its rounding error. They only rule centers out:
every center still in doubt is measured directly, so the labels are as exact as the data.
"""

import numpy as np

from core.arrays import Array, Floats, Indices, Labels, Points
from core.distances.space import Space
from core.distances.tiles import squared_distance
from core.jit import inlined, lean_kernel, summing_kernel
from core.kmeans.assignment import Assignment
from core.neighbours.lanes import as_int64
from core.threads import step_for

_BATCH_ROWS = 512
_SAFETY = 1 + 1e-6  # covers the rounding of a float32 bound


def table_bytes(n_rows: int, k: int, data_bytes: int) -> int:
    """The size of the table of bounds, or 0 where it would be too large, and each look starts afresh."""
    return 4 * n_rows * k if 4 * n_rows * k <= max(3 * data_bytes, 1 << 28) else 0


class WideAssignment(Assignment):
    def __init__(self, space: Space, centers: Floats) -> None:
        step = max(step_for(len(space), space.n_features), min(len(space) // 16, 1 << 15))
        super().__init__(space, centers, step)
        # Bounds are kept about this origin and in this unit, which suit float32 whatever the data's scale.
        self._origin = centers.mean(axis=0).astype(space.points.dtype)
        self._scale = 1 / (float(np.abs(space.points[:: len(space) // 64 + 1] - self._origin).max()) or 1.0)
        has_table = table_bytes(len(space), len(centers), space.points.nbytes) > 0
        # A bound is stored plus its center's journey so far, so that a move need not touch the table.
        self._table = np.empty((len(space) if has_table else 0, len(centers)), np.float32)
        self._journeys = np.zeros(len(centers))
        self.move_to(centers, self._journeys)

    def move_to(self, centers: Floats, moves: Floats) -> None:
        self.centers = centers
        self._spent += moves + moves.max()
        self._journeys = self._journeys + moves * self._scale
        self._stored_journeys = self._journeys.astype(np.float32)
        self._read_journeys = (self._journeys * _SAFETY).astype(np.float32)
        rounded = centers.astype(self._origin.dtype, copy=False)
        self._centred = ((rounded - self._origin) * self._scale).astype(np.float32, copy=False)
        self._norms = np.einsum("ij,ij->i", self._centred, self._centred)

    def _look_at(self, rows: Indices, centers: Points, stretch: int) -> None:
        points, table, k = self.space.points, self._table, len(centers)
        doubtful = np.empty(k, np.int64)

        def settle(batch: Indices, bounds: Array, most_doubts: int, left: Indices) -> int:
            return _settle(
                points, centers, batch, bounds, len(table) > 0, self._read_journeys, self._scale, most_doubts,
                self._spent, self._rounding, self.labels, self.distances, self._due, doubtful, left,
            )  # fmt: skip

        left = np.empty_like(rows)
        if len(table) and not self._look_at_all:
            rows = left[: settle(rows, table, 2 + k // 6, left)]
        centred = np.empty((min(len(rows), _BATCH_ROWS), points.shape[1]), np.float32)
        norms = np.empty(len(centred), np.float32)
        error = np.float32(2e-7 * (8 + np.sqrt(points.shape[1])))
        for first in range(0, len(rows), _BATCH_ROWS):
            batch = rows[first : first + _BATCH_ROWS]
            _centre_rows(points, batch, self._origin, self._origin.dtype.type(self._scale), centred, norms)
            products = centred[: len(batch)] @ self._centred.T
            bounds = table if len(table) else products
            _products_to_bounds(
                products, norms, self._norms, error, self._stored_journeys, batch, len(table) > 0, bounds
            )
            settle(batch, bounds, k, left[:0])


@summing_kernel
def _centre_rows(
    points: Points, rows: Indices, origin: Array, scale: float, out: Array, norms: Array
) -> None:
    for position in range(len(rows)):
        point, centred, norm = points[rows[position]], out[position], np.float32(0)
        for feature in range(len(point)):
            centred[feature] = (point[feature] - origin[feature]) * scale
            norm += centred[feature] * centred[feature]
        norms[position] = norm


@lean_kernel
def _products_to_bounds(
    products: Array,
    norms: Array,
    center_norms: Array,
    error: np.float32,
    journeys: Array,
    rows: Indices,
    by_row: bool,
    table: Array,
) -> None:
    trusted, zero, huge = np.float32(1) - error, np.float32(0), np.float32(1e37)
    for position in range(len(rows)):
        values, norm = products[position], norms[position]
        for center in range(len(values)):
            square = trusted * (norm + center_norms[center]) - (values[center] + values[center])
            values[center] = np.sqrt(square if (square > zero) & (square < huge) else zero) + journeys[center]
        if by_row:
            bounds = table[rows[position]]
            for center in range(len(values)):
                bounds[center] = values[center]


@lean_kernel
def _least_bound(bounds: Array, journeys: Array) -> np.float32:
    # As integers: non-negative floats order as their bits do, and an integer minimum vectorises.
    least = np.int32(0x7F800000)
    for center in range(len(bounds)):
        bits = np.float32(bounds[center] - journeys[center]).view(np.int32)
        least = np.int32(min(least, bits))
    return np.int32(max(least, np.int32(0))).view(np.float32)


@lean_kernel
def _most_promising(bounds: Array, journeys: Array) -> int:
    """A center whose bound is about the least: its number rides in the lowest bits."""
    mask = np.int32(1)
    while mask < len(bounds):
        mask = np.int32(2 * mask + 1)
    least = np.int32(0x7FFFFFFF)
    for center in range(len(bounds)):
        bits = np.float32(bounds[center] - journeys[center]).view(np.int32)
        least = np.int32(min(least, np.int32(bits & ~mask | center)))
    return int(least & mask)


@lean_kernel
def _settle(
    points: Points,
    centers: Points,
    rows: Indices,
    table: Array,
    by_row: bool,
    journeys: Array,
    scale: float,
    most_doubts: int,
    spent: Floats,
    rounding: float,
    labels: Labels,
    distances: Array,
    due: Floats,
    doubtful: Indices,
    left: Indices,
) -> int:
    """Label each row that has at most `most_doubts` centers in doubt. The others go in `left`."""
    k, left_count = len(centers), 0
    for position in range(len(rows)):
        row = rows[position]
        point, bounds, label = points[row], table[row if by_row else position], as_int64(labels[row])
        best = np.sqrt(squared_distance(point, centers[label]))
        bounds[label] = np.inf
        least = _least_bound(bounds, journeys)
        if least < best * scale * _SAFETY:
            # The most promising center goes first: it usually rules out the rest.
            doubtful[0] = _most_promising(bounds, journeys)
            label, best = _challenge(point, centers, doubtful[:1], label, best, bounds, journeys, scale)
            least = _least_bound(bounds, journeys)
        if least < best * scale * _SAFETY:
            doubts, limit = 0, np.float32(best * scale * _SAFETY)
            for center in range(k):
                if bounds[center] - journeys[center] < limit:
                    doubtful[doubts] = center
                    doubts += 1
            if doubts > most_doubts:
                labels[row], left[left_count] = label, row
                left_count += 1
                continue
            label, best = _challenge(point, centers, doubtful[:doubts], label, best, bounds, journeys, scale)
            least = _least_bound(bounds, journeys)
        labels[row], distances[row] = label, best
        due[row] = spent[label] + (least / (scale * _SAFETY) * (1 - rounding) - best)
    return left_count


@inlined
def _challenge(
    point: Array,
    centers: Points,
    rivals: Indices,
    label: int,
    best: float,
    bounds: Array,
    journeys: Array,
    scale: float,
) -> tuple[int, float]:
    """The nearest of the rivals and the present center, and its distance. Its own bound becomes infinite."""
    for center in rivals:
        if bounds[center] - journeys[center] < best * scale * _SAFETY:
            distance, loser = np.sqrt(squared_distance(point, centers[center])), center
            if distance < best:
                best, distance, label, loser = distance, best, center, label
            bounds[loser] = (distance * scale + journeys[loser] / _SAFETY) / _SAFETY
    bounds[label] = np.inf
    return label, best
