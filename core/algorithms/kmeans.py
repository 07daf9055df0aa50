"""k-means, with medians under Manhattan and directions under cosine."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from core.algorithms.agglomerative import Agglomerative
from core.algorithms.base import IDENTITY, About, Count, Fit, Frame, Shape, TakesK
from core.algorithms.checks import check_k, check_positions, check_trace, starting_points
from core.arrays import Floats, Labels
from core.centers import centers_of
from core.distances.names import FLAT_DISTANCES, SPHERICAL_DISTANCES
from core.distances.space import Space
from core.distances.tiles import HALF
from core.kmeans import refine
from core.kmeans.lloyd import Observer, Solution, lloyd
from core.kmeans.splitting import split_best
from core.kmeans.transfers import polished
from core.kmeans.wide import table_bytes
from core.labels import canonical
from core.run import Run
from core.schema import Output
from core.seeding import Seeding, seed_rows

Positions = Annotated[list[list[float]], Field(min_length=1)]

_EXACT_ROWS = 10_000  # up to here, the default runs until no label changes
_LARGE_DATA_TOL = 2e-6
_MANY_CLUSTERS = 40
_CROWDED_ROWS = 30  # with fewer to a cluster, Ward costs no more than seeding, and starts far better


class KMeansDetails(Output):
    n_iter: int
    converged: bool
    objective: float
    """What the algorithm minimised."""
    sample_size: int | None = None
    """The rows that the search ran on, where that was not all of them."""


class KMeans(TakesK):
    """Centers that minimise the squared distance from each row to its nearest one."""

    about = About(
        use_when="Roughly round clusters of similar spread; embeddings; any number of rows.",
        cost="Time rows x k x features a pass, most of it pruned. Memory linear in the rows.",
        paper="Lloyd, Least squares quantization in PCM (1982); Fritzke, Breathing k-means (2020)",
        details=KMeansDetails,
        distances=(*FLAT_DISTANCES, "manhattan", *SPHERICAL_DISTANCES),
        weights=True,
        float32=True,
        examples=({"k": 3}, {"k": 3, "init": "kmeans||"}),
    )

    name: Literal["kmeans"] = "kmeans"
    init: Literal[Seeding, "ward"] | Positions | None = None
    """How to start, or the starting centers in the data's own units. Omitted: `kmeans++`, or `ward`
    for many clusters."""
    n_init: Annotated[Count, Field(le=1000)] = 1
    """Starts to try; the lowest objective wins."""
    max_iter: Count = 1000
    tol: float | None = Field(None, ge=0)
    """Stop when moving the centers gains less than this share of the objective; 0 runs until no label
    changes. Omitted: 0, but 2e-6 when refining more than 10,000 rows."""
    refine: bool | None = None
    """Move the least useful centers to where they gain most. Omitted: on, unless `init` is given,
    or there are many clusters of a few rows each."""
    center: Literal["median", "mean"] | None = None
    """With the manhattan distance. Omitted: `median`."""
    trace: bool = False
    """Add the artifact `trace`: the centers and labels of each pass. At most 1,000 rows."""

    def finds_k(self) -> bool:
        return isinstance(self.init, list)

    def check(self, shape: Shape) -> None:
        check_k(self, shape)
        check_trace(self, self.trace, shape)
        if isinstance(self.init, list):
            check_positions(self, self.init, "init")
        if self.n_init > 1 and (isinstance(self.init, list) or self.init == "ward"):
            self.refuse("Every start would be the same: leave n_init out, or use a random init.", "n_init")
        if shape.distance != "manhattan" and self.center:
            self.refuse("center goes with the manhattan distance: use that, or leave center out.", "center")

    @property
    def largest_k(self) -> int:
        return len(self.init) if isinstance(self.init, list) else super().largest_k

    def memory(self, shape: Shape) -> float:
        k = self.largest_k
        copies = (self.init is not None) + 2 * (shape.distance == "manhattan")
        bounds = table_bytes(shape.n_rows, k, shape.data_bytes)
        sample = 3 * min(shape.n_rows, _search_size(k)) * shape.n_features * shape.itemsize
        return copies * shape.data_bytes + bounds + sample + 32 * k * k + (60 + 100 * copies) * shape.n_rows

    def seconds(self, shape: Shape) -> float:
        # Where the data has no clusters, the last labels take ten times as long to settle.
        slowdown = 10 if self._tol_for(shape.n_rows) == 0 else 1
        rows = slowdown * shape.n_rows + 5 * min(shape.n_rows, _search_size(self.largest_k))
        each = 1e-7 + 4e-10 * self.largest_k * (shape.n_features + 4)
        return self.n_init * rows * (each + 2e-7 * shape.n_features * (shape.distance == "manhattan"))

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        resolved = self._resolved(space)
        starts = (
            resolved._one_start(space, run.part(start / self.n_init, (start + 1) / self.n_init), frame, start)
            for start in range(self.n_init)
        )
        solution, trace = min(starts, key=lambda start: start[0].objective)
        if not solution.converged:
            run.warn("not_converged", f"Labels still changed after {self.max_iter} passes: raise max_iter.")
        return resolved._as_fit(solution, frame, trace)

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        resolved, rng = self._resolved(space), run.rng()
        if not resolved.refine or self.n_init > 1 or self.center == "mean":
            yield from super().sweep(space, run, ks)
            return
        # Each k grows out of the one before, on one sample.
        sample, centers = resolved._search_start(space, ks[0], ks[-1], rng, IDENTITY)
        for k in ks:
            found = refine.settle(sample, centers)
            while len(found.centers) < k and found.objective > 0:
                found = refine.settle(sample, split_best(found, k - len(found.centers), rng))
            centers = refine.breathe(found, [min(k, 3)], rng, run.quiet()).centers
            solution = lloyd(space, centers, self.max_iter, resolved.tol or 0.0)
            yield resolved.having(k=k)._as_fit(solution, IDENTITY, [])

    @property
    def _refines(self) -> bool:
        return self.init is None if self.refine is None else self.refine

    def _tol_for(self, n_rows: int) -> float:
        if self.tol is not None:
            return self.tol
        return _LARGE_DATA_TOL if self._refines and n_rows > _EXACT_ROWS else 0.0

    def _resolved(self, space: Space) -> Self:
        init, refines, k = self.init or "kmeans++", self._refines, self.k if isinstance(self.k, int) else 0
        if refines and self.init is None and self.n_init == 1 and k >= _MANY_CLUSTERS:
            is_crowded = len(space) <= _CROWDED_ROWS * k
            init = "ward" if is_crowded or _is_sampled(space, k) else init
            refines = bool(self.refine) or not is_crowded
        return self.having(
            k=len(self.init) if isinstance(self.init, list) else self.k,
            init=init,
            refine=refines,
            tol=self._tol_for(len(space)),
            center=self.center or ("median" if space.distance == "manhattan" else None),
        )

    def _one_start(
        self, space: Space, run: Run, frame: Frame, start: int
    ) -> tuple[Solution, list[tuple[Labels, Floats]]]:
        k, rng = self.fixed_k, run.rng(start)
        if self.refine:
            sample, centers = self._search_start(space, k, k, rng, frame)
            found = refine.settle(sample, centers)
            centers = polished(refine.breathe(found, refine.default_depths(k), rng, run.part(0.1, 0.5)))
        else:
            centers = self._starting_centers(space, k, rng, frame)
        trace: list[tuple[Labels, Floats]] = []
        observe = self._observer(run.part(0.5 if self.refine else 0.1, 1), trace)
        tol, mean_centers = self.tol or 0.0, self.center == "mean"
        return lloyd(space, centers, self.max_iter, tol, mean_centers=mean_centers, observe=observe), trace

    def _observer(self, run: Run, trace: list[tuple[Labels, Floats]]) -> Observer:
        def observe(n_iter: int, labels: Labels, centers: Floats) -> None:
            run.progress(n_iter / (n_iter + 30))  # the number of passes is not known ahead
            if self.trace:
                trace.append((labels.copy(), centers))

        return observe

    def _search_start(
        self, space: Space, k: int, largest_k: int, rng: np.random.Generator, frame: Frame
    ) -> tuple[Space, Floats]:
        """The rows to search on, and the centers to search from."""
        if not _is_sampled(space, largest_k):
            return space, self._starting_centers(space, k, rng, frame)
        few = refine.uniform_sample(space, _search_size(largest_k) // 4, rng)
        centers = refine.settle(few, self._starting_centers(few, k, rng, frame)).centers
        return refine.importance_sample(space, centers, _search_size(largest_k), rng), centers

    def _starting_centers(self, space: Space, k: int, rng: np.random.Generator, frame: Frame) -> Floats:
        if isinstance(self.init, list):
            return starting_points(self, self.init, "init", space, frame)
        if self.init == "ward":
            flat = Space(space.as_float64().points, weights=space.weights)
            return centers_of(space, Agglomerative(k=k, linkage="ward").fit(flat, Run()).labels, k)
        return space.points[seed_rows(space, k, self.init or "kmeans++", rng)].astype(np.float64)

    def _as_fit(self, solution: Solution, frame: Frame, trace: list[tuple[Labels, Floats]]) -> Fit:
        space = solution.space
        labels, order = canonical(solution.labels)
        details = KMeansDetails(
            n_iter=solution.n_iter,
            converged=solution.converged,
            objective=solution.objective / (2 if space.measure.expansion == HALF else 1),
            sample_size=_search_size(self.fixed_k)
            if self.refine and _is_sampled(space, self.fixed_k)
            else None,
        )
        artifacts = {"trace": [_traced(frame, *state) for state in trace]} if self.trace else {}
        centers = solution.centers[order].astype(space.points.dtype)  # as the rows were assigned to them
        return Fit(
            self, labels, centers.astype(np.float64), details=details, artifacts=artifacts, rule="center"
        )


def _search_size(k: int) -> int:
    return max(8000, min(500 * k, 16_000 + 24 * k))


def _is_sampled(space: Space, k: int) -> bool:
    return len(space) > 2 * _search_size(k)


def _traced(frame: Frame, labels: Labels, centers: Floats) -> dict[str, Any]:
    """One pass, with clusters numbered as the starting centers are."""
    by_row = np.nan_to_num(frame.by_input_row(labels.astype(np.float64)), nan=-1).astype(np.int32)
    return {"centers": frame.to_positions(centers), "labels": by_row}
