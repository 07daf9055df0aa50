"""Hierarchical clustering from the top down."""

from typing import Literal

from core.algorithms.base import About, Shape
from core.algorithms.trees import TreeAlgorithm, TreeDetails
from core.arrays import Floats
from core.distances.blocks import WIDE_FEATURES
from core.distances.space import Space
from core.hierarchy.splinter import MATRIX_ROWS, diana_linkage
from core.run import Run


class Diana(TreeAlgorithm):
    """Split each cluster by growing a splinter group from its most remote row, then cut the tree."""

    about = About(
        use_when="A hierarchy whose few top divisions matter most, under any distance.",
        cost="Time rows squared x features. Memory linear in the rows.",
        paper="Kaufman and Rousseeuw, Finding Groups in Data (1990), chapter 6",
        details=TreeDetails,
        lengths=("height",),
        examples=({"k": 3},),
    )

    name: Literal["diana"] = "diana"

    def memory(self, shape: Shape) -> float:
        has_matrix = shape.n_features >= WIDE_FEATURES and shape.n_rows <= MATRIX_ROWS
        return shape.n_rows * (16 * shape.n_features + 2000 + 8 * shape.n_rows * has_matrix)

    def seconds(self, shape: Shape) -> float:
        return shape.n_rows**2 * (5e-9 + 2e-10 * shape.n_features)

    def build(self, space: Space, run: Run) -> Floats:
        return diana_linkage(space, run)
