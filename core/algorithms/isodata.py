"""ISODATA: k-means that dissolves, splits and merges clusters as it goes."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Count, Fit, Frame, Shape, TakesK
from core.algorithms.checks import check_positions, check_trace, starting_points
from core.algorithms.kmeans import KMeans, Positions
from core.arrays import Floats, Mask
from core.distances.blocks import nearest, pairwise
from core.distances.names import FLAT_DISTANCES
from core.distances.space import Space
from core.isodata.clusters import Clusters
from core.isodata.pilot import Pilot
from core.kmeans.lloyd import lloyd
from core.labels import canonical
from core.metrics.sampling import counted
from core.run import Run
from core.schema import Output
from core.seeding import Seeding, seed_rows


class IsodataRound(Output):
    discards: int
    splits: int
    merges: int
    n_clusters: int
    """At the end of the round."""


class IsodataDetails(Output):
    rounds: list[IsodataRound]
    n_iter: int
    converged: bool


class Isodata(TakesK):
    """Starts from k clusters, and ends with as many as the thresholds call for, up to about twice k."""

    about = About(
        use_when="Round clusters whose number is known roughly, or whose size and spacing are known.",
        cost="Time rows x k x features a round. Memory linear in the rows.",
        paper="Ball and Hall, ISODATA, a novel method of data analysis and pattern classification (1965)",
        details=IsodataDetails,
        distances=FLAT_DISTANCES,
        weights=True,
        lengths=("max_std", "min_distance"),
        examples=({"k": 3},),
    )

    name: Literal["isodata"] = "isodata"
    min_size: Count | None = None
    """Smaller clusters are dissolved. Omitted, like the next two: set from a pilot clustering."""
    max_std: float | None = Field(None, ge=0)
    """A cluster with a larger standard deviation along some feature is split."""
    min_distance: float | None = Field(None, ge=0)
    """Clusters whose centers are closer, by Euclidean distance, are merged."""
    max_merges: int | None = Field(None, ge=0, le=2**31 - 1, strict=True)
    """In one round. Omitted: k."""
    max_iter: Count = Field(100, le=10_000)
    init: Seeding | Positions = "kmeans++"
    """How to pick k starting centers, or any number of them in the data's own units."""
    trace: bool = False
    """Add the artifact `trace`: the centers after each round. At most 1,000 rows."""

    def finds_k(self) -> bool:
        return isinstance(self.init, list)

    @property
    def largest_k(self) -> int:
        return len(self.init) if self.k is None and isinstance(self.init, list) else super().largest_k

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if isinstance(self.init, list):
            check_positions(self, self.init, "init")
        if not shape.weighted and (self.min_size or 0) > shape.n_rows:
            self.refuse(f"No cluster can be that large: there are {shape.n_rows} rows.", "min_size")
        check_trace(self, self.trace, shape)

    def memory(self, shape: Shape) -> float:
        return KMeans(k=4 * self.largest_k, init="kmeans++").memory(shape)

    def seconds(self, shape: Shape) -> float:
        return 0.03 + 4 * KMeans(k=2 * self.largest_k).seconds(shape)

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        space, k = counted(space), self.largest_k
        return self._resolved(k, Pilot(space, k, run))._iterate(space, run.part(0.2, 1), frame)

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        space = counted(space)
        pilot = Pilot(space, ks[-1], run)
        for k in ks:
            yield self._resolved(k, pilot)._iterate(space, run.quiet(), IDENTITY)

    def _resolved(self, k: int, pilot: Pilot) -> Self:
        needs_pilot = None in (self.min_size, self.max_std, self.min_distance)
        defaults = {"max_merges": k, **(pilot.thresholds(k) if needs_pilot else {})}
        return self.having(
            k=k, **{name: value for name, value in defaults.items() if getattr(self, name) is None}
        )

    def _iterate(self, space: Space, run: Run, frame: Frame) -> Fit:
        k, centers = self.fixed_k, self._starting_centers(space, run, frame)
        rounds: list[IsodataRound] = []
        trace, previous, converged = [], None, False
        while not converged and len(rounds) < self.max_iter:
            clusters, discards = self._assign(space, centers)
            count, splits, merges = len(clusters.sizes), 0, 0
            wide, pairs = self._too_wide(clusters), self._too_close(clusters.centers)
            can_split = wide.any() and count < 2 * k
            if not (can_split or pairs):
                converged = previous is not None and np.array_equal(previous, clusters.labels)
                # Only plain k-means passes remain, unless they change the picture: take them all at once.
                centers = clusters.centers if converged else lloyd(space, clusters.centers, 1000).centers
            elif len(rounds) + 1 == self.max_iter:
                centers = clusters.centers
            elif can_split and (2 * count <= k or len(rounds) % 2 == 0):
                centers, splits = _split(clusters, wide), int(wide.sum())
            else:
                centers, merges = _merged(clusters, pairs), len(pairs)
            previous = clusters.labels
            rounds.append(
                IsodataRound(discards=discards, splits=splits, merges=merges, n_clusters=len(centers))
            )
            if self.trace:
                trace.append({"centers": frame.to_positions(centers)})
            run.progress(len(rounds) / min(self.max_iter, len(rounds) + 10))
        if not converged:
            cure = "Raise max_iter or, if the rounds undo each other, raise max_std or lower min_distance."
            run.warn("not_converged", f"Clusters still changed after {self.max_iter} rounds. {cure}")
        elif wide.any():
            run.warn(
                "k_at_edge", "Splitting stops at twice k, and some clusters are still over max_std: raise k."
            )
        labels, order = canonical(clusters.labels)
        details = IsodataDetails(rounds=rounds, n_iter=len(rounds), converged=converged)
        artifacts = {"trace": trace} if self.trace else {}
        return Fit(self, labels, clusters.centers[order], details=details, artifacts=artifacts, rule="center")

    def _starting_centers(self, space: Space, run: Run, frame: Frame) -> Floats:
        if not isinstance(self.init, list):
            return space.points[seed_rows(space, self.fixed_k, self.init, run.rng())]
        return starting_points(self, self.init, "init", space, frame)

    def _assign(self, space: Space, centers: Floats) -> tuple[Clusters, int]:
        """Each row goes to its nearest center, once those with too few are dissolved. Also, how many were."""
        labels = nearest(space.with_points(centers), space.points)[0]
        sizes = np.bincount(labels, space.weights, len(centers))
        kept = sizes >= (self.min_size or 1)
        kept[sizes.argmax()] = True
        if not kept.all():
            labels = nearest(space.with_points(centers[kept]), space.points)[0]
        return Clusters.of(space, labels, int(kept.sum())), int((~kept).sum())

    def _too_wide(self, clusters: Clusters) -> Mask:
        # Rounding leaves copies of one row a hair from their mean.
        limits = np.maximum(self.max_std or 0.0, 1e-14 * np.abs(clusters.centers))
        return np.asarray(
            (clusters.deviations > limits).any(axis=1) & (clusters.sizes > 2 * (self.min_size or 1))
        )

    def _too_close(self, centers: Floats) -> list[tuple[int, int]]:
        """The closest pairs first, and no cluster twice."""
        gaps = pairwise(Space(centers))
        close = np.argwhere(np.triu(gaps < (self.min_distance or 0.0), 1))
        pairs: list[tuple[int, int]] = []
        taken: set[int] = set()
        for first, second in close[np.argsort(gaps[tuple(close.T)], kind="stable")].tolist():
            if first not in taken and second not in taken:
                pairs.append((first, second))
                taken |= {first, second}
        return pairs[: self.max_merges]


def _split(clusters: Clusters, wide: Mask) -> Floats:
    """Each wide cluster's center becomes two, a deviation to either side along its widest feature."""
    rows, axes = np.flatnonzero(wide), clusters.deviations[wide].argmax(axis=1)
    shifts = np.zeros_like(clusters.centers)
    shifts[rows, axes] = clusters.deviations[rows, axes]
    return np.vstack([clusters.centers - shifts, (clusters.centers + shifts)[wide]])


def _merged(clusters: Clusters, pairs: list[tuple[int, int]]) -> Floats:
    centers, sizes = clusters.centers.copy(), clusters.sizes
    for first, second in pairs:
        centers[first] += (centers[second] - centers[first]) * sizes[second] / (sizes[first] + sizes[second])
    return np.delete(centers, [second for _, second in pairs], axis=0)
