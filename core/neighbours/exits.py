"""The cheapest edge out of each component: one round of Boruvka's method.

An edge costs the greatest of its length and the core distances of its ends (mutual reachability). A row
searches the index only while it might do better than its component's best so far.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Labels
from core.distances.tiles import MINKOWSKI, SQUARED
from core.jit import inlined, lean_kernel
from core.neighbours.index import Index, Tree
from core.neighbours.lanes import ALL_LANES, LANES, as_int64, each_lane, larger, load, matching, spread, store
from core.neighbours.walk import Packet, begin, board, box_gaps, descend, new_packet, reaching, scan
from core.threads import map_ranges

MIXED = -1
_STRETCHES = 16
_REMEMBERED = 256


class Exits(NamedTuple):
    """What is known, by position, of the cheapest edge out of its component. Costs are reduced."""

    components: Labels
    cores: Floats
    targets: Labels
    """The far end of the best edge known, or -1."""
    costs: Floats
    floors: Floats
    """No edge that is still unknown costs less."""
    node_cores: Floats
    """The least under each node."""

    @classmethod
    def unknown(cls, index: Index, components: Labels, cores: Floats) -> "Exits":
        targets, costs = np.full(len(index), -1, np.int32), np.full(len(index), np.inf)
        floors, node_cores = cores[: len(index)].copy(), index.by_node(cores, np.minimum, np.inf)
        return cls(components, cores, targets, costs, floors, node_cores)


class Best(NamedTuple):
    """By component: the least cost known, and the position whose edge has it, or -1."""

    costs: Floats
    holders: Labels

    @classmethod
    def unknown(cls, count: int) -> "Best":
        return cls(np.full(count, np.inf), np.full(count, -1, np.int32))


class _Search(NamedTuple):
    """One stretch's state. It keeps what it finds to itself, or timing would settle ties."""

    node_components: Labels
    lane_components: Labels
    remembered: Labels
    """A small hash table of components, for which `bounds` improve on the shared ones."""
    bounds: Floats


def cheapest_exits(index: Index, components: Labels, cores: Floats) -> Floats:
    """The reduced cost of the cheapest edge out of each component. Both arguments are by row."""
    exits = Exits.unknown(index, index.by_position(components, MIXED), index.by_position(cores, np.inf))
    best = Best.unknown(int(components.max()) + 1)
    improve(index, exits, best)
    return best.costs


def improve(index: Index, exits: Exits, best: Best) -> None:
    """Search until `best` is exact. A component whose cost is 0 is left alone."""
    tree, nodes = index.tree, node_components(index.tree, exits.components)
    holders = np.empty(len(index), np.int32)

    def search(start: int, stop: int) -> Labels:
        remembered = np.full(_REMEMBERED, MIXED, np.int32)
        state = _Search(nodes, np.zeros(LANES, np.int32), remembered, np.empty(_REMEMBERED))
        found = _search(tree, new_packet(tree), exits, state, best.costs, start, stop, holders[start:])
        return holders[start : start + found]

    for found in map_ranges(search, len(index), stretch_of(index)):
        take_cheapest(exits, found, best)


def stretch_of(index: Index) -> int:
    return LANES * (max(len(index) // _STRETCHES, 5_000_000 // index.tree.tiles.size, 255) // LANES + 1)


def node_components(tree: Tree, components: Labels) -> Labels:
    """For each node, the component that all its positions share, or MIXED."""
    shared = np.full(len(tree.low), MIXED, np.int32)
    _mark_nodes(components, shared)
    return shared


@lean_kernel
def take_cheapest(exits: Exits, positions: Labels, best: Best) -> None:
    for position in positions:
        component = exits.components[position]
        if exits.costs[position] < best.costs[component]:
            best.costs[component], best.holders[component] = exits.costs[position], position


@lean_kernel
def _mark_nodes(components: Labels, shared: Labels) -> None:
    first_leaf = len(shared) // 2
    for leaf in range(len(components) // LANES):
        component = components[leaf * LANES]
        shared[first_leaf + leaf] = component if matching(components, leaf, component) == ALL_LANES else MIXED
    for node in range(first_leaf - 1, 0, -1):
        shared[node] = shared[2 * node] if shared[2 * node] == shared[2 * node + 1] else MIXED


@lean_kernel
def _search(
    tree: Tree,
    packet: Packet,
    exits: Exits,
    state: _Search,
    shared_bounds: Floats,
    start: int,
    stop: int,
    holders: Labels,
) -> int:
    """Lists the positions that found an edge within their component's bound, and returns their count."""
    position, found, last_leaf = start, 0, -1
    while position < stop:
        store(packet.radii, 0, spread(0.0))
        boarded = as_int64(0)
        while position < stop and boarded < LANES:
            component = exits.components[position]
            bound = shared_bounds[component]
            if exits.floors[position] < bound:
                if state.remembered[component % _REMEMBERED] == component:
                    bound = min(bound, state.bounds[component % _REMEMBERED])
                leaf = position // LANES
                is_first, last_leaf = leaf != last_leaf, leaf
                if is_first and _is_deep_inside(tree, packet, exits, state, leaf, bound):
                    store(exits.floors, leaf, larger(load(exits.floors, leaf), bound))
                    position = (leaf + 1) * LANES
                    continue
                if exits.floors[position] < bound:
                    board(packet, boarded, tree.tiles, position)
                    state.lane_components[boarded], packet.radii[boarded] = component, bound
                    boarded += 1
            position += 1
        for lane in each_lane(_walk(tree, packet, exits, state)):
            holders[found] = packet.owners[lane]
            found += 1
        for lane in range(boarded):
            owner = packet.owners[lane]
            if packet.radii[lane] > 0:
                exits.floors[owner] = packet.radii[lane]
    return found


@inlined
def _is_deep_inside(
    tree: Tree, packet: Packet, exits: Exits, state: _Search, home: int, bound: float
) -> bool:
    """Whether a leaf is all of one component, with no other within `bound`. One walk then answers for 32."""
    code, own = tree.measure.code, len(tree.split) + home
    component, low, high = state.node_components[own], tree.low[own], tree.high[own]
    if component == MIXED or code > MINKOWSKI:
        return False
    depth = begin(tree, packet, home)
    while depth:
        depth -= 1
        node, reduced = packet.stack[depth], 0.0
        for feature in range(len(low)):
            gap = max(tree.low[node, feature] - high[feature], low[feature] - tree.high[node, feature], 0.0)
            reduced = reduced + gap * gap * (1 - 1e-9) if code == SQUARED else max(reduced, gap)
        if reduced >= bound or state.node_components[node] == component:
            continue
        leaf = node - len(tree.split)
        if leaf < 0:
            packet.stack[depth], packet.stack[depth + 1] = 2 * node, 2 * node + 1
            depth += 2
        elif (box_gaps(code, tree.tiles[leaf], low, high) < bound) & ~matching(
            exits.components, leaf, component
        ):
            return False
    return True


@inlined
def _walk(tree: Tree, packet: Packet, exits: Exits, state: _Search) -> int:
    """Returns the lanes that found an edge. One that has no need to go on gets a radius of 0."""
    depth, finders = begin(tree, packet, packet.owners[0] // LANES), 0
    while depth:
        depth -= 1
        node = packet.stack[depth]
        asking, leaf = ALL_LANES, node - len(tree.split)
        if state.node_components[node] != MIXED:
            asking &= ~matching(state.lane_components, 0, state.node_components[node])
        if asking and exits.node_cores[node] > 0:
            asking &= exits.node_cores[node] < load(packet.radii, 0)
        if asking:
            asking &= reaching(tree, packet, node)
        if asking and leaf < 0:
            depth = descend(tree, packet, node, asking, depth)
        elif asking:
            for lane in each_lane(scan(tree, packet, leaf, asking)):
                hits = packet.hits[lane] & ~matching(exits.components, leaf, state.lane_components[lane])
                if hits and _take_edge(packet, exits, state, lane, leaf, hits):
                    finders |= 1 << lane
    return finders


@inlined
def _take_edge(packet: Packet, exits: Exits, state: _Search, lane: int, leaf: int, hits: int) -> bool:
    """Keep the cheapest edge to these slots if it beats the lane's radius, and tell the lane's fellows."""
    owner, component, bound = packet.owners[lane], state.lane_components[lane], packet.radii[lane]
    offers = larger(larger(load(packet.distances, lane), load(exits.cores, leaf)), exits.cores[owner])
    hits &= offers < bound
    if not hits:
        return False
    for slot in each_lane(hits):
        cost = max(packet.distances[lane, slot], exits.cores[leaf * LANES + slot], exits.cores[owner])
        if cost < bound:
            exits.targets[owner], exits.costs[owner], bound = leaf * LANES + slot, cost, cost
    state.remembered[component % _REMEMBERED], state.bounds[component % _REMEMBERED] = component, bound
    for fellow in each_lane(matching(state.lane_components, 0, component)):
        is_beaten = bound <= exits.floors[packet.owners[fellow]]
        packet.radii[fellow] = 0.0 if is_beaten else min(packet.radii[fellow], bound)
    return True
