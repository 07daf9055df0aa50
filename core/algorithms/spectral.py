"""Spectral clustering."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

import numpy as np

from core.algorithms.base import IDENTITY, About, Count, Fit, Frame, Length, Shape, TakesK
from core.algorithms.kmeans import KMeans
from core.distances.space import Space
from core.errors import CoveyError
from core.labels import canonical
from core.run import Run
from core.schema import Output
from core.similarity import graphs
from core.similarity.eigen import Eigenpairs, block_width
from core.similarity.embedding import Laplacian, Spectrum

_LARGEST_GAP_K = 20
_MOST_COMPONENTS = 100  # an omitted k follows the components this far


class SpectralDetails(Output):
    eigenvalues: list[float]
    """The Laplacian's smallest: one for each vector used, or all that the eigengap chose among."""
    n_components: int
    """The connected parts of the graph."""
    ncut: float
    """The sum over clusters of the share of their edges' weight that leaves them."""
    n_strays: int
    """Rows in tiny components, left out of the eigenproblem and labelled as their nearest other row."""


class Spectral(TakesK):
    """k-means on the smoothest eigenvectors of a similarity graph. An omitted `k` comes from the eigengap."""

    about = About(
        use_when="Clusters of any shape that are only thinly joined: rings, spirals, networks.",
        cost="A neighbour search, then time near linear in the edges. Memory rows x (n_neighbors + k); "
        "rows squared for the full graph.",
        paper="von Luxburg, A tutorial on spectral clustering (2007)",
        details=SpectralDetails,
        lengths=("eps", "sigma"),
        examples=({"k": 3}, {"k": 3, "graph": "epsilon"}),
    )

    name: Literal["spectral"] = "spectral"
    graph: Literal["knn", "mutual_knn", "epsilon", "full", "precomputed"] = "knn"
    """Which rows are joined. With `precomputed`, the data is the similarity matrix."""
    n_neighbors: Count | None = None
    """Of each row, itself aside. The last one's distance also sets `eps` and `sigma` where they are omitted.
    Omitted: 10, or fewer for under 33 rows."""
    eps: Length | None = None
    """With the `epsilon` graph. Omitted: the distance within which 95% of rows have their neighbours."""
    weights: Literal["gaussian", "binary"] | None = None
    """Of the edges. Omitted: `gaussian`, exp(-d^2 / (2 sigma^2))."""
    sigma: Length | None = None
    """Omitted: a quarter of the median distance to the last neighbour, but at least 0.8 of that to the
    first, which counts when there are many features."""
    adaptive: bool | None = None
    """Widen `sigma` for rows in sparse places, in step with the distance to their last neighbour.
    Omitted: on, unless `sigma` is given."""
    laplacian: Laplacian = "symmetric"
    n_vectors: Count | None = None
    """The eigenvectors to cluster on, the constant one included. Omitted: k."""

    def finds_k(self) -> bool:
        return True

    def takes_similarities(self) -> bool:
        return self.graph == "precomputed"

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.graph == "precomputed":
            idle = ("n_neighbors", "eps", "weights", "sigma", "adaptive")
            self.refuse_unused(dict.fromkeys(idle, "a precomputed graph has its edges and weights already"))
        if self.graph != "epsilon":
            self.refuse_unused({"eps": "it belongs to the epsilon graph"})
        if self.weights == "binary":
            self.refuse_unused(dict.fromkeys(("sigma", "adaptive"), "it belongs to gaussian weights"))
            if self.graph == "full":
                self.refuse("A full graph with binary weights ignores the data: use gaussian.", "weights")
        if not self._needs_neighbours():
            self.refuse_unused({"n_neighbors": "it serves the knn graphs, and an omitted eps or sigma"})
        for parameter, most in (("n_neighbors", shape.n_rows - 1), ("n_vectors", shape.n_rows)):
            if (getattr(self, parameter) or 0) > most:
                detail = f"With {shape.n_rows} rows, {parameter} can be at most {most}."
                raise CoveyError("too_few_rows", detail, f"/algorithm/{parameter}")

    def memory(self, shape: Shape) -> float:
        width = block_width(self._most_vectors)
        small_and_dense = 40 * min(shape.n_rows, 4 * width) ** 2
        by_row = 32 * shape.n_features + 64 * width + 2500  # the last for a thin graph's factor
        return 60 * self._most_edges(shape) + shape.n_rows * by_row + small_and_dense

    def leaner(self, shape: Shape) -> str:
        if self.graph in ("full", "epsilon"):
            return "the knn graph, whose memory is linear in the rows"
        return "a smaller k or n_neighbors, or agglomerative with genie linkage"

    def seconds(self, shape: Shape) -> float:
        rows, features, width = shape.n_rows, shape.n_features, block_width(self._most_vectors)
        search = min(rows * 3e-7 * 1.5 ** min(features, 60), rows**2 * (3e-10 + 5e-11 * features))
        return float(0.01 + search + 1e-7 * self._most_edges(shape) + rows * width * (2e-7 + 1e-9 * width))

    @property
    def _most_vectors(self) -> int:
        return max(self.largest_k + 1, self.n_vectors or 0)

    def _most_edges(self, shape: Shape) -> int:
        if self.graph in ("full", "precomputed"):
            return shape.n_rows**2
        listed = 2 * shape.n_rows * (self.n_neighbors or 10)
        return listed + (graphs.most_edges(shape.n_rows) if self.graph == "epsilon" else 0)

    @property
    def _is_adaptive(self) -> bool:
        return self.weights != "binary" and (self.sigma is None if self.adaptive is None else self.adaptive)

    def _needs_neighbours(self) -> bool:
        needs_sigma = self.weights != "binary" and (self.sigma is None or self._is_adaptive)
        return (
            self.graph in ("knn", "mutual_knn") or needs_sigma or (self.graph == "epsilon" and not self.eps)
        )

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        resolved, spectrum = self._spectrum(space, self.k if isinstance(self.k, int) else 1, run.part(0, 0.4))
        k, eigenvalues = (self.fixed_k, None) if self.k else _eigengap(spectrum, run.part(0.4, 0.6))
        # Solved afresh after the eigengap, so that the resolved spec gives the very same labels.
        pairs = spectrum.eigenpairs(self._vector_count(spectrum, k), run.part(0.6, 0.9))
        return resolved.having(k=k)._cluster(spectrum, pairs, run, frame, eigenvalues)

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        resolved, spectrum = self._spectrum(space, ks[-1], run.quiet())
        pairs = spectrum.eigenpairs(self._vector_count(spectrum, ks[-1]), run.quiet())
        for k in ks:
            yield resolved.having(k=k)._cluster(spectrum, pairs, run.quiet(), IDENTITY)

    def _vector_count(self, spectrum: Spectrum, k: int) -> int:
        return min(self.n_vectors or k, len(spectrum.nodes))

    def _spectrum(self, space: Space, largest_k: int, run: Run) -> tuple[Self, Spectrum]:
        has_distances = self.graph != "precomputed"
        resolved, graph = (
            self._weighted_graph(space, run) if has_distances else (self, graphs.given_graph(space))
        )
        if len(graph.nodes) < len(space):
            run.warn("approximation", "Equal rows outnumber n_neighbors, so each set of them is one node.")
        return resolved, Spectrum(graph, self.laplacian, max(largest_k, self.n_vectors or 1), has_distances)

    def _weighted_graph(self, space: Space, run: Run) -> tuple[Self, graphs.Graph]:
        resolved, near = self.having(weights=self.weights or "gaussian"), None
        is_knn = self.graph in ("knn", "mutual_knn")
        if self._needs_neighbours():
            n_neighbors = self.n_neighbors or min(max(len(space) // 3 - 1, 2), 10, len(space) - 1)
            near = graphs.neighbourhoods(space, n_neighbors, run if is_knn else run.quiet())
            resolved = resolved.having(n_neighbors=n_neighbors or None)._with_lengths(near)
        graph = near.graph if near and is_knn else graphs.radius_graph(space, resolved.eps or np.inf, run)
        widths = None
        if resolved.sigma:
            resolved = resolved.having(adaptive=self._is_adaptive)
            widths = np.full(len(graph.nodes), resolved.sigma)
            if near and self._is_adaptive:
                radii = near.radii if is_knn else near.radii[near.graph.node_of_row]
                widths *= np.maximum(radii / near.radius(0.5), 1)
        graphs.weigh(graph.edges, widths)
        if is_knn:
            either_or_both = graph.edges.maximum if self.graph == "knn" else graph.edges.minimum
            graph = graph._replace(edges=either_or_both(graph.edges.T))
        return resolved if resolved._needs_neighbours() else resolved.having(n_neighbors=None), graph

    def _with_lengths(self, near: graphs.Neighbourhoods) -> Self:
        eps = self.eps or near.radius(0.95) if self.graph == "epsilon" else None
        sigma = self.sigma or max(near.radius(0.5) / 4, 0.8 * near.spacing)
        return self.having(eps=eps, sigma=None if self.weights == "binary" else sigma)

    def _cluster(
        self,
        spectrum: Spectrum,
        pairs: Eigenpairs,
        run: Run,
        frame: Frame,
        eigenvalues: list[float] | None = None,
    ) -> Fit:
        k, count = self.fixed_k, self._vector_count(spectrum, self.fixed_k)
        embedding = spectrum.embedding(pairs, count)
        if max(count, k) <= spectrum.n_parts:
            by_node = spectrum.groups(k)
        elif count <= spectrum.n_parts or Space(embedding).distinct_rows(k) < k:
            detail = f"{count} eigenvectors cannot tell {k} clusters apart. Raise n_vectors, or leave it out."
            raise CoveyError("fit_failed", detail, "/algorithm/n_vectors")
        else:
            by_node = KMeans(k=k).fit(Space(embedding), run.quiet()).labels
        _report_components(spectrum, k, run)
        labels = canonical(by_node[spectrum.node_of_row])[0]
        details = SpectralDetails(
            eigenvalues=eigenvalues or spectrum.eigenvalues(pairs, count).tolist(),
            n_components=spectrum.n_components,
            ncut=spectrum.normalized_cut(labels),
            n_strays=spectrum.n_strays,
        )
        artifacts = {"embedding": frame.by_input_row(embedding[spectrum.node_of_row])}
        return Fit(self.having(n_vectors=count), labels, details=details, artifacts=artifacts)


def _eigengap(spectrum: Spectrum, run: Run) -> tuple[int, list[float]]:
    """The k after which the eigenvalues jump by the largest factor; differences grow with k by themselves."""
    count = min(spectrum.nodes.distinct_rows(_LARGEST_GAP_K) + 1, len(spectrum.nodes))
    values = spectrum.eigenvalues(spectrum.eigenpairs(count, run), count)
    if count <= max(spectrum.n_parts, 2) or not values.any():
        return min(spectrum.n_parts, _MOST_COMPONENTS), values.tolist()
    jumps = np.diff(np.log(values + 1e-3 * values[-1]))
    least = max(spectrum.n_parts, 2)
    return int(jumps[least - 1 :].argmax()) + least, values.tolist()


def _report_components(spectrum: Spectrum, k: int, run: Run) -> None:
    cure = " A larger n_neighbors, eps or sigma joins more." if spectrum.has_distances else ""
    if spectrum.n_strays:
        home = "their nearest row's cluster" if spectrum.has_distances else "a cluster of the largest one"
        run.warn(
            "disconnected_graph", f"{spectrum.n_strays} rows lie in tiny components, and joined {home}.{cure}"
        )
    if spectrum.n_parts > k:
        which = "nearest" if spectrum.has_distances else "smallest"
        detail = (
            f"The graph has {spectrum.n_parts} components and k is {k}, so the {which} were joined whole."
        )
        run.warn("disconnected_graph", detail + cure)
