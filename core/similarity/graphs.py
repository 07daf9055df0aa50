"""Similarity graphs of a space, as symmetric sparse matrices without a diagonal."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from core.arrays import Array, Floats, Indices
from core.distances.blocks import pairwise
from core.distances.space import Space, row_keys
from core.distances.tiles import expanded
from core.errors import CoveyError
from core.neighbours.index import Index
from core.neighbours.nearest import neighbour_lists
from core.neighbours.radius import count_within, within
from core.run import Run
from core.threads import map_ranges, step_for

_NEGLIGIBLE = 1e-16  # a weight that would vanish beside 1 is no edge


class Graph(NamedTuple):
    edges: csr_array
    """Distances at first, and weights once `weigh` has run."""
    nodes: Space
    node_of_row: Indices


class Neighbourhoods(NamedTuple):
    graph: Graph
    """Directed, from each node to its nearest. Nodes are in the index's order, which suits the cache."""
    radii: Floats
    """By node, the distance to its last neighbour."""
    spacing: float
    """The median distance to the first."""

    def radius(self, share: float) -> float:
        """That quantile of the radii, as a length that is never 0."""
        positive = self.radii[self.radii > 0]
        return float(np.quantile(positive, share, method="higher")) if len(positive) else 1.0


def neighbourhoods(space: Space, n_neighbors: int, run: Run) -> Neighbourhoods:
    """Where a row's copies would crowd out all other neighbours, equal rows become one node."""
    index, count = Index(space), min(n_neighbors, len(space) - 1)
    positions, reduced = neighbour_lists(index, count, run)
    distances = expanded(space.measure, reduced)
    radii, node_of_row = distances.max(axis=1, initial=0), index.by_row(np.arange(len(space)))
    if not radii.all():
        rows = pairwise(space) if space.distance == "precomputed" else space.points
        keys = row_keys(rows)
        _, distinct, copy_of = np.unique(keys, return_index=True, return_inverse=True)
        if len(distinct) < len(space):
            found = neighbourhoods(space.take(distinct), n_neighbors, run.quiet())
            return found._replace(graph=found.graph._replace(node_of_row=found.graph.node_of_row[copy_of]))
    edges = _sparse(np.arange(len(space) + 1) * count, positions.ravel(), distances.ravel())
    spacing = float(np.median(distances[:, 0])) if count else 0.0
    return Neighbourhoods(Graph(edges, space.take(index.rows), node_of_row), radii, spacing)


def most_edges(n_rows: int) -> int:
    """Of an epsilon graph. Its size is unknown at submission, so this is what memory is set aside for."""
    return min(n_rows**2, max(100 * n_rows, 25_000_000))


def radius_graph(space: Space, radius: float, run: Run) -> Graph:
    """An infinite radius gives the full graph."""
    index = Index(space)
    if radius == np.inf:
        counts = np.full(len(space), len(space) - 1)
    elif (counts := count_within(index, radius, run.quiet())).sum() > most_edges(len(space)):
        detail = (
            f"With eps {radius:g} a row has {counts.mean():,.0f} neighbours on average, and the graph has "
            f"room for {most_edges(len(space)) // len(space):,}. Lower eps, or use the knn graph."
        )
        raise CoveyError("not_enough_memory", detail, "/algorithm/eps")
    return Graph(_sparse(*within(index, radius, counts, run)), space, np.arange(len(space)))


def given_graph(space: Space) -> Graph:
    matrix = space.measure.matrix
    if matrix.min() < 0:
        row, column = divmod(int(matrix.argmin()), len(matrix))
        detail = f"The similarity of rows {row} and {column} is negative. Clip it at 0, or use kernel_kmeans."
        raise CoveyError("invalid_data", detail)
    is_edge = matrix > 0
    np.fill_diagonal(is_edge, False)
    columns = np.broadcast_to(np.arange(len(matrix), dtype=np.int32), matrix.shape)[is_edge]
    starts = np.concatenate([[0], is_edge.sum(axis=1).cumsum()])
    return Graph(_sparse(starts, columns, matrix[is_edge]), space, np.arange(len(space)))


def weigh(edges: csr_array, widths: Floats | None) -> None:
    """Turn distances into Gaussian weights, given each node's sigma; or without those, into ones."""
    if widths is None:
        edges.data[:] = 1
        return

    def weigh_rows(start: int, stop: int) -> None:
        part = slice(edges.indptr[start], edges.indptr[stop])
        own = np.repeat(widths[start:stop], np.diff(edges.indptr[start : stop + 1]))
        with np.errstate(over="ignore"):
            exponents = (edges.data[part] / own) * (edges.data[part] / widths[edges.indices[part]])
        weights = np.exp(-0.5 * np.minimum(exponents, 100))
        edges.data[part] = weights * (weights >= _NEGLIGIBLE)

    map_ranges(weigh_rows, len(widths), step_for(len(widths), 10 * edges.nnz / len(widths)))
    edges.eliminate_zeros()


def _sparse(starts: Array, columns: Array, values: Floats) -> csr_array:
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    return csr_array((values, columns, starts), shape=(len(starts) - 1,) * 2)
