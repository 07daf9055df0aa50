"""Where one more center would help most. The largest error is a poor guide: a wide cluster has it anyway."""

import numpy as np

from core.arrays import Floats, Indices, Labels, Points
from core.centers import means, onto_surface
from core.jit import lean_kernel, summing_kernel
from core.kmeans.lloyd import Solution
from core.threads import map_ranges, step_for

_PASSES = 3


def split_best(solution: Solution, count: int, rng: np.random.Generator) -> Floats:
    """The centers, with up to `count` of them split in two. Every cluster tries a few passes of 2-means."""
    space, labels, k = solution.space, solution.labels, len(solution.centers)
    # A far row is the likeliest to belong to a group that has no center.
    keys = solution.costs / space.row_weights * (space.row_weights / rng.exponential(size=len(space))) ** 0.25
    far_rows, greatest = np.zeros(k, np.int64), np.zeros(k)
    _find_greatest(keys, labels, greatest, far_rows)
    middles, far = means(space, labels, k)[0], space.points[far_rows]
    directions, halves = far - middles, np.empty_like(labels)

    def divide(start: int, stop: int) -> None:
        _divide(space.points[start:stop], labels[start:stop], middles, directions, halves[start:stop])

    for _ in range(_PASSES):
        map_ranges(divide, len(space), step_for(len(space), space.n_features))
        children, weights = means(space, halves, 2 * k)
        children[weights == 0] = far[np.flatnonzero(weights == 0) // 2]
        middles, directions = (children[::2] + children[1::2]) / 2, children[1::2] - children[::2]
    reduced_weights = weights[::2] * weights[1::2] / np.maximum(weights[::2] + weights[1::2], 1e-300)
    gains = np.where(greatest > 0, reduced_weights * np.square(directions).sum(axis=1), -1)
    best = np.argsort(-gains, kind="stable")[: min(count, np.count_nonzero(greatest))]
    centers, children = solution.centers.copy(), onto_surface(space, children)
    centers[best] = children[2 * best]
    return np.concatenate([centers, children[2 * best + 1]])


@lean_kernel
def _find_greatest(keys: Floats, labels: Labels, greatest: Floats, rows: Indices) -> None:
    for row in range(len(keys)):
        if keys[row] > greatest[labels[row]]:
            greatest[labels[row]], rows[labels[row]] = keys[row], row


@summing_kernel
def _divide(points: Points, labels: Labels, middles: Floats, directions: Floats, halves: Labels) -> None:
    for row in range(len(points)):
        point, middle, direction, along = points[row], middles[labels[row]], directions[labels[row]], 0.0
        for feature in range(len(point)):
            along += (point[feature] - middle[feature]) * direction[feature]
        halves[row] = 2 * labels[row] + (along > 0)
