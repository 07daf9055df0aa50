"""The minimum spanning tree, by Boruvka's method: in each round, every component takes its cheapest way out.

An edge costs the greatest of its length and the core distances of its ends (mutual reachability). Most
edges are read off short lists of neighbours, and a row searches the index only while it might do better
than its component's best so far. Among equal edges the choice is arbitrary, but the same on every run.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Indices, Labels
from core.distances.tiles import SQUARED, expanded
from core.errors import CoveyError
from core.hierarchy.linkage import Edges
from core.jit import lean_kernel
from core.neighbours.index import Index, Tree
from core.neighbours.lanes import (
    ALL_LANES,
    LANES,
    each_lane,
    inlined,
    larger,
    load,
    matching,
    spread,
    store,
)
from core.neighbours.nearest import Neighbours, core_distances, neighbour_lists
from core.neighbours.walk import Packet, begin, board, descend, new_packet, reaching, scan
from core.run import Run
from core.threads import map_ranges

_MIXED = -1
_STRETCHES = 16
_LONGEST_LIST = 16
SLACK = 1.25
LISTED = 0


class _Exits(NamedTuple):
    """What is known, by position, of the cheapest edge out of its component."""

    components: Labels
    cores: Floats
    targets: Labels
    """The far end of the best edge known, or -1."""
    costs: Floats
    floors: Floats
    """No edge that is still unknown costs less."""
    node_components: Labels
    node_cores: Floats
    """The least under each node."""


def spanning_tree(index: Index, run: Run, lists: Neighbours | None = None) -> Edges:
    """Under the plain distance, shortest edge first. It can start from lists that are already at hand."""
    if lists is None:
        listed = min(_list_length(index), len(index) - 1)
        lists, run = neighbour_lists(index, listed, run.part(0, 0.5)), run.part(0.5, 1)
    return _boruvka(index, np.zeros(index.padded_size), lists, run)


def reachability_tree(index: Index, min_samples: int, run: Run) -> tuple[Edges, Floats]:
    """The same under mutual reachability, and each row's core distance. There must be `min_samples` rows."""
    listed = max(_list_length(index), min(min_samples + 1, _LONGEST_LIST))
    cores, lists = core_distances(index, min_samples, run.part(0, 0.5), listed)
    return _boruvka(index, cores, lists, run.part(0.5, 1)), index.by_row(expanded(index.space.measure, cores))


def _list_length(index: Index) -> int:
    """The less the boxes rule out, the more a longer list saves."""
    return LISTED or min(index.space.n_features + 1, _LONGEST_LIST)


def cheapest_exits(index: Index, components: Labels, cores: Floats) -> Floats:
    """The reduced cost of the cheapest edge out of each component. Both arguments are by row."""
    exits = _no_exits(index, index.by_position(components, _MIXED), index.by_position(cores, np.inf))
    return _search_round(index, exits, int(components.max()) + 1, idle=_MIXED)[0]


def node_components(tree: Tree, components: Labels) -> Labels:
    """For each node, the component that all its positions share, or -1."""
    shared = np.full(len(tree.low), _MIXED, np.int32)
    _mark_nodes(components, shared)
    return shared


def _no_exits(index: Index, components: Labels, cores: Floats) -> _Exits:
    node_cores = index.by_node(cores, np.minimum, np.inf)
    targets, costs = np.full(len(index), -1, np.int32), np.full(len(index), np.inf)
    unmarked = np.empty(0, np.int32)
    return _Exits(components, cores, targets, costs, cores[: len(index)].copy(), unmarked, node_cores)


def _boruvka(index: Index, cores: Floats, lists: Neighbours, run: Run) -> Edges:
    size = len(index)
    exits = _no_exits(index, np.arange(index.padded_size, dtype=np.int32), cores)
    if lists.reduced.size:
        np.maximum(exits.floors, lists.reduced[:, -1], out=exits.floors)
        exits.targets[:] = exits.components[:size]  # stale, so that the first review reads the lists
    ends, costs = np.empty((2, size - 1), np.int64), np.empty(size - 1)
    sizes, renumbered = np.ones(size, np.int32), np.empty(size, np.int32)
    count, step = size, _step(size)
    while count > 1:
        map_ranges(lambda start, stop: _review(exits, lists, start, stop), size, step)
        # The others' edges join the largest component too, so it is spared the search.
        holders = _search_round(index, exits, count, idle=int(sizes[:count].argmax()))[1]
        remaining = _join(exits, holders, index.rows, sizes, renumbered, ends, costs)
        if remaining == count:
            raise CoveyError("invalid_data", "Some distances are too large to compute. Set preprocess.scale.")
        map_ranges(lambda start, stop: _renumber(exits.components[start:stop], renumbered), size, 4 * step)
        count = remaining
        run.progress(1 - np.log(count) / np.log(size))
    return Edges(ends[0], ends[1], expanded(index.space.measure, costs)).by_height()


def _step(size: int) -> int:
    return max(-(-size // _STRETCHES), 512)


def _search_round(index: Index, exits: _Exits, count: int, idle: int) -> tuple[Floats, Labels]:
    """Each component's least cost, and the position whose edge has it (-1 for the idle one)."""
    best, holders = np.full(count, np.inf), np.full(count, -1, np.int32)
    _take_cheapest(exits, best, holders)
    exits = exits._replace(node_components=node_components(index.tree, exits.components))
    if idle != _MIXED:
        best[idle], holders[idle] = 0.0, -1
    # Looking a little further than needed spares most rows the next round's search.
    slack = SLACK**2 if index.space.measure.code == SQUARED else SLACK

    def search(start: int, stop: int) -> None:
        # Each stretch tightens its own copy of the bounds: sharing them would let timing settle ties.
        components = np.zeros(LANES, np.int32)
        _search(index.tree, new_packet(index.tree), exits, start, stop, best.copy(), slack, components)

    map_ranges(search, len(index), _step(len(index)))
    _take_cheapest(exits, best, holders)
    return best, holders


@lean_kernel
def _review(exits: _Exits, lists: Neighbours, start: int, stop: int) -> None:
    """Replace each edge that no longer leaves its component by the best one on the list."""
    components, cores = exits.components, exits.cores
    for position in range(start, stop):
        target, component = exits.targets[position], components[position]
        if target >= 0 and components[target] == component:
            target, cost = -1, np.inf
            for rank in range(lists.positions.shape[1]):
                other = lists.positions[position, rank]
                offer = max(lists.reduced[position, rank], cores[other], cores[position])
                better = (components[other] != component) & (offer < cost)
                target, cost = (other, offer) if better else (target, cost)
            exits.targets[position], exits.costs[position] = target, cost


@lean_kernel
def _take_cheapest(exits: _Exits, best: Floats, holders: Labels) -> None:
    for position in range(len(exits.costs)):
        component = exits.components[position]
        if exits.costs[position] < best[component]:
            best[component], holders[component] = exits.costs[position], position


@lean_kernel
def _mark_nodes(components: Labels, node_components: Labels) -> None:
    first_leaf = len(node_components) // 2
    for leaf in range(len(components) // LANES):
        component = components[leaf * LANES]
        is_pure = matching(components, leaf, component) == ALL_LANES
        node_components[first_leaf + leaf] = component if is_pure else _MIXED
    for node in range(first_leaf - 1, 0, -1):
        component = node_components[2 * node]
        node_components[node] = component if component == node_components[2 * node + 1] else _MIXED


@lean_kernel
def _search(
    tree: Tree,
    packet: Packet,
    exits: _Exits,
    start: int,
    stop: int,
    best: Floats,
    slack: float,
    components: Labels,
) -> None:
    position = start
    while position < stop:
        store(packet.radii, 0, spread(0.0))
        boarded = np.int64(0)
        while position < stop and boarded < LANES:
            component = exits.components[position]
            if exits.floors[position] < best[component]:
                board(packet, boarded, tree.tiles, position)
                components[boarded] = component
                packet.radii[boarded] = min(slack * best[component], exits.costs[position])
                boarded += 1
            position += 1
        _walk(tree, packet, exits, best, slack, components)
        for lane in range(boarded):
            owner = packet.owners[lane]
            exits.floors[owner] = max(exits.floors[owner], packet.radii[lane])


@inlined
def _walk(tree: Tree, packet: Packet, exits: _Exits, best: Floats, slack: float, components: Labels) -> None:
    depth = begin(packet)
    while depth:
        depth -= 1
        node = packet.stack[depth]
        asking = ALL_LANES & ~matching(components, 0, exits.node_components[node])
        if asking:
            asking &= (exits.node_cores[node] < load(packet.radii, 0)) & reaching(tree, packet, node)
        leaf = node - len(tree.split)
        if asking and leaf < 0:
            depth = descend(tree, packet, node, asking, depth)
        elif asking:
            for lane in each_lane(scan(tree, packet, leaf, asking)):
                component, owner = components[lane], packet.owners[lane]
                hits = packet.hits[lane] & ~matching(exits.components, leaf, component)
                if not hits:
                    continue
                offers = larger(load(packet.distances, lane), load(exits.cores, leaf))
                for slot in each_lane(hits & (offers < packet.radii[lane])):
                    cost = max(
                        packet.distances[lane, slot], exits.cores[leaf * LANES + slot], exits.cores[owner]
                    )
                    if cost < packet.radii[lane]:
                        exits.targets[owner], exits.costs[owner] = leaf * LANES + slot, cost
                        packet.radii[lane] = cost
                if packet.radii[lane] <= exits.floors[owner]:
                    packet.radii[lane] = 0.0
                if exits.costs[owner] < best[component]:
                    best[component] = exits.costs[owner]
                    for fellow in each_lane(matching(components, 0, component)):
                        is_beaten = best[component] <= exits.floors[packet.owners[fellow]]
                        bound = 0.0 if is_beaten else slack * best[component]
                        packet.radii[fellow] = min(packet.radii[fellow], bound)


@lean_kernel
def _join(
    exits: _Exits, holders: Labels, rows: Labels, sizes: Labels, parents: Labels, ends: Indices, costs: Floats
) -> int:
    """Add each component's edge, unless it closes a loop. Leaves the new numbers in `parents`, and counts them."""
    count, edge = len(holders), len(rows) - len(holders)
    for component in range(count):
        parents[component] = component
    for component in range(count):
        holder = holders[component]
        if holder >= 0:
            target = exits.targets[holder]
            one, other = (
                lowest_member(parents, component),
                lowest_member(parents, np.int64(exits.components[target])),
            )
            if one != other:
                parents[max(one, other)] = min(one, other)
                ends[0, edge], ends[1, edge], costs[edge] = rows[holder], rows[target], exits.costs[holder]
                edge += 1
    remaining = 0
    for component in range(count):
        if parents[component] == component:
            parents[component], sizes[remaining] = remaining, sizes[component]
            remaining += 1
        else:
            parents[component] = parents[parents[component]]
            sizes[parents[component]] += sizes[component]
    return remaining


@inlined
def lowest_member(parents: Labels, member: int) -> int:
    """In a forest whose parents are lower than their children. Threads may share it."""
    while True:
        parent = parents[member]
        grandparent = parents[parent]
        if grandparent == parent:
            return np.int64(parent)
        parents[member] = grandparent
        member = grandparent


@lean_kernel
def _renumber(components: Labels, renumbered: Labels) -> None:
    for position in range(len(components)):
        components[position] = renumbered[components[position]]
