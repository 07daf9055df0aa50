"""Spectral clustering, against dense linear algebra on graphs built by brute force."""

import numpy as np
import pytest
import scipy.linalg
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from core.algorithms.base import Shape
from core.algorithms.spectral import Spectral
from core.errors import CoveyError
from core.run import Run
from core.similarity import graphs
from tests.core.shapes import rings
from tests.support import same_partition, space_of

GRAPHS = ["knn", "mutual_knn", "epsilon", "full"]
LAPLACIANS = ["symmetric", "random_walk", "unnormalized"]


def dense_weights(rows, algorithm):
    distances = cdist(rows, rows)
    listed = distances.argsort(axis=1).argsort(axis=1) <= (algorithm.n_neighbors or 0)
    joined = {
        "knn": listed | listed.T,
        "mutual_knn": listed & listed.T,
        "epsilon": distances <= (algorithm.eps or 0),
        "full": True,
    }[algorithm.graph] & ~np.eye(len(rows), dtype=bool)
    return joined * (np.exp(-(distances**2) / (2 * algorithm.sigma**2)) if algorithm.sigma else 1.0)


def assert_spectrum_is_right(fit, weights):
    k, laplacian, degrees = fit.algorithm.k, fit.algorithm.laplacian, weights.sum(axis=1)
    masses = None if laplacian == "unnormalized" else np.diag(degrees)
    values, vectors = scipy.linalg.eigh(np.diag(degrees) - weights, masses, subset_by_index=(0, k - 1))
    np.testing.assert_allclose(fit.details.eigenvalues, values, rtol=1e-5, atol=1e-10)
    if laplacian == "symmetric":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert scipy.linalg.subspace_angles(fit.artifacts["embedding"], vectors).max() < 1e-2
    assert fit.details.n_components == connected_components(weights > 0)[0]
    cuts = [
        weights[fit.labels == c][:, fit.labels != c].sum() / degrees[fit.labels == c].sum() for c in range(k)
    ]
    assert fit.details.ncut == pytest.approx(sum(cuts))


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize(
    "parameters",
    [
        {"graph": "knn", "weights": "binary"},
        {"graph": "knn", "n_neighbors": 7, "sigma": 0.1},
        {"graph": "mutual_knn", "n_neighbors": 20, "sigma": 0.2},
        {"graph": "epsilon", "eps": 0.2, "weights": "binary"},
        {"graph": "full", "sigma": 0.15},
    ],
)
@pytest.mark.parametrize("n_rows", [150, 400])
def test_each_graph_and_laplacian(parameters, laplacian, n_rows):
    rows = np.random.default_rng(0).random((n_rows, 2))
    fit = Spectral(k=4, laplacian=laplacian, **parameters).fit(space_of(rows), Run())
    weights = dense_weights(rows, fit.algorithm)
    assert_spectrum_is_right(fit, weights)
    given = Spectral(k=4, laplacian=laplacian, graph="precomputed")
    assert_spectrum_is_right(given.fit(space_of(weights + np.eye(n_rows), "precomputed"), Run()), weights)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("k", [7, 30])
def test_components_that_need_different_solvers_share_the_spectrum(laplacian, k):
    rng = np.random.default_rng(0)
    flat = np.pad(rng.random((400, 2)), ((0, 0), (0, 8)))
    parts = [rng.random((450, 10)), rng.random((400, 10)) + 10, flat + 20, rng.random((40, 10)) + 30]
    rows = rng.permutation(np.vstack(parts))
    fit = Spectral(k=k, weights="binary", laplacian=laplacian).fit(space_of(rows), Run())
    assert_spectrum_is_right(fit, dense_weights(rows, fit.algorithm))


def test_repeated_eigenvalues_of_a_grid_and_a_circle_are_all_found():
    angles = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) * 80
    for rows, k in [(circle, 5), (np.argwhere(np.ones((22, 22))), 6), (np.argwhere(np.ones((5,) * 4)), 5)]:
        fit = Spectral(k=k, graph="epsilon", eps=1.1, weights="binary").fit(space_of(rows), Run())
        assert_spectrum_is_right(fit, dense_weights(rows, fit.algorithm))


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_defaults_part_rings_at_any_scale(graph, scale):
    rows, truth = rings(600, (1, 2.5, 4))
    assert same_partition(Spectral(k=3, graph=graph).fit(space_of(rows * scale), Run()).labels, truth)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("graph", GRAPHS)
def test_two_triples_and_other_tiny_inputs(graph, laplacian):
    def labels(rows, k):
        algorithm = Spectral(k=k, graph=graph, laplacian=laplacian)
        fit = algorithm.fit(space := space_of(rows), Run())
        again = Spectral(**fit.algorithm.as_spec())
        again.check(Shape.of(space))
        assert np.array_equal(again.fit(space, Run()).labels, fit.labels)
        return fit.labels.tolist()

    triples = [0, 100, 200, 5000, 5100, 5200]
    assert labels(triples, 2) == labels(triples, None) == [0, 0, 0, 1, 1, 1]
    assert labels(triples, 6) == [0, 1, 2, 3, 4, 5]
    assert labels(triples, 1) == labels([3] * 6, None) == [0] * 6
    assert labels([5], None) == [0]
    assert labels([(3, 3)] * 40 + [(4, 4)], 2) == [0] * 40 + [1]


def test_surplus_components_join_their_nearest():
    centres, sizes = [0, 10, 100, 112, 300], [60, 50, 20, 20, 15]
    rows, run = np.repeat(centres, sizes) + np.random.default_rng(0).random(165), Run()
    fit = Spectral(k=3).fit(space_of(rows), run)
    assert same_partition(fit.labels, np.repeat([0, 0, 1, 1, 2], sizes))
    assert (fit.details.eigenvalues, fit.details.ncut) == ([0, 0, 0], 0)
    assert [warning.code for warning in run.warnings] == ["disconnected_graph"]


@pytest.mark.parametrize("graph", GRAPHS)
def test_outliers_follow_their_nearest_rows(graph):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(size=(400, 2)), rng.normal((7, 0), size=(400, 2)), [(-14, 0), (1e4, 0)]])
    labels = Spectral(k=2, graph=graph).fit(space_of(rows), Run()).labels
    assert same_partition(labels, rows[:, 0] > 3.5)


def test_a_small_component_may_hold_all_the_low_eigenvalues():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.random((1200, 10)), np.linspace([5] * 10, [9] * 10, 320)])
    rows[1200:, 0] += rng.random(320) * 1e-3
    fit = Spectral(k=12, weights="binary").fit(space_of(rows), Run())
    assert_spectrum_is_right(fit, dense_weights(rows, fit.algorithm))


def test_heavy_duplicates_do_not_shatter_the_graph():
    rows, truth = rings(300, (1, 3))
    fit = Spectral(k=2).fit(space_of(np.repeat(rows, 15, axis=0)), Run())
    assert same_partition(fit.labels, np.repeat(truth, 15))
    line = np.repeat([0, 1, 2, 3, 4, 5, 50, 51, 52, 53, 54, 55], 4)
    fit = Spectral(n_neighbors=3).fit(space_of(abs(line[:, None] - line), "precomputed"), Run())
    assert same_partition(fit.labels, line > 9)


@pytest.mark.parametrize(("k", "apart"), [(2, 30), (4, 5.5), (7, 30), (25, 30)])
def test_the_eigengap_finds_k(k, apart):
    rows = np.random.default_rng(0).normal(size=(100 * k, max(k, 6)))
    rows[np.arange(100 * k), np.arange(100 * k) % k] += apart
    fit = Spectral().fit(space_of(rows), Run())
    assert fit.algorithm.k == k and len(fit.details.eigenvalues) == 21


def test_a_sweep_shares_one_embedding_and_agrees_with_separate_fits():
    space = space_of(rings(400, (1, 3))[0])
    for fit in Spectral().sweep(space, Run(), [2, 3, 5]):
        alone = fit.algorithm.fit(space, Run())
        assert fit.details.eigenvalues == pytest.approx(alone.details.eigenvalues)
        assert same_partition(fit.labels, alone.labels)


def test_n_vectors_sets_the_embeddings_width():
    space = space_of(np.random.default_rng(0).random((100, 2)))
    fit = Spectral(k=5, n_vectors=3).fit(space, Run())
    assert fit.artifacts["embedding"].shape == (100, 3) and fit.labels.max() == 4
    with pytest.raises(CoveyError, match="Raise n_vectors"):
        Spectral(k=2, n_vectors=1).fit(space, Run())


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"eps": 1}, "epsilon graph"),
        ({"weights": "binary", "sigma": 1}, "gaussian"),
        ({"graph": "full", "weights": "binary"}, "ignores the data"),
        ({"graph": "full", "sigma": 1, "n_neighbors": 3}, "no effect"),
        ({"graph": "precomputed", "sigma": 1}, "no effect"),
        ({"n_neighbors": 9}, "at most 8"),
    ],
)
def test_refusals_name_the_cure(parameters, words):
    with pytest.raises(CoveyError, match=words):
        Spectral(**parameters).check(Shape(9, 2))


def test_an_epsilon_graph_past_its_room_is_refused(monkeypatch):
    monkeypatch.setattr(graphs, "most_edges", lambda n_rows: 20 * n_rows)
    with pytest.raises(CoveyError, match="99 neighbours"):
        Spectral(k=2, graph="epsilon", eps=1e3).fit(space_of(np.arange(100)), Run())


def test_a_negative_similarity_is_refused_by_its_pair():
    with pytest.raises(CoveyError, match="rows 0 and 2"):
        Spectral(k=2, graph="precomputed").fit(
            space_of([[0, 1, -1], [1, 0, 1], [-1, 1, 0]], "precomputed"), Run()
        )
