"""Awkward inputs for the neighbour index and all that is built on it, with distances by brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from core.distances.blocks import pairwise
from core.distances.names import ALL_DISTANCES
from tests.support import space_of

SHAPES = ("blobs", "grid", "duplicates", "skewed", "offset", "wide", "line")
CASES = [(shape, "euclidean") for shape in SHAPES]
CASES += [("blobs", distance) for distance in ALL_DISTANCES if distance != "euclidean"]
CASES += [("grid", "manhattan"), ("duplicates", "gower"), ("wide", "chebyshev")]

every_case = pytest.mark.parametrize(("shape", "distance"), CASES)
every_reference = pytest.mark.parametrize("name", ["blobs2d", "overlap5d"])


def points_of(shape, size, rng):
    features = {"wide": 110, "line": 1, "grid": 2}.get(shape, 3)
    blobs = rng.normal(size=(5, features))[rng.integers(5, size=size)] * 4 + rng.normal(size=(size, features))
    match shape:
        case "grid":
            return np.round(blobs * 2)
        case "duplicates":
            return blobs[rng.geometric(0.08, size) % size]
        case "skewed":
            return np.exp(blobs)
        case "offset":
            return blobs + 1e9
    return blobs


def case(shape, distance, size=400, seed=0, weighted=False):
    """A space, and its full matrix of distances."""
    rng = np.random.default_rng(seed)
    points = points_of(shape, size, rng)
    match distance:
        case "jaccard":
            points = points @ rng.normal(size=(3, 24)) > 0
        case "gower":
            points[:, 1:][rng.random((size, 2)) < 0.03] = np.nan
        case "haversine":
            points = points[:, :2] * [3, 10]
        case "precomputed":
            points = cdist(points, points, "canberra")
    weights = rng.choice([0.25, 1, 3], size) if weighted else None
    space = space_of(points, distance, weights, **({"p": 3} if distance == "minkowski" else {}))
    return space, cdist(points, points) if distance == "euclidean" else pairwise(space)


def between_values(matrix, share):
    """A radius that no distance is close to, so that the last bit cannot matter."""
    values = np.unique(matrix.round(9))
    place = min(np.searchsorted(values, np.quantile(matrix, share)), len(values) - 2)
    return float(values[place : place + 2].mean())


def core_distances_of(matrix, min_samples, weights=None):
    order = matrix.argsort(axis=1)
    gathered = (np.ones(len(matrix)) if weights is None else weights)[order].cumsum(axis=1)
    return np.where(gathered >= min_samples, np.take_along_axis(matrix, order, 1), np.inf).min(axis=1)


def mutual_reachability(matrix, cores):
    return np.maximum(matrix, np.maximum.outer(cores, cores))
