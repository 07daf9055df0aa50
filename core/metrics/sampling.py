"""The rows that all-pairs indices are computed on, and how much each one counts."""

from dataclasses import dataclass, replace

import numpy as np

from core.arrays import Floats, Indices, Labels
from core.distances.space import Space
from core.distances.tiles import MINKOWSKI
from core.labels import group_rows
from core.run import Run

_LEAST_PER_STRATUM = 10
_SAMPLING_STREAM = 7001


def as_counts(weights: Floats) -> Floats:
    """Weights as numbers of rows. Shares, which average under 1, are scaled up to average 1."""
    total, rows = weights.sum(), np.count_nonzero(weights)
    return weights * (rows / total) if 0 < total < rows else weights


def counted(space: Space) -> Space:
    """The same points under the Euclidean distance, with their weights as counts."""
    return Space(space.points, weights=None if space.weights is None else as_counts(space.weights))


@dataclass(frozen=True)
class Sample:
    """Rows sorted by stratum: stratum s is `rows[starts[s]:starts[s + 1]]`, and none is empty."""

    rows: Indices
    starts: Indices
    space: Space
    """Of these rows. Each weighs as much as the rows that it stands for."""
    selves: Floats
    """The part of a row's weight that is the row itself. The rest are its copies, at distance 0."""
    population: int

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.population


def draw_sample(space: Space, strata: Labels, count: int, size: int | None, run: Run) -> Sample:
    """About `size` rows, in proportion to the strata but with several from each. Noise is left out."""
    rows, starts = group_rows(strata, count)
    population, sizes = len(rows), starts[1:] - starts[:-1]
    starts, sizes = np.concatenate(([0], starts[1:][sizes > 0])), sizes[sizes > 0]
    counts = None if space.weights is None else as_counts(space.weights)
    if size is None or population <= size:
        weights = np.ones(population) if counts is None else counts[rows]
        selves = np.minimum(weights, 1.0)
    else:
        quotas, rng = _quotas(sizes, size), run.rng(_SAMPLING_STREAM)
        drawn = [
            _draw(rows[start : start + stratum_size], quota, counts, rng)
            for start, stratum_size, quota in zip(starts[:-1], sizes, quotas, strict=True)
        ]
        rows, stands_for = (np.concatenate(parts) for parts in zip(*drawn, strict=True))
        starts = np.concatenate(([0], np.cumsum(quotas)))
        own = 1.0 if counts is None else counts[rows]
        weights, selves = own * stands_for, np.minimum(own, 1.0) * stands_for
        # A drawn row's copies are no likelier to be its neighbours than those of any other row.
        selves = np.maximum(selves, weights - (own - np.minimum(own, 1.0)))
    chosen = replace(space, points=space.points.take(rows, axis=0), weights=weights)
    return Sample(rows, starts, chosen, selves, population)


def sample_of_all(space: Space, size: int, run: Run) -> Sample:
    """With one stratum."""
    return draw_sample(space, np.zeros(len(space), np.int32), 1, size, run)


def in_float32(space: Space) -> Space | None:
    """A centred copy whose distances take half the time, and are good to 1e-7 of the rows' lengths."""
    if space.measure.code > MINKOWSKI:
        return None
    centred = np.empty(space.points.shape, np.float32)
    with np.errstate(over="ignore"):
        np.subtract(space.points, space.points.mean(axis=0, dtype=np.float64), out=centred)
    return replace(space, points=centred) if 1e-9 < max(centred.max(), -centred.min()) < 1e15 else None


def _quotas(sizes: Indices, size: int) -> Indices:
    least = np.minimum(sizes, np.clip(size // (2 * len(sizes)), 2, _LEAST_PER_STRATUM))
    spare, left = sizes - least, max(size - int(least.sum()), 0)
    return np.asarray(least + np.diff(np.cumsum(spare) * left // max(spare.sum(), 1), prepend=0))


def _draw(
    members: Indices, quota: int, counts: Floats | None, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """`quota` of the members, and how many rows each stands for."""
    if quota == len(members):
        return members, np.ones(quota)
    if counts is None:
        return members[rng.choice(len(members), quota, replace=False)], np.full(quota, len(members) / quota)
    # Priority sampling (Duffield, Lund and Thorup, 2007): a heavy row is never missed.
    weights = counts[members]
    priorities = weights / (1.0 - rng.random(len(members)))
    order = np.argpartition(-priorities, quota)
    kept = order[:quota]
    estimates = np.maximum(weights[kept], priorities[order[quota]])
    return members[kept], estimates * (weights.sum() / estimates.sum()) / weights[kept]
