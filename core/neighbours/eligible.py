"""The one nearest row among those that meet a condition.

Of equally near rows, the one with the lowest coordinates wins, so that the order of rows does not matter.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices, Labels, kernel_ready
from core.distances.space import Space
from core.distances.tiles import expand, expanded
from core.jit import inlined, lean_kernel
from core.neighbours.index import Index, Tree
from core.neighbours.lanes import LANES, each_lane, load, spread, store
from core.neighbours.radius import radius_including
from core.neighbours.walk import Packet, begin, board, box_gaps, descend, in_stretches, scan
from core.run import Run


class _Condition(NamedTuple):
    scores: Floats
    """By position: a row must score more than the query's threshold."""
    best_scores: Floats
    """By node."""
    is_reach: bool
    """Whether the score is also the greatest true distance at which the row may be found."""


def nearest_above(
    index: Index, scores: Floats, askers: Indices, radius: float, run: Run
) -> tuple[Labels, Floats]:
    """For each asking position, the nearest that scores higher (-1 if none), and its reduced distance."""
    condition = _Condition(scores, index.by_node(scores, np.maximum, -np.inf), is_reach=False)
    return _search(index.tree, index.tree, condition, askers, scores[askers], radius, run)


class Covering:
    """Rows that each claim the points within their own `reach`: a true distance, or negative for none."""

    def __init__(self, index: Index, reach: Floats) -> None:
        scores = index.by_position(kernel_ready(reach, np.float64), -1.0)
        self._index, self._radius = index, radius_including(index, reach.max(initial=0.0))
        self._condition = _Condition(scores, index.by_node(scores, np.maximum, -np.inf), is_reach=True)

    def nearest(self, queries: Space, run: Run) -> tuple[Labels, Floats]:
        """For each query, the nearest row that claims it and the true distance, or -1 and infinity."""
        index, asked = self._index, Index(queries)
        askers, thresholds = np.arange(len(asked)), np.full(len(asked), -np.finfo(float).tiny)
        found, reduced = _search(
            index.tree, asked.tree, self._condition, askers, thresholds, self._radius, run
        )
        rows = np.where(found < 0, found, index.rows[found])
        return asked.by_row(rows), asked.by_row(expanded(queries.measure, reduced))


def _search(
    tree: Tree,
    asked: Tree,
    condition: _Condition,
    askers: Indices,
    thresholds: Floats,
    radius: float,
    run: Run,
) -> tuple[Labels, Floats]:
    tree = tree._replace(measure=asked.measure)
    found, reduced = np.full(len(askers), -1, np.int32), np.full(len(askers) + LANES, np.inf)
    thresholds = np.append(thresholds, np.full(LANES, np.inf))

    def search(packet: Packet, start: int, stop: int) -> None:
        queries = asked.tiles, askers[start:stop], thresholds[start:]
        _find_eligible(tree, packet, condition, *queries, radius, found[start:], reduced[start:])

    in_stretches(search, tree, len(askers), run)
    return found, reduced[: len(askers)]


@lean_kernel
def _find_eligible(
    tree: Tree,
    packet: Packet,
    condition: _Condition,
    queries: Floats,
    askers: Indices,
    thresholds: Floats,
    radius: float,
    all_found: Labels,
    all_reduced: Floats,
) -> None:
    for first in range(0, len(askers), LANES):
        found, reduced = all_found[first:], all_reduced[first:]
        store(packet.radii, 0, spread(0.0))
        for lane in range(min(LANES, len(askers) - first)):
            board(packet, lane, queries, askers[first + lane])
            packet.radii[lane] = radius
        depth = begin(tree, packet, -1 if condition.is_reach else askers[first] // LANES)
        while depth:
            depth -= 1
            node = packet.stack[depth]
            asking = load(thresholds, first // LANES) < condition.best_scores[node]
            if not asking:
                continue
            gaps = box_gaps(tree.measure.code, packet.points, tree.low[node], tree.high[node])
            asking &= gaps < load(packet.radii, 0)
            # A box that can only tie matters if something in it might come first.
            for lane in each_lane(asking & (gaps == load(all_reduced, first // LANES))):
                asking ^= (not _precedes(tree.low[node], tree.tiles, found[lane])) << lane
            leaf = node - len(tree.split)
            if asking and leaf < 0:
                depth = descend(tree, packet, node, asking, depth)
            elif asking:
                for lane in each_lane(scan(tree, packet, leaf, asking)):
                    hits = packet.hits[lane] & (thresholds[first + lane] < load(condition.scores, leaf))
                    _keep_nearest(tree, packet, condition, lane, leaf, hits, found, reduced)


@inlined
def _keep_nearest(
    tree: Tree,
    packet: Packet,
    condition: _Condition,
    lane: int,
    leaf: int,
    hits: int,
    found: Labels,
    reduced: Floats,
) -> None:
    for slot in each_lane(hits):
        position, distance = leaf * LANES + slot, packet.distances[lane, slot]
        if distance > reduced[lane]:
            continue
        if distance == reduced[lane] and not _precedes(tree.tiles[leaf, :, slot], tree.tiles, found[lane]):
            continue
        if condition.is_reach:
            cell = packet.distances[lane][slot : slot + 1]
            expand(tree.measure, cell, len(cell))
            if cell[0] > condition.scores[position]:
                continue
        found[lane], reduced[lane] = position, distance
        packet.radii[lane] = np.nextafter(distance, np.inf)


@inlined
def _precedes(point: Array, tiles: Floats, position: int) -> bool:
    for feature in range(len(point)):
        other = tiles[position // LANES, feature, position % LANES]
        if point[feature] < other or point[feature] > other:
            return bool(point[feature] < other)
    return False
