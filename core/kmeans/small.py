"""Lloyd's passes in one kernel, for data so small that keeping bounds costs more than it spares."""

import numpy as np

from core.arrays import Floats, Labels, Points
from core.distances.space import Space
from core.distances.tiles import SQUARED
from core.jit import lean_kernel
from core.kmeans.lloyd import Solution

_MOST_OPERATIONS = 30_000  # in one pass


def small_lloyd(space: Space, centers: Floats, max_iter: int) -> Solution | None:
    """None where `lloyd` is needed: more data, centers that are not plain means, or an empty cluster."""
    operations = len(space) * len(centers) * (space.n_features + 2)
    if operations > _MOST_OPERATIONS or space.measure.code != SQUARED or space.is_spherical:
        return None
    centers, labels = np.array(centers, np.float64, order="C"), np.full(len(space), -1, np.int32)
    pulls = np.empty((len(centers), space.n_features + 1))
    n_iter = _iterate(space.points, space.row_weights, centers, labels, pulls, max_iter)
    return None if n_iter < 0 else Solution(space, labels, centers, n_iter, n_iter < max_iter)


@lean_kernel
def _iterate(
    points: Points, weights: Floats, centers: Floats, labels: Labels, pulls: Floats, max_iter: int
) -> int:
    """Returns how often the centers moved, or -1. `pulls` sums each cluster's offsets, then its weight."""
    n_features = points.shape[1]
    for n_iter in range(max_iter + 1):
        pulls.fill(0.0)
        changed = False
        for row in range(len(points)):
            nearest, least = 0, np.inf
            for cluster in range(len(centers)):
                square = 0.0
                for feature in range(n_features):
                    square += (points[row, feature] - centers[cluster, feature]) ** 2
                if square < least:
                    nearest, least = cluster, square
            changed |= labels[row] != nearest
            labels[row] = nearest
            for feature in range(n_features):
                pulls[nearest, feature] += weights[row] * (points[row, feature] - centers[nearest, feature])
            pulls[nearest, n_features] += weights[row]
        for cluster in range(len(centers)):
            if pulls[cluster, n_features] == 0:
                return -1
        if not changed or n_iter == max_iter:
            break
        for cluster in range(len(centers)):
            for feature in range(n_features):
                centers[cluster, feature] += pulls[cluster, feature] / pulls[cluster, n_features]
    return n_iter
