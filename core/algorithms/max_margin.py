"""Maximum margin clustering."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Fit, Frame, Shape, TakesK
from core.arrays import Array, Labels
from core.distances.names import FLAT_DISTANCES, SPHERICAL_DISTANCES
from core.distances.space import Space
from core.labels import canonical
from core.run import Run
from core.schema import Output
from core.similarity.features import Features, Kernel, default_gamma, total_variance, warn_if_fewer
from core.similarity.margins import FITTED_ROWS, Split, split
from core.threads import map_items

EXACT_ROWS = 1000  # the most for which the whole kernel matrix is factored
_LANDMARKS = 256


class MaxMarginDetails(Output):
    margin: float | None
    """The width of the narrowest split's margin, in the kernel's space. Null for one cluster."""
    sample_size: int | None = None
    """The rows that a large cluster's boundary was fitted on, where that was not all of them."""
    rank: int | None = None
    """Of the approximation that stood in for the kernel matrix, if one did."""
    approximation_error: float | None = None
    """The share of the kernel matrix's trace that the approximation leaves out."""


class MaxMargin(TakesK):
    """The labels that a support vector machine would separate best. More than two: one split at a time."""

    about = About(
        use_when="A few clusters with an empty band between them, however long or flat they are.",
        cost="Time k x rows x features squared, on at most 5,000 rows a split. Memory linear in the rows.",
        paper="Zhang, Tsang and Kwok, Maximum margin clustering made practical (2009)",
        details=MaxMarginDetails,
        distances=(*FLAT_DISTANCES, *SPHERICAL_DISTANCES),
        examples=({"k": 3}, {"k": 3, "kernel": "rbf"}),
    )

    name: Literal["max_margin"] = "max_margin"
    kernel: Literal["linear", "rbf"] = "linear"
    gamma: float | None = Field(None, gt=0)
    """Of the `rbf` kernel, exp(-gamma |x - y|^2). Omitted: 3 over the total variance."""
    c: float | None = Field(None, ge=1e-6, le=1e6)
    """The cost of a row inside the margin, whatever the data's scale. Omitted: 100, or 1 with `rbf`."""
    balance: float = Field(0.6, ge=0, lt=1)
    """The two sides of a split differ in size by at most this share of its rows."""

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.kernel == "linear":
            self.refuse_unused({"gamma": "it belongs to the rbf kernel"})

    def memory(self, shape: Shape) -> float:
        rank, itemsize = self._rank(shape), 8 if self.kernel == "linear" else 4
        fitting = 80 * min(shape.n_rows, FITTED_ROWS) * (rank + 50)
        return fitting + 2 * shape.data_bytes + shape.n_rows * (2 * rank * itemsize + 100)

    def seconds(self, shape: Shape) -> float:
        k, rank = self.largest_k, self._rank(shape)
        fitted = min(shape.n_rows * np.log2(2 * k), 2 * k * FITTED_ROWS)
        return float(0.004 * k + fitted * (1e-5 + 1e-9 * rank**2) + shape.n_rows * (rank + 10) * 2e-8)

    def _rank(self, shape: Shape) -> int:
        return shape.n_features if self.kernel == "linear" else _landmarks(shape.n_rows)

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        return next(self._fits(space, run, [self.fixed_k]))

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        return self._fits(space, run.quiet(), ks)

    def _fits(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        details = MaxMarginDetails(margin=None, sample_size=FITTED_ROWS if len(space) > FITTED_ROWS else None)
        if self.kernel == "linear":
            resolved, unit = self.having(c=self.c or 100.0), total_variance(space) ** 0.5
            coordinates = (space.points - space.points.mean(axis=0)) / unit
        else:
            gamma = self.gamma or default_gamma(space)
            resolved, unit = self.having(c=self.c or 1.0, gamma=gamma), 1.0
            features = Features.of(Kernel("rbf", gamma), space, _landmarks(len(space)), run.rng(0))
            coordinates = features.coordinates
            if len(space) > EXACT_ROWS:
                features.report(run, EXACT_ROWS)
                details.rank, details.approximation_error = features.rank, features.error
        stages = resolved._bisect(coordinates, run)
        labels, margins = np.zeros(len(space), np.int32), list[float]()
        for k in ks:
            while len(margins) + 1 < k and (stage := next(stages, None)):
                labels, margins = stage[0], [*margins, stage[1] * unit]
                run.progress(len(margins) / k)
            warn_if_fewer(len(margins) + 1, k, run)
            narrowest = details.model_copy(update={"margin": min(margins, default=None)})
            yield Fit(resolved.having(k=k), canonical(labels)[0], details=narrowest)

    def _bisect(self, coordinates: Array, run: Run) -> Iterator[tuple[Labels, float]]:
        """The labels after each split, and its margin. The cluster that splits most cheaply goes first."""
        labels = np.zeros(len(coordinates), np.int32)
        splits: dict[int, Split] = {}
        unsplit = [0]

        def split_of(cluster: int) -> Split | None:
            assert self.c is not None
            return split(coordinates[labels == cluster], self.c, self.balance, run.rng(1, cluster))

        for new in range(1, len(labels)):
            found = zip(unsplit, map_items(split_of, unsplit), strict=True)
            splits |= {cluster: halves for cluster, halves in found if halves}
            if not splits:
                return
            cluster = min(splits, key=lambda cluster: (not splits[cluster].is_balanced, splits[cluster].cost))
            chosen, unsplit = splits.pop(cluster), [cluster, new]
            if not chosen.is_balanced:
                run.warn("approximation", "Equal rows were kept together, so a split is outside the balance.")
            labels[np.flatnonzero(labels == cluster)[chosen.side]] = new
            yield labels, chosen.margin


def _landmarks(n_rows: int) -> int:
    return n_rows if n_rows <= EXACT_ROWS else _LANDMARKS
