"""Figures of columns. In all of them a weight of 2 acts as two copies of the row."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices, Labels, Points, kernel_ready
from core.centers import NO_WEIGHTS
from core.jit import lean_kernel
from core.threads import map_ranges, step_for


@lru_cache(4)
def sample_rows(n_rows: int, width: int) -> Indices | slice:
    """Enough rows for a rough figure, at a bounded cost: all of them, if they are few."""
    size = min(10_000, max(200_000 // width, 1000))
    return slice(None) if n_rows <= size else np.sort(np.random.default_rng(0).integers(n_rows, size=size))


def sampled(values: Points, weights: Floats | None) -> tuple[Points, Floats | None]:
    rows = sample_rows(*values.shape)
    return values[rows], None if weights is None else weights[rows]


def quantiles(values: Points, weights: Floats | None, shares: Sequence[float]) -> Floats:
    """Shares by columns, NaN aside, interpolated as numpy does by default."""
    counts = None if weights is None else weights / min(weights.min(), 1)

    def of_columns(start: int, stop: int) -> Floats:
        return _sorted_quantiles(np.array(values[:, start:stop].T, order="C"), counts, shares)

    return np.hstack(map_ranges(of_columns, values.shape[1], max(200_000 // len(values), 1)))


def _sorted_quantiles(columns: Points, counts: Floats | None, shares: Sequence[float]) -> Floats:
    if counts is None:
        columns.sort(axis=1)
        running, totals = None, columns.shape[1] - np.isnan(columns).sum(axis=1)
    else:
        order = np.argsort(columns, axis=1)
        columns = np.take_along_axis(columns, order, axis=1)
        running = np.cumsum(np.where(np.isnan(columns), 0, counts[order]), axis=1)
        totals = running[:, -1]

    def value_at(ranks: Array) -> Floats:
        if running is not None:
            ranks = (running < np.minimum(ranks + 0.5, totals)[:, None]).sum(axis=1)
        return columns[np.arange(len(columns)), ranks.astype(np.int64)].astype(np.float64)

    found = []
    for share in shares:
        ranks = np.maximum(totals - 1, 0) * share
        below, above = value_at(np.floor(ranks)), value_at(np.ceil(ranks))
        found.append(below + (above - below) * (ranks % 1))
    return np.array(found)


class Spread(NamedTuple):
    """By column."""

    mean: Floats
    deviation: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: Points, weights: Floats | None) -> "Spread":
        # Summed about a rough mean, so that one pass loses no digits to a large offset.
        few, few_weights = sampled(values, weights)
        origin = np.average(few.astype(np.float64), axis=0, weights=few_weights)
        values = kernel_ready(values)

        def add(start: int, stop: int) -> Floats:
            sums = np.zeros((4, len(origin)))
            sums[2:] = values[start]
            _add_spread(values, NO_WEIGHTS if weights is None else weights, origin, start, stop, sums)
            return sums

        parts = np.array(map_ranges(add, len(values), step_for(len(values), len(origin))))
        shift, square = parts[:, :2].sum(axis=0) / (len(values) if weights is None else weights.sum())
        low, high = parts[:, 2].min(axis=0), parts[:, 3].max(axis=0)
        deviation = np.sqrt(np.maximum(square - shift**2, 0))
        return cls(np.where(high > low, origin + shift, low), deviation * (high > low), low, high)


class LevelCounts(NamedTuple):
    """The weight of each level in each group, for just the pairs that occur."""

    groups: Indices
    levels: Indices
    weights: Floats

    @classmethod
    def of(cls, codes: Array, groups: Labels, weights: Floats | None) -> "LevelCounts":
        """Rows with a NaN code or a negative group are left out."""
        counted = (groups >= 0) & ~np.isnan(codes)
        levels = codes[counted].astype(np.int64)
        stride = int(levels.max(initial=0)) + 1
        keys = groups[counted] * np.int64(stride) + levels
        pairs = None
        if keys.max(initial=0) > 4 * len(codes):
            pairs, keys = np.unique(keys, return_inverse=True)
        totals = np.bincount(keys, None if weights is None else weights[counted]).astype(np.float64)
        occurring = np.flatnonzero(totals)
        return cls(*np.divmod(occurring if pairs is None else pairs[occurring], stride), totals[occurring])

    def best(self, scores: Floats) -> Indices:
        """Each group's pair with the highest score; the lowest level of equals."""
        order = np.lexsort((-scores, self.groups))
        return order[np.flatnonzero(np.diff(self.groups[order], prepend=-1))]

    def commonest(self, k: int) -> Floats:
        """By group; NaN for one that is all blank."""
        levels, best = np.full(k, np.nan), self.best(self.weights)
        levels[self.groups[best]] = self.levels[best]
        return levels


@lean_kernel
def _add_spread(values: Points, weights: Floats, origin: Floats, start: int, stop: int, sums: Floats) -> None:
    shifts, squares, lows, highs = sums[0], sums[1], sums[2], sums[3]
    for row in range(start, stop):
        weight, point = weights[row] if len(weights) else 1.0, values[row]
        for column in range(len(point)):
            value = np.float64(point[column])
            gap = value - origin[column]
            shifts[column] += weight * gap
            squares[column] += weight * gap * gap
            lows[column] = np.minimum(lows[column], value)
            highs[column] = np.maximum(highs[column], value)
