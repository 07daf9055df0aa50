"""What stands for a cluster: its center under any distance, and its most typical rows."""

import numpy as np

from core.arrays import Floats, Indices, Labels
from core.centers import centers_of
from core.distances.space import Space
from core.jit import lean_kernel
from core.labels import group_rows
from core.preparation.fitted import Preparation
from core.preparation.statistics import LevelCounts
from core.threads import map_ranges, step_for


def find_centers(space: Space, labels: Labels, k: int, preparation: Preparation) -> Floats:
    """In search coordinates. With a precomputed matrix they are medoids."""
    if not k:
        return np.empty((0, space.n_features))
    if space.distance == "precomputed":
        return space.points[_medoids(space, labels, k, preparation.similarities)]
    centers = centers_of(space, labels, k)
    if space.distance == "gower":
        for position in preparation.features.categories:
            centers[:, position] = LevelCounts.of(space.points[:, position], labels, space.weights).commonest(
                k
            )
    return centers


def nearest_members(labels: Labels, distances: Floats, k: int, count: int) -> Indices:
    """Each cluster's rows with the least distances, the nearest first; -1 where it has no more."""
    rows, best = np.full((k, count), -1), np.full((k, count), np.inf)
    _keep_nearest(labels, distances, rows, best)
    return rows


def _medoids(space: Space, labels: Labels, k: int, similarities: bool) -> Indices:
    members, starts = group_rows(labels, k)
    matrix, numbers = space.measure.matrix, space.points[members, 0].astype(np.int64)
    clusters, weights, costs = labels[members], space.row_weights[members], np.empty(len(members))

    def measure(start: int, stop: int) -> None:
        _mean_to_own_cluster(matrix, numbers, weights, clusters, starts, start, costs[start:stop])

    map_ranges(measure, len(members), step_for(len(members), len(members) / k))
    if similarities:
        costs = matrix.diagonal()[numbers] - 2 * costs
    return members[nearest_members(clusters, costs, k, 1)[:, 0]]


@lean_kernel
def _mean_to_own_cluster(
    matrix: Floats,
    numbers: Indices,
    weights: Floats,
    clusters: Labels,
    starts: Indices,
    first: int,
    out: Floats,
) -> None:
    for slot in range(len(out)):
        entries, cluster = matrix[numbers[first + slot]], clusters[first + slot]
        total = weight = 0.0
        for other in range(starts[cluster], starts[cluster + 1]):
            total += weights[other] * entries[numbers[other]]
            weight += weights[other]
        out[slot] = total / weight


@lean_kernel
def _keep_nearest(labels: Labels, distances: Floats, rows: Indices, best: Floats) -> None:
    last = rows.shape[1] - 1
    for row in range(len(labels)):
        cluster, distance = labels[row], distances[row]
        if cluster >= 0 and distance < best[cluster, last]:
            place = last
            while place and distance < best[cluster, place - 1]:
                best[cluster, place], rows[cluster, place] = (
                    best[cluster, place - 1],
                    rows[cluster, place - 1],
                )
                place -= 1
            best[cluster, place], rows[cluster, place] = distance, row
