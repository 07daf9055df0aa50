"""The E step, fused with the sums for the next M step, a tile of rows at a time.

Rows come sorted by their starting component, so most components hold no share of a tile and are skipped.
"""

import math
from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Labels, Mask
from core.jit import lean_kernel, summing_kernel
from core.mixture.blas import PLAIN, RIGHT, TRANSPOSED, UPPER, dsyrk, dtrmm
from core.neighbours.lanes import LANES, load, multiply_add, spread, store

WIDTH = 128  # rows in a tile
_BLAS_FEATURES = 32  # from here on, BLAS beats the plain loops
_NEGLIGIBLE = -40.0  # a log density this far under the best adds nothing to a float64 sum
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_EXP_OF_MIDDLE = math.exp(_NEGLIGIBLE / 2)


class Densities(NamedTuple):
    """Component c's weighted log density at x is `log_scales[c] - |whiteners[c] @ (x - means[c])|^2 / 2`."""

    log_scales: Floats
    means: Floats
    whiteners: Floats
    """Lower triangular, or one row that holds the diagonal."""


class Sums(NamedTuple):
    """Each component's share of the rows, and their moments about its origin."""

    masses: Floats
    firsts: Floats
    seconds: Floats
    """The lower triangle, or one row that holds the diagonal."""
    log_likelihood: Floats

    @classmethod
    def zeros(cls, like: Densities) -> "Sums":
        return cls._make([*(np.zeros(array.shape) for array in like), np.zeros(1)])


class Scratch(NamedTuple):
    """One thread's room to work on a tile."""

    shares: Floats
    """By component and row: the density over that of the row's best component."""
    active: Mask
    best: Floats
    totals: Floats
    gaps: Floats
    spare: Floats

    @classmethod
    def make(cls, densities: Densities) -> "Scratch":
        k, features = densities.means.shape
        best, totals, spare = np.empty((3, WIDTH))
        return cls(np.empty((k, WIDTH)), np.empty(k, bool), best, totals, np.empty((features, WIDTH)), spare)


@lean_kernel
def expect(
    tiles: Array, weights: Floats, densities: Densities, origins: Floats, scratch: Scratch, sums: Sums
) -> None:
    """Add these tiles to `sums`. `weights` are by tile and row."""
    for tile in range(len(tiles)):
        _weigh_components(tiles[tile], densities, scratch)
        row_weights, totals, roots = weights[tile], scratch.totals, scratch.spare
        for row in range(WIDTH):
            sums.log_likelihood[0] += row_weights[row] * (scratch.best[row] + math.log(totals[row]))
            totals[row] = row_weights[row] / totals[row]
        for component in range(len(origins)):
            if scratch.active[component]:
                for row in range(WIDTH):
                    roots[row] = math.sqrt(scratch.shares[component, row] * totals[row])
                _add_moments(tiles[tile], roots, origins[component], scratch.gaps, sums, component)


@lean_kernel
def sum_by_label(
    tiles: Array, weights: Floats, labels: Labels, origins: Floats, scratch: Scratch, sums: Sums
) -> None:
    """As `expect`, but each row belongs wholly to its label. Labels never fall."""
    roots = scratch.spare
    for tile in range(len(tiles)):
        for component in range(labels[tile, 0], labels[tile, WIDTH - 1] + 1):
            for row in range(WIDTH):
                roots[row] = math.sqrt(weights[tile, row]) * (labels[tile, row] == component)
            _add_moments(tiles[tile], roots, origins[component], scratch.gaps, sums, component)


@lean_kernel
def describe(
    tiles: Array,
    densities: Densities,
    scratch: Scratch,
    labels: Labels,
    probabilities: Floats,
    log_densities: Floats,
    memberships: Floats,
) -> None:
    """By tile and row: the likeliest component, its probability, and, if there is room, everyone's."""
    for tile in range(len(tiles)):
        _weigh_components(tiles[tile], densities, scratch)
        for row in range(WIDTH):
            scratch.spare[row] = 0.0
            log_densities[tile, row] = scratch.best[row] + math.log(scratch.totals[row])
        for component in range(len(scratch.active)):
            if scratch.active[component]:
                for row in range(WIDTH):
                    share = scratch.shares[component, row]
                    if share > scratch.spare[row]:
                        scratch.spare[row], labels[tile, row] = share, component
                    if memberships.size:
                        memberships[tile, row, component] = share / scratch.totals[row]
        for row in range(WIDTH):
            probabilities[tile, row] = scratch.spare[row] / scratch.totals[row]


@lean_kernel
def _weigh_components(tile: Array, densities: Densities, scratch: Scratch) -> None:
    """Fill in each row's best log density, the components that matter, their shares and the total."""
    best, totals = scratch.best, scratch.totals
    for row in range(WIDTH):
        best[row], totals[row] = -np.inf, 0.0
    for component in range(len(scratch.active)):
        values, log_scale = scratch.shares[component], densities.log_scales[component]
        _squares(tile, densities.means[component], densities.whiteners[component], scratch, values)
        for row in range(WIDTH):
            values[row] = log_scale - 0.5 * values[row]
            best[row] = np.maximum(best[row], values[row])
    for component in range(len(scratch.active)):
        values, matters = scratch.shares[component], 0
        for row in range(WIDTH):
            matters += values[row] - best[row] > _NEGLIGIBLE
        scratch.active[component] = matters > 0
        if matters:
            for row in range(WIDTH):
                values[row] = _exp(values[row] - best[row])
                totals[row] += values[row]


@lean_kernel
def _exp(exponent: float) -> float:
    """For exponents up to 0: good to 13 digits, and 0 if negligible. The library's does not vectorise."""
    small = (max(exponent, _NEGLIGIBLE) - _NEGLIGIBLE / 2) * (1 / 64)
    value = 0.0
    for coefficient in _TAYLOR:
        value = value * small + coefficient
    for _ in range(6):
        value *= value
    return value * _EXP_OF_MIDDLE * (exponent > _NEGLIGIBLE)


@lean_kernel
def _squares(tile: Array, mean: Floats, whitener: Floats, scratch: Scratch, out: Floats) -> None:
    """Squared Mahalanobis distances."""
    features, gaps = len(mean), scratch.gaps
    if len(whitener) == 2:
        x, y, xx, yx, yy = mean[0], mean[1], whitener[0, 0], whitener[1, 0], whitener[1, 1]
        for row in range(WIDTH):
            a, b = tile[0, row] - x, tile[1, row] - y
            out[row] = (xx * a) ** 2 + (yx * a + yy * b) ** 2
        return
    if len(whitener) == 1:
        for part in range(WIDTH // LANES):
            total = spread(0.0)
            for feature in range(features):
                lanes = (load(tile, feature * (WIDTH // LANES) + part) - mean[feature]) * whitener[0, feature]
                total = multiply_add(lanes, lanes, total)
            store(out, part, total)
        return
    for row in range(WIDTH):
        out[row] = 0.0
    for feature in range(features):
        values, gap, centre = tile[feature], gaps[feature], mean[feature]
        for row in range(WIDTH):
            gap[row] = values[row] - centre
    if features >= _BLAS_FEATURES:
        dtrmm((RIGHT, UPPER, PLAIN, PLAIN, WIDTH, features, 1.0, whitener, features, gaps, WIDTH))
    else:
        _whiten(whitener, gaps)
    for feature in range(features):
        gap = gaps[feature]
        for row in range(WIDTH):
            out[row] += gap[row] * gap[row]


@lean_kernel
def _whiten(whitener: Floats, gaps: Floats) -> None:
    """`gaps = whitener @ gaps`, from the last feature up, so that each is read before it changes."""
    for feature in range(len(gaps) - 1, -1, -1):
        target, factors = gaps[feature], whitener[feature]
        keep, fours = factors[feature], feature - feature % 4
        for f in range(0, fours, 4):
            x, y, z, w = factors[f], factors[f + 1], factors[f + 2], factors[f + 3]
            xs, ys, zs, ws = gaps[f], gaps[f + 1], gaps[f + 2], gaps[f + 3]
            for row in range(WIDTH):
                target[row] = keep * target[row] + x * xs[row] + y * ys[row] + z * zs[row] + w * ws[row]
            keep = 1.0
        for f in range(fours, feature):
            x, xs = factors[f], gaps[f]
            for row in range(WIDTH):
                target[row] = keep * target[row] + x * xs[row]
            keep = 1.0
        if feature == 0:
            for row in range(WIDTH):
                target[row] *= keep


@lean_kernel
def _add_moments(
    tile: Array, roots: Floats, origin: Floats, gaps: Floats, sums: Sums, component: int
) -> None:
    """`roots` are the square roots of the rows' weights in the component."""
    features, seconds = len(origin), sums.seconds[component]
    sums.masses[component] += _dot(roots, roots)
    if len(seconds) == 1:
        _add_diagonal_moments(tile, roots, origin, sums.firsts[component], seconds[0])
        return
    for feature in range(features):
        values, gap, centre = tile[feature], gaps[feature], origin[feature]
        for row in range(WIDTH):
            gap[row] = (values[row] - centre) * roots[row]
        sums.firsts[component, feature] += _dot(roots, gap)
        if features < _BLAS_FEATURES:
            for other in range(feature + 1):
                seconds[feature, other] += _dot(gap, gaps[other])
    if len(seconds) >= _BLAS_FEATURES:
        dsyrk((UPPER, TRANSPOSED, features, WIDTH, 1.0, gaps, WIDTH, 1.0, seconds, features))


@summing_kernel
def _add_diagonal_moments(
    tile: Array, roots: Floats, origin: Floats, firsts: Floats, seconds: Floats
) -> None:
    for feature in range(len(origin)):
        values, centre, first, second = tile[feature], origin[feature], 0.0, 0.0
        for row in range(WIDTH):
            gap = (values[row] - centre) * roots[row]
            first += gap * roots[row]
            second += gap * gap
        firsts[feature] += first
        seconds[feature] += second


@summing_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for row in range(WIDTH):
        total += first[row] * second[row]
    return total
