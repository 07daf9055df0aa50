"""Partitions to start EM from."""

import numpy as np

from core.algorithms.kmeans import KMeans
from core.arrays import Floats, Labels
from core.centers import means
from core.distances.blocks import nearest
from core.distances.space import Space
from core.run import Run
from core.seeding import seed_rows

_FEW_CLUSTERS = 4  # seeding alone seldom misses one of so few

Partition = tuple[Labels, Floats]


def around(space: Space, centers: Floats) -> Partition:
    """Each row with its nearest center."""
    labels = nearest(space.with_points(centers), space.points)[0]
    return labels, means(space, labels, len(centers))[0]


def around_random_rows(space: Space, k: int, rng: np.random.Generator) -> Partition:
    rows = seed_rows(space, k, "random", rng)
    if space.take(rows).distinct_rows(k) < k:  # components that start equal stay equal
        rows = seed_rows(space, k, "kmeans++", rng)
    return around(space, space.points[rows])


def by_kmeans(space: Space, k: int, start: int, run: Run) -> Partition:
    """A mixture does not depend on the features' units or axes, but k-means does. So starts take turns on
    the data as it is, standardised and whitened. The first of each kind is refined; later ones vary more.
    """
    view = Space(space.points if start % 3 == 0 else _rescaled(space, start % 3 == 2), weights=space.weights)
    seed = int(run.rng(start).integers(2**32)) if start else run.seed
    labels = (
        KMeans(k=k, refine=start < (3 if k > _FEW_CLUSTERS else 1), tol=1e-4)
        .fit(view, Run(seed, run.progress))
        .labels
    )
    return labels, means(space, labels, k)[0]


def _rescaled(space: Space, whiten: bool) -> Floats:
    shares = space.row_weights / space.row_weights.sum()
    points = space.points - space.points[0]
    points -= shares @ points
    deviations = np.sqrt(shares @ np.square(points))
    points /= np.where(deviations > 0, deviations, 1.0)
    if not whiten:
        return np.asarray(points)
    variances, axes = np.linalg.eigh((points.T * shares) @ points)
    return np.asarray(points @ (axes / np.sqrt(np.maximum(variances, 1e-6))))
