"""FasterPAM with many starts. The starts share kept distances; only the winner meets every row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.arrays import Indices
from core.distances.space import Space
from core.medoids.candidates import Kept, Streamed
from core.medoids.swaps import Service, swap
from core.metrics.sampling import sample_of_all
from core.run import Run
from core.seeding import draw
from core.threads import map_items

_POOL_ROWS, _POOL_CELLS, _MATRIX_ROWS = 400, 6_500_000, 6000
_MANY_MEDOIDS = 30
_GROUND_ROWS = 10_000
_KICKS_AT_ONCE = 2
_LOGGED_SWAPS = 5000

Starter = Callable[[Space, np.random.Generator], Indices]


@dataclass
class Descent:
    """Where a search began, its swaps, and where it ended."""

    start: Indices
    service: Service
    log: Indices

    @classmethod
    def begin(cls, service: Service) -> "Descent":
        return cls(service.medoids.copy(), service, np.zeros(1 + 2 * _LOGGED_SWAPS, np.int64))

    @property
    def n_swaps(self) -> int:
        return int(self.log[0])

    def history(self) -> list[Indices]:
        """The medoids at the start, and after each swap."""
        states = [self.start]
        for position, row in self.log[1 : 1 + 2 * self.n_swaps].reshape(-1, 2):
            states.append(states[-1].copy())
            states[-1][position] = row
        return states


def kept_candidates(rows: int, k: int) -> int:
    """How many rows a search stores the distances of: all, where that is not many more than it would pool."""
    pooled = max(_POOL_ROWS, 32 * k)
    return rows if rows <= min(3 * pooled, _MATRIX_ROWS) else min(pooled, max(_POOL_CELLS // rows, 1))


def sample_with(space: Space, size: int, rows: Indices, run: Run) -> tuple[Space, Indices]:
    """A weighted sample that also holds `rows`, and its row numbers in rising order."""
    sample = sample_of_all(space, size, run)
    chosen = np.union1d(sample.rows, rows)
    weights = np.full(
        len(chosen), 1.0 if space.weights is None else sample.space.row_weights.min() / len(space)
    )
    weights[chosen.searchsorted(sample.rows)] = sample.space.row_weights
    return space.take(chosen).with_weights(weights), chosen


class Search:
    """With `refine`, each start after the first is the best so far with a few medoids moved at random."""

    def __init__(self, space: Space, starter: Starter, refine: bool) -> None:
        self.space, self._starter, self._refine = space, starter, refine

    def run(self, start: Indices, starts: int, run: Run, finish: bool = True) -> Descent:
        """The first start is `start`. Only with `finish` is it certain that no swap at all would help."""
        space, k = self.space, len(start)
        pooled = kept_candidates(len(space), k)
        if pooled == len(space) and (starts > 1 or k > _MANY_MEDOIDS):
            return self._best_of(self._all_kept, Descent.begin(Service.of(space, start)), starts, run)
        share, ground_rows = min(pooled * starts / len(space), 0.5), max(_GROUND_ROWS, 20 * k)
        if len(space) > 2 * ground_rows and starts > 1:
            ground, rows = sample_with(space, ground_rows, start, run)
            search = Search(ground, self._starter, self._refine)
            found = search.run(rows.searchsorted(start), starts, run.part(0, share), finish=False)
            start, starts = rows[found.service.medoids], 1
        best, streamed = Descent.begin(Service.of(space, start)), Streamed(space)
        _settle_centrally(streamed, best, run)
        if starts > 1:
            kept = Kept(space, _pool(best.service, pooled, run.rng(0)))
            best = self._best_of(kept, best, starts, run.part(0, share))
            _settle_centrally(streamed, best, run)
        if finish:
            by_cluster = np.lexsort((best.service.first, best.service.nearest))
            streamed.descend(best.service, best.log, by_cluster, run.part(share, 1))
        return best

    @cached_property
    def _all_kept(self) -> Kept:
        return Kept(self.space, np.arange(len(self.space)))

    def _best_of(self, kept: Kept, best: Descent, starts: int, run: Run) -> Descent:
        kept.descend(best.service, best.log)

        def attempt(number: int) -> Descent:
            rng = run.rng(number)
            if self._refine:
                trial = Descent.begin(_kicked(kept, best.service, rng))
            else:
                trial = Descent.begin(Service.of(self.space, self._starter(self.space, rng)))
            kept.descend(trial.service, trial.log)
            return trial

        for first in range(1, starts, _KICKS_AT_ONCE):
            numbers = range(first, min(first + _KICKS_AT_ONCE, starts))
            trials = map_items(attempt, numbers) if len(self.space) > 400 else map(attempt, numbers)
            best = min([best, *trials], key=lambda trial: trial.service.deviation)
            run.progress(numbers.stop / starts)
        return best


def _kicked(kept: Kept, service: Service, rng: np.random.Generator) -> Service:
    kicked, k = service.copy(), len(service.medoids)
    count = min(k, 2 + int(rng.integers(min(k // 3 + 1, _MANY_MEDOIDS))))
    newcomers = draw((service.first * service.weights)[kept.rows], count, rng)
    for position, newcomer in zip(rng.permutation(k), newcomers, strict=False):
        if kept.rows[newcomer] not in kicked.medoids:
            swap(kicked, position, kept.rows[newcomer], kept.distances(newcomer))
    return kicked


def _most_central(service: Service, count: int) -> Indices:
    """About `count` rows, as many from each cluster, that are closest to its medoid."""
    order = np.lexsort((service.first, service.nearest))
    clusters = service.nearest[order]
    ranks = np.arange(len(order)) - clusters.searchsorted(clusters)
    return order[ranks <= count // len(service.medoids)]


def _pool(service: Service, size: int, rng: np.random.Generator) -> Indices:
    """Central rows, which are the likely medoids, and some from anywhere, which let a medoid move far."""
    anywhere = draw(service.first * service.weights, size // 3 + 1, rng)
    return rng.permutation(np.union1d(_most_central(service, size - size // 3), anywhere))


def _settle_centrally(streamed: Streamed, descent: Descent, run: Run) -> None:
    """Take the swaps that are cheap to find, so that the pass over all candidates rarely has to repeat."""
    service, swaps = descent.service, -1
    while descent.n_swaps > swaps:
        swaps = descent.n_swaps
        candidates = _most_central(service, max(120, 4 * len(service.medoids), len(service.first) // 100))
        streamed.descend(service, descent.log, candidates, run.quiet())
