"""HDBSCAN: of DBSCAN's clusters at every radius, those that last longest."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Algorithm, Count, Fit, Frame, Shape
from core.arrays import Floats
from core.density.common import (
    default_cluster_size,
    index_memory,
    require_rows,
    search_seconds,
    total_weight,
    warn_if_all_noise,
)
from core.density.condensed import CondensedTree, condense
from core.distances.space import Space
from core.hierarchy.linkage import linkage_in_order
from core.labels import canonical
from core.neighbours.index import Index
from core.neighbours.spanning import reachability_tree
from core.run import Run

_MOST_DEFAULT_SAMPLES = 5


class Hdbscan(Algorithm):
    """Clusters of any shape and of differing density, with noise, and with no k or radius to choose."""

    about = About(
        use_when="Clusters of any shape and density, of unknown number, with some rows that are noise.",
        cost="About n log n time with few features, n^2 with many. Memory linear in n.",
        paper="Campello, Moulavi and Sander, Density-based clustering based on hierarchical density "
        "estimates, PAKDD 2013",
        weights=True,
        examples=({}, {"min_cluster_size": 4, "min_samples": 2, "allow_single_cluster": True}),
    )

    name: Literal["hdbscan"] = "hdbscan"
    min_cluster_size: Count | None = Field(None, ge=2)
    """The fewest rows in a cluster. Omitted: 3/4 of the square root of the row count."""
    min_samples: Count | None = None
    """Density is judged from so many rows, the row itself counted; more leaves more noise.
    Omitted: `min_cluster_size`, but at most 5 if that was omitted too."""
    allow_single_cluster: bool = False
    """Whether all the data may come out as one cluster."""

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if not shape.weighted:
            self._require_rows(shape.n_rows)

    def _require_rows(self, total: float) -> None:
        require_rows(total, self.min_cluster_size or 2, "min_cluster_size")
        require_rows(total, self.min_samples or 1, "min_samples")

    def memory(self, shape: Shape) -> float:
        return index_memory(shape, 400)

    def seconds(self, shape: Shape) -> float:
        return 2.5 * search_seconds(shape, self.min_samples or self.min_cluster_size or _MOST_DEFAULT_SAMPLES)

    def resolved(self, space: Space) -> Self:
        """With both sizes filled in."""
        size = self.min_cluster_size or default_cluster_size(space, 0.75)
        samples = self.min_samples or self.min_cluster_size or min(size, _MOST_DEFAULT_SAMPLES)
        return self.having(min_cluster_size=size, min_samples=samples)

    def hierarchy(self, index: Index, run: Run) -> tuple[Floats, Floats]:
        """The costly step: a linkage and core distances, which serve all sizes at this `min_samples`."""
        self._require_rows(total_weight(index.space))
        edges, cores = reachability_tree(index, self.resolved(index.space).min_samples or 1, run)
        return linkage_in_order(edges), cores

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        return self.fit_from(*self.hierarchy(Index(space), run), space, run, frame)

    def fit_from(
        self, linkage: Floats, cores: Floats, space: Space, run: Run, frame: Frame = IDENTITY
    ) -> Fit:
        algorithm = self.resolved(space)
        tree = condense(linkage, cores, space.row_weights, algorithm.min_cluster_size or 2)
        labels, probability = tree.select(self.allow_single_cluster)
        cure = "Lower min_cluster_size or min_samples, or set allow_single_cluster if it may be one cluster."
        warn_if_all_noise(labels, run, cure)
        return Fit(
            algorithm,
            canonical(labels)[0],
            artifacts={"condensed_tree": _as_table(tree, frame)},
            probability=probability,
            rule="core",
            model={"reach": 1 / tree.row_levels, "claims": labels >= 0},
        )


def _as_table(tree: CondensedTree, frame: Frame) -> dict[str, Any]:
    """An entry for each cluster, then each row, that leaves a parent. Cluster numbers follow the rows'."""
    root, rows = len(frame.by_input_row(tree.weights)), frame.to_input_rows(np.arange(len(tree.weights)))
    return {
        "parent": root + np.concatenate([tree.parents[1:], tree.row_clusters]),
        "child": np.concatenate([root + np.arange(1, len(tree.parents)), rows]),
        "lambda": np.concatenate([tree.births[1:], tree.row_levels]),
        "size": np.concatenate([tree.sizes[1:], tree.weights]),
    }
