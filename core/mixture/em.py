"""One run of EM, from its start to the labels."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices, Labels, Mask, Points
from core.distances.space import Space
from core.distances.tiles import to_tiles
from core.errors import CoveyError
from core.jit import lean_kernel
from core.labels import group_rows
from core.mixture.expectation import WIDTH, Densities, Scratch, Sums, describe, expect, sum_by_label
from core.mixture.maximisation import FULL, TIED, Constraints, Mixture, factorise, maximise, recentre
from core.threads import map_ranges, step_for

RUNNING, RESUMMING, CONVERGED, SINGULAR = range(4)
_STATUS, _ITERATIONS = range(2)
_IN_KERNEL_WORK = 3_000_000  # below this, an iteration is too short to share between threads
_SUMS_CELLS = 1 << 24  # bounds the memory of the sums that wait to be added


class Memberships(NamedTuple):
    labels: Labels
    probabilities: Floats
    """Of each row's own label."""
    log_densities: Floats
    table: Floats
    """Rows by components, if it was asked for."""


def work_per_row(k: int, features: int, form: int) -> int:
    """Rough arithmetic operations in one iteration."""
    return k * (20 + features * (features + 4 if form in (FULL, TIED) else 5))


def memberships(tiles: Array, rows: int, densities: Densities, with_table: bool = False) -> Memberships:
    shape, k = (len(tiles), WIDTH), len(densities.means)
    found: tuple[Array, ...] = (
        np.zeros(shape, np.int32),
        np.empty(shape),
        np.empty(shape),
        np.zeros((*shape, k * with_table)),
    )

    def fill(start: int, stop: int) -> None:
        describe(tiles[start:stop], densities, Scratch.make(densities), *(part[start:stop] for part in found))

    map_ranges(fill, len(tiles), step_for(len(tiles), WIDTH * (densities.whiteners.size + 4 * k) / 4))
    return Memberships(*(part.reshape(len(tiles) * WIDTH, *part.shape[2:])[:rows] for part in found))


class EM:
    """It starts from the moments of a partition: `labels`, whose clusters lie about `centers`."""

    def __init__(self, space: Space, labels: Labels, centers: Points, constraints: Constraints) -> None:
        k, features = centers.shape
        self.space, self.constraints = space, constraints
        self._rows, starts = group_rows(labels, k)
        self._tiles = to_tiles(space.points.take(self._rows, axis=0), WIDTH)
        self._weights = np.zeros((len(self._tiles), WIDTH))
        self._weights.reshape(-1)[: len(space)] = 1.0 if space.weights is None else space.weights[self._rows]
        self._state, self._last_likelihood = np.zeros(2, np.int64), np.array([-np.inf])
        shape = k, features if constraints.form in (FULL, TIED) else 1, features
        densities = Densities(np.zeros(k), np.array(centers, np.float64, order="C"), np.zeros(shape))
        self.mixture = Mixture(np.zeros(k), np.zeros(shape), densities, densities.means.copy())
        starts[-1] = self._weights.size
        tiled_labels = np.arange(k, dtype=np.int32).repeat(starts[1:] - starts[:-1]).reshape(-1, WIDTH)
        maximise(self._sum(tiled_labels), constraints, self.mixture)

    @property
    def n_iter(self) -> int:
        return int(self._state[_ITERATIONS])

    @property
    def converged(self) -> bool:
        return bool(self._state[_STATUS] == CONVERGED)

    @property
    def covariances(self) -> Floats:
        """By component: the whole symmetric matrix, or one row that holds the diagonal."""
        lower = self.mixture.covariances
        return lower.copy() if lower.shape[1] == 1 else np.tril(lower) + np.tril(lower, -1).swapaxes(1, 2)

    def iterate(
        self, max_iter: int, tol: float, observe: Callable[[], None], every_step: bool = False
    ) -> None:
        """Until the mean log likelihood changes by less than `tol`, or `n_iter` is `max_iter`."""
        self.__dict__.pop("outcome", None)
        self._state[_STATUS] = RUNNING if factorise(self.mixture) else SINGULAR
        run = self.constraints, self.mixture, tol * self._weights.sum(), self._last_likelihood, self._state
        densities, work = self.mixture.densities, len(self._tiles) * self._tile_work
        while self._state[_STATUS] <= RESUMMING and self.n_iter < max_iter:
            self.__dict__.pop("outcome", None)
            if work < _IN_KERNEL_WORK and not every_step:
                until = min(self.n_iter + 200, max_iter)
                _iterate(
                    self._tiles, self._weights, Scratch.make(densities), Sums.zeros(densities), until, *run
                )
            else:
                _advance(self._sum(), *run)
            if self._state[_STATUS] in (RUNNING, CONVERGED):
                observe()
        if self._state[_STATUS] == SINGULAR:
            raise CoveyError(
                "fit_failed",
                "A component's covariance became singular. Raise reg or leave it out, or lower k.",
                "/algorithm/reg",
            )

    @cached_property
    def outcome(self) -> tuple[Labels, Floats, float]:
        """Each row's likeliest component and its probability, and the total log likelihood."""
        rows = len(self.space)
        found = memberships(self._tiles, rows, self.mixture.densities)
        labels, probabilities = np.empty(rows, np.int32), np.empty(rows)
        labels[self._rows], probabilities[self._rows] = found.labels, found.probabilities
        return labels, probabilities, float(found.log_densities @ self._weights.reshape(-1)[:rows])

    def keep(self, components: Indices) -> None:
        """Drop the other components. `iterate` must follow."""
        weights, covariances, densities, origins = self.mixture
        kept = Densities(*(array[components] for array in densities))
        shares = weights[components] / weights[components].sum()
        self.mixture = Mixture(shares, covariances[components], kept, origins[components])

    def floored_directions(self, varies: Mask) -> Floats:
        """By component: in how many directions of the features that vary the floor is all of its variance."""
        return self._floored(self.mixture.densities.whiteners, self.mixture.covariances, varies)

    def flat_directions(self, varies: Mask) -> float:
        """The same for the mixture as a whole, which is flat where one feature follows from others."""
        weights, covariances, densities, _ = self.mixture
        if covariances.shape[1] == 1:
            return 0.0
        pooled = np.tensordot(weights, self.covariances, 1)
        offsets = (densities.means - weights @ densities.means) * np.sqrt(weights)[:, None]
        # The total covariance's factor, without forming it: groups far apart would cost it all its digits.
        factor = np.linalg.qr(np.vstack([np.linalg.cholesky(pooled).T, offsets]), mode="r")
        return float(self._floored(np.linalg.inv(factor).T[None], pooled[None], varies)[0])

    def _floored(self, whiteners: Floats, covariances: Floats, varies: Mask) -> Floats:
        precisions = np.einsum("cij,cij->cj", whiteners, whiteners)
        variances = covariances[:, 0] if covariances.shape[1] == 1 else covariances.diagonal(0, 1, 2)
        added = self.constraints.floors + self.constraints.jitter * variances
        return np.asarray(np.rint((precisions * added) @ varies))

    @property
    def _tile_work(self) -> int:
        k, features = self.mixture.origins.shape
        return WIDTH * work_per_row(k, features, self.constraints.form)

    def _sum(self, labels: Labels | None = None) -> Sums:
        densities, origins, count = self.mixture.densities, self.mixture.origins, len(self._tiles)

        def add(start: int, stop: int) -> Sums:
            tiles, weights = self._tiles[start:stop], self._weights[start:stop]
            scratch, sums = Scratch.make(densities), Sums.zeros(densities)
            if labels is None:
                expect(tiles, weights, densities, origins, scratch, sums)
            else:
                sum_by_label(tiles, weights, labels[start:stop], origins, scratch, sums)
            return sums

        most_parts = min(max(_SUMS_CELLS // densities.whiteners.size, 2), 32)
        work = self._tile_work / (4 if labels is None else 4 * len(origins))
        total, *parts = map_ranges(add, count, max(step_for(count, work), -(-count // most_parts)))
        for part in parts:
            for array, more in zip(total, part, strict=True):
                array += more
        return total


@lean_kernel
def _advance(
    sums: Sums,
    constraints: Constraints,
    mixture: Mixture,
    tol: float,
    last_likelihood: Floats,
    state: Indices,
) -> None:
    if state[_STATUS] == RUNNING and recentre(sums, mixture.origins, constraints.floors):
        state[_STATUS] = RESUMMING
        return
    maximise(sums, constraints, mixture)
    settled = abs(sums.log_likelihood[0] - last_likelihood[0]) < tol
    last_likelihood[0] = sums.log_likelihood[0]
    state[_ITERATIONS] += 1
    state[_STATUS] = SINGULAR if not factorise(mixture) else CONVERGED if settled else RUNNING


@lean_kernel
def _iterate(
    tiles: Array,
    weights: Floats,
    scratch: Scratch,
    sums: Sums,
    until: int,
    constraints: Constraints,
    mixture: Mixture,
    tol: float,
    last_likelihood: Floats,
    state: Indices,
) -> None:
    while state[_STATUS] <= RESUMMING and state[_ITERATIONS] < until:
        sums.masses.fill(0.0)
        sums.firsts.fill(0.0)
        sums.seconds.fill(0.0)
        sums.log_likelihood[0] = 0.0
        expect(tiles, weights, mixture.densities, mixture.origins, scratch, sums)
        _advance(sums, constraints, mixture, tol, last_likelihood, state)
