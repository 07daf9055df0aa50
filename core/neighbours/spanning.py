"""The minimum spanning tree, by Boruvka's method: in each round, every component takes its cheapest way out.

Most edges are read off short lists of neighbours, and `exits` searches for the rest. Among equal edges the
choice is arbitrary, but the same on every run.
"""

from functools import partial

import numpy as np

from core.arrays import Floats, Labels
from core.distances.tiles import expand, expanded
from core.errors import CoveyError
from core.hierarchy.linkage import Edges
from core.jit import inlined, lean_kernel
from core.neighbours.exits import Best, Exits, improve, stretch_of, take_cheapest
from core.neighbours.index import Index
from core.neighbours.lanes import as_int64
from core.neighbours.nearest import Neighbours, core_distances, neighbour_lists
from core.run import Run
from core.threads import map_ranges

_LONGEST_LIST = 16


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
    return min(index.space.n_features + 3, _LONGEST_LIST)


def _boruvka(index: Index, cores: Floats, lists: Neighbours, run: Run) -> Edges:
    size = len(index)
    exits = Exits.unknown(index, np.arange(index.padded_size, dtype=np.int32), cores)
    if lists.reduced.size:
        np.maximum(exits.floors, lists.reduced[:, -1], out=exits.floors)
        exits.targets[:] = exits.components[:size]  # stale, so that the first review reads the lists
    edges, count = Edges.empty(size), size
    sizes, renumbered, holders = np.ones(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)

    def review(start: int, stop: int) -> Labels:
        return holders[start : start + _review(exits, lists, start, stop, holders[start:])]

    while count > 1:
        best = Best.unknown(count)
        for found in map_ranges(review, size, max(stretch_of(index), 8192)):
            take_cheapest(exits, found, best)
        # The others' edges join the largest component too, so it is spared the search.
        largest = sizes[:count].argmax()
        best.costs[largest], best.holders[largest] = 0.0, -1
        # In the first round of a plain tree, each row's nearest neighbour is known to be its best.
        if count < size or (exits.floors < best.costs).any():
            improve(index, exits, best)
        remaining = _join(exits, best.holders, index.rows, sizes, renumbered, edges)
        if remaining == count:
            raise CoveyError("invalid_data", "Some distances are too large to compute. Set preprocess.scale.")
        map_ranges(partial(_renumber, exits.components, renumbered), size, 1 << 17)
        count = remaining
        run.progress(1 - np.log(count) / np.log(size))
    expand(index.space.measure, edges.heights, size - 1)
    return edges.by_height()


@lean_kernel
def _review(exits: Exits, lists: Neighbours, start: int, stop: int, holders: Labels) -> int:
    """Replace each edge that no longer leaves its component by the best one on the list.

    Lists the positions that still have an edge, and returns their count.
    """
    components, cores, found = exits.components, exits.cores, 0
    for position in range(start, stop):
        target, component = exits.targets[position], components[position]
        if target < 0:
            continue
        if components[np.uint32(target)] == component:
            target, cost = -1, np.inf
            for rank in range(lists.positions.shape[1]):
                least = max(lists.reduced[position, rank], cores[position])
                if least >= cost:
                    break
                other = np.uint32(lists.positions[position, rank])
                if components[other] != component and cores[other] < cost:
                    target, cost = as_int64(other), max(least, cores[other])
            exits.targets[position], exits.costs[position] = target, cost
        if target >= 0:
            holders[found] = position
            found += 1
    return found


@lean_kernel
def _join(exits: Exits, holders: Labels, rows: Labels, sizes: Labels, parents: Labels, edges: Edges) -> int:
    """Add each component's edge, unless it closes a loop. Returns how many components remain.

    `parents` ends up holding each one's new number.
    """
    count, edge = len(holders), len(rows) - len(holders)
    for component in range(count):
        parents[component] = component
    for component in range(count):
        holder = holders[component]
        if holder >= 0:
            target = exits.targets[holder]
            one, other = (
                lowest_member(parents, component),
                lowest_member(parents, as_int64(exits.components[target])),
            )
            if one != other:
                parents[max(one, other)] = min(one, other)
                edges.first[edge], edges.second[edge] = rows[holder], rows[target]
                edges.heights[edge] = exits.costs[holder]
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
            return as_int64(parent)
        parents[member] = grandparent
        member = grandparent


@lean_kernel
def _renumber(components: Labels, renumbered: Labels, start: int, stop: int) -> None:
    part = components[start:stop]
    for position in range(len(part)):
        part[position] = renumbered[np.uint32(part[position])]
