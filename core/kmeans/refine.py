"""The search for better centers than Lloyd's loop can reach by itself.

Breathing k-means (Fritzke, 2020): split the clusters that gain most by it, remove as many of the
least useful centers, and keep the result if it is better.
"""

import numpy as np

from core.arrays import Floats, Indices
from core.distances.blocks import pairwise
from core.distances.space import Space
from core.kmeans.lloyd import Solution, assign, lloyd
from core.kmeans.small import small_lloyd
from core.kmeans.splitting import split_best
from core.run import Run

# A breath fails unless each center that it moves gains this share of an average cluster's error.
_LEAST_GAIN = 0.01
_SEARCH_TOL, _SEARCH_ITER = 3e-4, 12
_MOST_BREATHS = 30


def settle(space: Space, centers: Floats) -> Solution:
    """Enough of Lloyd's passes to judge these centers by."""
    return small_lloyd(space, centers, _SEARCH_ITER) or lloyd(space, centers, _SEARCH_ITER, _SEARCH_TOL)


def breathe(start: Solution, depths: list[int], rng: np.random.Generator, run: Run) -> Solution:
    """Move `depths[0]` centers at a time while that helps, then the next number, and so on."""
    best, failures = start, 0
    for _ in range(_MOST_BREATHS):
        if failures == len(depths) or best.objective == 0:
            break
        grown = settle(best.space, split_best(best, depths[failures], rng))
        trial = settle(best.space, _without_least_useful(grown, len(best.centers)))
        failures += 1 - trial.objective / best.objective < _LEAST_GAIN * depths[failures] / len(best.centers)
        best = min(best, trial, key=lambda solution: solution.objective)
        run.progress(failures / len(depths))
    return best


def default_depths(k: int) -> list[int]:
    depths = [min(k, max(5, k // 4))]
    while depths[-1] > max(1, k // 30):
        depths.append((depths[-1] + 1) // 3)
    return depths if k > 1 else []


def _without_least_useful(solution: Solution, k: int) -> Floats:
    """The k centers that would be missed most. Twins each look useless, so only one of a pair goes."""
    space, centers = solution.space, solution.centers
    assignment = assign(space, centers)
    first, second = assignment.two_nearest()
    usefulness = np.bincount(assignment.labels, (second - first) * space.row_weights, len(centers))
    gaps = pairwise(Space(centers))
    np.fill_diagonal(gaps, np.inf)
    kept = np.ones(len(centers), np.bool_)
    spared: set[int] = set()
    surplus = len(centers) - k
    for cluster in np.argsort(usefulness, kind="stable").tolist():
        if surplus and cluster not in spared:
            kept[cluster] = False
            surplus -= 1
            if len(spared) < k:
                spared.add(int(gaps[cluster].argmin()))
    return centers[kept]


def uniform_sample(space: Space, size: int, rng: np.random.Generator) -> Space:
    if len(space) <= size:
        return space
    return space.take(np.sort(rng.choice(len(space), size, replace=False, shuffle=False)))


def importance_sample(space: Space, centers: Floats, size: int, rng: np.random.Generator) -> Space:
    """A weighted stand-in for the space, which keeps the small and far groups that a uniform draw misses.

    Half of the draws go by cost, and half evenly to the clusters (Bachem, Lucic and Krause, 2017).
    """
    assignment = assign(space, centers)
    assignment.update()
    labels, weights = assignment.labels, space.row_weights
    masses = assignment.distances.astype(np.float64) ** assignment.power
    masses /= (masses @ weights) or 1.0
    masses += 1 / (len(centers) * np.bincount(labels, weights))[labels]
    masses *= weights
    rows, repeats = _systematic_draw(masses, size, rng)
    return space.take(rows).with_weights(repeats * weights[rows] / masses[rows])


def _systematic_draw(masses: Floats, size: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """One draw from each equal slice of the total mass."""
    running = masses.cumsum()
    marks = (np.arange(size) + rng.random(size)) * (running[-1] / size)
    return np.unique(np.minimum(running.searchsorted(marks, "right"), len(masses) - 1), return_counts=True)
