"""k-medoids, mixtures, ISODATA, G-means and the metrics, over HTTP."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_iris

from tests.servers import expect

IRIS, SPECIES = load_iris(return_X_y=True)


def artifact(api, job, name):
    return expect(api.get(f"/v1/jobs/{job['id']}/artifacts/{name}"), 200)


def test_pam_shows_the_cost_of_each_swap(api):
    algorithm = {"name": "kmedoids", "method": "pam", "k": 2, "init": [2, 4], "trace": True}
    job = api.job(data=[[0, 2], [0, 0], [1.5, 0], [5, 0], [5, 2]], algorithm=algorithm)
    assert job["result"]["centers"] == [[0, 0], [5, 2]]
    assert job["result"]["details"]["medoids"] == [1, 4]
    assert artifact(api, job, "swaps")[0][1] == {"remove": 2, "add": 1, "cost": -0.5}
    assert [state["total_deviation"] for state in artifact(api, job, "trace")] == [6, 5.5]


def test_medoids_are_numbered_as_the_input_when_rows_are_left_out(api):
    spec = {"data": [[900], [0], [1], [2], [10], [11], [12]], "weights": [0, 1, 1, 1, 1, 1, 1]}
    result = api.result(**spec, algorithm={"name": "kmedoids", "init": [1, 6]})
    assert sorted(result["details"]["medoids"]) == [2, 5]
    assert len(set(result["labels"][4:] + result["labels"][:1])) == 1


def test_medoids_of_mixed_columns(api):
    rows = [{"age": age, "plan": "basic" if age < 40 else "plus"} for age in (20, 24, 29, 60, 63, 67)]
    result = api.result(data=rows, distance="gower", algorithm={"name": "kmedoids", "k": 2}, metrics="all")
    assert result["centers"] == [[24, "basic"], [63, "plus"]]
    assert "sse" not in result["metrics"]
    assert result["metrics"]["margin"] == pytest.approx((31 / 47 + 1) / 2)


@pytest.mark.parametrize(
    ("form", "shape"), [("full", (3, 4, 4)), ("tied", (4, 4)), ("diag", (3, 4)), ("spherical", (3,))]
)
def test_a_mixture_restarts_from_its_own_outputs(api, form, shape):
    algorithm = {"name": "gmm", "k": 3, "covariance": form, "tol": 1e-10, "trace": True}
    job = api.job(data=IRIS, algorithm=algorithm)
    result, covariances = job["result"], artifact(api, job, "covariances")
    assert np.shape(covariances) == shape
    assert len(artifact(api, job, "trace")) == result["details"]["n_iter"]
    init = {"means": result["centers"], "weights": result["details"]["weights"], "covariances": covariances}
    again = api.result(data=IRIS, algorithm=algorithm | {"init": init})["details"]
    assert again["n_iter"] == 2
    assert again["log_likelihood"] == pytest.approx(result["details"]["log_likelihood"])


def test_a_mixture_gives_memberships_and_predicts(api):
    job = api.job(data=IRIS, algorithm={"name": "gmm", "k": 3})
    rows = expect(api.get(f"/v1/jobs/{job['id']}/rows", params={"memberships": True}), 200)["items"]
    for row in rows:
        assert row["p_0"] + row["p_1"] + row["p_2"] == pytest.approx(1)
        assert row["probability"] == pytest.approx(row[f"p_{row['cluster']}"])
    predicted = expect(api.post(f"/v1/jobs/{job['id']}/predict", json={"data": IRIS.tolist()}), 200)
    assert predicted["labels"] == job["result"]["labels"]
    assert metrics.adjusted_rand_score(SPECIES, predicted["labels"]) > 0.9


@pytest.mark.parametrize(
    "algorithm",
    [
        {"name": "kmedoids"},
        {"name": "kmedoids", "k": 4, "method": "clara", "sample_size": 50},
        {"name": "kmedoids", "k": 4, "method": "alternate", "n_init": 5},
        {"name": "gmm"},
        {"name": "gmm", "k": 4, "init": "random", "n_init": 20},
        {"name": "isodata", "k": 9, "trace": True},
        {"name": "isodata"},
        {"name": "gmeans"},
    ],
    ids=str,
)
def test_four_groups_are_found_and_the_spec_can_be_posted_again(api, algorithm):
    groups = np.arange(240) % 4
    data = 12 * np.eye(4)[groups] + np.random.default_rng(0).normal(size=(240, 4))
    job = api.job(data=data, algorithm=algorithm, truth=groups.tolist())
    assert job["result"]["metrics"]["adjusted_rand"] == 1
    assert api.result(**job["spec"] | {"data": data})["labels"] == job["result"]["labels"]


def test_every_metric_of_given_labels(api):
    labels = (IRIS[:, 2] // 2.5).astype(int)
    names = np.array(["setosa", "versicolor", "virginica"])[SPECIES].tolist()
    job = api.job(
        data=IRIS, algorithm={"name": "given", "labels": labels.tolist()}, truth=names, metrics="all"
    )
    found = job["result"]["metrics"]
    assert len(found) == 18
    assert None not in found.values()
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(IRIS, labels))
    assert found["ami"] == pytest.approx(metrics.adjusted_mutual_info_score(SPECIES, labels))
    table = artifact(api, job, "contingency")
    assert (table["truth"], table["clusters"]) == (["setosa", "versicolor", "virginica"], [0, 1, 2])
    assert np.sum(table["counts"], axis=0).tolist() == job["result"]["sizes"]
    assert min(pair["least"] for pair in artifact(api, job, "between_clusters")) == found["margin"]


def test_a_job_of_only_noise_succeeds_with_null_metrics(api):
    given = {"name": "given", "labels": [-1, -1, -1]}
    result = api.result(data=[[0], [1], [5]], algorithm=given, metrics="all")
    assert set(result["metrics"].values()) == {None}
    assert "noise" in result["metric_notes"]["silhouette"]


@pytest.mark.parametrize(
    ("spec", "cure"),
    [
        ({"algorithm": {"name": "gmm", "k": 2}, "distance": "manhattan"}, "kmedoids"),
        ({"algorithm": {"name": "kmedoids", "k": 2, "sample_size": 9}}, "clara"),
        ({"algorithm": {"name": "kmedoids", "init": [0, 150]}}, "149"),
        ({"algorithm": {"name": "gmm", "init": {"means": [[0, 0], [1, 1]]}}}, "4"),
        ({"metrics": ["nmi"]}, "truth"),
    ],
)
def test_refusals_name_the_cure(api, spec, cure):
    assert cure in api.refusal(data=IRIS, **spec)["detail"]
