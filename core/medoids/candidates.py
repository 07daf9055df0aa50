"""Rows that may become medoids: with their distances to all rows kept, or measured as they are needed."""

from functools import cached_property

import numpy as np

from core.arrays import Floats, Indices
from core.distances.blocks import Targets
from core.distances.space import Space
from core.distances.tiles import TILE_ROWS, expand
from core.medoids.swaps import LEAST_GAIN, Service, add_costs, descend, try_swap
from core.metrics.sampling import in_float32
from core.run import Run
from core.threads import map_ranges, step_for

_BATCH = 128
_WAVE = 8 * TILE_ROWS  # candidates that are priced side by side, against the same medoids
_TRIED_TOGETHER = 16
_SCREEN_ERROR = 1e-5  # a share of the rows' summed distance from their mean
_METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis", "haversine", "jaccard")


class Kept:
    """Candidates with a stored matrix."""

    def __init__(self, space: Space, rows: Indices) -> None:
        self.space, self.rows = space, rows
        count = -(-len(rows) // _BATCH)
        self._batches = np.resize(rows, (count, -(-len(rows) // count)))

        def measure(start: int, stop: int) -> None:
            for batch in range(start, stop):
                targets = Targets(space.take(self._batches[batch]))
                for first in range(0, len(space), 1024):
                    self._blocks[batch, first : first + 1024] = _measure(
                        targets, space.points[first : first + 1024]
                    )

        self._blocks = np.empty((count, len(space), self._batches.shape[1]))
        map_ranges(measure, count, step_for(count, _BATCH * space.points.size / 2))

    def distances(self, candidate: int) -> Floats:
        """From the candidate at this position in `rows`."""
        batch, slot = divmod(candidate, self._batches.shape[1])
        return self._blocks[batch, :, slot].copy()

    def costs(self, service: Service) -> Floats:
        """Of every swap: medoids by candidates."""
        count, _, width = self._blocks.shape
        costs = np.zeros((count, len(service.medoids) + 1, width))

        def price(start: int, stop: int) -> None:
            for batch in range(start, stop):
                add_costs(self._blocks[batch], *service.of_rows(np.s_[:]), costs[batch])

        map_ranges(price, count, step_for(count, self._blocks[0].size))
        return np.hstack(list(costs[:, :-1] + costs[:, -1:]))[:, : len(self.rows)]

    def descend(self, service: Service, log: Indices) -> None:
        k = len(service.medoids)
        costs, spare = np.empty((k + 1, self._batches.shape[1])), np.empty(len(self.space) + k)
        descend(service, self._blocks, self._batches, costs, spare, log)


class Streamed:
    """Every row is a candidate, and memory stays linear in the rows."""

    def __init__(self, space: Space) -> None:
        self.space, self._targets = space, Targets(space)

    def distances(self, candidate: int) -> Floats:
        return _measure(self._targets, self.space.points[candidate : candidate + 1]).reshape(-1)

    def costs(self, service: Service) -> Floats:
        return self._costs(self.space, service, np.arange(len(self.space)))

    def descend(self, service: Service, log: Indices, candidates: Indices, run: Run) -> None:
        """Go round the candidates, swapping eagerly, until none of them helps."""
        waves = np.array_split(candidates, -(-len(candidates) // _WAVE))
        turn = idle = 0
        while idle < len(waves):
            promising = self._promising(service, waves[turn % len(waves)])
            turn, idle = turn + 1, 0 if self._try(service, promising, log) else idle + 1
            run.progress(turn / (turn + len(waves) - idle))

    @cached_property
    def _screen(self) -> tuple[Space, float] | None:
        """The rows in float32, and a bound on the error of a cost computed from them."""
        if (rough := in_float32(self.space)) is None:
            return None
        lengths = _measure(Targets(rough), np.zeros_like(rough.points[:1]))[0]
        return rough, _SCREEN_ERROR * float(lengths @ rough.row_weights)

    def _promising(self, service: Service, candidates: Indices) -> Indices:
        """Those that some swap gains by, the best first. Most are ruled out at half the cost, in float32."""
        if self._screen is not None and self._screen[1] < 0.1 * service.deviation / len(service.medoids):
            rough, error = self._screen
            lowest = self._costs(rough, service, candidates).min(axis=0)
            if lowest.min() < -error:
                return candidates[np.argsort(lowest, kind="stable")[: (lowest < 0).sum()]]
            candidates = np.setdiff1d(candidates[lowest < error], service.medoids)
        if not len(candidates):
            return candidates
        lowest = self._costs(self.space, service, candidates).min(axis=0)
        return candidates[
            np.argsort(lowest, kind="stable")[: (lowest < -LEAST_GAIN * service.deviation).sum()]
        ]

    def _costs(self, space: Space, service: Service, candidates: Indices) -> Floats:
        def price(start: int, stop: int) -> Floats:
            return _price(space, service, candidates[start:stop])

        return np.hstack(map_ranges(price, len(candidates), min(-(-len(candidates) // 32) * 16, TILE_ROWS)))

    def _try(self, service: Service, candidates: Indices, log: Indices) -> bool:
        """The most promising come first, so it stops when a whole group of them has failed."""
        losses, swaps = np.empty(len(service.medoids)), log[0]
        for first in range(0, len(candidates), _TRIED_TOGETHER):
            group, before = candidates[first : first + _TRIED_TOGETHER], log[0]
            for candidate, distances in zip(
                group, _measure(self._targets, self.space.points[group]), strict=True
            ):
                try_swap(service, candidate, distances, losses, log)
            if log[0] == before:
                break
        return bool(log[0] > swaps)


def _price(space: Space, service: Service, candidates: Indices) -> Floats:
    targets, k = Targets(space.take(candidates)), len(service.medoids)
    points, (weights, nearest, first, second) = space.points, service.of_rows(np.s_[:])
    costs = np.zeros((k + 1, len(candidates)))
    if space.distance in _METRICS and 2 < k < len(points) / 20:
        # By the triangle inequality, no candidate is closer to these rows than their second medoid.
        far = service.table.take(candidates, axis=1).min(axis=1)[nearest] >= first + second
        if 5 * np.count_nonzero(far) > len(far):
            costs[:k] += np.bincount(nearest, weights * (second - first) * far, k)[:, None]
            near = np.flatnonzero(~far)
            points, (weights, nearest, first, second) = points.take(near, axis=0), service.of_rows(near)
    for start in range(0, len(points), TILE_ROWS):
        part = slice(start, start + TILE_ROWS)
        add_costs(
            _measure(targets, points[part]), weights[part], nearest[part], first[part], second[part], costs
        )
    return np.asarray(costs[:k] + costs[k])


def _measure(targets: Targets, queries: Floats) -> Floats:
    block = targets.reduced(queries)
    expand(targets.space.measure, block.reshape(-1), block.size)
    return block
