"""Gaussian mixtures, fitted by expectation-maximisation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Count, Fit, Frame, Length, Shape, TakesK
from core.algorithms.checks import check_k, check_positions, check_trace, starting_points
from core.algorithms.kmeans import KMeans, Positions
from core.arrays import Array, Floats, Mask, Points, kernel_ready
from core.distances.names import FLAT_DISTANCES
from core.distances.space import Space
from core.distances.tiles import to_tiles
from core.labels import canonical
from core.metrics.sampling import counted
from core.mixture import starts
from core.mixture.em import EM, memberships, work_per_row
from core.mixture.expectation import WIDTH, Densities
from core.mixture.floors import default_floors
from core.mixture.maximisation import DIAG, FULL, SPHERICAL, TIED, Constraints
from core.run import Run
from core.schema import Options, Output
from core.threads import map_items

_FORMS = {"full": FULL, "diag": DIAG, "tied": TIED, "spherical": SPHERICAL}
_JITTER = 1e-11
_CHEAP_WORK = 10_000_000  # operations an iteration, up to which the default tries more than one start
_SWEEP_BATCH = 6
_MOST_TRACED_CELLS = 10_000_000


class MixtureStart(Options):
    """The parameters that EM begins with."""

    means: Positions
    """In the data's own units."""
    weights: list[Length] | None = None
    """They are scaled to sum to 1. Omitted: equal."""
    covariances: list[list[list[float]]] | list[list[float]] | list[float] | None = None
    """Shaped as the artifact `covariances`. Omitted: the pooled one of the rows nearest each mean."""


class MixtureDetails(Output):
    weights: list[float]
    log_likelihood: float
    """The total over the rows."""
    bic: float
    """Lower is better."""
    aic: float
    n_iter: int
    converged: bool
    collapsed: list[int]
    """Positions of the clusters whose variance is only the floor in a direction in which the data varies."""


class _Trial(NamedTuple):
    em: EM
    trace: list[dict[str, Any]]


class GaussianMixture(TakesK):
    """Each cluster is a Gaussian, and each row has a probability of belonging to each."""

    about = About(
        use_when="Elongated or overlapping clusters, or ones of unequal spread; soft memberships.",
        cost="Time rows x k x features squared an iteration (not squared for diag and spherical).",
        paper="Dempster, Laird and Rubin, Maximum likelihood from incomplete data via the EM "
        "algorithm (1977)",
        details=MixtureDetails,
        distances=FLAT_DISTANCES,
        weights=True,
        lengths=("reg",),
        examples=({"k": 3}, {"k": 3, "covariance": "diag", "init": "random", "trace": True}),
    )

    name: Literal["gmm"] = "gmm"
    covariance: Literal["full", "diag", "tied", "spherical"] = "full"
    init: Literal["kmeans", "random"] | MixtureStart = "kmeans"
    n_init: Annotated[Count, Field(le=1000)] | None = None
    """Starts to try; the likeliest wins, unless by collapsing. Omitted: 3 on small data, else 1."""
    max_iter: Count = 300
    tol: float = Field(1e-4, ge=0)
    """Stop when the mean log likelihood of a row changes by less."""
    reg: float | None = Field(None, ge=0)
    """Added to every variance. Omitted: a tiny floor for each feature, from the spacing of its values."""
    trace: bool = False
    """Add the artifact `trace`: the parameters after each iteration. At most 1,000 rows."""

    def finds_k(self) -> bool:
        return isinstance(self.init, MixtureStart)

    @property
    def largest_k(self) -> int:
        return len(self.init.means) if isinstance(self.init, MixtureStart) else super().largest_k

    def check(self, shape: Shape) -> None:
        check_k(self, shape)
        if isinstance(self.init, MixtureStart):
            k = self.largest_k
            check_positions(self, self.init.means, "init/means")
            if self.init.weights is not None and len(self.init.weights) != k:
                self.refuse(f"init holds {k} means, so it needs {k} weights.", "init/weights")
            if self.init.covariances is not None:
                self._given_covariances(self.init, None)
            if (self.n_init or 1) > 1:
                self.refuse("Every start would be the same: leave n_init out.", "n_init")
        check_trace(self, self.trace, shape)
        if self.trace and self.max_iter * self._parameter_cells(shape) > _MOST_TRACED_CELLS:
            self.refuse(
                "The trace could grow too large: lower max_iter, k or the number of features.", "trace"
            )

    def memory(self, shape: Shape) -> float:
        parameters = 8 * self._parameter_cells(shape)
        sums = min(32 * parameters, max(2 * parameters, 2**27))
        copies = 3 if self._start_count(shape) == 1 else 5
        return copies * 8 * shape.n_rows * shape.n_features + 100 * shape.n_rows + 10 * parameters + sums

    def leaner(self, shape: Shape) -> str:
        return "covariance diag, or kmeans" if self._has_matrices else "kmeans"

    def seconds(self, shape: Shape) -> float:
        iterations = min(self.max_iter, 40) if self.tol else self.max_iter
        factoring = self._has_matrices * self.largest_k * shape.n_features**3
        return self._start_count(shape) * iterations * (self._work(shape) + factoring) * 6e-11

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        space, count = counted(space), self._start_count(Shape.of(space))
        resolved = self.having(k=self.largest_k, n_init=None if self.finds_k() else count)
        constraints, varies = self._constraints(space)

        def attempt(start: int) -> _Trial:
            part = run.part(start / count, (start + 1) / count)
            em = resolved._start(space, constraints, start, part.part(0, 0.2), frame)
            return resolved._climb(em, part.part(0.2, 1), frame)

        best = attempt(0)
        for trial in map(attempt, range(1, count)):
            # Collapsing on a few rows buys any likelihood, so it does not count as doing better.
            collapse, best_collapse = (em.floored_directions(varies).sum() for em in (trial.em, best.em))
            if trial.em.outcome[2] > best.em.outcome[2] and collapse <= best_collapse:
                best = trial
        return resolved._as_fit(best, varies, run)

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        if self.init != "kmeans" or (self.n_init or 1) > 1:
            yield from super().sweep(space, run, ks)
            return
        space = counted(space)
        constraints, varies = self._constraints(space)
        partitions = KMeans(tol=1e-4).sweep(space, run, ks)

        def from_partition(start: tuple[int, Fit]) -> Fit:
            (k, partition), quiet = start, run.quiet()
            assert partition.centers is not None
            mixture = self.having(k=k, trace=False)
            em = EM(space, partition.labels, partition.centers, constraints)
            return mixture._as_fit(mixture._climb(em, quiet, IDENTITY), varies, quiet)

        # Small fits cannot share threads within an iteration, so several run side by side.
        batch = _SWEEP_BATCH if self.having(k=ks[-1])._work(Shape.of(space)) < _CHEAP_WORK else 1
        for first in range(0, len(ks), batch):
            yield from map_items(from_partition, [(k, next(partitions)) for k in ks[first : first + batch]])

    @property
    def _has_matrices(self) -> bool:
        return self.covariance in ("full", "tied")

    def _parameter_cells(self, shape: Shape) -> int:
        return self.largest_k * shape.n_features * (shape.n_features if self._has_matrices else 1)

    def _work(self, shape: Shape) -> int:
        return shape.n_rows * work_per_row(self.largest_k, shape.n_features, _FORMS[self.covariance])

    def _start_count(self, shape: Shape) -> int:
        varied = not self.finds_k() and self.largest_k > 1 and self._work(shape) < _CHEAP_WORK
        return self.n_init or (3 if varied else 1)

    def _constraints(self, space: Space) -> tuple[Constraints, Mask]:
        floors, varies = default_floors(space.points)
        if self.reg is None:
            return Constraints(_FORMS[self.covariance], floors, _JITTER), varies
        return Constraints(_FORMS[self.covariance], np.full(len(floors), self.reg), 0.0), varies

    def _start(self, space: Space, constraints: Constraints, start: int, run: Run, frame: Frame) -> EM:
        k = self.fixed_k
        if not isinstance(self.init, MixtureStart):
            if self.init == "kmeans":
                return EM(space, *starts.by_kmeans(space, k, start, run), constraints)
            return EM(space, *starts.around_random_rows(space, k, run.rng(start)), constraints)
        centers = starting_points(self, self.init.means, "init/means", space, frame)
        em = EM(space, *starts.around(space, centers), constraints)
        weights, covariances, densities, origins = em.mixture
        if self.init.covariances is None:
            covariances[:] = np.tensordot(weights, covariances, 1)
        else:
            covariances[:] = self._given_covariances(self.init, space.n_features)
        weights[:] = self.init.weights or 1.0
        weights /= weights.sum()
        densities.means[:] = origins[:] = centers
        return em

    def _given_covariances(self, start: MixtureStart, features: int | None) -> Floats:
        """Ready to broadcast over components. Until the data is prepared, any number of features will do."""
        k = len(start.means)
        try:
            given = np.array(start.covariances, np.float64)
        except ValueError:  # ragged
            given = np.empty(0)
        d = features or given.shape[-1] or len(start.means[0])
        shape = {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[self.covariance]
        if given.shape != shape:
            layout = " by ".join(map(str, shape))
            self.refuse(f"With covariance {self.covariance}, give {layout} numbers.", "init/covariances")
        if not self._has_matrices:
            if given.min() <= 0:
                self.refuse("Every variance must be positive.", "init/covariances")
            return given.reshape(k, 1, -1)
        if not (np.allclose(given, given.swapaxes(-1, -2), atol=0) and np.linalg.eigvalsh(given).min() > 0):
            self.refuse("Every covariance must be symmetric and positive definite.", "init/covariances")
        return given

    def _climb(self, em: EM, run: Run, frame: Frame) -> _Trial:
        trace: list[dict[str, Any]] = []

        def observe() -> None:
            run.progress(max(em.n_iter / self.max_iter, em.n_iter / (em.n_iter + 30)))
            if self.trace:
                trace.append(self._traced(em, frame))

        while True:
            em.iterate(self.max_iter, self.tol, observe, every_step=self.trace)
            winners = np.flatnonzero(np.bincount(em.outcome[0]))
            if len(winners) == len(em.mixture.weights):
                return _Trial(em, trace)
            em.keep(winners)  # a component that is likeliest for no row is no cluster

    def _traced(self, em: EM, frame: Frame) -> dict[str, Any]:
        """One iteration, with components numbered as at the start."""
        return {
            "weights": em.mixture.weights.copy(),
            "means": frame.to_positions(em.mixture.densities.means.copy()),
            "covariances": self._shown(em.covariances),
            "log_likelihood": em.outcome[2],
        }

    def _shown(self, covariances: Floats) -> Floats:
        index: Any = {"full": ..., "tied": 0, "diag": np.s_[:, 0], "spherical": np.s_[:, 0, 0]}
        return np.ascontiguousarray(covariances[index[self.covariance]])

    def _as_fit(self, trial: _Trial, varies: Mask, run: Run) -> Fit:
        em, space = trial.em, trial.em.space
        found, probabilities, log_likelihood = em.outcome
        labels, order = canonical(found)
        k, d = len(order), space.n_features
        rows = len(space) if space.weights is None else float(space.weights.sum())
        triangle = d * (d + 1) // 2
        in_covariances = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        parameters = k * d + k - 1 + in_covariances[self.covariance]
        floored = em.floored_directions(varies)[order]
        flat = em.flat_directions(varies) if floored.all() else 0.0
        details = MixtureDetails(
            weights=em.mixture.weights[order].tolist(),
            log_likelihood=log_likelihood,
            bic=parameters * math.log(rows) - 2 * log_likelihood,
            aic=2 * parameters - 2 * log_likelihood,
            n_iter=em.n_iter,
            converged=em.converged,
            collapsed=np.flatnonzero(floored > flat).tolist(),
        )
        self._warn(details, int(np.count_nonzero(floored)), run)
        densities = Densities(*(array[order] for array in em.mixture.densities))
        artifacts: dict[str, Any] = {"covariances": self._shown(em.covariances[order])}
        return Fit(
            self,
            labels,
            densities.means,
            details=details,
            artifacts=artifacts | ({"trace": trial.trace} if self.trace else {}),
            probability=probabilities,
            rule="posterior",
            model=densities._asdict(),
        )

    def _warn(self, details: MixtureDetails, floored: int, run: Run) -> None:
        k = len(details.weights)
        if self.tol and not details.converged:
            run.warn("not_converged", f"EM had not settled after {self.max_iter} iterations: raise max_iter.")
        if k < self.fixed_k:
            message = (
                f"Only {k} of {self.fixed_k} components were likeliest for any row; the rest are dropped."
            )
            run.warn("fewer_clusters", message)
        if floored:
            run.warn(
                "collapsed_component",
                f"{floored} of {k} components have no spread in some direction (equal values, "
                "too few rows, or a feature that follows from others), so the variance floor sets their "
                "likelihood. Lower k, or use a simpler covariance.",
            )


def posterior(points: Points, model: Mapping[str, Array]) -> Floats:
    """Each point's probability of each cluster, from the arrays in `Fit.model`."""
    densities = Densities(*(kernel_ready(model[name], np.float64) for name in Densities._fields))
    tiles = to_tiles(kernel_ready(points, np.float64), WIDTH)
    return memberships(tiles, len(points), densities, with_table=True).table
