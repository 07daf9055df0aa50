"""A kd-tree whose leaves are tiles of 32 rows.

The tree reorders the rows: a *position* is a place in that order, and leaf `i` holds positions `32 * i`
onwards. Node 1 is the root, node `i` has children `2 * i` and `2 * i + 1`, and the leaves are the second
half of the nodes. Only the last leaf is part empty, and those after it are wholly so.
"""

from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from core.arrays import Array, Floats, Labels, Points, kernel_ready
from core.distances.space import Space
from core.distances.tiles import Measure
from core.jit import lean_kernel
from core.neighbours.lanes import LANES, as_int64, greatest, least, load, where_less
from core.threads import map_ranges

ROOT = 1
_SUBTREE_ROWS = 1 << 14  # one thread finishes a subtree of this size, within its cache
_ROW_BITS = (1 << 32) - 1


class Tree(NamedTuple):
    """An index, as kernels take it."""

    measure: Measure
    size: int
    tiles: Floats
    """Leaves by features by lanes."""
    low: Floats
    """Nodes by features: with `high`, the box around each node. A blank makes that side unbounded."""
    high: Floats
    split: Labels
    """The feature that parts each node's children, or -1 if the second is empty."""


class Index:
    """Serves any distance, in float64. Where boxes rule nothing out, a search becomes a blocked scan."""

    def __init__(self, space: Space) -> None:
        self.space = space
        points = kernel_ready(space.points, np.float64)
        size, features = points.shape
        leaves = -(-size // LANES)
        first_leaf = 1 << (leaves - 1).bit_length()
        low = np.full((2 * first_leaf, features), np.inf)
        split = np.full(first_leaf, -1, np.int32)
        self.tree = Tree(space.measure, size, aligned(leaves, features, LANES), low, -low, split)
        self.rows: Labels = np.empty(size, np.int32)
        """The row at each position."""

        keys, span = np.arange(size), first_leaf * LANES
        # Fetching a feature from all over a large input is slow. Where there are so few that each must
        # serve several of the top levels anyway, it serves them in a row.
        levels_each = -(-((span // _SUBTREE_ROWS).bit_length() - 1) // features)
        while span > _SUBTREE_ROWS:
            levels = min(levels_each, (span // _SUBTREE_ROWS).bit_length() - 1)
            map_ranges(partial(self._split_node, points, keys, span, levels), size, span)
            span >>= levels
        map_ranges(partial(self._finish_subtree, points, keys, span), size, span)
        _enclose_children(self.tree.low, self.tree.high)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def padded_size(self) -> int:
        return len(self.tree.tiles) * LANES

    def by_position(self, by_row: Array, padding: Any) -> Array:
        """Reordered for kernels, which read whole leaves."""
        values = np.empty(self.padded_size, by_row.dtype)
        by_row.take(self.rows, out=values[: len(self)], mode="clip")
        values[len(self) :] = padding
        return values

    def by_row(self, by_position: Array) -> Array:
        values = np.empty((len(self), *by_position.shape[1:]), by_position.dtype)

        def place(start: int, stop: int) -> None:
            values[self.rows[start:stop].astype(np.intp)] = by_position[start:stop]

        map_ranges(place, len(self), 1 << 16)
        return values

    def by_node(self, by_position: Array, extreme: np.ufunc, padding: Any) -> Array:
        """The least (`np.minimum`) or greatest value under each node."""
        level = len(self.tree.split)
        values = np.full(2 * level, padding, by_position.dtype)
        starts = np.arange(0, len(self), LANES)
        values[level : level + len(starts)] = extreme.reduceat(by_position[: len(self)], starts)
        while level > ROOT:
            values[level // 2 : level] = extreme(
                values[level : 2 * level : 2], values[level + 1 : 2 * level : 2]
            )
            level //= 2
        return values

    def _split_node(self, points: Points, keys: Array, span: int, levels: int, start: int, stop: int) -> None:
        while stop - start <= span // 2 and levels:  # a node with no second child
            span, levels = span // 2, levels - 1
        if not levels:
            return
        node, split = self._choose_features(points, keys[start:stop], start, span), self.tree.split
        for level in range(levels):
            halved = _halve(keys[start:stop], span >> level)
            split[node << level : (node << level) + halved] = split[node]

    def _choose_features(self, points: Points, keys: Array, start: int, span: int) -> int:
        """For each node of `span` positions among these keys, from position `start`. Returns the first."""
        node = (len(self.tree.split) * LANES + start) // span
        _make_keys(points, keys, span, self.tree.split[node:], np.empty((2, points.shape[1])))
        return node

    def _finish_subtree(self, points: Points, keys: Array, span: int, start: int, stop: int) -> None:
        rows = keys[start:stop] & _ROW_BITS
        points, keys = points.take(rows, axis=0), np.arange(stop - start)
        while span > LANES:
            self._choose_features(points, keys, start, span)
            _halve(keys, span)
            span //= 2
        keys &= _ROW_BITS
        self.rows[start:stop] = rows.take(keys)
        tree, node = self.tree, len(self.tree.split) + start // LANES
        _fill_leaves(points, keys, tree.tiles[start // LANES :], tree.low[node:], tree.high[node:])


def _halve(keys: Array, span: int) -> int:
    """Put the lower keys in the first half of each `span`. Returns how many spans have a second half."""
    whole = len(keys) // span
    keys[: whole * span].reshape(-1, span).partition(span // 2)
    if len(keys) % span <= span // 2:
        return whole
    keys[whole * span :].partition(span // 2)
    return whole + 1


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = prod(shape)
    spare = np.zeros(size + 8)
    skip = -spare.__array_interface__["data"][0] % 64 // 8
    return spare[skip : skip + size].reshape(shape)


@lean_kernel
def _make_keys(points: Points, keys: Array, span: int, split: Labels, sums: Floats) -> None:
    """Put each node's most varied feature in the high half of its keys, above the row number.

    numpy then selects the median with vector instructions. Rounding that feature can only make boxes
    overlap a little, since they are measured afterwards.
    """
    for node in range((len(keys) + span // 2 - 1) // span):
        members = keys[node * span : (node + 1) * span]
        origin = points[members[0] & _ROW_BITS]
        samples = min(12 + span // 32, 256)
        for feature in range(len(origin)):
            sums[0, feature] = sums[1, feature] = 0.0
        for sample in range(samples):
            point = points[members[(2 * sample + 1) * len(members) // (2 * samples)] & _ROW_BITS]
            for feature in range(len(origin)):
                gap = point[feature] - origin[feature]
                gap = gap if gap == gap else 0.0
                sums[0, feature] += gap
                sums[1, feature] += gap * gap
        widest, widest_scatter = 0, 0.0
        for feature in range(len(origin)):
            scatter = sums[1, feature] - sums[0, feature] * sums[0, feature] / (samples + 1)
            if scatter > widest_scatter:
                widest, widest_scatter = feature, scatter
        split[node] = widest
        offset = origin[widest] if origin[widest] == origin[widest] else 0.0
        for member in range(len(members)):
            row = members[member] & _ROW_BITS
            bits = as_int64(np.float32(points[row, np.uint64(widest)] - offset).view(np.int32))
            members[member] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row


@lean_kernel
def _fill_leaves(points: Points, order: Array, tiles: Floats, low: Floats, high: Floats) -> None:
    for leaf in range((len(order) + LANES - 1) // LANES):
        tile = tiles[leaf]
        for lane in range(LANES):
            point = points[order[min(leaf * LANES + lane, len(order) - 1)]]
            for feature in range(len(point)):
                tile[feature, lane] = point[feature]
        for feature in range(len(tile)):
            values = load(tile, feature)
            low[leaf, feature] = least(where_less(values, np.inf, values, -np.inf))
            high[leaf, feature] = greatest(where_less(values, np.inf, values, np.inf))


@lean_kernel
def _enclose_children(low: Floats, high: Floats) -> None:
    for node in range(len(low) // 2 - 1, 0, -1):
        for feature in range(low.shape[1]):
            low[node, feature] = min(low[2 * node, feature], low[2 * node + 1, feature])
            high[node, feature] = max(high[2 * node, feature], high[2 * node + 1, feature])
