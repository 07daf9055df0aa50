"""ISODATA and G-means, which both find the number of clusters by splitting."""

import numpy as np
import pytest
from scipy import stats

from core.algorithms.gmeans import GMeans, anderson_darling, critical_value
from core.algorithms.isodata import Isodata
from core.run import Run
from tests.support import same_partition, space_of


def fitted(algorithm, rows, weights=None, seed=0):
    run = Run(seed)
    return algorithm.fit(space_of(rows, weights=weights), run), [notice.code for notice in run.warnings]


def grid(count, each=80, seed=0):
    """Unit Gaussians on a jittered grid, and their labels."""
    rng, labels = np.random.default_rng(seed), np.arange(count).repeat(each)
    centers = np.column_stack(np.divmod(np.arange(count), 4)) * 15 + rng.uniform(-2, 2, (count, 2))
    return centers[labels] + rng.normal(size=(len(labels), 2)), labels


@pytest.mark.parametrize("k", [3, 6, 12, 24])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_isodata_reaches_the_true_count_at_any_scale(k, scale):
    points, labels = grid(6)
    fit, warnings = fitted(Isodata(k=k), points * scale)
    assert same_partition(fit.labels, labels)
    assert warnings == []
    assert k + sum(each.splits - each.merges - each.discards for each in fit.details.rounds) == 6
    np.testing.assert_array_equal(
        fitted(Isodata(**fit.algorithm.as_spec()), points * scale)[0].labels, fit.labels
    )


@pytest.mark.parametrize("k", [3, 15])
def test_isodata_reaches_it_with_given_thresholds(k):
    points, labels = grid(6)
    fit, _ = fitted(Isodata(k=k, min_size=5, max_std=2, min_distance=5, max_merges=2), points)
    assert same_partition(fit.labels, labels)
    assert max(each.merges for each in fit.details.rounds) <= 2


def test_isodata_round_by_round():
    rows = [0, 0, 2, 2, 10, 10, 10, 12, 12, 50]
    limits = {"min_size": 2, "max_std": 100, "min_distance": 3, "trace": True}
    fit, _ = fitted(Isodata(init=[[0], [2], [10], [12], [50]], **limits), rows)
    # The lone 50 joins the twelves, whose mean is then too far from the tens to merge.
    assert fit.details.rounds[0].model_dump() == {"discards": 1, "splits": 0, "merges": 1, "n_clusters": 3}
    assert fit.artifacts["trace"][0]["centers"].ravel() == pytest.approx([1, 10, 74 / 3])
    fit, _ = fitted(Isodata(init=[[10], [12]], **limits), rows[4:9])
    assert fit.artifacts["trace"][0]["centers"].item() == pytest.approx(10.8)


def test_isodata_splits_along_the_widest_feature_if_large_enough():
    rows = [[0, -4], [1, -4], [0, -4], [1, 4], [0, 4], [1, 4]]
    limits = {"k": 2, "init": [[0, 0]], "max_std": 3, "min_distance": 0, "trace": True}
    fit, _ = fitted(Isodata(min_size=2, **limits), rows)
    assert fit.artifacts["trace"][0]["centers"].tolist() == [[0.5, -4], [0.5, 4]]
    assert len(fitted(Isodata(min_size=3, **limits), rows)[0].centers) == 1


def test_isodata_says_why_it_stopped():
    points, _ = grid(8)
    assert fitted(Isodata(k=2, max_std=2, min_distance=1), points)[1] == ["k_at_edge"]
    assert fitted(Isodata(k=8, max_std=0.5, min_distance=9, max_iter=12), points)[1] == ["not_converged"]


@pytest.mark.parametrize("init", ["kmeans++", "kmeans||", "random", "farthest"])
def test_isodata_with_one_odd_row_among_copies(init):
    for seed in range(3):
        fit, _ = fitted(Isodata(k=2, init=init), [[3, 3]] * 40 + [[4, 4]], seed=seed)
        assert np.bincount(fit.labels).tolist() == [40, 1]


@pytest.mark.parametrize(("rows", "k"), [([[1, 2]], 1), ([0, 1, 5], 1), ([0, 1, 5], 3), (np.eye(4, 30), 4)])
def test_isodata_on_the_smallest_inputs(rows, k):
    assert len(fitted(Isodata(k=k), rows)[0].centers) == k


@pytest.mark.parametrize(
    "algorithm", [GMeans(), Isodata(k=3, init=[[0, 0]], min_size=9, max_std=2, min_distance=4)]
)
def test_weights_equal_repeated_rows(algorithm):
    points, _ = grid(5, each=30)
    weights = np.random.default_rng(0).integers(1, 4, len(points))
    weighted, repeated = (
        fitted(algorithm, points, weights)[0],
        fitted(algorithm, points.repeat(weights, 0))[0],
    )
    assert same_partition(weighted.labels.repeat(weights), repeated.labels)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_statistic_equals_scipys():
    rng = np.random.default_rng(0)
    values, weights = np.append(rng.exponential(size=99), 1e3), rng.integers(1, 4, 100)
    assert anderson_darling(values) == pytest.approx(stats.anderson(values).statistic * (1 + 0.04 - 0.0025))
    assert anderson_darling(values, weights * 1.0) == pytest.approx(anderson_darling(values.repeat(weights)))


def test_critical_values_match_the_tables():
    assert [critical_value(alpha) for alpha in (0.25, 0.05, 0.01)] == pytest.approx(
        [0.47, 0.752, 1.035], abs=0.005
    )
    assert critical_value(1e-4) == pytest.approx(1.8692, rel=0.015)


def test_gmeans_finds_fifteen_gaussians():
    exact = 0
    for seed in range(20):
        points, labels = grid(15, seed=seed)
        fit, _ = fitted(GMeans(), points)
        exact += same_partition(fit.labels, labels)
        assert len(fit.details.splits) - fit.details.n_merges == len(fit.centers) - 1
        assert min(split.statistic for split in fit.details.splits) > fit.details.critical_value
    assert exact >= 19  # a sample from a Gaussian may fail the test by chance


@pytest.mark.parametrize("shape", [(2000, 1), (1000, 3), (1000, 200), (1, 2), (5, 30)])
def test_gmeans_leaves_one_gaussian_whole(shape):
    points = np.random.default_rng(0).normal(size=shape) * np.linspace(1, 1.2, shape[1])
    assert fitted(GMeans(), points)[0].labels.max() == 0


def test_gmeans_parts_wide_clusters_of_few_rows():
    rng, labels = np.random.default_rng(0), np.arange(300) % 5
    points = rng.normal(size=(5, 200))[labels] + rng.normal(size=(300, 200))
    assert same_partition(fitted(GMeans(), points)[0].labels, labels)


def test_gmeans_ends_on_copies():
    assert np.bincount(fitted(GMeans(), [0] * 20 + [5] * 20 + [1000])[0].labels).tolist() == [20, 20, 1]


def test_gmeans_stops_at_max_k_and_says_so():
    fit, warnings = fitted(GMeans(max_k=5), grid(15)[0])
    assert (len(fit.centers), warnings) == (5, ["k_at_edge"])
