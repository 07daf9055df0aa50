"""Distances between sets of points, a block at a time."""

import numpy as np

from core.arrays import Array, Floats, Labels, Points
from core.distances.space import Space
from core.distances.tiles import (
    SQUARED,
    TILE_ROWS,
    Measure,
    expanded,
    row_distances,
    squared_distance,
    tile_distances,
    to_tiles,
)
from core.jit import lean_kernel
from core.threads import map_ranges, step_for

WIDE_FEATURES = 32  # from here on, a matrix product beats the tile kernel
_BLOCK_CELLS = 1 << 17  # a block of distances stays in the processor's cache


def is_wide(space: Space) -> bool:
    return space.measure.code == SQUARED and space.n_features >= WIDE_FEATURES


class Targets:
    """The rows of a space, laid out to be measured against many times. Safe to share between threads."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._wide = is_wide(space)
        if self._wide:
            # Centred, or the product would lose the differences to a large offset.
            self._origin = space.points.mean(axis=0, dtype=np.float64).astype(space.points.dtype)
            self._centred = space.points - self._origin
            self._norms = np.einsum("ij,ij->i", self._centred, self._centred)
        else:
            self._tiles = space.tiles

    def reduced(self, queries: Points, start: int = 0, stop: int | None = None) -> Array:
        """Reduced distances, queries by rows `start` (a multiple of TILE_ROWS) to `stop`, on one thread.

        Wide Euclidean data is good to about 12 digits (5 in float32); equal rows give exactly 0.
        """
        stop = len(self.space) if stop is None else min(stop, len(self.space))
        if not self._wide:
            measured = np.empty((len(queries), stop - start), queries.dtype)
            _measure_block(self.space.measure, queries, self._tiles, start, stop, measured)
            return measured
        centred = queries - self._origin
        block: Array = centred @ self._centred[start:stop].T
        trusted_share = block.dtype.type(1e-2 if block.dtype == np.float32 else 1e-4)
        norms = np.einsum("ij,ij->i", centred, centred)
        targets = self.space.points[start:stop]
        _products_to_squares(block, queries, norms, targets, self._norms[start:stop], trusted_share)
        return block


def pairwise(space: Space, queries: Points | None = None) -> Floats:
    """True distances, queries (by default the space's own rows) by rows. For small sets."""
    points = space.points if queries is None else queries
    targets = Targets(space)
    distances = np.empty((len(points), len(space)))

    def fill(start: int, stop: int) -> None:
        distances[start:stop] = expanded(space.measure, targets.reduced(points[start:stop]))

    map_ranges(fill, len(points), step_for(len(points), space.points.size))
    return distances


def nearest(space: Space, queries: Points) -> tuple[Labels, Floats]:
    """Each query's nearest row of a small space (the first of equals), and its reduced distance."""
    rows, reduced = np.empty(len(queries), np.int32), np.empty(len(queries))
    targets = Targets(space)
    block_rows = max(_BLOCK_CELLS // len(space), 64)

    def search(start: int, stop: int) -> None:
        if is_wide(space) or space.distance == "precomputed":
            for first in range(start, stop, block_rows):
                part = slice(first, min(first + block_rows, stop))
                block = targets.reduced(queries[part])
                rows[part] = block.argmin(axis=1)
                reduced[part] = block[np.arange(len(block)), rows[part]]
        else:
            # The queries go in tiles: there may be too few targets to fill a vector.
            part, scratch = slice(start, stop), np.empty(TILE_ROWS, queries.dtype)
            tiles = to_tiles(queries[part])
            _nearest_by_tiles(space.measure, space.points, tiles, scratch, rows[part], reduced[part])

    map_ranges(search, len(queries), step_for(len(queries), space.points.size, TILE_ROWS))
    return rows, reduced


@lean_kernel
def _measure_block(
    measure: Measure, queries: Points, tiles: Array, start: int, stop: int, out: Array
) -> None:
    for first in range(start, stop, TILE_ROWS):
        for query in range(len(queries)):
            last = min(first + TILE_ROWS, stop)
            row_distances(measure, queries[query], tiles, first, last, out[query][first - start :])


@lean_kernel
def _products_to_squares(
    block: Array, queries: Points, norms: Array, targets: Points, target_norms: Array, trusted_share: float
) -> None:
    for query in range(len(block)):
        values, norm = block[query], norms[query]
        doubtful = 0
        for row in range(len(values)):
            scale = norm + target_norms[row]
            values[row] = scale - (values[row] + values[row])
            doubtful += values[row] <= trusted_share * scale
        if doubtful:
            for row in range(len(values)):
                if values[row] <= trusted_share * (norm + target_norms[row]):
                    values[row] = squared_distance(queries[query], targets[row])


@lean_kernel
def _nearest_by_tiles(
    measure: Measure, targets: Points, tiles: Array, scratch: Array, rows: Labels, reduced: Floats
) -> None:
    for tile in range(len(tiles)):
        first = tile * TILE_ROWS
        best_rows, best = rows[first : first + TILE_ROWS], reduced[first : first + TILE_ROWS]
        for target in range(len(targets)):
            tile_distances(measure, targets[target], tiles[tile], len(best), scratch)
            for slot in range(len(best)):
                closer = (target == 0) | (scratch[slot] < best[slot])
                best_rows[slot] = target if closer else best_rows[slot]
                best[slot] = scratch[slot] if closer else best[slot]
