"""A weighted graph's spectral embedding, whether or not the graph is connected."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from core.arrays import Array, Floats, Labels
from core.hierarchy.cuts import cut
from core.hierarchy.linkage import linkage_from_edges
from core.labels import canonical
from core.neighbours.index import Index
from core.neighbours.nearest import nearest
from core.neighbours.spanning import spanning_tree
from core.run import Run
from core.similarity.eigen import Eigenpairs, restricted, smallest_eigenpairs
from core.similarity.graphs import Graph

Laplacian = Literal["symmetric", "random_walk", "unnormalized"]
_STRAY_ROWS = 10


class Spectrum:
    """A graph, less its strays: components of at most 10 nodes that are also at most 1% of all.

    Each would spend a cluster on a few outliers. They follow their nearest kept node instead.
    """

    def __init__(self, graph: Graph, laplacian: Laplacian, largest_k: int, has_distances: bool) -> None:
        self.graph, self.laplacian, self.has_distances = graph, laplacian, has_distances
        # In a symmetric graph strong components are the plain ones, and need no transpose.
        self.n_components, components = connected_components(graph.edges, connection="strong")
        is_kept = np.bincount(components)[components] > min(_STRAY_ROWS, len(components) // 100)
        if np.count_nonzero(is_kept) < max(largest_k, len(components) / 2):
            is_kept[:] = True
        kept, strays = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
        self.nodes, self.weights = graph.nodes.take(kept), restricted(graph.edges, kept)
        self.components = canonical(components[kept])[0]
        self.n_parts = int(self.components.max()) + 1
        self.degrees = self.weights.sum(axis=1)
        self.masses = np.where((self.degrees > 0) & (laplacian != "unnormalized"), self.degrees, 1.0)

        follows = np.cumsum(is_kept) - 1
        if len(strays) and has_distances:
            follows[strays] = nearest(Index(self.nodes), 1, Run(), graph.nodes.take(strays))[0][:, 0]
        else:
            follows[strays] = self.components.argmin()
        self.node_of_row = follows[graph.node_of_row]
        self.n_strays = int(np.count_nonzero(~is_kept[graph.node_of_row]))

    def eigenpairs(self, count: int, run: Run) -> Eigenpairs:
        """Those of the `count` smallest that come after the components' zeros."""
        if count <= self.n_parts:
            return Eigenpairs(np.empty(0), np.empty((len(self.nodes), 0)))
        unit = float(self.degrees.max()) if self.laplacian == "unnormalized" else 1.0
        scales, weights = 1 / np.sqrt(self.masses * unit), self.weights
        entries = np.repeat(scales, np.diff(weights.indptr))
        entries *= weights.data
        entries *= scales[weights.indices]
        adjacency = csr_array((entries, weights.indices, weights.indptr), shape=weights.shape)
        matrix = diags_array(self.degrees / self.masses / unit, format="csr") - adjacency
        del entries, adjacency
        null = self._null_vectors(self.components)
        values, vectors = smallest_eigenpairs(matrix, self.components, null, count - self.n_parts, run)
        return Eigenpairs(values * unit, vectors)

    def eigenvalues(self, pairs: Eigenpairs, count: int) -> Floats:
        return np.concatenate([np.zeros(self.n_parts), pairs.values])[:count]

    def embedding(self, pairs: Eigenpairs, count: int) -> Floats:
        """By kept node, the `count` first eigenvectors. The null ones mark components, or groups of them."""
        groups = self.groups(min(count, self.n_parts))
        vectors, solved = np.zeros((len(groups), count)), max(count - self.n_parts, 0)
        vectors[np.arange(len(groups)), groups] = self._null_vectors(groups)
        vectors[:, count - solved :] = pairs.vectors[:, :solved]
        vectors /= np.sqrt(self.masses)[:, None]
        # The solver's error swamps a node that is barely attached, so it is placed by its neighbours.
        faint = np.flatnonzero((self.masses < 1e-6 * np.median(self.masses)) & (self.degrees > 0))
        vectors[faint] = self.weights[faint] @ vectors / self.degrees[faint, None]
        if self.laplacian == "symmetric":
            vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
        return vectors

    def groups(self, count: int) -> Labels:
        """Whole components, joined until `count` are left: the nearest first, or else the smallest."""
        if count == self.n_parts:
            return self.components
        if not self.has_distances:
            return np.minimum(self.components, count - 1)
        return cut(self._component_linkage, count)[self.components]

    def normalized_cut(self, labels: Labels) -> float:
        edges = self.graph.edges
        by_node = np.empty(edges.shape[0], np.int32)
        by_node[self.graph.node_of_row] = labels
        owners = np.repeat(by_node, np.diff(edges.indptr))
        crossing = owners != by_node[edges.indices]
        volumes = np.bincount(by_node, edges.sum(axis=1))
        cuts = np.bincount(owners[crossing], edges.data[crossing], len(volumes))
        return float((cuts[volumes > 0] / volumes[volumes > 0]).sum())

    def _null_vectors(self, groups: Array) -> Floats:
        return np.asarray(np.sqrt(self.masses / np.bincount(groups, self.masses)[groups]))

    @cached_property
    def _component_linkage(self) -> Floats:
        """Single linkage. The nodes' spanning tree holds all the edges that it can need."""
        edges = spanning_tree(Index(self.nodes), Run())
        pairs = self.components[edges.first].astype(np.int64) * self.n_parts + self.components[edges.second]
        pairs, ranks = np.unique(pairs, return_index=True)
        between = csr_array((ranks + 1.0, divmod(pairs, self.n_parts)), shape=(self.n_parts,) * 2)
        tree = minimum_spanning_tree(between).tocoo()
        return linkage_from_edges(tree.row.astype(np.int64), tree.col.astype(np.int64), tree.data)
