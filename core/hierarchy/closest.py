"""Centroid and Ward linkage on the neighbour index: always merge the closest pair (after Mullner, 2011).

Each cluster remembers its nearest, and looks again only if that has changed when its turn comes. Merges
edit the index in place, and it is rebuilt whenever half of the clusters are gone.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Indices
from core.distances.space import Space
from core.distances.tiles import SQUARED
from core.hierarchy.linkage import Edges
from core.hierarchy.rounds import join_centroids
from core.jit import inlined, lean_kernel
from core.neighbours.index import ROOT, Index, Tree
from core.neighbours.lanes import LANES, first_lane, greatest, load, spread
from core.neighbours.nearest import neighbour_lists
from core.neighbours.walk import add_gaps
from core.run import Run
from core.threads import map_ranges, step_for

_STACK = 64
_REBUILT_FROM = 1000  # fewer clusters are merged to the end on one index


class _Clusters(NamedTuple):
    """By position. A pair's cost is its squared distance over the sum of its two `lightnesses`."""

    ward: bool
    rows: Indices  # any one of its points
    centroids: Floats
    weights: Floats
    lightnesses: Floats  # 1 over the weight for Ward, else 1; 0 once merged away
    lightest: Floats  # by node
    nearest: Indices
    costs: Floats
    versions: Indices  # how often it has changed
    nearest_versions: Indices  # when the nearest was found
    heap: Indices


def merge_closest(centroids: Floats, weights: Floats, ward: bool, run: Run) -> Edges:
    """The merges in order. Each cost is half the square of scipy's height."""
    n_rows = len(centroids)
    merges, rows = Edges.empty(n_rows), np.arange(n_rows)
    while len(rows) > 1:
        index = Index(Space(centroids))
        weights, size = weights[index.rows], len(rows)
        lightnesses = np.zeros(index.padded_size)
        lightnesses[:size] = 1 / weights if ward else 1
        clusters = _Clusters(
            ward,
            rows[index.rows],
            centroids[index.rows],
            weights,
            lightnesses,
            lightest=index.by_node(lightnesses, np.maximum, 0.0),
            nearest=np.empty(size, np.int64),
            costs=np.empty(size),
            versions=np.zeros(size, np.int64),
            nearest_versions=np.zeros(size, np.int64),
            heap=np.empty(size, np.int64),
        )
        if ward:
            map_ranges(partial(_search_stretch, index.tree, clusters), size, step_for(size, 2000))
        else:
            # The plain nearest neighbours, which the index finds much sooner in many features.
            positions, squares = neighbour_lists(index, 1, run.quiet())
            clusters.nearest[:], clusters.costs[:] = positions[:, 0], squares[:, 0] / 2
        clusters.heap[:] = np.argsort(clusters.costs)
        first, stack = n_rows - size, np.empty(_STACK, np.int64)
        last = first + (size // 2 if size >= _REBUILT_FROM else size - 1)
        for start in range(first, last, step := max(size // 32, _REBUILT_FROM)):
            _merge_some(index.tree, clusters, stack, merges, start, min(start + step, last))
            run.progress(start / n_rows)
        alive = clusters.weights > 0
        rows, centroids, weights = clusters.rows[alive], clusters.centroids[alive], clusters.weights[alive]
    return merges


def _search_stretch(tree: Tree, clusters: _Clusters, start: int, stop: int) -> None:
    _search(tree, clusters, np.empty(_STACK, np.int64), start, stop)


@lean_kernel
def _search(tree: Tree, clusters: _Clusters, stack: Indices, start: int, stop: int) -> None:
    """Find the nearest of each of these clusters, working outwards from its own leaf."""
    first_leaf = len(tree.split)
    for query in range(start, stop):
        point, own = clusters.centroids[query], clusters.lightnesses[query]
        cost, nearest = np.inf, query
        searched = stack[0] = first_leaf + query // LANES
        depth = 1
        while cost > 0 and (depth or searched > ROOT):
            if depth == 0:
                stack[0], searched, depth = searched ^ 1, searched // 2, 1
            depth -= 1
            node, gap = stack[depth], 0.0
            if clusters.lightest[node] == 0:
                continue
            for feature in range(len(point)):
                inside = min(max(point[feature], tree.low[node, feature]), tree.high[node, feature])
                gap += (point[feature] - inside) ** 2
            if gap >= cost * (own + clusters.lightest[node]):
                continue
            if node < first_leaf:
                feature = max(tree.split[node], 0)
                nearer = 2 * node + (point[feature] > tree.high[2 * node, feature])
                stack[depth], stack[depth + 1] = nearer ^ 1, nearer
                depth += 2
                continue
            leaf = node - first_leaf
            squares = add_gaps(SQUARED, spread(0.0), point, tree.tiles[leaf], 0, len(point))
            lightnesses = load(clusters.lightnesses, leaf)
            hopeful = (spread(0.0) < lightnesses) & ~((leaf == query // LANES) << query % LANES)
            hopeful &= squares < (lightnesses + own) * cost
            while hopeful:
                lane = first_lane(hopeful)
                other, hopeful = leaf * LANES + lane, hopeful ^ 1 << lane
                square = 0.0
                for feature in range(len(point)):
                    square += (point[feature] - tree.tiles[leaf, feature, lane]) ** 2
                cost, nearest = square / (own + clusters.lightnesses[other]), other
                hopeful &= squares < (lightnesses + own) * cost
        clusters.costs[query], clusters.nearest[query] = cost, nearest
        clusters.nearest_versions[query] = clusters.versions[nearest]


@lean_kernel
def _merge_some(
    tree: Tree, clusters: _Clusters, stack: Indices, merges: Edges, merge: int, stop: int
) -> None:
    while merge < stop:
        top = clusters.heap[0]
        other = clusters.nearest[top]
        if clusters.weights[top] == 0:
            clusters.costs[top] = np.inf
        else:
            if clusters.versions[other] == clusters.nearest_versions[top]:
                merges.first[merge], merges.second[merge] = clusters.rows[top], clusters.rows[other]
                merges.heights[merge] = clusters.costs[top]
                merge += 1
                _absorb(tree, clusters, top, other)
            _search(tree, clusters, stack, top, top + 1)
        _sink_top(clusters.heap, clusters.costs)


@inlined
def _absorb(tree: Tree, clusters: _Clusters, kept: int, gone: int) -> None:
    point, weights = clusters.centroids[kept], clusters.weights
    join_centroids(point, clusters.centroids[gone], weights[kept], weights[gone])
    weights[kept], weights[gone] = weights[kept] + weights[gone], 0
    clusters.lightnesses[kept], clusters.lightnesses[gone] = 1 / weights[kept] if clusters.ward else 1, 0
    clusters.versions[kept] += 1
    clusters.versions[gone] += 1
    for feature in range(len(point)):
        value, node = point[feature], len(tree.split) + kept // LANES
        tree.tiles[kept // LANES, feature, kept % LANES] = value
        while node and not tree.low[node, feature] <= value <= tree.high[node, feature]:
            tree.low[node, feature] = min(tree.low[node, feature], value)
            tree.high[node, feature] = max(tree.high[node, feature], value)
            node //= 2
    for leaf in (kept // LANES, gone // LANES):
        node, lightest = len(tree.split) + leaf, greatest(load(clusters.lightnesses, leaf))
        while node and clusters.lightest[node] != lightest:
            clusters.lightest[node] = lightest
            node, lightest = node // 2, max(lightest, clusters.lightest[node ^ 1])


@inlined
def _sink_top(heap: Indices, costs: Floats) -> None:
    top, place = heap[0], 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap) and costs[heap[child + 1]] < costs[heap[child]]:
            child += 1
        if costs[heap[child]] >= costs[top]:
            break
        heap[place], place = heap[child], child
    heap[place] = top
