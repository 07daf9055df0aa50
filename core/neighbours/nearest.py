"""The k nearest neighbours, and the core distances that follow from them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Labels
from core.distances.space import Space
from core.distances.tiles import expanded
from core.jit import inlined, lean_kernel
from core.neighbours.index import Index, Tree, aligned
from core.neighbours.lanes import (
    ALL_LANES,
    LANES,
    each_lane,
    larger,
    load,
    smaller,
    spread,
    store,
    where_less,
)
from core.neighbours.walk import Packet, begin, board_leaf, descend, filled, in_stretches, reaching, scan
from core.run import Run

_SORTED_UP_TO = 48  # a longer list is kept as a heap
_STRETCH_CELLS = 1 << 19
WEIGHT_ROUNDING = 1 - 1e-12
"""Ten weights of 0.1 must count as 1, in whatever order they are added."""


class Neighbours(NamedTuple):
    """Each position's nearest others, nearest first, as positions and reduced distances."""

    positions: Labels
    reduced: Floats


def nearest(index: Index, k: int, run: Run, queries: Space | None = None) -> tuple[Labels, Floats]:
    """The `k` nearest rows to each query and their true distances, nearest first.

    Without `queries`, those of each row, itself left out. There must be `k` rows to find.
    """
    asked = index if queries is None else Index(queries)
    found = _gather(index, asked, 0, k, run)[0]
    return asked.by_row(index.rows[found.positions]), asked.by_row(
        expanded(index.space.measure, found.reduced)
    )


def neighbour_lists(index: Index, k: int, run: Run) -> Neighbours:
    return _gather(index, index, 0, k, run)[0]


def core_distances(index: Index, min_samples: int, run: Run, listed: int = 0) -> tuple[Floats, Neighbours]:
    """By position, the least reduced radius that holds `min_samples` rows (or that weight), itself included.

    It is infinite if there are too few. The same search gives the lists of the `listed` nearest.
    """
    listed = min(listed, len(index) - 1)
    cores = np.full(index.padded_size, np.inf)
    if index.space.weights is None and min_samples <= len(index):
        lists, cores[: len(index)] = _gather(index, index, min_samples - 1, listed, run)
        return cores, lists
    if index.space.row_weights.sum() >= min_samples * WEIGHT_ROUNDING:
        _weighted_cores(index, min_samples, cores, run)
    return cores, neighbour_lists(index, listed, run.quiet())


def _gather(index: Index, asked: Index, rank: int, listed: int, run: Run) -> tuple[Neighbours, Floats]:
    """Lists of `listed`, and the distance to neighbour number `rank` (0 for none), by asking position."""
    lists = Neighbours(np.empty((len(asked), listed), np.int32), np.empty((len(asked), listed)))
    at_rank = np.zeros(len(asked))

    def keep(part: slice, found: Neighbours) -> None:
        lists.positions[part], lists.reduced[part] = found.positions[:, :listed], found.reduced[:, :listed]
        if rank:
            at_rank[part] = found.reduced[:, rank - 1]

    if rank or listed:
        _search(index, asked, max(rank, listed), keep, run)
    return lists, at_rank


def _weighted_cores(index: Index, min_samples: int, cores: Floats, run: Run) -> None:
    """Rows among light neighbours ask again for longer lists, until each has gathered enough weight."""
    weights = index.by_position(index.space.row_weights, 0.0)

    def settle(unsettled: Array, k: int) -> None:
        asked = Index(replace(index.space.take(index.rows[unsettled]), weights=None))

        def keep(part: slice, found: Neighbours) -> None:
            enough = weights[found.positions].cumsum(axis=1) >= min_samples * WEIGHT_ROUNDING
            cores[unsettled[asked.rows[part]]] = np.where(enough, found.reduced, np.inf).min(axis=1)

        _search(index, asked, k, keep, run)

    k = int(min(np.ceil(min_samples / weights[: len(index)].mean()), len(index)))
    while len(unsettled := np.flatnonzero(cores[: len(index)] == np.inf)):
        settle(unsettled, k)
        if k == len(index):
            break
        k, run = min(3 * k, len(index)), run.quiet()


def _search(index: Index, asked: Index, k: int, keep: Callable[[slice, Neighbours], None], run: Run) -> None:
    """Hands the lists over a stretch at a time, so that long ones need never be held all at once."""
    # A precomputed query brings its own matrix.
    tree = index.tree._replace(measure=asked.space.measure)

    def search(packet: Packet, start: int, stop: int) -> None:
        positions, reduced = np.zeros((stop - start, k), np.int32), np.full((stop - start, k), np.inf)
        ranked = aligned(2, min(k, LANES), LANES)
        _find_nearest(tree, packet, asked.tree.tiles, start, asked is index, ranked, positions, reduced)
        if k > _SORTED_UP_TO:
            order = reduced.argsort(axis=1)
            positions, reduced = (
                np.take_along_axis(positions, order, 1),
                np.take_along_axis(reduced, order, 1),
            )
        keep(slice(start, stop), Neighbours(positions, reduced))

    in_stretches(search, tree, len(asked), run, longest=max(_STRETCH_CELLS // k, 1))


@lean_kernel
def _find_nearest(
    tree: Tree,
    packet: Packet,
    queries: Floats,
    start: int,
    own: bool,
    ranked: Floats,
    positions: Labels,
    reduced: Floats,
) -> None:
    for first in range(0, len(reduced), LANES):
        home = (start + first) // LANES
        board_leaf(packet, queries, home, filled(start + len(reduced), home), np.inf)
        depth, is_fresh = begin(tree, packet, home if own else -1), True
        while depth:
            depth -= 1
            node = packet.stack[depth]
            asking, leaf = reaching(tree, packet, node), node - len(tree.split)
            if asking and leaf < 0:
                depth = descend(tree, packet, node, asking, depth)
            elif asking:
                at_home, found = own & (leaf == home), scan(tree, packet, leaf, asking)
                if at_home and is_fresh and found == ALL_LANES and reduced.shape[1] < LANES:
                    _rank_own_leaf(packet, home, ranked, positions[first:], reduced[first:])
                else:
                    for lane in each_lane(found):
                        hits = packet.hits[lane] & ~(at_home << lane)
                        _admit(packet, lane, leaf, hits, positions[first + lane], reduced[first + lane])
                is_fresh = False


@inlined
def _rank_own_leaf(packet: Packet, leaf: int, ranked: Floats, positions: Labels, reduced: Floats) -> None:
    """Start all 32 lists at once, without a branch. Most entries come from here, so this saves most time."""
    best, owners, k = ranked[0], ranked[1], reduced.shape[1]
    for rank in range(k):
        store(best, rank, spread(np.inf))
    for slot in range(LANES):
        packet.distances[slot, slot] = np.inf
    for slot in range(LANES):
        # Distances are symmetric, so this row also holds each query's distance to one slot.
        offers, position = load(packet.distances, slot), float(leaf * LANES + slot)
        for rank in range(min(k - 1, slot), 0, -1):
            held, ahead = load(best, rank), load(best, rank - 1)
            kept = where_less(offers, held, position, load(owners, rank))
            store(owners, rank, where_less(offers, ahead, load(owners, rank - 1), kept))
            store(best, rank, smaller(held, larger(offers, ahead)))
        store(owners, 0, where_less(offers, load(best, 0), position, load(owners, 0)))
        store(best, 0, smaller(offers, load(best, 0)))
    store(packet.radii, 0, load(best, k - 1))
    for lane in range(LANES):
        for rank in range(k):
            positions[lane, rank], reduced[lane, rank] = owners[rank, lane], best[rank, lane]


@inlined
def _admit(packet: Packet, lane: int, leaf: int, hits: int, positions: Labels, reduced: Floats) -> None:
    radius = packet.radii[lane]
    for slot in each_lane(hits):
        distance = packet.distances[lane, slot]
        if distance < radius:
            if len(reduced) <= _SORTED_UP_TO:
                radius = _insert(positions, reduced, leaf * LANES + slot, distance)
            else:
                radius = _replace_top(positions, reduced, leaf * LANES + slot, distance)
    packet.radii[lane] = radius


@inlined
def _insert(positions: Labels, reduced: Floats, position: int, distance: float) -> float:
    """Into a sorted list, whose last entry falls off. Returns the greatest distance left."""
    place = len(reduced) - 1
    while place > 0 and reduced[place - 1] > distance:
        positions[place], reduced[place] = positions[place - 1], reduced[place - 1]
        place -= 1
    positions[place], reduced[place] = position, distance
    return float(reduced[len(reduced) - 1])


@inlined
def _replace_top(positions: Labels, reduced: Floats, position: int, distance: float) -> float:
    """The same for a heap, whose greatest entry comes first."""
    place, child = 0, 1
    while child < len(reduced):
        child += reduced[min(child + 1, len(reduced) - 1)] > reduced[child]
        if reduced[child] <= distance:
            break
        positions[place], reduced[place] = positions[child], reduced[child]
        place, child = child, 2 * child + 1
    positions[place], reduced[place] = position, distance
    return float(reduced[0])
