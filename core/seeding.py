"""Ways to pick k well-spread rows to start from, under any distance."""

import math
from typing import Literal

import numpy as np

from core.arrays import Array, Floats, Indices
from core.distances.blocks import Targets, nearest
from core.distances.space import Space
from core.distances.tiles import SQUARED, TILE_ROWS
from core.threads import map_ranges, step_for

Seeding = Literal["kmeans++", "kmeans||", "random", "farthest"]
_OVERSAMPLING_ROUNDS = 5


def seed_rows(space: Space, k: int, method: Seeding, rng: np.random.Generator) -> Indices:
    """k different row numbers. Only `random` picks equal rows while unequal ones remain."""
    if method == "random":
        # The k smallest of these keys are a weighted draw without replacement.
        return np.argpartition(rng.exponential(size=len(space)) / space.row_weights, k - 1)[:k]
    if method == "kmeans||":
        return _oversampled(space, k, rng)
    return _one_by_one(space, k, rng, farthest=method == "farthest")


def draw(masses: Array, count: int, rng: np.random.Generator) -> Indices:
    """Positions drawn with replacement, in proportion to `masses`."""
    running = masses.cumsum()
    positions: Indices = running.searchsorted(rng.random(count) * running[-1], "right")
    return np.minimum(positions, len(masses) - 1)


def _squared(space: Space, reduced: Array) -> Floats:
    values = reduced.astype(np.float64, copy=False)
    return values if space.measure.code == SQUARED else np.square(values, out=values)


def _one_by_one(space: Space, k: int, rng: np.random.Generator, farthest: bool) -> Indices:
    """Greedy k-means++ keeps the best of a few draws each time; `farthest` takes the worst-served row."""
    targets, weights = Targets(space), space.row_weights
    trials = 2 + int(math.log(k))
    step = step_for(len(space), trials * space.n_features, TILE_ROWS)
    closest = np.full(len(space), np.inf)
    chosen = np.empty(k, np.int64)
    candidates = draw(weights, 1, rng)

    def try_candidates(start: int, stop: int) -> tuple[Floats, Floats]:
        block = _squared(space, targets.reduced(space.points[candidates], start, stop))
        np.minimum(block, closest[start:stop], out=block)
        return block, block @ weights[start:stop]

    for position in range(k):
        blocks, errors = zip(*map_ranges(try_candidates, len(space), step), strict=True)
        best = int(sum(errors[1:], errors[0]).argmin())
        chosen[position] = candidates[best]
        np.concatenate([block[best] for block in blocks], out=closest)
        closest[chosen[position]] = 0
        worst = closest.argmax(axis=0, keepdims=True)
        if closest[worst[0]] == 0:
            unused = np.setdiff1d(np.arange(len(space)), chosen[: position + 1])
            chosen[position + 1 :] = unused[: k - position - 1]
            break
        candidates = worst if farthest else draw(closest * weights, trials, rng)
    return chosen


def _oversampled(space: Space, k: int, rng: np.random.Generator) -> Indices:
    """k-means|| (Bahmani and others, 2012): a few wide draws, thinned to k by weighted k-means++."""
    weights = space.row_weights
    pool = np.empty(0, np.int64)
    closest, owner = np.full(len(space), np.inf), np.zeros(len(space), np.int64)
    drawn = draw(weights, 1, rng)
    for _ in range(_OVERSAMPLING_ROUNDS + 1):
        if len(drawn):
            found, reduced = nearest(space.take(drawn), space.points)
            squares = _squared(space, reduced)
            owner = np.where(squares < closest, found + len(pool), owner)
            closest, pool = np.minimum(squares, closest), np.concatenate([pool, drawn])
        masses = closest * weights
        drawn = np.flatnonzero(rng.random(len(space)) * masses.sum() < 2 * k * masses)
    served: Array = np.bincount(owner, weights, len(pool))
    pool, served = pool[served > 0], served[served > 0]
    if len(pool) < k:
        return _one_by_one(space, k, rng, farthest=False)
    return pool[_one_by_one(space.take(pool).with_weights(served), k, rng, farthest=False)]
