"""What the algorithms that build a tree have in common: cutting it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import Field

from core.algorithms.base import IDENTITY, Fit, Frame, Shape, TakesK
from core.arrays import Floats
from core.distances.names import DistanceName
from core.distances.space import Space
from core.hierarchy.cuts import cut, k_at_height, k_at_widest_gap
from core.hierarchy.linkage import coefficient
from core.run import Run
from core.schema import Output


class TreeDetails(Output):
    coefficient: float | None
    """From 0 to 1: how far below the tree's top the rows first join, on average. Null for a flat tree."""


class TreeAlgorithm(TakesK):
    """Builds the whole tree and cuts it at `k`, at `height`, or with neither, at its widest gap."""

    height: float | None = Field(None, ge=0)
    """Instead of `k`: keep the merges up to and including this height."""

    @abstractmethod
    def build(self, space: Space, run: Run) -> Floats:
        """The linkage."""

    def resolved(self, distance: DistanceName) -> Self:
        return self

    def finds_k(self) -> bool:
        return True

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.k is not None and self.height is not None:
            self.refuse("A tree is cut at k or at a height: give only one of them.", "height")

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        return self.fit_from(self.build(space, run), space, run)

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        linkage = self.build(space, run.quiet())
        for k in ks:
            yield self.having(k=k).fit_from(linkage, space, run)

    def refit(self, swept: Fit, space: Space, run: Run, frame: Frame) -> Fit:
        return swept

    def fit_from(self, linkage: Floats, space: Space, run: Run) -> Fit:
        """Cut a tree that is already built."""
        resolved = self.resolved(space.distance)
        if self.height is None and self.k is None:
            resolved = resolved.having(k=k_at_widest_gap(linkage))
        k = resolved.fixed_k if self.height is None else k_at_height(linkage, self.height)
        details = TreeDetails(coefficient=coefficient(linkage, space.weights))
        return Fit(resolved, cut(linkage, k), details=details, artifacts={"linkage": linkage})
