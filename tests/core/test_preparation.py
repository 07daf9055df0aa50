"""From a table to points, against scikit-learn's scalers and arithmetic by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from core.distances.blocks import pairwise
from core.errors import CoveyError
from core.preparation.statistics import quantiles
from tests.core.in_process import Job, blobs, given, kmeans, refusal
from tests.support import reference, same_partition

SKEWED = np.random.default_rng(1).lognormal(size=(40, 3)) * [1, 30, 900]
ONE = kmeans(1)


def customers():
    rng = np.random.default_rng(0)
    return {
        "customer_id": [f"{row:03}" for row in range(30)],
        "row": list(range(30)),
        "spend": rng.normal(100, 20, 30).tolist(),
        "visits": rng.normal(5, 1, 30).tolist(),
        "member": [row % 3 == 0 for row in range(30)],
        "region": ["north", "south"] * 15,
        "country": ["NZ"] * 30,
        "score": [*rng.normal(size=10).tolist(), *[None] * 20],
    }


def test_default_features_and_the_reason_for_each_column():
    job = Job(customers(), kmeans(2))
    assert job["features"] == job.spec["features"] == ["spend", "visits", "member", "region"]
    assert {column["name"]: column["reason"] for column in job["columns"] if not column["used"]} == {
        "customer_id": "looks like an id",
        "row": "looks like a row counter",
        "country": "constant",
        "score": "over half blank",
    }
    assert job["columns"][-1]["n_missing"] == 20
    assert job.spec["preprocess"] == {"scale": "standard", "missing": "impute"}
    assert '"scale": "none"' in job.warnings["scaled"]


def test_roles_exclude_and_types_change_the_default_features():
    job = Job(customers(), ONE, truth="Region", exclude=[" VISITS"], types={"row": "number"})
    assert job["features"] == ["row", "spend", "member"]


def test_a_column_of_few_whole_numbers_is_pointed_out():
    columns = Job({"region": [1, 3, 2, 1], "spend": [1, 30, 2, 1]}, ONE)["columns"]
    assert ["codes" in column["reason"] for column in columns] == [True, False]


def test_a_matrix_is_neither_rescaled_nor_copied():
    rows = SKEWED.copy()
    job = Job(rows, ONE)
    assert job.points is job.table.matrix
    assert not job.warnings
    assert_allclose(job["centers"], [rows.mean(axis=0)])


def test_a_list_column_is_the_only_default_feature_and_is_not_rescaled():
    job = Job({"size": SKEWED[:, 0], "vector": SKEWED.astype(np.float32)}, ONE)
    assert job["features"] == ["vector[0]", "vector[1]", "vector[2]"]
    assert job.points.dtype == np.float32
    assert_allclose(job.points, SKEWED, rtol=1e-6)
    assert job.predict(SKEWED[:2])["labels"] == [0, 0]


@pytest.mark.parametrize(
    ("scale", "peer"), [("standard", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)]
)
def test_scaling_matches_scikit_learn_and_centers_keep_their_units(scale, peer):
    rows = SKEWED + 1e6
    job = Job(rows, ONE, preprocess={"scale": scale})
    assert_allclose(job.points, peer().fit_transform(rows), atol=1e-8)
    assert_allclose(job["centers"], [rows.mean(axis=0)], rtol=1e-12)
    assert np.array_equal(rows, SKEWED + 1e6)


def test_a_constant_column_adds_nothing_in_predict_either():
    job = Job([[0.1, 0], [0.1, 1], [0.1, 9]], kmeans(2), preprocess={"scale": "standard"})
    assert job.labels == [0, 0, 1]
    assert [center[0] for center in job["centers"]] == [0.1, 0.1]
    assert job.predict([[0.1, 8]]) == job.predict([[5e4, 8]])


@pytest.mark.parametrize("shape", [(40, 5), (6, 20)])
def test_pca_matches_scikit_learn(shape):
    rows = np.random.default_rng(2).normal(size=shape) * np.arange(1, shape[1] + 1) + 50
    job, peer = Job(rows, ONE, preprocess={"pca": 3}), PCA(3, svd_solver="full").fit(rows)
    assert_allclose(job.points, peer.transform(rows), atol=1e-8)
    assert_allclose(job["explained_variance"], peer.explained_variance_ratio_)
    assert_allclose(job["centers"], [rows.mean(axis=0)])


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_weights_act_as_repeated_rows_in_every_step(scale):
    rng = np.random.default_rng(3)
    counts, levels, rows = rng.integers(0, 4, 40), rng.choice(list("abc"), 40), SKEWED.copy()
    rows[[3, 8, 21], [0, 1, 2]], rows[0, 0], counts[0] = np.nan, 1e6, 1
    steps = {"scale": scale, "log": ["b"], "outliers": "drop", "pca": 3}

    def job(order, **fields):
        columns = dict(zip("abc", rows[order].T.copy(), strict=True)) | {"level": levels[order].tolist()}
        return Job(columns, ONE, preprocess=steps, **fields)

    weighted, repeated = job(np.arange(40), weights=counts.tolist()), job(np.repeat(np.arange(40), counts))
    space = weighted.finished.fitted_rows.space
    kept = counts[weighted.finished.point_rows()]
    assert_allclose(np.repeat(space.points, kept, axis=0), repeated.points, atol=1e-9)
    assert weighted["metrics"]["sse"] == pytest.approx(repeated["metrics"]["sse"])


def test_weighted_quantiles_equal_numpy_on_repeated_rows():
    counts, shares = np.random.default_rng(4).integers(1, 5, 40), [0, 0.25, 0.5, 0.75, 1]
    expected = np.quantile(np.repeat(SKEWED, counts, axis=0), shares, axis=0)
    assert_allclose(quantiles(SKEWED, counts.astype(float), shares), expected)


def test_a_row_of_weight_zero_moves_nothing_and_gets_a_label():
    job = Job([0, 1, 10, 11, 900], kmeans(2), weights=[1, 1, 1, 1, 0])
    assert job.labels == [1, 1, 0, 0, 0]
    assert (job["centers"], job["sizes"], job["n_dropped"]) == ([[10.5], [0.5]], [3, 2], 0)
    assert job.rows()["distance"] == [0.5, 0.5, 0.5, 0.5, 889.5]


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize("n_levels", [2, 5, 40])
def test_a_category_counts_about_as_much_as_a_number(distance, n_levels):
    rng = np.random.default_rng(5)
    columns = {"x": rng.normal(0, 500, 400), "level": [f"l{row % n_levels}" for row in range(400)]}
    for scale in ("standard", "none"):
        points = Job(columns, ONE, distance=distance, preprocess={"scale": scale}).points
        metric = {"manhattan": "cityblock"}.get(distance, distance)
        of_number, of_category = (
            np.mean(pdist(part, metric) ** 2) for part in (points[:, :1], points[:, 1:])
        )
        assert of_category == pytest.approx(of_number, rel=0.01)


BLANKS = {"a": [1, 2, None, 10, None], "b": [1.0, 2, 3, 4, None], "c": ["x", None, "y", "y", "x"]}


def test_blanks_are_imputed_and_a_row_with_no_number_is_dropped():
    job = Job(BLANKS, ONE, preprocess={"scale": "none"})
    assert job.labels == [0, 0, 0, 0, -1]
    assert job["centers"] == [[(1 + 2 + 2 + 10) / 4, 2.5, "y"]]
    assert job.rows()["role"] == [None, None, None, None, "dropped"]
    assert (job["n_noise"], job["n_dropped"]) == (1, 1)
    assert "1 in 'a', 1 in 'c'" in job.warnings["imputed"]
    assert "1 row was left out" in job.warnings["rows_dropped"]


def test_blanks_dropped_or_kept():
    assert Job(BLANKS, ONE, preprocess={"missing": "drop"}).labels == [0, -1, -1, 0, -1]
    job = Job(BLANKS, given([0, 0, 0, 0, 0]), distance="gower")
    assert job.spec["preprocess"] == {"scale": "none", "missing": "keep"}
    assert job["centers"] == [[2, 2.5, "y"]]
    assert job.rows()["distance"][1] == pytest.approx((0 + 0.5 / 3) / 2)


def test_gower_on_a_table_equals_daisy():
    known = reference("gower_mixed")
    columns = {name: [row[name] for row in known["rows"]] for name in known["columns"]}
    job = Job(columns, given([0] * len(known["rows"])), distance="gower", features=list(columns))
    kept = np.flatnonzero(np.array(job.labels) == 0)
    expected = np.array(known["plan_nominal"]["distances"])[np.ix_(kept, kept)]
    assert len(kept) >= len(known["rows"]) - 1
    assert_allclose(pairwise(job.finished.fitted_rows.space), expected, atol=1e-12)


def test_logs_shift_only_a_column_with_zeros():
    columns = {"counts": [0, 1, 3, 7], "sizes": [1e-6, 1e-5, 1e-4, 1e-3], "signed": [-1, 0, 1, 2]}
    job = Job(columns, ONE, preprocess={"log": True, "scale": "none"})
    expected = np.column_stack([np.log1p(columns["counts"]), np.log(columns["sizes"]), columns["signed"]])
    assert_allclose(job.points, expected)
    assert_allclose(job["centers"], [[2**1.5 - 1, 10**-4.5, 0.5]])
    assert job.predict({"counts": [0], "sizes": [0], "signed": [0]})["distances"][0] > 0
    with pytest.raises(CoveyError, match="Row 1, column 'counts' is negative"):
        job.predict({"counts": [0, -1], "sizes": [1, 1], "signed": [0, 0]})


def test_outliers_lie_three_interquartile_ranges_out():
    # The quartiles are 2 and 6, so the fences are -10 and 18.
    job = Job([-10, 1, 2, 3, 4, 5, 6, 7, 18.5], ONE, preprocess={"outliers": "drop"})
    assert job.labels == [0] * 8 + [-1]
    assert job.predict([18, 19])["labels"] == [0, -1]


def test_row_numbers_are_the_inputs_after_rows_are_dropped():
    rows, steps = [[np.nan, 1], [0, 1], [0, 2], [0, 9], [0, 20]], {"missing": "drop"}
    job = Job(rows, {"name": "kmedoids", "k": 2, "init": [1, 4]}, preprocess=steps)
    assert job["details"]["medoids"] == [2, 4]
    assert job["centers"] == [[0, 2], [0, 20]]
    assert [exemplar["row"] for exemplar in job["clusters"][0]["exemplars"]] == [2, 1, 3]
    with pytest.raises(CoveyError, match="Row 0 is not clustered"):
        Job(rows, {"name": "kmedoids", "k": 2, "init": [0, 4]}, preprocess=steps)
    with pytest.raises(CoveyError, match="Row 2 is all zeros"):
        Job([[np.nan, 1], [1, 1], [0, 0]], ONE, distance="cosine", preprocess=steps)


def test_starting_centers_are_in_the_callers_units():
    columns = {"a": [100, 101, 200, 201, 300, 301], "b": [1, 2, 1, 2, 1, 2]}
    job = Job(columns, kmeans(2, init=[[200, 1], [200, 2]], trace=True))
    assert job["centers"] == [pytest.approx([200, 1]), pytest.approx([201, 2])]
    assert_allclose(job.finished.artifact_value("trace")[-1]["centers"], job["centers"])


def test_float32_is_widened_when_its_squares_would_overflow_or_vanish():
    for unit in (1e25, 1e-25):
        job = Job(np.float32([0, 1, 10, 11]) * np.float32(unit), kmeans(2))
        assert job.labels == [0, 0, 1, 1]
        assert job["metrics"]["silhouette"] == pytest.approx(0.8997, abs=1e-4)


def test_haversine_finds_its_columns_and_is_right_across_the_date_line():
    columns = {"Lon": [179.5, -179.5, 20, 21, None], "depth": [1, 2, 3, 4, 5], "Lat": [0, 0, 50, 50, 3]}
    job = Job(columns, kmeans(2), distance="haversine")
    assert job.labels == [0, 0, 1, 1, -1]
    assert job.spec["distance"] == {"name": "haversine", "latitude": "Lat", "longitude": "Lon"}
    assert abs(job["centers"][0][1]) == pytest.approx(180)
    longitude = next(trait for trait in job["clusters"][0]["traits"] if trait["feature"] == "Lon")
    assert abs(longitude["value"]) == pytest.approx(180)


def test_mahalanobis_and_jaccard_take_categories():
    rows, truth = blobs([[0], [10]], 20)
    columns = {"x": rows[:, 0], "level": ["a", "b", "c", "d"] * 10}
    job = Job(columns, given(truth), distance="mahalanobis")
    assert_allclose(np.cov(job.points.T), np.eye(4), atol=1e-9)
    job = Job({"x": [1, 1, 0], "level": ["a", "b", "b"]}, given([0, 0, 1]), distance="jaccard")
    assert_allclose(pdist(job.points, "jaccard"), [2 / 3, 1, 1 / 2])


LINE = squareform(pdist([[0], [1], [3], [20], [21]]))


def altered(*cells):
    matrix = LINE.copy()
    for row, column, value in cells:
        matrix[row, column] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (altered((1, 3, np.nan)), r"pair \(1, 3\)"),
        (altered((1, 3, -2), (3, 1, -2)), r"pair \(1, 3\) holds -2"),
        (altered((1, 3, 7)), r"pair \(1, 3\) holds 7, but \(3, 1\) holds 19"),
        (altered((2, 2, 1)), r"pair \(2, 2\) holds 1"),
        (LINE[:4], "must be square"),
    ],
)
def test_a_bad_precomputed_matrix_is_refused_naming_the_pair(matrix, words):
    with pytest.raises(CoveyError, match=words):
        Job(matrix, {"name": "kmedoids", "k": 2}, distance="precomputed")


def test_a_precomputed_matrix_may_have_rounding_errors_and_named_rows():
    matrix = altered((0, 0, -1e-16), (1, 3, 19 + 1e-12))
    columns = {"town": list("abcde")} | {name: matrix[:, at].copy() for at, name in enumerate("abcde")}
    job = Job(columns, {"name": "agglomerative", "k": 2}, distance="precomputed", id_column="town")
    assert (job.labels, job["centers"]) == ([0, 0, 0, 1, 1], None)
    assert job["clusters"][0]["exemplars"][0] == {"row": 1, "id": "b"}
    assert job.predict(np.abs(np.array([[18], [2.5]]) - [0, 1, 3, 20, 21]))["labels"] == [1, 0]


@pytest.mark.parametrize(
    "algorithm",
    [{"name": "kernel_kmeans", "kernel": "precomputed"}, {"name": "spectral", "graph": "precomputed"}],
)
def test_similarities_need_no_distance(algorithm):
    rows, truth = blobs([[-3, 0], [3, 1]], [12, 8])
    similarities = rows @ rows.T if "kernel" in algorithm else np.exp(-squareform(pdist(rows)))
    job = Job(similarities, algorithm | {"k": 2}, truth=truth.tolist())
    assert same_partition(job.labels, truth)
    assert job["metrics"]["adjusted_rand"] == 1
    assert "silhouette" not in job["metrics"]
    assert "distance" not in job.rows()
    assert job.predict(similarities[[0, -1]])["labels"] == [0, 1]
    assert Job(similarities, **job.spec).labels == job.labels
    assert refusal(similarities, algorithm | {"k": 2}, distance="cosine").pointer == "/distance"


PAIR = {"a": [1.0, 2, 4], "b": [3.0, -1, 2], "c": ["x", "y", "x"]}
DBSCAN = {"name": "dbscan", "eps": 1}


@pytest.mark.parametrize(
    ("data", "fields", "code", "words"),
    [
        ([[1, 2], [3, np.nan]], {}, "invalid_data", "Row 1, column 'x1' is blank"),
        ([[1, 2], [np.inf, 3]], {}, "invalid_data", "Row 1, column 'x0' holds 'inf'"),
        ([-1e200, 0, 1e200, 2e200], {}, "invalid_data", "Column 'x0' reaches 2e+200"),
        ([0, 1e-200, 2e-200], {}, "invalid_data", "Column 'x0' varies by only"),
        ([[1, 1], [0, 0]], {"distance": "cosine"}, "invalid_data", "Row 1 is all zeros"),
        ([[1, 0], [0, 2]], {"distance": "jaccard"}, "invalid_data", "Column 'x1' holds 2"),
        ([[91, 0], [0, 0]], {"distance": "haversine"}, "invalid_data", "past 90"),
        (PAIR, {"distance": "haversine"}, "unsupported_combination", "needs a latitude"),
        (PAIR, {"features": ["aa"]}, "unknown_column", "Did you mean 'a'"),
        (PAIR, {"features": ["a", "A"]}, "unsupported_combination", "twice"),
        (PAIR, {"features": ["a"], "exclude": ["b"]}, "unsupported_combination", "exclude has no effect"),
        (PAIR, {"exclude": ["a", "b", "c"]}, "no_features", "listed in exclude"),
        (PAIR, {"types": {"c": "number"}}, "invalid_data", "cannot be read as a number"),
        (PAIR, {"algorithm": DBSCAN}, "ambiguous_scale", '"scale": "none"'),
        (PAIR, {"postprocess": {"merge_below": 1}}, "ambiguous_scale", "merge_below"),
        (PAIR, {"preprocess": {"missing": "keep"}}, "unsupported_combination", "gower"),
        (PAIR, {"distance": "gower", "preprocess": {"scale": "robust"}}, "unsupported_combination", "range"),
        (PAIR, {"preprocess": {"log": ["b"]}}, "invalid_data", "'b' holds -1"),
        (PAIR, {"preprocess": {"log": ["c"]}}, "unsupported_combination", "not a number feature"),
        (PAIR, {"preprocess": {"pca": 4}}, "unsupported_combination", "only 3 dimensions"),
        (PAIR, {"weight_column": "b"}, "invalid_data", "negative weight"),
        (PAIR, {"weights": [0, 0, 0]}, "invalid_data", "must be positive"),
        (PAIR, {"ids": [1, 2]}, "invalid_request", "2 entries for 3 rows"),
        (PAIR, {"ids": [1, 2, 3], "id_column": "c"}, "unsupported_combination", "not both"),
        (PAIR, {"algorithm": kmeans(1, init=[[1, 2, 3]])}, "unsupported_combination", "level"),
        ([[1, 2], [3, 4]], {"algorithm": kmeans(1, init=[[1]])}, "unsupported_combination", "needs 2 values"),
        (PAIR, {"algorithm": {"name": "kmedoids", "init": [3]}}, "invalid_request", "last row is 2"),
        (PAIR, {"algorithm": kmeans(4)}, "too_few_rows", "k is 4"),
    ],
)
def test_refused_at_submission(data, fields, code, words):
    error = refusal(data, **{"algorithm": ONE} | fields)
    assert error.code == code
    assert words in error.detail


def test_jaccard_names_a_cell_that_the_profile_cannot_see():
    with pytest.raises(CoveyError, match=r"Row 1, column 'x0' holds 0\.5"):
        Job([0, 0.5, 1], given([0, 0, 1]), distance="jaccard")


def test_too_few_rows_are_left():
    with pytest.raises(CoveyError, match="k is 3"):
        Job(BLANKS, kmeans(3), preprocess={"missing": "drop"})
    with pytest.raises(CoveyError, match="none is left"):
        Job([[1, np.nan], [np.nan, 1]], ONE, preprocess={"missing": "drop"})
