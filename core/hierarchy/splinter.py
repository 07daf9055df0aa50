"""DIANA's splits (Kaufman and Rousseeuw, 1990), with no matrix of distances.

The rows are kept in an order in which every cluster is a stretch. A split leaves each row's summed distance
to its own side behind, and a farthest partner stays one until they part, so little is measured twice.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices, Mask
from core.distances.blocks import Targets, is_wide, pairwise
from core.distances.geometry import Geometry
from core.distances.space import Space
from core.distances.tiles import TILE_ROWS, Measure, expand, expanded, row_distances
from core.hierarchy.linkage import Edges, linkage_in_order
from core.jit import inlined, lean_kernel
from core.run import Run
from core.threads import map_items, map_ranges

MATRIX_ROWS = 6000  # up to here, wide data is quicker by one matrix product
_SMALL = 256  # a cluster of this size is split to the end without a return to Python


class _Banner(NamedTuple):
    measure: Measure
    points: Floats
    # By position
    rows: Indices
    heights: Floats  # the diameter of the cluster that was split just before this position
    sizes: Indices  # and its size
    # By row
    starts: Indices  # where its cluster starts
    sums: Floats  # of the distances within its cluster
    measured_sums: Floats  # as they were when last added up afresh
    farthest: Indices
    reaches: Floats  # the distance to `farthest`; an upper bound once they have parted


class _Scratch(NamedTuple):
    """By position within the cluster being split."""

    tiles: Array
    distances: Floats
    to_splinter: Floats
    to_rest: Floats  # minus infinity in the splinter group
    in_splinter: Mask
    rows: Indices


def diana_linkage(space: Space, run: Run) -> Floats:
    """A merge's height is the diameter of the cluster that it forms."""
    n_rows = len(space)
    if is_wide(space) and n_rows <= MATRIX_ROWS:
        space = Geometry("precomputed").space(pairwise(space))
    banner = _Banner(
        space.measure,
        space.points,
        rows=np.arange(n_rows),
        heights=np.zeros(n_rows),
        sizes=np.zeros(n_rows, np.int64),
        starts=np.zeros(n_rows, np.int64),
        sums=np.empty(n_rows),
        measured_sums=np.empty(n_rows),
        farthest=np.empty(n_rows, np.int64),
        reaches=np.empty(n_rows),
    )
    _survey(banner, space, run.part(0, 0.2))
    stretches = [(0, n_rows)]
    while stretches:
        parts = map_items(lambda stretch: _divide(banner, *stretch), stretches)
        stretches = [stretch for part in parts for stretch in part]
        run.progress(1 - 0.8 * sum((stop - start) ** 2 for start, stop in stretches) / n_rows**2)
    # A part may be as wide as the whole, but is always smaller.
    order = np.lexsort((banner.sizes[1:], banner.heights[1:]))
    return linkage_in_order(Edges(banner.rows[:-1], banner.rows[1:], banner.heights[1:]).take(order))


def _survey(banner: _Banner, space: Space, run: Run) -> None:
    targets = Targets(space)

    def survey(start: int, stop: int) -> None:
        distances = expanded(space.measure, targets.reduced(space.points[start:stop]))
        banner.sums[start:stop] = banner.measured_sums[start:stop] = distances.sum(axis=1)
        banner.farthest[start:stop] = farthest = distances.argmax(axis=1)
        banner.reaches[start:stop] = distances[np.arange(stop - start), farthest]
        run.progress(start / len(space))

    map_ranges(survey, len(space), 64 if is_wide(space) else max(2**15 // len(space), 4))


def _divide(banner: _Banner, start: int, stop: int) -> list[tuple[int, int]]:
    """Returns the parts that are still to be divided."""
    size = stop - start
    tiles = np.empty((-(-size // TILE_ROWS), banner.points.shape[1], TILE_ROWS))
    distances, to_splinter, to_rest = np.empty((3, size))
    in_splinter, rows = np.empty(size, bool), np.empty(size, np.int64)
    scratch = _Scratch(tiles, distances, to_splinter, to_rest, in_splinter, rows)
    middle = _split_stretch(banner, scratch, start, stop)
    return [(start, middle), (middle, stop)] if middle < stop else []


@lean_kernel
def _split_stretch(banner: _Banner, scratch: _Scratch, start: int, stop: int) -> int:
    """Split a large cluster once, and return where; or a small one to the end, and return `stop`."""
    while start < stop:
        end = start + 1
        while end < stop and banner.sizes[end] == 0:
            end += 1
        if end == start + 1:
            start = end
            continue
        middle = _split(banner, scratch, start, end)
        if end - start > _SMALL:
            return middle
    return stop


@inlined
def _split(banner: _Banner, scratch: _Scratch, start: int, stop: int) -> int:
    """Returns where the second part starts, or `stop` if the rows are all equal and now all apart."""
    rows = banner.rows[start:stop]
    for position, row in enumerate(rows):
        for feature in range(banner.points.shape[1]):
            scratch.tiles[position // TILE_ROWS, feature, position % TILE_ROWS] = banner.points[row, feature]
    diameter = _diameter(banner, scratch, rows, start)
    if diameter == 0:
        for position in range(start + 1, stop):
            banner.sizes[position] = position - start + 1
        return stop
    middle = start + _gather_splinter(banner, scratch, rows)
    splinter_end, rest_end = start, middle
    for position, row in enumerate(scratch.rows[: len(rows)]):
        if scratch.in_splinter[position]:
            banner.rows[splinter_end], banner.sums[row] = row, scratch.to_splinter[position]
            splinter_end += 1
        else:
            banner.rows[rest_end], banner.sums[row] = row, scratch.to_rest[position]
            banner.starts[row] = middle
            rest_end += 1
    banner.heights[middle], banner.sizes[middle] = diameter, len(rows)
    return middle


@inlined
def _measure(banner: _Banner, scratch: _Scratch, row: int, size: int) -> None:
    first = size - size  # a plain 0 would have the distances compiled again for that constant
    row_distances(banner.measure, banner.points[row], scratch.tiles, first, size, scratch.distances)
    expand(banner.measure, scratch.distances, size)


@inlined
def _resurvey(banner: _Banner, scratch: _Scratch, rows: Indices, row: int) -> None:
    _measure(banner, scratch, row, len(rows))
    total, reach, farthest = 0.0, 0.0, row
    for position in range(len(rows)):
        total += scratch.distances[position]
        if scratch.distances[position] > reach:
            reach, farthest = scratch.distances[position], rows[position]
    banner.sums[row] = banner.measured_sums[row] = total
    banner.reaches[row], banner.farthest[row] = reach, farthest


@inlined
def _diameter(banner: _Banner, scratch: _Scratch, rows: Indices, start: int) -> float:
    diameter = 0.0
    for row in rows:
        # Subtraction has cost such a sum too many of its digits.
        if banner.sums[row] < 1e-4 * banner.measured_sums[row]:
            _resurvey(banner, scratch, rows, row)
        if banner.starts[banner.farthest[row]] == start:
            diameter = max(diameter, banner.reaches[row])
    for row in rows:
        if banner.reaches[row] > diameter:
            _resurvey(banner, scratch, rows, row)
            diameter = max(diameter, banner.reaches[row])
    return diameter


@inlined
def _gather_splinter(banner: _Banner, scratch: _Scratch, rows: Indices) -> int:
    """From the most remote row on, move the one that most prefers the group. Returns the group's size."""
    size, mover = len(rows), 0
    for position, row in enumerate(rows):
        scratch.rows[position], scratch.in_splinter[position] = row, False
        scratch.to_splinter[position], scratch.to_rest[position] = 0.0, banner.sums[row]
        if banner.sums[row] > banner.sums[rows[mover]]:
            mover = position
    for moved in range(1, size):
        _measure(banner, scratch, rows[mover], size)
        scratch.in_splinter[mover], scratch.to_rest[mover] = True, -np.inf
        for position in range(size):
            scratch.to_splinter[position] += scratch.distances[position]
            scratch.to_rest[position] -= scratch.distances[position]
        # The mean distance to the rest less that to the group, times both counts.
        others, best, mover = size - moved - 1, 0.0, -1
        for position in range(size):
            lead = scratch.to_rest[position] * moved - scratch.to_splinter[position] * others
            if lead > best:
                best, mover = lead, position
        if mover < 0:
            return moved
    return size - 1
