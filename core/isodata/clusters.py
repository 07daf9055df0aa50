"""A partition with the statistics that ISODATA decides by."""

from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Labels, Points
from core.centers import means
from core.distances.space import Space
from core.jit import lean_kernel
from core.threads import map_ranges, step_for


class Clusters(NamedTuple):
    labels: Labels
    centers: Floats
    sizes: Floats
    deviations: Floats
    """Clusters by features."""

    @classmethod
    def of(cls, space: Space, labels: Labels, k: int) -> "Clusters":
        (centers, sizes), weights = means(space, labels, k), space.row_weights

        def add(start: int, stop: int) -> Floats:
            sums = np.zeros_like(centers)
            _add_squares(space.points[start:stop], labels[start:stop], weights[start:stop], centers, sums)
            return sums

        step = max(step_for(len(space), space.n_features), 16 * k)
        squares = np.sum(map_ranges(add, len(space), step), axis=0)
        return cls(labels, centers, sizes, np.sqrt(squares / sizes[:, None]))


@lean_kernel
def _add_squares(points: Points, labels: Labels, weights: Floats, centers: Floats, sums: Floats) -> None:
    for row in range(len(points)):
        point, center, total = points[row], centers[labels[row]], sums[labels[row]]
        for feature in range(len(point)):
            total[feature] += weights[row] * (point[feature] - center[feature]) ** 2
