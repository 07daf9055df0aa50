"""The M step: from sums to parameters, and from parameters to densities."""

import math
from typing import NamedTuple

from core.arrays import Floats
from core.jit import lean_kernel
from core.mixture.blas import PLAIN, UPPER, dpotrf, dtrtri
from core.mixture.expectation import Densities, Sums

FULL, DIAG, TIED, SPHERICAL = range(4)
_FAR_SQUARED = 1e4  # a mean that moves 100 deviations costs the variance four digits


class Mixture(NamedTuple):
    """Parameters, which the kernels update in place."""

    weights: Floats
    covariances: Floats
    """By component: a matrix, or one row that holds the diagonal."""
    densities: Densities
    origins: Floats
    """What the moments are summed about: the means, unless those are about to move far."""


class Constraints(NamedTuple):
    form: int
    floors: Floats
    """Added to each feature's variance."""
    jitter: float
    """The share of itself that a variance gains, so that rounding cannot make a covariance singular."""


@lean_kernel
def recentre(sums: Sums, origins: Floats, floors: Floats) -> bool:
    """Move each origin that is far from its new mean onto it. If any was, the sums must be taken again."""
    moved, diagonal = False, sums.seconds.shape[1] == 1
    for component in range(len(origins)):
        for feature in range(len(floors)):
            mass = sums.masses[component]
            shift = sums.firsts[component, feature] / mass
            variance = sums.seconds[component, 0 if diagonal else feature, feature] / mass - shift**2
            if shift**2 > _FAR_SQUARED * (variance + floors[feature]):
                origins[component, feature] += shift
                moved = True
    return moved


@lean_kernel
def maximise(sums: Sums, constraints: Constraints, mixture: Mixture) -> None:
    """A component with no share of any row keeps its mean, with a weight of 0."""
    k, height, features = mixture.covariances.shape
    total = 0.0
    for component in range(k):
        total += sums.masses[component]
    for component in range(k):
        mixture.weights[component] = sums.masses[component] / total
        per_mass = 1 / sums.masses[component] if sums.masses[component] > 0 else 0.0
        firsts, covariance = sums.firsts[component], mixture.covariances[component]
        for i in range(features):
            shift, line = firsts[i] * per_mass, min(i, height - 1)
            mixture.origins[component, i] += shift
            mixture.densities.means[component, i] = mixture.origins[component, i]
            for j in range(i if height == 1 else 0, i + 1):
                covariance[line, j] = (sums.seconds[component, line, j] - shift * firsts[j]) * per_mass
            variance = max(covariance[line, i], 0.0)
            covariance[line, i] = variance * (1 + constraints.jitter) + constraints.floors[i]
    _constrain(constraints.form, mixture.weights, mixture.covariances)


@lean_kernel
def _constrain(form: int, weights: Floats, covariances: Floats) -> None:
    k, _, features = covariances.shape
    if form == SPHERICAL:
        for component in range(k):
            total = 0.0
            for i in range(features):
                total += covariances[component, 0, i]
            for i in range(features):
                covariances[component, 0, i] = total / features
    elif form == TIED:
        for i in range(features):
            for j in range(i + 1):
                pooled = 0.0
                for component in range(k):
                    pooled += weights[component] * covariances[component, i, j]
                for component in range(k):
                    covariances[component, i, j] = pooled


@lean_kernel
def factorise(mixture: Mixture) -> bool:
    """Bring the densities up to date. False if a covariance is not positive definite."""
    k, height, features = mixture.covariances.shape
    for component in range(k):
        covariance, whitener = mixture.covariances[component], mixture.densities.whiteners[component]
        if height == 1:
            for i in range(features):
                whitener[0, i] = 1 / math.sqrt(covariance[0, i])
        else:
            for i in range(features):
                for j in range(i + 1):
                    whitener[i, j] = covariance[i, j]
            if dpotrf((UPPER, features, whitener, features, 0)):
                return False
            dtrtri((UPPER, PLAIN, features, whitener, features, 0))
        log_scale = -0.5 * features * math.log(2 * math.pi)
        for i in range(features):
            log_scale += math.log(whitener[min(i, height - 1), i])
        if not math.isfinite(log_scale):
            return False
        mixture.densities.log_scales[component] = log_scale + math.log(mixture.weights[component])
    return True
