"""The distance primitive: one point against a tile of rows.

A tile is features by rows, so that the innermost loop runs over rows and vectorises. Kernels work in
*reduced* distances, which are cheaper and order pairs the same way (a squared Euclidean distance, say).
Compare those freely, but `expand` them before summing or reporting.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from core.arrays import Array, Floats, Points
from core.jit import lean_kernel, summing_kernel

TILE_ROWS = 256  # the most that a tile may hold
EARTH_RADIUS = 6_371_008.8

# How a reduced distance is computed. Up to MINKOWSKI, it never falls when a coordinate moves further
# away, so the nearest point of a box bounds the distance to all that is in it.
SQUARED, MANHATTAN, CHEBYSHEV, MINKOWSKI, JACCARD, GOWER, PRECOMPUTED = range(7)
# How it becomes the true distance.
SAME, ROOT, HALF, ARC = range(4)


class Measure(NamedTuple):
    """A distance, as kernels take it."""

    code: int
    expansion: int = SAME
    p: float = 2.0
    matrix: Floats = np.empty((0, 0))
    """With PRECOMPUTED, a point is its row number in this matrix, and a tile holds column numbers."""


EUCLIDEAN = Measure(SQUARED, ROOT)


def to_tiles(points: Points, width: int = TILE_ROWS) -> Array:
    """Tiles by features by `width` rows. The last row is repeated to fill the last tile."""
    tiles = np.empty((-(-len(points) // width), points.shape[1], width), points.dtype)
    _fill_tiles(points, tiles)
    return tiles


@lean_kernel
def _fill_tiles(points: Points, tiles: Array) -> None:
    width = tiles.shape[2]
    for tile in range(len(tiles)):
        for slot in range(width):
            row = min(tile * width + slot, len(points) - 1)
            for feature in range(points.shape[1]):
                tiles[tile, feature, slot] = points[row, feature]


@lean_kernel
def tile_distances(measure: Measure, point: Array, tile: Array, count: int, out: Array) -> None:
    """Reduced distances from `point` to the first `count` rows of `tile`. All arrays share one dtype."""
    if measure.code == SQUARED:
        tile_squared(point, tile, count, out)
    elif measure.code == MANHATTAN:
        tile_manhattan(point, tile, count, out)
    elif measure.code == CHEBYSHEV:
        _tile_chebyshev(point, tile, count, out)
    elif measure.code == MINKOWSKI:
        _tile_minkowski(measure.p, point, tile, count, out)
    elif measure.code == PRECOMPUTED:
        for row in range(count):
            out[row] = measure.matrix[int(point[0]), int(tile[0, row])]
    else:
        _tile_mismatch(measure.code == JACCARD, point, tile, count, out)


@lean_kernel
def row_distances(measure: Measure, point: Array, tiles: Array, start: int, stop: int, out: Array) -> None:
    """Reduced distances to rows `start` (where a tile begins) up to `stop`, into `out[: stop - start]`."""
    width = tiles.shape[2]
    for first in range(start, stop, width):
        tile_distances(measure, point, tiles[first // width], min(width, stop - first), out[first - start :])


@lean_kernel
def tile_squared(point: Array, tile: Array, count: int, out: Array) -> None:
    """The SQUARED branch. A kernel that needs no other calls it directly, and compiles much sooner."""
    features = len(point)
    if features == 2:
        x, y = point[0], point[1]
        for row in range(count):
            a, b = tile[0, row] - x, tile[1, row] - y
            out[row] = a * a + b * b
        return
    for row in range(count):
        out[row] = 0
    fours = features - features % 4
    for f in range(0, fours, 4):
        x, y, z, w = point[f], point[f + 1], point[f + 2], point[f + 3]
        xs, ys, zs, ws = tile[f], tile[f + 1], tile[f + 2], tile[f + 3]
        for row in range(count):
            a, b, c, d = xs[row] - x, ys[row] - y, zs[row] - z, ws[row] - w
            out[row] = out[row] + a * a + b * b + c * c + d * d
    for f in range(fours, features):
        x, xs = point[f], tile[f]
        for row in range(count):
            a = xs[row] - x
            out[row] += a * a


@lean_kernel
def tile_manhattan(point: Array, tile: Array, count: int, out: Array) -> None:
    for row in range(count):
        out[row] = 0
    fours = len(point) - len(point) % 4
    for f in range(0, fours, 4):
        x, y, z, w = point[f], point[f + 1], point[f + 2], point[f + 3]
        xs, ys, zs, ws = tile[f], tile[f + 1], tile[f + 2], tile[f + 3]
        for row in range(count):
            out[row] = out[row] + abs(xs[row] - x) + abs(ys[row] - y) + abs(zs[row] - z) + abs(ws[row] - w)
    for f in range(fours, len(point)):
        x, xs = point[f], tile[f]
        for row in range(count):
            out[row] += abs(xs[row] - x)


@lean_kernel
def _tile_chebyshev(point: Array, tile: Array, count: int, out: Array) -> None:
    for row in range(count):
        out[row] = 0
    for f in range(len(point)):
        x, xs = point[f], tile[f]
        for row in range(count):
            gap = abs(xs[row] - x)
            out[row] = gap if gap > out[row] else out[row]


@lean_kernel
def _tile_minkowski(p: float, point: Array, tile: Array, count: int, out: Array) -> None:
    # In units of the widest gap, so that no power overflows or vanishes.
    _tile_chebyshev(point, tile, count, out)
    whole_power = int(p) if p <= 64 and p == int(p) else 0
    for row in range(count):
        widest = np.float64(out[row])
        if widest > 0:
            total = 0.0
            for f in range(len(point)):
                share = abs(tile[f, row] - point[f]) / widest
                total += share**whole_power if whole_power else share**p
            out[row] = widest * total ** (1 / p)


@intrinsic  # type: ignore[untyped-decorator]
def _stack_row(typing_context: Any) -> Any:
    def allocate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), TILE_ROWS)

    return numba.types.CPointer(numba.float64)(), allocate


@lean_kernel
def _tile_mismatch(jaccard: bool, point: Array, tile: Array, count: int, out: Array) -> None:
    """The mean gap over the columns that count: those not both 0 (Jaccard), or not blank (Gower).

    Gower's numbers span 1 and its category codes differ by 1 or more, so capping a gap at 1 serves both.
    """
    counted = _stack_row()
    for row in range(count):
        out[row] = 0
        counted[row] = 0
    for f in range(len(point)):
        x, xs = point[f], tile[f]
        least_counted_gap = 1.0 if jaccard and x == 0 else 0.0
        for row in range(count):
            gap = abs(xs[row] - x)
            counts = gap >= least_counted_gap  # false for a blank's NaN
            out[row] += (gap if gap < 1 else 1.0) if counts else 0.0
            counted[row] += 1.0 if counts else 0.0
    for row in range(count):
        out[row] = out[row] / counted[row] if counted[row] > 0 else (0.0 if jaccard else 1.0)


@summing_kernel
def squared_distance(a: Array, b: Array) -> float:
    """Of one pair of rows. It may differ from `tile_squared` in the last bits."""
    total = a.dtype.type(0)
    for feature in range(len(a)):
        gap = a[feature] - b[feature]
        total += gap * gap
    return total  # type: ignore[no-any-return]


@lean_kernel
def expand(measure: Measure, values: Array, count: int) -> None:
    """Turn the first `count` reduced distances into true ones, in place."""
    if measure.expansion == ROOT:
        for i in range(count):
            values[i] = np.sqrt(values[i])
    elif measure.expansion == HALF:
        for i in range(count):
            values[i] *= 0.5
    elif measure.expansion == ARC:
        for i in range(count):
            if values[i] < np.inf:
                values[i] = 2 * EARTH_RADIUS * math.asin(min(np.sqrt(values[i]) / (2 * EARTH_RADIUS), 1.0))


def expanded(measure: Measure, reduced: Array) -> Floats:
    """True distances, as a new array. Infinities stay."""
    values = np.array(reduced, np.float64, order="C")
    expand(measure, values.reshape(-1), values.size)
    return values


def reduced_limit(measure: Measure, distance: float) -> float:
    """The greatest reduced distance whose true one is at most `distance`, to the last bit."""
    if measure.expansion == SAME or distance == np.inf:
        return distance
    # Non-negative doubles are ordered as their bit patterns are.
    within, beyond = 0, int(np.float64(np.inf).view(np.int64))
    while beyond - within > 1:
        middle = (within + beyond) // 2
        if expanded(measure, np.array([middle]).view(np.float64))[0] <= distance:
            within = middle
        else:
            beyond = middle
    return float(np.int64(within).view(np.float64))
