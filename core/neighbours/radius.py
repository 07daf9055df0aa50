"""Everything within a fixed distance."""

import math

import numpy as np

from core.arrays import Floats, Indices, Labels
from core.distances.tiles import ARC, EARTH_RADIUS, HALF, ROOT, Measure, expand, reduced_limit
from core.jit import lean_kernel
from core.neighbours.index import Index, Tree
from core.neighbours.lanes import LANES, bit_count, each_lane
from core.neighbours.walk import Packet, begin, board_leaf, descend, filled, in_stretches, reaching, scan
from core.run import Run

_NOTHING = np.empty(0)


def radius_including(index: Index, distance: float) -> float:
    """The radius at which a search finds all that is at most this true distance away."""
    return math.nextafter(reduced_limit(index.space.measure, float(distance)), math.inf)


def roughly_reduced(measure: Measure, distances: Floats) -> Floats:
    """The inverse of `expanded`, up to rounding. It keeps rising past half way round the Earth."""
    if measure.expansion == ARC:
        angles = distances / (2 * EARTH_RADIUS)
        chords = np.sin(np.minimum(angles, np.pi / 2)) + np.maximum(angles - np.pi / 2, 0)
        return np.asarray((2 * EARTH_RADIUS * chords) ** 2)
    return distances**2 if measure.expansion == ROOT else distances * (2 if measure.expansion == HALF else 1)


def weight_within(index: Index, radius: float, run: Run, enough: float = np.inf) -> Floats:
    """By position, the count (or weight) within a radius, itself included. Counting stops at `enough`."""
    weights = _NOTHING if index.space.weights is None else index.by_position(index.space.weights, 0.0)
    return _totals(index, radius, weights, enough, run)


def count_within(index: Index, distance: float, run: Run) -> Indices:
    """By row, how many other rows are at most this true distance away."""
    counts = _totals(index, radius_including(index, distance), _NOTHING, np.inf, run)
    return np.asarray(index.by_row(counts) - 1, np.int64)


def within(index: Index, distance: float, counts: Indices, run: Run) -> tuple[Indices, Labels, Floats]:
    """Those rows and their true distances, as the starts, columns and values of a sparse matrix.

    `counts` come from `count_within`, which lets the caller see first whether they will fit in memory.
    """
    starts = np.concatenate([[0], np.cumsum(counts)])
    rows, distances = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    next_free, radius = index.by_position(starts[:-1], 0), radius_including(index, distance)

    def search(packet: Packet, start: int, stop: int) -> None:
        _list_within(index.tree, packet, start, stop, radius, index.rows, next_free, rows, distances)

    in_stretches(search, index.tree, len(index), run)
    expand(index.space.measure, distances, len(distances))
    return starts, rows, distances


def _totals(index: Index, radius: float, weights: Floats, enough: float, run: Run) -> Floats:
    totals = weights.copy() if len(weights) else np.ones(index.padded_size)

    def search(packet: Packet, start: int, stop: int) -> None:
        _add_within(index.tree, packet, start, stop, radius, weights, float(enough), totals)

    in_stretches(search, index.tree, len(index), run)
    return totals


@lean_kernel
def _add_within(
    tree: Tree,
    packet: Packet,
    start: int,
    stop: int,
    radius: float,
    weights: Floats,
    enough: float,
    totals: Floats,
) -> None:
    for home in range(start // LANES, (stop + LANES - 1) // LANES):
        counting = filled(stop, home)
        board_leaf(packet, tree.tiles, home, counting, radius)
        depth = begin(tree, packet, home)
        while depth and counting:
            depth -= 1
            node = packet.stack[depth]
            asking, leaf = reaching(tree, packet, node) & counting, node - len(tree.split)
            if asking and leaf < 0:
                depth = descend(tree, packet, node, asking, depth)
            elif asking:
                for lane in each_lane(scan(tree, packet, leaf, asking)):
                    hits, total = packet.hits[lane] & ~((leaf == home) << lane), totals[home * LANES + lane]
                    if len(weights):
                        for slot in each_lane(hits):
                            total += weights[leaf * LANES + slot]
                    else:
                        total += bit_count(hits)
                    totals[home * LANES + lane] = total
                    counting ^= (total >= enough) << lane


@lean_kernel
def _list_within(
    tree: Tree,
    packet: Packet,
    start: int,
    stop: int,
    radius: float,
    row_at: Labels,
    next_free: Indices,
    rows: Labels,
    reduced: Floats,
) -> None:
    for home in range(start // LANES, (stop + LANES - 1) // LANES):
        board_leaf(packet, tree.tiles, home, filled(stop, home), radius)
        depth = begin(tree, packet, home)
        while depth:
            depth -= 1
            node = packet.stack[depth]
            asking, leaf = reaching(tree, packet, node), node - len(tree.split)
            if asking and leaf < 0:
                depth = descend(tree, packet, node, asking, depth)
            elif asking:
                for lane in each_lane(scan(tree, packet, leaf, asking)):
                    place = next_free[home * LANES + lane]
                    for slot in each_lane(packet.hits[lane] & ~((leaf == home) << lane)):
                        rows[place], reduced[place] = (
                            row_at[leaf * LANES + slot],
                            packet.distances[lane, slot],
                        )
                        place += 1
                    next_free[home * LANES + lane] = place
