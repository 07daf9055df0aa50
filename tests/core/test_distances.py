import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from core.centers import centers_of, distances_to_centers, weighted_medians
from core.distances.blocks import nearest, pairwise
from core.distances.geometry import Geometry
from core.distances.names import PlainDistance
from core.distances.tiles import EUCLIDEAN, reduced_limit
from core.errors import CoveyError
from tests.support import reference, space_of

SCIPY_CASES = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("manhattan", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5}),
    ("mahalanobis", {}),
    ("cosine", {}),
    ("correlation", {}),
    ("jaccard", {}),
]


@pytest.mark.parametrize("features", [2, 7, 70])
@pytest.mark.parametrize(("name", "parameters"), SCIPY_CASES)
def test_distances_equal_scipys(name, parameters, features):
    rows = np.random.default_rng(features).normal(size=(300, features))
    if name == "jaccard":
        rows = (rows > 0.5).astype(float)
    extra = {"VI": np.linalg.inv(np.cov(rows.T))} if name == "mahalanobis" else parameters
    expected = cdist(rows, rows, "cityblock" if name == "manhattan" else name, **extra)
    space = space_of(rows, name, **parameters)
    np.testing.assert_allclose(pairwise(space), expected, rtol=1e-9, atol=1e-12)
    found, _ = nearest(space.take(np.arange(9)), space.points)
    own = expected[np.arange(300), found]
    np.testing.assert_allclose(own, expected[:, :9].min(axis=1), atol=1e-12)
    np.testing.assert_allclose(distances_to_centers(space, found, space.points[:9]), own, atol=1e-12)


def test_haversine_is_in_metres():
    places = np.random.default_rng(0).uniform([-90, -180], [90, 180], (50, 2))
    expected = haversine_distances(np.radians(places)) * 6_371_008.8
    np.testing.assert_allclose(pairwise(space_of(places, "haversine")), expected, rtol=1e-9)


def test_gower_equals_rs_daisy():
    known = reference("gower_mixed")
    columns = []
    for name, kind in known["columns"].items():
        values = [row[name] for row in known["rows"]]
        levels = sorted({value for value in values if value is not None})
        columns.append([v if v is None or kind == "numeric" else levels.index(v) for v in values])
    rows = np.array(columns, float).T
    is_category = np.array([kind != "numeric" for kind in known["columns"].values()])
    space = Geometry.fit(PlainDistance(name="gower"), rows, None, is_category).space(rows)
    np.testing.assert_allclose(pairwise(space), known["plan_nominal"]["distances"], atol=1e-12)


@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [(np.float64, 1e9, 1e-9), (np.float32, 1e3, 1e-4)])
def test_wide_data_survives_an_offset_and_tight_clusters(dtype, offset, tolerance):
    rng = np.random.default_rng(0)
    rows = (offset + rng.normal(size=(60, 64)) + 1e3 * rng.integers(2, size=(60, 1))).astype(dtype)
    np.testing.assert_allclose(pairwise(space_of(rows)), cdist(rows, rows), rtol=tolerance)


def test_a_high_minkowski_power_does_not_overflow():
    assert pairwise(space_of([[0, 0], [1e9, 1]], "minkowski", p=200))[0, 1] == pytest.approx(1e9)


def test_a_limit_includes_exactly_the_distances_up_to_it():
    for distance in np.random.default_rng(0).uniform(0, 9, 20):
        limit = reduced_limit(EUCLIDEAN, distance)
        assert np.sqrt(limit) <= distance < np.sqrt(np.nextafter(limit, np.inf))


def test_a_row_of_zeros_is_refused_under_cosine():
    with pytest.raises(CoveyError, match="Row 1 is all zeros"):
        space_of([[1, 2], [0, 0]], "cosine")


def test_a_center_across_the_date_line():
    geometry = Geometry("haversine")
    space = geometry.space(np.array([[0, 179.0], [0, -177.0]]))
    center = geometry.restore(centers_of(space, np.zeros(2, np.int32), 1))
    np.testing.assert_allclose(center, [[0, -179]], atol=1e-9)


def test_weighted_medians_equal_those_of_repeated_values():
    rng = np.random.default_rng(0)
    for size in range(2, 12):
        columns, weights = rng.normal(size=(3, size)), rng.integers(1, 4, size)
        columns[0, 0] = np.nan
        repeated = np.repeat(columns, weights, axis=1)
        expected = np.nanmedian(repeated, axis=1)
        np.testing.assert_allclose(weighted_medians(columns, weights.astype(float)), expected)
        np.testing.assert_allclose(weighted_medians(repeated, None), expected)
