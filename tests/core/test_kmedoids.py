from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.workloads import blobs
from core.algorithms.base import Shape
from core.algorithms.kmedoids import KMedoids
from core.distances.blocks import pairwise
from core.errors import CoveyError
from core.medoids import classic, search
from core.run import Run
from core.threads import using_threads
from tests.support import reference, same_partition, space_of

METHODS = ["fasterpam", "pam", "alternate", "clara"]


def fitted(rows, distance="euclidean", weights=None, seed=0, **parameters):
    space, algorithm = space_of(rows, distance, weights), KMedoids(**parameters)
    algorithm.check(Shape.of(space))
    return algorithm.fit(space, Run(seed))


def best_swap(matrix, medoids):
    """The lowest deviation that one swap can reach, by brute force."""
    return min(
        np.minimum(matrix, matrix[np.delete(medoids, out)].min(axis=0)).sum(axis=1).min()
        for out in range(len(medoids))
    )


def test_the_worked_example_swap_by_swap():
    fit = fitted([[0, 2], [0, 0], [1.5, 0], [5, 0], [5, 2]], method="pam", init=[2, 4], trace=True)
    rounds = [
        {(swap["remove"], swap["add"]): swap["cost"] for swap in each} for each in fit.artifacts["swaps"]
    ]
    assert rounds == [
        pytest.approx(
            {(2, 0): 0.5, (2, 1): -0.5, (2, 3): 7.5, (4, 0): 3.03, (4, 1): 3.53, (4, 3): 0}, abs=0.005
        ),
        pytest.approx({(1, 0): 1, (1, 2): 0.5, (1, 3): 8, (4, 0): 6.0, (4, 2): 4.03, (4, 3): 0}, abs=0.005),
    ]
    assert (fit.details.medoids, fit.details.total_deviation, fit.details.n_swaps) == ([1, 4], 5.5, 1)
    assert fit.labels.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("name", ["blobs2d", "overlap5d"])
@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize("kept_rows", [0, 4000])
def test_build_and_pam_equal_rs(name, distance, kept_rows, monkeypatch):
    monkeypatch.setattr(classic, "KEPT_ROWS", kept_rows)
    data = reference(name)
    for k, expected in data["pam"][distance].items():
        fit = fitted(data["points"], distance, k=int(k), method="pam", trace=True)
        assert sorted(fit.artifacts["trace"][0]["medoids"]) == expected["build_medoids"]
        assert sorted(fit.details.medoids) == expected["medoids"]
        assert fit.details.total_deviation == pytest.approx(expected["total_deviation"])
        assert same_partition(fit.labels, expected["labels"])


@pytest.mark.parametrize("seed", range(3))
def test_the_default_reaches_the_optimum_of_a_small_input(seed):
    points = np.random.default_rng(seed).random((22, 2))
    matrix = cdist(points, points)
    optimum = matrix[np.array(list(combinations(range(22), 5)))].min(axis=1).sum(axis=1).min()
    assert fitted(matrix, "precomputed", k=5).details.total_deviation == pytest.approx(optimum)


@pytest.mark.parametrize(("features", "distance"), [(2, "euclidean"), (3, "cosine"), (40, "euclidean")])
@pytest.mark.parametrize(("matrix_rows", "ground_rows"), [(6000, 10**4), (100, 10**4), (100, 200)])
def test_no_swap_improves_on_faster_pam(features, distance, matrix_rows, ground_rows, monkeypatch):
    monkeypatch.setattr(search, "_MATRIX_ROWS", matrix_rows)
    monkeypatch.setattr(search, "_GROUND_ROWS", ground_rows)
    points = blobs(900, features, 9)
    matrix, fit = pairwise(space_of(points, distance)), fitted(points, distance, k=12)
    assert fit.details.total_deviation == pytest.approx(matrix[fit.center_rows].min(axis=0).sum())
    assert best_swap(matrix, fit.center_rows) >= fit.details.total_deviation * (1 - 1e-9)
    np.testing.assert_array_equal(fit.labels, matrix[fit.center_rows].argmin(axis=0))


def test_the_trace_of_faster_pam_falls_to_the_result():
    fit = fitted(blobs(200, 2, 4), init=[0, 1, 2, 3], trace=True)
    deviations = [state["total_deviation"] for state in fit.artifacts["trace"]]
    assert len(deviations) == fit.details.n_swaps + 1 > 2
    assert (np.diff(deviations) < 0).all()
    assert deviations[-1] == pytest.approx(fit.details.total_deviation)


def test_alternate_ends_with_each_medoid_central_to_its_cluster():
    points = blobs(700, 3, 4)
    fit = fitted(points, "sqeuclidean", k=4, method="alternate")
    for cluster, medoid in enumerate(fit.details.medoids):
        members = np.flatnonzero(fit.labels == cluster)
        assert medoid == members[cdist(points[members], points[members], "sqeuclidean").sum(axis=1).argmin()]


def test_clara_comes_close_on_samples_and_keeps_a_far_row():
    points = np.vstack([blobs(2500, 2, 5), [[1e5, 1e5]]])
    fit, whole = fitted(points, k=6, method="clara", sample_size=300), fitted(points, k=6)
    assert fit.details.sample_size == 300
    assert fit.details.total_deviation == pytest.approx(
        cdist(points[fit.center_rows], points).min(axis=0).sum()
    )
    assert fit.details.total_deviation < 1.02 * whole.details.total_deviation


@pytest.mark.parametrize("method", METHODS)
def test_weights_equal_repeated_rows(method):
    points, weights = blobs(60, 2, 3), np.random.default_rng(0).integers(1, 30, 60)
    weighted = fitted(points, weights=weights, method=method, init="build", k=3)
    repeated = fitted(points.repeat(weights, axis=0), method=method, init="build", k=3)
    assert weighted.details.total_deviation == pytest.approx(repeated.details.total_deviation)


@pytest.mark.parametrize("method", METHODS)
def test_small_and_degenerate_inputs(method):
    one = fitted([0, 2, 9], k=1, method=method).details
    assert (one.medoids, one.total_deviation) == ([1], 9)
    copies = fitted([4, 4, 4, 8], init=[0, 1], method=method)
    assert (copies.labels.tolist(), copies.details.total_deviation) == ([0, 0, 0, 1], 0)
    assert fitted([0, 2, 9], k=3, method=method).labels.tolist() == [0, 1, 2]
    assert fitted([5], k=1, method=method).details.medoids == [0]
    for init in ("kmeans++", "random", "build"):
        odd = fitted([[3, 3]] * 40 + [[4, 4]], k=2, method=method, init=init)
        assert np.bincount(odd.labels).tolist() == [40, 1]


def test_a_sweep_is_close_to_separate_fits():
    points = blobs(400, 2, 6)
    for k, fit in enumerate(KMedoids().sweep(space_of(points), Run(), range(1, 8)), 1):
        assert fit.labels.max() + 1 == k
        assert fit.details.total_deviation <= 1.02 * fitted(points, k=k).details.total_deviation


def test_threads_change_nothing():
    points = blobs(3000, 4, 8)
    with using_threads(1):
        alone = fitted(points, k=8)
    with using_threads(3):
        assert fitted(points, k=8).details == alone.details


@pytest.mark.parametrize(
    ("parameters", "cure"),
    [
        ({"init": [0, 0]}, "twice"),
        ({"init": [0, 9]}, "last row is 3"),
        ({"init": [0, 1], "k": 3}, "k must be"),
        ({"k": 2, "method": "pam", "n_init": 2}, "same"),
        ({"k": 2, "sample_size": 3}, "clara"),
        ({"k": 2, "method": "pam", "refine": True}, "fasterpam"),
    ],
)
def test_senseless_parameters_are_refused(parameters, cure):
    with pytest.raises(CoveyError, match=cure):
        fitted([0, 1, 2, 3], **parameters)
