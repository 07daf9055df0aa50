"""The density methods over HTTP: their rows, artifacts and predictions."""

import numpy as np
import pytest

BLOBS = np.random.default_rng(0).normal(size=(240, 2)) + np.repeat([[0, 0], [30, 0]], [130, 110], axis=0)


def artifact(api, job, name):
    return api.get(f"/v1/jobs/{job['id']}/artifacts/{name}").json()


def column(api, job, name):
    return [row[name] for row in api.get(f"/v1/jobs/{job['id']}/rows").json()["items"]]


@pytest.mark.parametrize(
    ("algorithm", "chosen", "far_label"),
    [
        ({"name": "dbscan"}, {"eps"}, -1),
        ({"name": "optics", "xi": 0.6}, {"min_cluster_size"}, -1),
        ({"name": "hdbscan"}, {"min_cluster_size", "min_samples"}, -1),
        ({"name": "density_peaks"}, {"k", "dc"}, 1),
    ],
)
def test_defaults_are_reported_and_new_rows_labelled(api, algorithm, chosen, far_label):
    job = api.job(data=BLOBS, algorithm=algorithm, metrics=["dbcv"])
    assert job["result"]["n_clusters"] == 2
    assert job["result"]["metrics"]["dbcv"] > 0.7
    assert chosen <= set(job["spec"]["algorithm"])
    assert api.result(data=BLOBS, algorithm=job["spec"]["algorithm"])["labels"] == job["result"]["labels"]
    reply = api.post(f"/v1/jobs/{job['id']}/predict", json={"data": [[0, 0], [30, 0], [500, 0]]})
    assert reply.json()["labels"] == [0, 1, far_label]


def test_dbscan_roles(api):
    job = api.job(data=[[0], [1], [2], [9]], algorithm={"name": "dbscan", "eps": 1, "min_samples": 3})
    assert column(api, job, "role") == ["border", "core", "border", "noise"]


def test_optics_reports_infinity_as_null_and_by_input_row(api):
    rows = [{"x": x, "y": x} for x in (0, None, 0.5, 50, 50.25, 200)]
    job = api.job(
        data=rows,
        distance="chebyshev",
        preprocess={"scale": "none"},
        algorithm={"name": "optics", "min_samples": 2, "max_eps": 1, "min_cluster_size": 2},
    )
    assert job["result"]["labels"] == [0, -1, 0, 1, 1, -1]
    assert artifact(api, job, "reachability") == {
        "order": [0, 2, 3, 4, 5],
        "reachability": [None, None, 0.5, None, 0.25, None],
        "core_distance": [0.5, None, 0.5, 0.25, 0.25, None],
    }


def test_hdbscan_probabilities_and_tree(api):
    rows = [[x] for x in (0, 0, 0, 0, 0.5, 9, 9, 9, 9, 9.5)]
    job = api.job(data=rows, algorithm={"name": "hdbscan", "min_cluster_size": 3})
    assert column(api, job, "probability") == [1, 1, 1, 1, 0.5] * 2
    assert artifact(api, job, "condensed_tree")["child"] == [11, 12, *range(10)]


def test_peaks_are_the_centers(api):
    job = api.job(data=BLOBS, algorithm={"name": "density_peaks", "k": 2})
    peaks, graph = job["result"]["details"]["peaks"], artifact(api, job, "decision_graph")
    assert job["result"]["centers"] == BLOBS[peaks].tolist()
    assert set(np.argsort(graph["delta"])[-2:]) == set(peaks)
