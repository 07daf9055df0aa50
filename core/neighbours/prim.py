"""Prim's method: visit the rows one by one, always the one that is cheapest to reach next.

Boruvka's is faster for a spanning tree. This is for when the order of the visits matters, as in OPTICS.

One point at a time has no use for packets, so here the lanes hold 32 boxes: the descendants of node `i`
five levels down are nodes `32 * i` onwards. Positions continue that numbering below the leaves.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Indices, Labels
from core.distances.tiles import expanded, to_tiles
from core.jit import inlined, lean_kernel
from core.neighbours.index import Index, Tree
from core.neighbours.lanes import LANES, as_int64, each_lane, greatest, larger, least, load, where_less
from core.neighbours.walk import Packet, board, box_gaps, new_packet, scan
from core.run import Run

_VISITS_PER_REPORT = 2048


class Tour(NamedTuple):
    order: Indices
    """The rows, as visited. Of equally cheap ones, the lowest goes first."""
    reachability: Floats
    """By row: the true cost at which it was reached, or infinity if it had to start afresh."""
    predecessors: Labels
    """By row: the row that first offered that cost, or -1."""


class _Frontier(NamedTuple):
    """What is known of the unvisited rows under each node or at each position."""

    dearest: Floats
    """-1 if there are none."""
    cheapest: Floats
    cheapest_row: Floats
    low: Floats
    """The tree's boxes, in tiles."""
    high: Floats
    changed: Indices


def tour(index: Index, cores: Floats, run: Run, radius: float = np.inf, mutual: bool = False) -> Tour:
    """A step costs its length or its start's core distance (if `mutual`, either end's), whichever is greater.

    `cores` are reduced and by position. No step costs `radius` or more.
    """
    size, tree, unreached = len(index), index.tree, min(radius, np.finfo(float).max)
    frontier = _all_unreached(index, unreached)
    positions = index.by_row(np.arange(size))
    visits = Tour(np.empty(size, np.int64), np.empty(size), np.full(size, -1, np.int32))
    floors, packet = cores if mutual else np.zeros_like(cores), new_packet(tree)
    for start in range(0, size, _VISITS_PER_REPORT):
        part = visits._replace(order=visits.order[start : start + _VISITS_PER_REPORT])
        _visit(tree, packet, frontier, cores, floors, index.rows, positions, part)
        run.progress(start / size)
    visits.reachability[visits.predecessors < 0] = np.inf
    return visits._replace(reachability=expanded(tree.measure, visits.reachability))


def _all_unreached(index: Index, unreached: float) -> _Frontier:
    first = len(index.tree.split) * LANES
    dearest, cheapest, cheapest_row = (
        np.full(2 * first, -1.0),
        np.full(2 * first, np.inf),
        np.zeros(2 * first),
    )
    rows = slice(first, first + len(index))
    dearest[rows], cheapest[rows], cheapest_row[rows] = unreached, unreached, index.rows
    boxes = to_tiles(index.tree.low, LANES), to_tiles(index.tree.high, LANES)
    frontier = _Frontier(dearest, cheapest, cheapest_row, *boxes, np.empty(len(index.tree.low), np.int64))
    _summarise_all(frontier, len(index.tree.split))
    return frontier


@lean_kernel
def _summarise_all(frontier: _Frontier, level: int) -> None:
    while level:
        for node in range(level, 2 * level):
            _summarise(frontier, node)
        level //= LANES


@inlined
def _summarise(frontier: _Frontier, node: int) -> None:
    frontier.dearest[node] = greatest(load(frontier.dearest, node))
    frontier.cheapest[node], frontier.cheapest_row[node] = _cheapest_under(frontier, node)


@inlined
def _cheapest_under(frontier: _Frontier, node: int) -> tuple[float, float]:
    costs = load(frontier.cheapest, node)
    cost = least(costs)
    return cost, least(where_less(cost, costs, np.inf, load(frontier.cheapest_row, node)))


@lean_kernel
def _visit(
    tree: Tree,
    packet: Packet,
    frontier: _Frontier,
    cores: Floats,
    floors: Floats,
    rows: Labels,
    positions: Indices,
    visits: Tour,
) -> None:
    first_leaf, top = len(tree.split), as_int64(0)
    for visit in range(len(visits.order)):
        cost, chosen = _cheapest_under(frontier, top)
        row = int(chosen)
        visits.order[visit], visits.reachability[row] = row, cost
        position = positions[row]
        node = first_leaf * LANES + position
        frontier.dearest[node], frontier.cheapest[node] = -1.0, np.inf
        while node >= LANES:
            node //= LANES
            _summarise(frontier, node)

        board(packet, top, tree.tiles, position)
        for feature in range(len(packet.point)):
            packet.point[feature] = packet.points[feature, 0]
        frontier.changed[0], opened, listed = top, 0, 1
        while opened < listed:
            node = frontier.changed[opened]
            opened += 1
            if node < first_leaf:
                gaps = box_gaps(tree.measure.code, packet.point, frontier.low[node], frontier.high[node])
                for lane in each_lane(larger(gaps, cores[position]) < load(frontier.dearest, node)):
                    frontier.changed[listed] = node * LANES + lane
                    listed += 1
            elif not _offer(tree, packet, frontier, node, cores[position], floors, rows, row, visits):
                frontier.changed[opened - 1] = top
        for place in range(listed - 1, 0, -1):
            if frontier.changed[place] != top:
                _summarise(frontier, frontier.changed[place])


@inlined
def _offer(
    tree: Tree,
    packet: Packet,
    frontier: _Frontier,
    node: int,
    core: float,
    floors: Floats,
    rows: Labels,
    row: int,
    visits: Tour,
) -> bool:
    """Lower the costs in one leaf by steps from `row`. Returns whether any fell."""
    leaf, packet.radii[0] = node - len(tree.split), frontier.dearest[node]
    if not scan(tree, packet, leaf, as_int64(1)):
        return False
    offers = larger(larger(load(packet.distances, 0), core), load(floors, leaf))
    better = offers < load(frontier.dearest, node)
    for slot in each_lane(better):
        cost = max(packet.distances[0, slot], core, floors[leaf * LANES + slot])
        frontier.dearest[node * LANES + slot] = frontier.cheapest[node * LANES + slot] = cost
        visits.predecessors[rows[leaf * LANES + slot]] = row
    return bool(better)
