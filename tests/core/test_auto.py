import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score, silhouette_score

from core.distances.names import ALL_DISTANCES
from tests.core.in_process import Job, blobs, kmeans, refusal
from tests.core.shapes import bands, rings

AUTO = {"name": "auto"}
FIVE = blobs([[0, 0], [6, 0], [0, 6], [6, 6], [15, 3]], [200, 100, 80, 60, 40], spread=0.8)
SHAPES = {
    "blobs": FIVE,
    "rings": rings(900, (1, 3, 5)),
    "bands": bands(900, 3),
    "moons": make_moons(600, noise=0.06, random_state=0),
    "wide blobs": blobs(np.random.default_rng(1).normal(size=(6, 80)), 50, spread=0.7),
}


@pytest.mark.parametrize("k_is_given", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_it_finds_clusters_of_any_shape_and_its_spec_repeats_them(shape, k_is_given):
    rows, truth = SHAPES[shape]
    job = Job(rows, AUTO | ({"k": len(set(truth))} if k_is_given else {}), metrics=[])
    assert adjusted_rand_score(truth, job.labels) > 0.97
    selection = job["selection"]
    assert selection["candidates"][selection["chosen"]]["algorithm"] == job.spec["algorithm"]
    assert job.spec["algorithm"]["name"] != "auto"
    assert Job(rows, **job.spec).labels == job.labels


def test_every_family_is_tried():
    tried = {each["algorithm"]["name"] for each in Job(FIVE[0], AUTO)["selection"]["candidates"]}
    assert tried >= {"kmeans", "gmm", "agglomerative", "hdbscan", "spectral", "density_peaks"}


@pytest.mark.parametrize("features", [1, 2, 10])
@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_data_without_clusters_is_said_to_have_none(draw, features):
    job = Job(getattr(np.random.default_rng(0), draw)(size=(600, features)), AUTO)
    assert (job["n_clusters"], list(job.warnings)) == (1, ["no_structure"])


def test_a_given_k_divides_even_data_without_clusters():
    assert Job(np.random.default_rng(0).uniform(size=(300, 2)), AUTO | {"k": 4})["n_clusters"] == 4


def test_large_data_is_judged_on_a_sample_and_fitted_whole():
    rows, truth = rings(40_000)
    job = Job(rows, AUTO, metrics=[])
    assert adjusted_rand_score(truth, job.labels) > 0.99
    assert "10000 rows" in job["selection"]["reason"]
    assert Job(rows, **job.spec).labels == job.labels


@pytest.mark.parametrize("distance", ALL_DISTANCES)
def test_it_works_under_every_distance(distance):
    rows, truth = blobs([[9, 1, 1, 4], [1, 9, 4, 1], [1, 1, 9, 9]], 40, spread=0.2)
    data = {"haversine": rows[:, :2], "precomputed": cdist(rows, rows)}.get(distance, rows)
    if distance == "jaccard":
        data = (rows > 3).astype(float)
    job = Job(data, AUTO, distance={"name": distance, "p": 3} if distance == "minkowski" else distance)
    assert job.labels == truth.tolist()


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([5], [0]),
        ([7, 7, 7], [0, 0, 0]),
        ([0, 0, 0, 9, 9], [0, 0, 0, 1, 1]),
        ([0, 1, 2, 50, 51], [0, 0, 0, 1, 1]),
    ],
)
def test_the_smallest_inputs(rows, labels):
    assert Job(np.array(rows, float)[:, None], AUTO).labels == labels


def test_by_replaces_the_evidence_with_an_index():
    rows, _ = FIVE
    job = Job(rows, AUTO | {"by": "silhouette"})
    scores = [each["score"] for each in job["selection"]["candidates"]]
    assert scores[0] == max(scores) == pytest.approx(silhouette_score(rows, job.labels))


def test_the_callers_candidates_are_compared_without_favouring_round_clusters():
    rows, truth = rings(600)
    candidates = [kmeans(2), {"name": "agglomerative", "linkage": "single", "k": 2}]
    job = Job(rows, AUTO | {"candidates": candidates})
    assert (job["selection"]["chosen"], adjusted_rand_score(truth, job.labels)) == (1, 1)
    assert Job(rows, AUTO | {"candidates": candidates, "by": "silhouette"})["selection"]["chosen"] == 0


def test_a_candidate_that_fails_leaves_the_others():
    job = Job(np.repeat([[0.0], [5], [9]], 20, axis=0), AUTO | {"candidates": [kmeans(4), kmeans(3)]})
    failed, _ = job["selection"]["candidates"]
    assert (job["n_clusters"], failed["score"], list(job.warnings)) == (3, None, ["candidate_failed"])
    assert "distinct" in failed["note"]


def test_a_bad_candidate_is_pointed_at():
    fault = refusal(FIVE[0], AUTO | {"candidates": [kmeans(2), kmeans(9999)]})
    assert (fault.code, fault.pointer) == ("too_few_rows", "/algorithm/candidates/1/k")


@pytest.mark.parametrize("times", [0.001, 10, 500])
def test_neither_heavy_weights_nor_copies_are_evidence(times):
    rows, _ = blobs([[0, 0], [5, 0], [2, 4.5]], 200, spread=1)
    assert Job(rows, AUTO, weights=[times] * len(rows))["n_clusters"] == 3
    assert Job(rows[:200].repeat(min(int(times) + 1, 20), axis=0), AUTO)["n_clusters"] == 1


def test_a_given_k_sets_a_lone_far_row_apart():
    rows = np.vstack([np.random.default_rng(0).normal(size=(40, 2)), [1000, 1000]])
    assert Job(rows, AUTO | {"k": 2})["sizes"] == [40, 1]


def test_rounding_is_no_structure_under_cosine():
    assert Job(np.arange(1.0, 21)[:, None] * [1, 3], AUTO, distance="cosine")["n_clusters"] == 1


def test_a_range_and_by_hold_where_a_sample_misses_the_rare_rows():
    rows = np.append(np.zeros(40_000), np.arange(10.0, 401, 10))[:, None]
    job = Job(rows, AUTO | {"k": {"min": 20, "max": 30}, "by": "calinski_harabasz"}, metrics=[])
    assert (job["selection"]["by"], len(job["selection"]["candidates"])) == ("calinski_harabasz", 11)


def test_a_candidate_with_its_own_cut_takes_no_k_and_one_without_clusters_loses():
    rows, cut = [[0], [1], [10], [11], [12]], {"name": "agglomerative", "height": 5}
    assert Job(rows, AUTO | {"k": 2, "candidates": [{"name": "kmeans"}, cut]})["sizes"] == [3, 2]
    assert Job(rows, AUTO | {"candidates": [{"name": "dbscan", "eps": 0.1}, kmeans(1)]})["sizes"] == [5]
