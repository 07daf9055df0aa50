"""What holds for every algorithm in the registry, under every distance that it takes."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from core import selection, threads
from core.algorithms.base import Shape, TakesK
from core.algorithms.registry import ALGORITHMS
from core.distances.blocks import WIDE_FEATURES
from core.distances.names import MINKOWSKI_FAMILY
from core.errors import CoveyError
from core.run import Run
from tests.support import space_of

EXAMPLES = [each(**example) for each in ALGORITHMS for example in each.about.examples]
SHIFTABLE = (*MINKOWSKI_FAMILY, "mahalanobis", "gower")


def name_of(value):
    if isinstance(value, tuple(ALGORITHMS)):
        return "-".join(map(str, [value.name, *value.model_dump(exclude_unset=True).values()]))
    return None


def is_supported(algorithm, distance):
    """An option, such as centroid linkage, may take fewer distances than its algorithm does."""
    try:
        selection.check(algorithm, Shape(120, 3, distance))
    except CoveyError as fault:
        assert fault.code == "unsupported_combination"
        return False
    return True


CASES = [(each, name) for each in EXAMPLES for name in each.about.distances if is_supported(each, name)]


def blobs(n_rows, n_features):
    """Three that touch, on a grid coarse enough for an offset of 2^30 to round nothing."""
    rng = np.random.default_rng(7)
    centers = 4 * rng.normal(size=(3, n_features)) / np.sqrt(n_features / 3)
    rows = centers[rng.integers(3, size=n_rows)] + rng.normal(size=(n_rows, n_features))
    return np.round(rows * 2**20) / 2**20


def rows_for(distance):
    if distance == "jaccard":
        return (blobs(120, 24) > 0).astype(float)
    rows = blobs(120, 2 if distance == "haversine" else 4)
    return cdist(rows, rows) if distance == "precomputed" else rows


def space_for(rows, distance):
    return space_of(rows, distance, **({"p": 3} if distance == "minkowski" else {}))


def fitted(algorithm, space, thread_count=1):
    selection.check(algorithm, Shape.of(space))
    with threads.using_threads(thread_count):
        return selection.fit(algorithm, space, Run(seed=3))


def assert_well_formed(fit, n_rows):
    """Clusters are numbered from 0 by falling size, ties by first row, and each has its own center."""
    assert fit.labels.shape == (n_rows,) and fit.labels.dtype == np.int32 and fit.labels.min() >= -1
    labels = fit.labels.tolist()
    clusters = sorted(set(labels) - {-1}, key=lambda label: (-labels.count(label), labels.index(label)))
    assert clusters == list(range(len(clusters)))
    if fit.centers is not None:
        assert len(fit.centers) == len(clusters) and np.isfinite(fit.centers).all()
    if fit.center_rows is not None:
        assert fit.labels[fit.center_rows].tolist() == clusters
    if fit.probability is not None:
        assert ((fit.probability >= 0) & (fit.probability <= 1)).all()


def assert_unmoved_by_an_offset(algorithm, rows, distance, fit):
    far = space_for(rows + 2**30, distance)
    # A polynomial of x.y depends on the origin by definition. Only Mahalanobis centres the rows first.
    if getattr(algorithm, "kernel", None) == "polynomial" and distance != "mahalanobis":
        with pytest.raises(CoveyError, match="too far from the origin"):
            fitted(algorithm, far)
    else:
        np.testing.assert_array_equal(fitted(algorithm, far).labels, fit.labels, "far from the origin")


def test_each_listed_distance_has_a_case():
    listed = {(each, distance) for each in ALGORITHMS for distance in each.about.distances}
    assert {(type(algorithm), distance) for algorithm, distance in CASES} == listed


@pytest.mark.parametrize(("algorithm", "distance"), CASES, ids=name_of)
def test_contract(algorithm, distance):
    rows = rows_for(distance)
    space = space_for(rows, distance)
    inputs = [rows, space.points, space.tiles, space.measure.matrix]
    originals = [array.copy() for array in inputs]
    fit = fitted(algorithm, space)
    assert_well_formed(fit, len(rows))
    for array, original in zip(inputs, originals, strict=True):
        np.testing.assert_array_equal(array, original, "the input was written to")

    posted_again = type(algorithm).model_validate(fit.algorithm.as_spec())
    others = {
        "repeated": fitted(algorithm, space),
        "on two threads": fitted(algorithm, space, thread_count=2),
        "as resolved": fitted(posted_again, space),
    }
    for how, other in others.items():
        np.testing.assert_array_equal(other.labels, fit.labels, how)
    if distance in SHIFTABLE:
        assert_unmoved_by_an_offset(algorithm, rows, distance, fit)


@pytest.mark.parametrize("algorithm", EXAMPLES, ids=name_of)
def test_wide_rows_are_unmoved_by_an_offset(algorithm):
    """Their distances come from matrix products, in which an offset could drown the differences."""
    rows = blobs(120, WIDE_FEATURES)
    assert_unmoved_by_an_offset(algorithm, rows, "euclidean", fitted(algorithm, space_of(rows)))


@pytest.mark.parametrize("n_features", [4, WIDE_FEATURES])
@pytest.mark.parametrize(
    "algorithm", [each for each in EXAMPLES if not getattr(each, "trace", 0)], ids=name_of
)
def test_work_that_is_shared_between_threads_gives_the_same_labels(algorithm, n_features):
    for n_rows in (3000, 12_000, 48_000):
        space = space_of(blobs(n_rows, n_features))
        with patch.object(threads, "_pool", wraps=threads._pool) as pool:
            shared = fitted(algorithm, space, thread_count=2)
        if pool.called:
            break
    assert pool.called
    np.testing.assert_array_equal(shared.labels, fitted(algorithm, space).labels)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "k"),
    [
        (1, 1, 1),
        (1, 3, 1),
        (1, 3, None),
        (2, 3, None),
        (30, 1, 3),
        (30, 3, 1),
        (6, 3, 6),
        (5, 70, 2),
        (5, 70, None),
    ],
)
@pytest.mark.parametrize("algorithm", EXAMPLES, ids=name_of)
def test_extreme_shapes_get_a_right_answer_or_a_refusal(algorithm, n_rows, n_features, k):
    # As many groups as k, far apart, so that only one answer is right.
    groups = np.arange(n_rows) % (k or 2)
    rows = 100.0 * groups[:, None] + np.random.default_rng(0).normal(size=(n_rows, n_features))
    if isinstance(algorithm, TakesK):
        algorithm = algorithm.having(k=k)
    try:
        fit = fitted(algorithm, space_of(rows))
    except CoveyError:
        assert n_rows < 30, "thirty rows are enough for any algorithm"
        return
    assert_well_formed(fit, n_rows)
    if k and isinstance(algorithm, TakesK):
        clustered = fit.labels >= 0
        np.testing.assert_array_equal(fit.labels[clustered], groups[clustered])
