import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture as Peer

from benchmarks.workloads import blobs
from core.algorithms.base import Shape
from core.algorithms.gmm import GaussianMixture, posterior
from core.errors import CoveyError
from core.run import Run
from core.threads import using_threads
from tests.support import same_partition, space_of

FORMS = ["full", "diag", "tied", "spherical"]


def fitted(rows, row_weights=None, seed=0, **parameters):
    space, run = space_of(rows, weights=row_weights).as_float64(), Run(seed)
    algorithm = GaussianMixture(**parameters)
    algorithm.check(Shape.of(space))
    return algorithm.fit(space, run), [notice.code for notice in run.warnings]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("rows", "features"), [(300, 1), (500, 2), (700, 7), (2000, 35)])
def test_from_the_same_start_it_equals_scikit_learn(form, rows, features):
    points = blobs(rows, features, 3, seed=4) + np.random.default_rng(0).normal(size=(rows, features))
    points[:, 0] += 3 * (np.arange(rows) % 3)
    eye, weights, means = np.eye(features), [0.2, 0.3, 0.5], points[:3]
    unit = {"full": np.array([eye] * 3), "tied": eye, "diag": np.ones((3, features)), "spherical": np.ones(3)}
    start = {"weights_init": weights, "means_init": means, "precisions_init": unit[form] / 4}
    peer = Peer(3, covariance_type=form, tol=1e-3, reg_covar=1e-5, init_params="random", **start).fit(points)
    init = {"means": means.tolist(), "weights": weights, "covariances": (unit[form] * 4).tolist()}
    fit, _ = fitted(points, covariance=form, init=init, tol=1e-3, reg=1e-5)
    order = [peer.predict(points)[fit.labels == cluster][0] for cluster in range(3)]
    assert fit.details.n_iter == peer.n_iter_
    assert fit.details.log_likelihood == pytest.approx(peer.score(points) * rows, rel=1e-10)
    assert (fit.details.bic, fit.details.aic) == pytest.approx((peer.bic(points), peer.aic(points)))
    assert fit.details.weights == pytest.approx(peer.weights_[order])
    expected = peer.covariances_ if form == "tied" else peer.covariances_[order]
    np.testing.assert_allclose(fit.artifacts["covariances"], expected, atol=1e-8)
    np.testing.assert_allclose(fit.centers, peer.means_[order], atol=1e-8)
    np.testing.assert_allclose(posterior(points, fit.model), peer.predict_proba(points)[:, order], atol=1e-8)
    np.testing.assert_allclose(fit.probability, peer.predict_proba(points).max(axis=1), atol=1e-8)


def test_the_trace_holds_each_iteration_and_never_falls():
    points = blobs(200, 3, 3)
    fit, _ = fitted(points, init={"means": points[:3].tolist()}, trace=True)
    trace = fit.artifacts["trace"]
    assert len(trace) == fit.details.n_iter > 2
    assert (np.diff([state["log_likelihood"] for state in trace]) > -1e-6).all()
    first = zip(trace[0]["weights"], trace[0]["means"], trace[0]["covariances"], strict=True)
    density = sum(weight * multivariate_normal(mean, spread).pdf(points) for weight, mean, spread in first)
    assert trace[0]["log_likelihood"] == pytest.approx(np.log(density).sum())


@pytest.mark.parametrize("form", FORMS)
def test_weights_equal_repeated_rows(form):
    points, weights = blobs(120, 2, 3), np.random.default_rng(0).integers(1, 4, 120)
    parameters = {"init": {"means": points[:3].tolist()}, "covariance": form}
    weighted, repeated = (
        fitted(points, weights, **parameters)[0],
        fitted(points.repeat(weights, 0), **parameters)[0],
    )
    assert weighted.details.bic == pytest.approx(repeated.details.bic, rel=1e-9)
    assert same_partition(weighted.labels.repeat(weights), repeated.labels)


@pytest.mark.parametrize("far", [5e4, 1e7])
def test_the_floor_does_not_swamp_a_tight_component(far):
    rows = np.array([0, 1, 2, far, far + 1, far + 2], np.float32)
    fit, warnings = fitted(rows, k=2, covariance="diag")
    np.testing.assert_allclose(fit.artifacts["covariances"], 2 / 3, rtol=1e-4)
    assert warnings == []


def test_a_mean_that_moves_far_costs_the_variance_no_digits():
    fit, _ = fitted([0, 1, 2], init={"means": [[1e9]]}, max_iter=1, reg=0)
    assert fit.artifacts["covariances"].item() == pytest.approx(2 / 3)


def test_a_collapse_is_finite_and_warned_of():
    rows = [[2, 2]] * 5 + [[10, 11], [12, 9], [9, 8], [13, 13]]
    fit, warnings = fitted(rows, k=2)
    assert np.isfinite(fit.details.log_likelihood)
    assert (warnings, fit.details.collapsed) == (["collapsed_component"], [0])
    with pytest.raises(CoveyError, match="Raise reg"):
        fitted(rows, k=2, reg=0)


@pytest.mark.parametrize("init", ["kmeans", "random"])
@pytest.mark.parametrize("form", FORMS)
def test_one_odd_row_among_copies(init, form):
    for seed in range(3):
        fit, _ = fitted([[3, 3]] * 40 + [[4, 4]], seed=seed, k=2, init=init, covariance=form)
        assert np.bincount(fit.labels).tolist() == [40, 1]


def test_a_constant_feature_changes_nothing():
    points = blobs(200, 2, 3)
    fit, warnings = fitted(np.column_stack([points, np.full(200, 1e9 + 0.1)]), k=3)
    assert same_partition(fit.labels, fitted(points, k=3)[0].labels)
    assert warnings == []


@pytest.mark.parametrize("form", ["full", "tied"])
def test_a_feature_that_follows_from_others_is_warned_of_but_blamed_on_no_component(form):
    points = blobs(200, 2, 3)
    fit, warnings = fitted(np.column_stack([points, points @ [2, 3]]), k=3, covariance=form)
    assert same_partition(fit.labels, fitted(points, k=3, covariance=form)[0].labels)
    assert (warnings, fit.details.collapsed) == (["collapsed_component"], [])


@pytest.mark.parametrize(("rows", "k"), [([[1, 2]], 1), ([0, 1, 5], 3), (np.eye(4, 30), 2)])
def test_the_smallest_inputs(rows, k):
    fit, _ = fitted(rows, k=k)
    assert fit.labels.max() == k - 1
    assert np.isfinite(fit.details.bic)


def test_a_component_that_wins_no_row_is_dropped():
    points = blobs(100, 2, 2)
    fit, warnings = fitted(points, init={"means": [*points[:2].tolist(), [1e3, 1e3]]})
    assert warnings == ["fewer_clusters"]
    assert sum(fit.details.weights) == pytest.approx(1)
    assert posterior(points, fit.model).shape == (100, 2)


def test_the_default_finds_bands_that_k_means_cuts_across():
    rng = np.random.default_rng(0)
    band = np.arange(400) % 2
    points = np.column_stack([rng.normal(size=400) * 50, band + rng.normal(size=400) * 0.05])
    assert same_partition(fitted(points, k=2)[0].labels, band)


def test_a_sweep_finds_the_lowest_bic_at_the_true_count():
    points = np.random.default_rng(0).normal(size=(800, 2)) + np.tile(
        [[0, 0], [0, 8], [30, 0], [30, 8]], (200, 1)
    )
    bics = [fit.details.bic for fit in GaussianMixture().sweep(space_of(points), Run(), range(1, 9))]
    assert np.argmin(bics) + 1 == 4


def test_threads_change_no_digit():
    points = blobs(20_000, 5, 6)
    with using_threads(1):
        alone, _ = fitted(points, k=6, n_init=1)
    with using_threads(3):
        assert fitted(points, k=6, n_init=1)[0].details == alone.details


@pytest.mark.parametrize(
    ("parameters", "cure"),
    [
        ({"k": 3, "init": {"means": [[0], [1]]}}, "k must be"),
        ({"init": {"means": [[0], [1]], "weights": [1]}}, "2 weights"),
        ({"init": {"means": [[0, 0], [1, 1]]}}, "1 values"),
        ({"init": {"means": [[0], [1]], "covariances": [[1], [1]]}}, "2 by 1 by 1"),
        ({"init": {"means": [[0], [1]], "covariances": [[[1]], [[-1]]]}}, "positive definite"),
        ({"init": {"means": [[0], [1]], "covariances": [[1], [1, 2]]}, "covariance": "diag"}, "2 by 1"),
        ({"init": {"means": [[0], [1]]}, "n_init": 2}, "n_init"),
    ],
)
def test_a_bad_start_is_refused(parameters, cure):
    with pytest.raises(CoveyError, match=cure):
        fitted([0, 1, 2, 3], **parameters)
