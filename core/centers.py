"""The center of each cluster, and each row's distance to it."""

import numpy as np

from core.arrays import Array, Floats, Indices, Labels, Points, kernel_ready
from core.distances.space import Space
from core.distances.tiles import (
    EARTH_RADIUS,
    GOWER,
    MANHATTAN,
    SQUARED,
    TILE_ROWS,
    Measure,
    expand,
    squared_distance,
    tile_distances,
)
from core.jit import lean_kernel
from core.labels import group_rows
from core.threads import map_items, map_ranges, step_for

NO_WEIGHTS = np.empty(0)


def centers_of(space: Space, labels: Labels, k: int) -> Floats:
    """Under the space's distance: medians for Manhattan and Gower, means on the sphere, or plain means.

    A median of Gower's category codes means nothing: the caller, who knows those columns, replaces it.
    """
    if space.measure.code in (MANHATTAN, GOWER):
        return medians(space, labels, k)
    return onto_surface(space, means(space, labels, k)[0])


def onto_surface(space: Space, centers: Floats) -> Floats:
    """Move means onto the sphere, if the space is one. A mean at its very middle stays there."""
    if not space.is_spherical:
        return centers
    lengths = np.linalg.norm(centers, axis=1, keepdims=True)
    radius = EARTH_RADIUS if space.distance == "haversine" else 1.0
    return np.asarray(centers * (radius / np.where(lengths > 0, lengths, 1.0)))


def means(space: Space, labels: Labels, k: int) -> tuple[Floats, Floats]:
    """Each cluster's weighted mean, and its total weight. Noise is left out."""
    # Summed about a row of the data, so that a large offset costs no digits.
    origin = space.points[0].astype(np.float64)
    weights = NO_WEIGHTS if space.weights is None else space.weights

    def add(start: int, stop: int) -> Floats:
        sums = np.zeros((k, space.n_features + 1))
        _add_rows(space.points, labels, weights, origin, start, stop, sums)
        return sums

    sums = np.sum(map_ranges(add, len(space), max(step_for(len(space), space.n_features), 16 * k)), axis=0)
    totals = sums[:, -1].copy()
    return origin + sums[:, :-1] / np.where(totals > 0, totals, 1.0)[:, None], totals


def medians(space: Space, labels: Labels, k: int) -> Floats:
    """Each cluster's weighted median by column, blanks aside."""
    rows, starts = group_rows(labels, k)

    def cluster_median(cluster: int) -> Floats:
        members = rows[starts[cluster] : starts[cluster + 1]]
        if not len(members):
            return np.full(space.n_features, np.nan)
        columns = np.ascontiguousarray(space.points.take(members, axis=0).T)
        return weighted_medians(columns, None if space.weights is None else space.weights[members])

    return np.array(map_items(cluster_median, range(k))).reshape(k, space.n_features)


def weighted_medians(columns: Array, weights: Floats | None) -> Floats:
    """The median of each row of `columns`, NaN aside, as if each value were repeated by its weight."""
    each = np.arange(len(columns))
    if weights is None:
        ordered = np.sort(columns, axis=1)
        present = ordered.shape[1] - np.isnan(ordered).sum(axis=1)
        low, high = (present - 1) // 2, present // 2
    else:
        order = np.argsort(columns, axis=1)
        ordered = np.take_along_axis(columns, order, axis=1)
        running = np.cumsum(np.where(np.isnan(ordered), 0.0, weights[order]), axis=1)
        half = running[:, -1:] / 2
        low, high = (
            (running >= half * (1 - 1e-12)).argmax(axis=1),
            (running > half * (1 + 1e-12)).argmax(axis=1),
        )
    return np.asarray((ordered[each, low].astype(np.float64) + ordered[each, high]) / 2)


def distances_to_centers(space: Space, labels: Labels, centers: Points) -> Floats:
    """The true distance from each row to its own center; NaN for noise."""
    centers = kernel_ready(centers, space.points.dtype)
    distances = np.full(len(space), np.nan)

    def measure_squares(start: int, stop: int) -> None:
        _squares_to_centers(space.points[start:stop], labels[start:stop], centers, distances[start:stop])
        expand(space.measure, distances[start:stop], stop - start)

    def measure_by_tiles(start: int, stop: int) -> None:
        rows, starts = group_rows(labels[start:stop], len(centers))
        tile = np.empty((space.n_features + 1, TILE_ROWS), centers.dtype)
        points, out = space.points[start:stop], distances[start:stop]
        _tiles_to_centers(space.measure, points, rows, starts, centers, tile[1:], tile[0], out)

    task = measure_squares if space.measure.code == SQUARED else measure_by_tiles
    map_ranges(task, len(space), step_for(len(space), space.n_features))
    return distances


@lean_kernel
def _add_rows(
    points: Points, labels: Labels, weights: Floats, origin: Floats, start: int, stop: int, sums: Floats
) -> None:
    for row in range(start, stop):
        if labels[row] >= 0:
            weight = weights[row] if len(weights) else 1.0
            total, point = sums[labels[row]], points[row]
            for feature in range(len(point)):
                total[feature] += weight * (point[feature] - origin[feature])
            total[len(point)] += weight


@lean_kernel
def _squares_to_centers(points: Points, labels: Labels, centers: Points, out: Floats) -> None:
    for row in range(len(points)):
        if labels[row] >= 0:
            out[row] = squared_distance(points[row], centers[labels[row]])


@lean_kernel
def _tiles_to_centers(
    measure: Measure,
    points: Points,
    rows: Indices,
    starts: Indices,
    centers: Points,
    tile: Array,
    scratch: Array,
    out: Floats,
) -> None:
    for cluster in range(len(centers)):
        for first in range(starts[cluster], starts[cluster + 1], TILE_ROWS):
            count = min(TILE_ROWS, starts[cluster + 1] - first)
            for slot in range(count):
                for feature in range(len(tile)):
                    tile[feature, slot] = points[rows[first + slot], feature]
            tile_distances(measure, centers[cluster], tile, count, scratch)
            for slot in range(count):
                out[rows[first + slot]] = scratch[slot]
