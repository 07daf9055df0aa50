"""Hierarchical clustering from the bottom up."""

from typing import Literal, Self

from pydantic import Field

from core.algorithms.base import About, Shape
from core.algorithms.trees import TreeAlgorithm, TreeDetails
from core.arrays import Floats
from core.distances.names import FLAT_DISTANCES, DistanceName
from core.distances.space import Space
from core.hierarchy.centroids import boxes_prune, centroid_linkage
from core.hierarchy.chain import chain_bytes, chain_linkage
from core.hierarchy.genie import genie_linkage
from core.hierarchy.linkage import linkage_in_order
from core.neighbours.index import Index
from core.neighbours.spanning import spanning_tree
from core.run import Run


class Agglomerative(TreeAlgorithm):
    """Merge the two closest clusters until one is left, then cut the tree."""

    about = About(
        use_when="Nested groups, or several cuts of one tree. Ward for round clusters, genie for any shape.",
        cost="Time near linear in the rows with few features, else quadratic. Memory linear in the rows. "
        "Average and complete linkage are quadratic in both.",
        paper="Mullner, Modern hierarchical, agglomerative clustering algorithms (2011); "
        "Gagolewski, Bartoszuk and Cena, Genie (2016)",
        details=TreeDetails,
        weights=True,
        lengths=("height",),
        examples=(
            {"k": 3},
            {"k": 3, "linkage": "centroid"},
            {"k": 3, "linkage": "complete"},
            {"k": 3, "linkage": "genie"},
        ),
    )

    name: Literal["agglomerative"] = "agglomerative"
    linkage: Literal["ward", "single", "complete", "average", "centroid", "genie"] | None = None
    """How close two clusters are. Omitted: `ward`, or `average` where the distance rules Ward out."""
    gini: float | None = Field(None, ge=0, le=1)
    """With `genie`: the most unequal that cluster sizes may grow. 1 is single linkage. Omitted: 0.3."""

    def resolved(self, distance: DistanceName) -> Self:
        linkage = self.linkage or ("ward" if distance in FLAT_DISTANCES else "average")
        return self.having(
            linkage=linkage, gini=0.3 if linkage == "genie" and self.gini is None else self.gini
        )

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.linkage in ("ward", "centroid") and shape.distance not in FLAT_DISTANCES:
            self.refuse(
                f"{self.linkage} linkage needs one of {', '.join(FLAT_DISTANCES)}. With {shape.distance}, "
                "use average, complete, single or genie.",
                "linkage",
            )
        if self.linkage != "genie":
            self.refuse_unused({"gini": "it belongs to genie linkage"})
        elif shape.weighted:
            self.refuse(
                "genie linkage counts rows. Leave the weights out, or use ward or average.", "linkage"
            )

    def _is_quadratic(self, shape: Shape) -> bool:
        return self.resolved(shape.distance).linkage in ("average", "complete")

    def memory(self, shape: Shape) -> float:
        linear = 5 * 8 * shape.n_features * shape.n_rows + 400 * shape.n_rows
        return linear + (chain_bytes(shape.n_rows) if self._is_quadratic(shape) else 0)

    def leaner(self, shape: Shape) -> str:
        if not self._is_quadratic(shape):
            return super().leaner(shape)
        linkages = "ward, genie or single" if shape.distance in FLAT_DISTANCES else "genie or single"
        return f"{linkages} linkage, whose memory is linear in the rows"

    def seconds(self, shape: Shape) -> float:
        rows, features = shape.n_rows, shape.n_features
        if self._is_quadratic(shape):
            return rows**2 * (6e-9 + 8e-11 * features)
        if boxes_prune(rows, features):
            return float(rows * 1e-6 * 1.6**features)
        return rows**2 * (1e-9 + features * (2e-10 if self.linkage == "centroid" else 5e-11))

    def build(self, space: Space, run: Run) -> Floats:
        resolved = self.resolved(space.distance)
        if resolved.linkage in ("ward", "centroid"):
            return centroid_linkage(space, resolved.linkage == "ward", run)
        if resolved.linkage in ("average", "complete"):
            return chain_linkage(space, resolved.linkage == "complete", run)
        edges = spanning_tree(Index(space), run)
        return linkage_in_order(edges) if resolved.gini is None else genie_linkage(edges, resolved.gini)
