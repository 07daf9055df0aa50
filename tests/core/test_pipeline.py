"""Whole jobs: the echoed spec, the result, postprocessing, and what a finished job answers."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from core import pipeline
from core.algorithms.registry import ALGORITHMS
from core.errors import CoveyError
from core.result import Details
from core.spec import JOB_ALGORITHMS, Cut, JobSpec
from core.table import Table
from tests.core.in_process import Job, blobs, given, kmeans, refusal
from tests.support import same_partition

ROWS, TRUTH = blobs([[0, 0], [10, 0], [0, 10]], [30, 20, 10])
MIXED = {
    "x": [None, *ROWS[1:, 0].tolist()],
    "y": (1000 * ROWS[:, 1]).tolist(),
    "kind": np.array(["ant", "bee", "cat"])[TRUTH].tolist(),
}
EXAMPLES = [each(**each.about.examples[0]).model_dump(exclude_none=True) for each in ALGORITHMS]


def test_the_worked_example():
    job = Job([[0, 2], [0, 0], [1.5, 0], [5, 0], [5, 2]], kmeans(2))
    assert (job.labels, job["sizes"], job["cluster_ids"]) == ([0, 0, 0, 1, 1], [3, 2], [0, 1])
    assert_allclose(job["centers"], [[0.5, 2 / 3], [5, 1]])
    assert job["metrics"]["sse"] == pytest.approx(37 / 6)
    assert set(job["details"]) == {"n_iter", "converged", "objective"}


@pytest.mark.parametrize("algorithm", [*EXAMPLES, {"name": "auto"}], ids=lambda each: each["name"])
def test_the_echoed_spec_and_the_model_give_the_same_labels(algorithm):
    job = Job(MIXED, algorithm)
    again = Job(MIXED, **job.spec)
    assert again.labels == job.labels
    assert again.spec == job.spec
    predicted = np.array(job.predict(MIXED)["labels"])
    is_clustered = np.array(job.labels) >= 0
    assert predicted[is_clustered].tolist() == np.array(job.labels)[is_clustered].tolist()
    assert job.rows()["cluster"] == job.labels
    for name in job["artifacts"]:
        assert json.loads(job.finished.artifact(name), parse_constant=pytest.fail) is not None


def test_details_of_one_name_have_one_type():
    for algorithm in filter(lambda each: each.about.details, JOB_ALGORITHMS):
        for name, field in algorithm.about.details.model_fields.items():
            assert Details.model_fields[name].annotation == field.annotation | None, (algorithm, name)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"featurs": ["a"]}, "Did you mean 'features'"),
        ({"preprocess": {"scaling": "none"}}, "Did you mean 'scale'"),
        ({"distance": {"name": "minkowski", "p": 0.5}}, "greater than or equal to 1"),
        ({"weights": [1, -1]}, "greater than or equal to 0"),
    ],
)
def test_a_malformed_spec(fields, words):
    with pytest.raises(ValidationError, match=words):
        JobSpec.model_validate(fields)


def test_null_is_echoed_where_it_is_a_value():
    spec = JobSpec.model_validate({"metrics_sample": None, "ttl_seconds": None}).as_json()
    assert (spec["metrics_sample"], spec["ttl_seconds"]) == (None, None)


def test_progress_only_rises():
    seen = []
    spec = JobSpec.model_validate({"algorithm": kmeans(3)})
    pipeline.run(spec, Table.of_matrix(ROWS), progress=lambda *step: seen.append(step))
    fractions = [fraction for _, fraction in seen]
    assert fractions == sorted(fractions)
    assert seen[-1] == ("metrics", 1.0)


def test_given_keeps_names_and_only_minus_one_or_a_blank_is_noise():
    labels = [-2, "b", "b", 0, None, -1, ""]
    job = Job([0, 10, 11, 20, 30, 40, 50], {"name": "given", "labels": labels})
    assert job.labels == [1, 0, 0, 2, -1, -1, -1]
    assert [cluster["name"] for cluster in job["clusters"]] == ["b", -2, 0]
    job = Job({"x": [1, 2, 8, 9], "team": [7, None, 5, 5]}, given("team"), weights=[1, 1, 1, 0])
    assert (job.labels, job["features"]) == ([1, -1, 0, 0], ["x"])
    assert [cluster["name"] for cluster in job["clusters"]] == [5, 7]


def test_all_noise_succeeds():
    job = Job(MIXED, given([-1] * 60), truth="kind")
    assert (job["n_clusters"], job["centers"], job["metrics"]["silhouette"]) == (0, [], None)
    assert job.predict(MIXED)["labels"] == [-1] * 60
    assert set(job.rows()["role"]) == {"noise"}


def test_traits_are_means_in_the_callers_units():
    job, y = Job(MIXED, given(TRUTH)), 1000 * ROWS[:, 1]
    traits = {trait["feature"]: trait for trait in job["clusters"][2]["traits"]}
    assert (traits["y"]["value"], traits["y"]["overall"]) == pytest.approx((y[50:].mean(), y.mean()))
    assert traits["y"]["effect"] == pytest.approx((y[50:].mean() - y.mean()) / y.std())
    assert traits["x"]["overall"] == pytest.approx(ROWS[1:, 0].mean())
    assert traits["kind"]["summary"] == "kind is cat in 100% of rows, against 17% overall"
    assert job["centers"][2][2] == "cat"


def test_exemplars_are_the_rows_nearest_the_center():
    job = Job(ROWS, kmeans(3), ids=[f"r{row}" for row in range(60)])
    for cluster, center in zip(job["clusters"], job["centers"], strict=True):
        nearest = np.argsort(cdist([center], ROWS)[0])[:5].tolist()
        assert cluster["exemplars"] == [{"row": row, "id": f"r{row}"} for row in nearest]


def test_warnings_of_a_skewed_and_of_a_deciding_column():
    rng = np.random.default_rng(0)
    columns = {"income": rng.lognormal(10, 1.2, 200), "age": rng.normal(40, 10, 200)}
    job = Job(columns, kmeans(2), preprocess={"scale": "none"})
    assert "'income'" in job.warnings["skewed"]
    assert "'age'" not in job.warnings["skewed"]
    assert "'income' alone" in job.warnings["dominant_column"]
    assert "skewed" not in Job(columns, kmeans(2), preprocess={"log": ["income"]}).warnings
    assert (
        "'sex' alone"
        in Job(columns | {"sex": ["f", "m"] * 100}, given([0, 1] * 100)).warnings["dominant_column"]
    )
    assert "dominant_column" not in Job(MIXED, kmeans(3)).warnings


def test_small_clusters_become_noise_in_predict_and_details_too():
    job = Job(ROWS, {"name": "kmedoids", "k": 3}, postprocess={"min_size": 11})
    assert job.labels == np.where(TRUTH == 2, -1, TRUTH).tolist()
    assert job["centers"] == ROWS[job["details"]["medoids"]].tolist()
    assert job.predict([[0, 10], [10, 0]])["labels"] == [-1, 1]
    assert "all_noise" in Job(ROWS, kmeans(3), postprocess={"min_size": 31}).warnings


@pytest.mark.parametrize("distance", ["euclidean", "chebyshev"])
def test_loose_clusters_are_split_until_none_is_left(distance):
    job = Job(ROWS, given([0] * 60), distance=distance, postprocess={"split_above": 1})
    assert job.labels == TRUTH.tolist()
    assert job.predict(ROWS)["labels"] == job.labels
    assert Job([0.1] * 3 + [0.7] * 3, kmeans(1), postprocess={"split_above": 1e-300})["sizes"] == [3, 3]


def test_close_centers_are_merged_and_memberships_add_up():
    job = Job(ROWS, {"name": "gmm", "k": 6}, postprocess={"merge_below": 3})
    assert job.labels == job.predict(ROWS)["labels"] == TRUTH.tolist()
    assert_allclose(job["centers"], [ROWS[blob == TRUTH].mean(axis=0) for blob in range(3)])
    assert_allclose(job.predict(ROWS)["probabilities"], np.eye(3)[TRUTH], atol=1e-6)
    assert "weights" not in job["details"]
    # 0 and 1 join first, and their center is then too far from 2.2.
    assert Job([0, 1, 2.2], kmeans(3), postprocess={"merge_below": 1.5}).labels == [0, 0, 1]


def test_noise_joins_its_nearest_clustered_row():
    dbscan = {"name": "dbscan", "eps": 1, "min_samples": 2}
    job = Job([0, 1, 2, 20, 21, 12, 40], dbscan, postprocess={"assign_noise": True})
    assert job.labels == [1, 1, 1, 0, 0, 0, 0]
    assert job.predict([-50])["labels"] == [1]


def test_predict_matches_columns_by_name_and_survives_the_unseen():
    job = Job(MIXED, kmeans(3))
    answer = job.predict({"KIND": ["dog", None], "other": [1, 2], "y": [10_000, 0], "x": [0, 10]})
    assert answer["labels"] == [2, 1]
    warnings = {warning["code"]: warning["message"] for warning in answer["warnings"]}
    assert "'dog'" in warnings["unseen_category"]
    assert "1 in 'KIND'" in warnings["imputed"]
    with pytest.raises(CoveyError, match="no column 'y'"):
        job.predict({"x": [0], "kind": ["ant"]})
    with pytest.raises(CoveyError, match="'x' must hold number"):
        job.predict({"x": ["low"], "y": [0], "kind": ["ant"]})


def test_predict_reads_a_lone_letter_as_a_boolean():
    job = Job({"paid": [True, True, False]}, kmeans(2))
    assert job.predict({"paid": ["N"]})["labels"] == [1]
    assert job["centers"] == [[True], [False]]


def test_predict_by_centers_needs_no_input_and_has_limits():
    job = Job(ROWS, kmeans(3))
    job.table = None
    answer = job.predict([[9, 1]])
    assert answer["labels"] == [1]
    assert answer["distances"] == pytest.approx(cdist([[9, 1]], job["centers"][1:2])[0])
    with pytest.raises(CoveyError, match="have 3 values each"):
        job.predict([[1, 2, 3]])
    with pytest.raises(CoveyError, match="Row 0, column 'x1' is blank"):
        job.predict([[1, np.nan]])
    with pytest.raises(CoveyError, match="at most 10,000 rows"):
        job.predict(np.ones((10_001, 2)))


def test_predict_by_core_rows_gives_noise_out_of_reach():
    job = Job([0, 1, 2, 3, 50], {"name": "dbscan", "eps": 1, "min_samples": 3})
    assert job.rows()["role"] == ["border", "core", "core", "border", "noise"]
    assert job.predict([2.5, 3.5]) == {"labels": [0, -1], "distances": [0.5, None], "warnings": []}


@pytest.mark.parametrize("algorithm", [kmeans(3), {"name": "gmm", "k": 3}, {"name": "agglomerative", "k": 3}])
def test_a_predict_job_keeps_the_models_numbers_and_centers(algorithm):
    first, new = Job(ROWS, algorithm), [[0, 10], [0, 9], [0, 1]]
    job = Job(new, {"name": "predict", "job": "first"}, first, weights=[1, 0, 1])
    assert (job.labels, job["sizes"], job["centers"]) == ([2, 2, 0], [1, 0, 2], first["centers"])
    assert job.rows()["distance"] == pytest.approx(cdist(new, first["centers"]).min(axis=1))
    assert Job(new, earlier=first, **job.spec).labels == job.labels
    assert refusal(new, {"name": "predict", "job": "first"}, first, distance="cosine").pointer == "/distance"


def test_rows_by_page_equal_the_whole():
    columns = MIXED | {"cluster": TRUTH.tolist(), "code": [f"{row:03}" for row in range(60)]}
    job = Job(
        columns,
        {"name": "gmm", "k": 3},
        features=["x", "y"],
        id_column="code",
        preprocess={"missing": "drop"},
    )
    whole = job.rows(memberships=True, input=True)
    assert " ".join(whole) == (
        "row code cluster distance silhouette probability role p_0 p_1 p_2 x y kind input.cluster"
    )
    assert (whole["code"][7], whole["distance"][0], whole["role"][0]) == ("007", None, "dropped")
    assert_allclose(whole["silhouette"][1:], silhouette_samples(job.points, job.labels[1:]), atol=1e-7)
    for start, stop in ((0, 1), (25, 35), (55, 99), (60, 70)):
        page = job.rows(start, stop, memberships=True, input=True)
        assert page == {name: cells[start:stop] for name, cells in whole.items()}
    with pytest.raises(CoveyError, match="Only a mixture"):
        Job(ROWS, kmeans(3)).rows(memberships=True)


@pytest.mark.parametrize("cut", [{"k": 5}, {"height": 1.5}])
def test_a_cut_equals_scipy(cut):
    first = Job(ROWS, {"name": "agglomerative", "k": 2})
    spec = first.finished.cut_spec(JobSpec.model_validate(first.spec), Cut(**cut))
    job = Job(ROWS, cut_from=first.finished, **spec.as_json())
    criterion = "maxclust" if "k" in cut else "distance"
    assert same_partition(job.labels, fcluster(linkage(ROWS, "ward"), *cut.values(), criterion))
    assert Job(ROWS, **job.spec).labels == job.labels


def test_only_a_tree_can_be_cut():
    job = Job(ROWS, kmeans(3))
    with pytest.raises(CoveyError, match="no tree"):
        job.finished.cut_spec(JobSpec.model_validate(job.spec), Cut(k=2))
