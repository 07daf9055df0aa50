"""Ward's method for data too wide for a tree: each round merges all reciprocal nearest neighbours.

A float32 matrix product gives a lower bound on each cost. Only the pairs that it cannot rule out are
measured, in float64, so the result is exact.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices, Mask
from core.distances.tiles import squared_distance
from core.hierarchy.linkage import Edges
from core.jit import inlined, lean_kernel
from core.run import Run
from core.threads import map_ranges

_QUERY_ROWS, _TARGET_ROWS = 128, 512  # a block of products stays in the processor's cache
_CHUNK = 64


class _Clusters(NamedTuple):
    """A cost is the rise in SSE that a merge would bring."""

    rows: Indices  # any one of its points
    centroids: Floats
    weights: Floats  # 0 once merged away
    heights: Floats  # the cost at which it formed
    nearest: Indices
    costs: Floats  # to the nearest; a lower bound while stale
    stale: Mask
    coarse: Array  # in float32: the centroid, and a little under its squared length
    inverse_weights: Array  # in float32


def ward_in_rounds(centroids: Floats, weights: Floats, run: Run) -> Edges:
    """The merges and their costs, unsorted. The centroids must lie within the unit cube."""
    n_rows, features = centroids.shape
    # In sorted data a scan would meet ever nearer rows, and have to measure them all.
    rows = np.random.default_rng(0).permutation(n_rows)
    clusters = _Clusters(
        rows=rows,
        centroids=centroids[rows],
        weights=weights[rows],
        heights=np.zeros(n_rows),
        nearest=np.arange(n_rows),
        costs=np.zeros(n_rows),
        stale=np.ones(n_rows, bool),
        coarse=np.empty((n_rows, features + 1), np.float32),
        inverse_weights=np.empty(n_rows, np.float32),
    )
    _coarsen(clusters, rows)
    merges, done, queries = Edges.empty(n_rows), 0, np.arange(n_rows)
    while done < n_rows - 1:
        step = min(max(-(-len(queries) // 4), 32), _QUERY_ROWS)
        map_ranges(partial(_search, clusters, queries), len(queries), step)
        merged = _merge_reciprocal(clusters, np.zeros(len(clusters.rows), bool), merges, done)
        done += merged
        if n_rows - done < 0.9 * len(clusters.rows):
            clusters = _compacted(clusters)
        queries = _next_queries(clusters, 2 * merged + 16)
        run.progress(1 - (1 - done / n_rows) ** 2)
    return merges


def _compacted(clusters: _Clusters) -> _Clusters:
    alive = clusters.weights > 0
    renumbered = clusters._replace(nearest=(np.cumsum(alive) - 1)[clusters.nearest])
    return _Clusters._make(values[alive] for values in renumbered)


def _next_queries(clusters: _Clusters, extra: int) -> Indices:
    """The stale clusters that hold up a chain of nearest neighbours, and the likeliest of the others.

    Searching for them all could take cubic time, where all have the same nearest neighbour.
    """
    stale = np.flatnonzero(clusters.stale)
    if len(stale) <= extra:
        return stale
    wanted = np.zeros_like(clusters.stale)
    wanted[clusters.nearest[~clusters.stale & (clusters.weights > 0)]] = True
    wanted[stale[np.argpartition(clusters.costs[stale], extra)[:extra]]] = True
    return np.flatnonzero(wanted & clusters.stale)


def _search(clusters: _Clusters, all_queries: Indices, start: int, stop: int) -> None:
    queries = all_queries[start:stop]
    factors = clusters.coarse[queries] * np.float32(-2)
    factors[:, -1] = 1
    clusters.costs[queries], clusters.stale[queries] = np.inf, False
    step = _TARGET_ROWS * (_QUERY_ROWS // len(queries))
    buffer = np.empty(len(queries) * step, np.float32)
    for first in range(0, len(clusters.rows), step):
        targets = clusters.coarse[first : first + step]
        products = buffer[: len(queries) * len(targets)].reshape(len(queries), -1)
        _keep_nearest(clusters, queries, first, np.matmul(factors, targets.T, out=products))


@lean_kernel
def _coarsen(clusters: _Clusters, changed: Indices) -> None:
    features = clusters.centroids.shape[1]
    for cluster in changed:
        square = 0.0
        for feature in range(features):
            clusters.coarse[cluster, feature] = clusters.centroids[cluster, feature]
            square += clusters.centroids[cluster, feature] ** 2
        # Less all that rounding and underflow could add to a squared distance.
        clusters.coarse[cluster, features] = square * (1 - (features + 8) * 2.0**-22) - 1e-30
        clusters.inverse_weights[cluster] = 1 / clusters.weights[cluster]


@lean_kernel
def _keep_nearest(clusters: _Clusters, queries: Indices, first: int, products: Array) -> None:
    """A product plus the query's squared length is a lower bound on the squared distance."""
    for i, query in enumerate(queries):
        square, own = clusters.coarse[query, -1], clusters.inverse_weights[query]
        for start in range(0, products.shape[1], _CHUNK):
            if clusters.costs[query] == 0:
                break
            values, inverses = products[i, start : start + _CHUNK], clusters.inverse_weights[first + start :]
            cost = np.float32(clusters.costs[query] * (1 + 1e-6))
            limit, hopeful = cost * own - square, np.int32(0)
            for j in range(len(values)):
                hopeful = np.int32(hopeful | (values[j] <= limit + cost * inverses[j]))
            if hopeful:
                for j in range(len(values)):
                    if values[j] <= limit + cost * inverses[j]:
                        _consider(clusters, query, first + start + j)


@inlined
def _consider(clusters: _Clusters, query: int, other: int) -> None:
    if other == query or clusters.weights[other] == 0 or clusters.costs[query] == 0:
        return
    square = squared_distance(clusters.centroids[query], clusters.centroids[other])
    cost = square / (1 / clusters.weights[query] + 1 / clusters.weights[other])
    # Under this tie rule equals pair off, where "the first" would have them all choose the same one.
    if cost < clusters.costs[query] or (
        cost == clusters.costs[query] and other ^ query < clusters.nearest[query] ^ query
    ):
        clusters.costs[query], clusters.nearest[query] = cost, other


@lean_kernel
def _merge_reciprocal(clusters: _Clusters, changed: Mask, merges: Edges, done: int) -> int:
    """Merge each cluster with its nearest if that one has none nearer. Returns how many merged."""
    weights, costs, merge = clusters.weights, clusters.costs, done
    for cluster in range(len(weights)):
        other, cost = clusters.nearest[cluster], costs[cluster]
        if clusters.stale[cluster] or changed[cluster] or weights[cluster] == 0 or weights[other] == 0:
            continue
        if cost > 0 and (changed[other] or costs[other] < cost):
            continue
        kept, gone = min(cluster, other), max(cluster, other)
        join_centroids(clusters.centroids[kept], clusters.centroids[gone], weights[kept], weights[gone])
        weights[kept], weights[gone] = weights[kept] + weights[gone], 0
        # Rounding must not put a merge below those that it joins.
        clusters.heights[kept] = max(cost, clusters.heights[kept], clusters.heights[gone])
        merges.first[merge], merges.second[merge] = clusters.rows[kept], clusters.rows[gone]
        merges.heights[merge] = clusters.heights[kept]
        merge += 1
        changed[kept] = changed[gone] = True
        clusters.nearest[kept], clusters.coarse[gone, -1] = kept, 1e30
        _coarsen(clusters, clusters.nearest[kept : kept + 1])
    for cluster in range(len(weights)):
        outdated = clusters.stale[cluster] or changed[clusters.nearest[cluster]]
        clusters.stale[cluster] = outdated and weights[cluster] > 0
    return merge - done


@inlined
def join_centroids(kept: Floats, gone: Floats, kept_weight: float, gone_weight: float) -> None:
    """Move `kept` to the weighted mean of the two. Equal centroids stay exactly equal."""
    share = gone_weight / (kept_weight + gone_weight)
    for feature in range(len(kept)):
        kept[feature] += share * (gone[feature] - kept[feature])
