"""The tree, graph and kernel methods over HTTP."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from tests.core.shapes import bands, rings
from tests.servers import WAIT, expect
from tests.support import same_partition


def test_a_tree_is_stored_and_cut_again(api):
    rows = np.random.default_rng(0).normal(size=(80, 3))
    job, expected = api.job(data=rows, algorithm={"name": "agglomerative"}), hierarchy.linkage(rows, "ward")
    assert job["spec"]["algorithm"]["linkage"] == "ward"
    np.testing.assert_allclose(expect(api.get(f"/v1/jobs/{job['id']}/artifacts/linkage"), 200), expected)
    for cut, criterion in [({"k": 5}, "maxclust"), ({"height": 2.5}, "distance")]:
        again = expect(api.post(f"/v1/jobs/{job['id']}/cut", json=cut, headers=WAIT), 201)
        assert same_partition(
            again["result"]["labels"], hierarchy.fcluster(expected, *cut.values(), criterion)
        )


@pytest.mark.parametrize("name", ["agglomerative", "diana"])
def test_identical_rows_make_a_tree_and_a_report(api, name):
    job = api.job(data=np.ones((1500, 2)), algorithm={"name": name})
    assert job["result"]["sizes"] == [1500]
    assert api.get(f"/v1/jobs/{job['id']}/report").status_code == 200


@pytest.mark.parametrize(
    ("algorithm", "alternative"),
    [
        ({"name": "agglomerative", "linkage": "average"}, "ward"),
        ({"name": "spectral", "graph": "full"}, "knn"),
    ],
)
def test_what_would_not_fit_is_refused_with_an_alternative(api, algorithm, alternative):
    dataset = api.upload(np.arange(600_000.0).reshape(-1, 1))
    problem = api.refusal(dataset=dataset["id"], algorithm=algorithm)
    assert problem["code"] == "not_enough_memory" and alternative in problem["detail"]


def test_a_similarity_matrix_needs_no_distance(api):
    rows, truth = rings(120, (1, 6))
    matrix = np.exp(-0.15 * cdist(rows, rows, "sqeuclidean"))
    kernel = api.result(
        data=matrix - 0.5, algorithm={"name": "kernel_kmeans", "kernel": "precomputed", "k": 2}
    )
    graph = api.result(data=matrix**4, algorithm={"name": "spectral", "graph": "precomputed", "k": 2})
    assert same_partition(kernel["labels"], truth) and same_partition(graph["labels"], truth)


@pytest.mark.parametrize(
    ("name", "shape"), [("spectral", rings), ("kernel_kmeans", rings), ("max_margin", bands)]
)
def test_shapes_are_found_with_only_k_given(api, name, shape):
    rows, truth = shape(300)
    assert same_partition(api.result(data=rows, algorithm={"name": name, "k": 2})["labels"], truth)


def test_the_embedding_has_a_row_for_each_input_row(api):
    rows = [[0], [1], [2], [None], [50], [51], [52]]
    job = api.job(data=rows, algorithm={"name": "spectral", "k": 2}, preprocess={"missing": "drop"})
    embedding = expect(api.get(f"/v1/jobs/{job['id']}/artifacts/embedding"), 200)
    assert embedding == [[1, 0]] * 3 + [[None, None]] + [[0, 1]] * 3
