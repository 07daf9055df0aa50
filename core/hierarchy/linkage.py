"""From merges that name any one row of each side, to a linkage."""

from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Indices, kernel_ready
from core.jit import lean_kernel


class Edges(NamedTuple):
    """The n-1 edges of a spanning tree. A list of merges is one too."""

    first: Indices
    second: Indices
    heights: Floats

    @classmethod
    def empty(cls, n_rows: int) -> "Edges":
        return cls(np.empty(n_rows - 1, np.int64), np.empty(n_rows - 1, np.int64), np.empty(n_rows - 1))

    def take(self, order: Indices) -> "Edges":
        first, second, heights = (values.take(order) for values in self)
        return Edges(
            kernel_ready(first, np.int64), kernel_ready(second, np.int64), kernel_ready(heights, np.float64)
        )

    def by_height(self) -> "Edges":
        """Lowest first. Equal edges keep their order."""
        # numpy's unstable sort is several times the faster, and right unless there are ties.
        order = np.argsort(self.heights)
        edges = self.take(order)
        tied = edges.heights[1:] == edges.heights[:-1]
        if not tied.any():
            return edges
        rank = np.concatenate([[0], np.cumsum(~tied)])
        return self.take(np.sort(rank * len(order) + order) % len(order))


def linkage_from_edges(first: Indices, second: Indices, heights: Floats) -> Floats:
    """Join along the edges, lowest first. For a minimum spanning tree, this is single linkage."""
    return linkage_in_order(Edges(first, second, heights).by_height())


def linkage_in_order(edges: Edges) -> Floats:
    """Join along the edges as they are listed."""
    n_rows = len(edges.heights) + 1
    linkage = np.empty((n_rows - 1, 4))
    linkage[:, 2] = edges.heights
    _join(edges.first, edges.second, np.full(n_rows, -1), np.arange(n_rows), linkage)
    return linkage


def coefficient(linkage: Floats, weights: Floats | None = None) -> float | None:
    """Kaufman and Rousseeuw's: the mean of 1 - (the height at which a row first joins) / (the top height).

    None if the tree has no height.
    """
    n_rows, top = len(linkage) + 1, linkage[:, 2].max(initial=0)
    if top == 0:
        return None
    if weights is None:
        rows_joined = (linkage[:, 0] < n_rows).astype(np.float64) + (linkage[:, 1] < n_rows)
        return float(1 - rows_joined @ linkage[:, 2] / (n_rows * top))
    merges, sides = np.nonzero(linkage[:, :2] < n_rows)
    # Copies of a row would first join each other, at height 0.
    alone = np.where(weights < 2, weights, 0)[linkage[merges, sides].astype(np.int64)]
    return float(1 - alone @ linkage[merges, 2] / (weights.sum() * top))


@lean_kernel
def find_root(parents: Indices, row: int) -> int:
    """In a forest of disjoint sets whose roots hold minus their size."""
    root = row
    while parents[root] >= 0:
        root = parents[root]
    while row != root:
        above = parents[row]
        parents[row] = root
        row = above
    return root


@lean_kernel
def unite(parents: Indices, a: int, b: int) -> int:
    """Join two roots, and return the one that stays a root."""
    if parents[a] > parents[b]:
        a, b = b, a
    parents[a] += parents[b]
    parents[b] = a
    return a


@lean_kernel
def _join(first: Indices, second: Indices, parents: Indices, nodes: Indices, linkage: Floats) -> None:
    for merge in range(len(first)):
        a, b = find_root(parents, first[merge]), find_root(parents, second[merge])
        linkage[merge, 0] = min(nodes[a], nodes[b])
        linkage[merge, 1] = max(nodes[a], nodes[b])
        root = unite(parents, a, b)
        linkage[merge, 3] = -parents[root]
        nodes[root] = len(parents) + merge
