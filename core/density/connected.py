"""Which core rows are linked by steps within a radius, found without listing the steps.

All threads share one union-find forest. Its sets do not depend on who joins what first.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Labels, Mask
from core.jit import inlined, lean_kernel
from core.labels import NOISE
from core.neighbours.index import Index, Tree
from core.neighbours.lanes import ALL_LANES, LANES, as_int64, each_lane, first_lane, matching, replace_if
from core.neighbours.spanning import lowest_member
from core.neighbours.walk import Packet, begin, board_leaf, descend, in_stretches, reaching, scan
from core.run import Run

_DIVIDED, _NO_CORES = -1, -2


class _Forest(NamedTuple):
    parents: Labels
    """By position. A row that is not core has NOISE."""
    delegates: Labels
    """By node: one of its core rows, once they are all known to be in one set."""


def connected_cores(index: Index, is_core: Mask, radius: float, run: Run) -> Labels:
    """By position, a set number from 0 for each core row, and NOISE for the others."""
    tree, parents = index.tree, is_core.astype(np.int32) - np.int32(1)
    delegates = np.full(len(tree.low), _DIVIDED, np.int32)
    delegates[len(tree.split) + len(tree.tiles) :] = _NO_CORES
    forest = _Forest(parents, delegates)

    def link_within(packet: Packet, start: int, stop: int) -> None:
        _link_within_leaves(tree, packet, parents, start, stop, radius)

    def link_between(packet: Packet, start: int, stop: int) -> None:
        _link_to_earlier_leaves(tree, packet, forest, start, stop, radius, np.zeros(LANES, np.int32))

    in_stretches(link_within, tree, len(index), run.quiet())
    in_stretches(link_between, tree, len(index), run)
    _number_sets(parents)
    return parents


@inlined
def _cores_of(parents: Labels, leaf: int) -> int:
    return int(ALL_LANES & ~matching(parents, leaf, NOISE))


@lean_kernel
def _link_within_leaves(
    tree: Tree, packet: Packet, parents: Labels, start: int, stop: int, radius: float
) -> None:
    for leaf in range(start // LANES, (stop + LANES - 1) // LANES):
        unlinked = _cores_of(parents, leaf)
        board_leaf(packet, tree.tiles, leaf, unlinked, radius)
        while unlinked:
            frontier, lowest = unlinked & -unlinked, leaf * LANES + first_lane(unlinked)
            unlinked ^= frontier
            while frontier:
                lane = first_lane(frontier)
                parents[leaf * LANES + lane] = lowest
                frontier &= frontier - 1
                if unlinked and scan(tree, packet, leaf, 1 << lane):
                    frontier |= packet.hits[lane] & unlinked
                    unlinked &= ~frontier


@lean_kernel
def _link_to_earlier_leaves(
    tree: Tree, packet: Packet, forest: _Forest, start: int, stop: int, radius: float, sets: Labels
) -> None:
    """`sets` holds each lane's set as last seen. A node that is wholly in it has nothing to add."""
    for home in range(start // LANES, (stop + LANES - 1) // LANES):
        cores = _cores_of(forest.parents, home)
        board_leaf(packet, tree.tiles, home, cores, radius)
        for lane in each_lane(cores):
            sets[lane] = lowest_member(forest.parents, home * LANES + lane)
        depth = _stack_earlier_nodes(tree, packet, home) if cores else 0
        while depth:
            depth -= 1
            node = packet.stack[depth]
            asking, leaf = reaching(tree, packet, node), node - len(tree.split)
            # One lane goes ahead: if it links up, the others are often spared.
            batch = as_int64(0)
            while asking and (asking := asking & _lanes_apart(forest, node, sets)):
                if leaf < 0:
                    depth = descend(tree, packet, node, asking, depth)
                    break
                batch = asking if batch else asking & -asking
                asking ^= batch
                for lane in each_lane(scan(tree, packet, leaf, batch)):
                    _link(forest, sets, lane, leaf, packet.hits[lane])


@inlined
def _stack_earlier_nodes(tree: Tree, packet: Packet, home: int) -> int:
    """The subtrees that hold all leaves before this one: they are the siblings that are first children."""
    depth = 0
    for place in range(begin(tree, packet, home) - 1):
        if packet.stack[place] % 2 == 0:
            packet.stack[depth] = packet.stack[place]
            depth += 1
    return depth


@inlined
def _lanes_apart(forest: _Forest, node: int, sets: Labels) -> int:
    """The lanes that this node might link to another set."""
    if forest.delegates[node] == _DIVIDED:
        _seek_delegate(forest, node)
    delegate = as_int64(forest.delegates[node])
    if delegate < 0:
        return ALL_LANES if delegate == _DIVIDED else 0
    return int(~matching(sets, 0, lowest_member(forest.parents, delegate)))


@inlined
def _seek_delegate(forest: _Forest, node: int) -> None:
    parents, delegates = forest
    leaf = node - len(delegates) // 2
    if leaf < 0:
        one, other = as_int64(delegates[2 * node]), as_int64(delegates[2 * node + 1])
        if _DIVIDED not in (one, other) and (
            min(one, other) == _NO_CORES or lowest_member(parents, one) == lowest_member(parents, other)
        ):
            delegates[node] = max(one, other)
        return
    delegate = _NO_CORES
    for slot in each_lane(_cores_of(parents, leaf)):
        member = lowest_member(parents, leaf * LANES + slot)
        if delegate not in (_NO_CORES, member):
            return
        delegate = member
    delegates[node] = delegate


@inlined
def _link(forest: _Forest, sets: Labels, lane: int, leaf: int, hits: int) -> None:
    parents = forest.parents
    hits &= _cores_of(parents, leaf) & ~matching(parents, leaf, sets[lane])
    if forest.delegates[len(forest.delegates) // 2 + leaf] >= 0:
        hits &= -hits
    for slot in each_lane(hits):
        own, other = as_int64(sets[lane]), lowest_member(parents, leaf * LANES + slot)
        if own != other:
            united = _unite(parents, own, other)
            for fellow in each_lane(matching(sets, 0, own) | matching(sets, 0, other)):
                sets[fellow] = united


@inlined
def _unite(parents: Labels, one: int, other: int) -> int:
    while True:
        one, other = lowest_member(parents, one), lowest_member(parents, other)
        low, high = min(one, other), max(one, other)
        if low == high or replace_if(parents, high, high, low):
            return low


@lean_kernel
def _number_sets(parents: Labels) -> None:
    count = 0
    for position in range(len(parents)):
        if parents[position] == position:
            parents[position] = count
            count += 1
        elif parents[position] != NOISE:
            parents[position] = parents[parents[position]]
