"""Hartigan's moves of single rows. They allow for the centers' shift, so they gain where Lloyd's cannot."""

import numpy as np

from core.arrays import Floats, Labels, Points
from core.centers import means
from core.distances.tiles import SQUARED, squared_distance
from core.jit import lean_kernel
from core.kmeans.lloyd import Solution
from core.neighbours.lanes import as_int64

_MOST_OPERATIONS = 300_000  # in one pass; with more rows, a single one hardly shifts a center
_MOST_PASSES = 20


def polished(solution: Solution) -> Floats:
    """The centers, improved if the data is small and they are plain means."""
    space, labels, k = solution.space, solution.labels.copy(), len(solution.centers)
    operations = len(space) * k * (space.n_features + 2)
    if operations > _MOST_OPERATIONS or space.measure.code != SQUARED or space.is_spherical:
        return solution.centers
    centers, totals = means(space, labels, k)
    for _ in range(_MOST_PASSES):
        if not _transfer(space.points, space.row_weights, labels, centers, totals):
            break
    return centers


@lean_kernel
def _transfer(points: Points, weights: Floats, labels: Labels, centers: Floats, totals: Floats) -> bool:
    moved = False
    for row in range(len(points)):
        point, weight, own = points[row], weights[row], as_int64(labels[row])
        if totals[own] <= weight * (1 + 1e-6):
            continue
        best, least = own, np.inf
        for cluster in range(len(centers)):
            square = squared_distance(centers[cluster], point)
            # What the row adds to a cluster's error, with a margin for staying.
            cost = square * totals[cluster] / (totals[cluster] + (-weight if cluster == own else weight))
            cost *= 1 - 1e-9 * (cluster == own)
            if cost < least:
                best, least = cluster, cost
        if best != own:
            for cluster, change in ((own, -weight), (best, weight)):
                totals[cluster] += change
                center, share = centers[cluster], change / totals[cluster]
                for feature in range(len(point)):
                    center[feature] += share * (point[feature] - center[feature])
            labels[row], moved = best, True
    return moved
