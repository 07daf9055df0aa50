"""Genie (Gagolewski, Bartoszuk and Cena, 2016): single linkage that keeps cluster sizes from diverging."""

import numpy as np

from core.arrays import Floats, Indices
from core.hierarchy.linkage import Edges, find_root, linkage_in_order, unite
from core.jit import lean_kernel


def genie_linkage(edges: Edges, gini: float) -> Floats:
    """From a minimum spanning tree's edges, lowest first (`Edges.by_height`).

    While the Gini index of the cluster sizes is over `gini`, the next merge must involve a smallest
    cluster. Such a merge comes before its turn, so its height is lowered to that of the lowest later one.
    """
    n_rows = len(edges.heights) + 1
    order, at_least = np.empty(n_rows - 1, np.int64), np.zeros(n_rows + 2, np.int64)
    _order_merges(
        edges.first, edges.second, float(gini), np.full(n_rows, -1), np.arange(1, n_rows + 1), at_least, order
    )
    merges = edges.take(order)
    return linkage_in_order(merges._replace(heights=np.minimum.accumulate(merges.heights[::-1])[::-1]))


@lean_kernel
def _order_merges(
    first: Indices,
    second: Indices,
    gini: float,
    parents: Indices,
    following: Indices,
    at_least: Indices,
    order: Indices,
) -> None:
    """`following` chains the unused edges, numbered from 1 after a head at 0.

    `at_least[s]` counts the clusters of s rows or more. From it comes the sum over pairs of clusters of
    the smaller size, and from that the Gini index, in time proportional to the smaller side of a merge.
    """
    n_rows = len(parents)
    at_least[1] = n_rows
    smaller_sizes = n_rows * (n_rows - 1) // 2
    smallest, searched = 1, 0  # no edge up to `searched` touches a smallest cluster
    for merge in range(n_rows - 1):
        clusters = n_rows - merge
        while at_least[smallest + 1] == clusters:
            smallest, searched = smallest + 1, 0
        scale = (clusters - 1) * n_rows
        forced = (scale - 2 * smaller_sizes) / scale > gini
        before = searched if forced else 0
        while True:
            edge = following[before]
            a, b = find_root(parents, first[edge - 1]), find_root(parents, second[edge - 1])
            small, large = min(-parents[a], -parents[b]), max(-parents[a], -parents[b])
            if not forced or small == smallest:
                break
            before = edge
        if forced or edge == searched:
            searched = before
        following[before] = following[edge]
        order[merge] = edge - 1
        unite(parents, a, b)
        for size in range(1, small + 1):
            at_least[size] -= 1
            smaller_sizes += at_least[large + size] - at_least[size]
            at_least[large + size] += 1
