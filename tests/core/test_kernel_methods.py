"""Kernel k-means and maximum margin clustering."""

from itertools import product

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from core.algorithms.base import Shape
from core.algorithms.kernel_kmeans import KernelKMeans
from core.algorithms.kmeans import KMeans
from core.algorithms.max_margin import MaxMargin
from core.errors import CoveyError
from core.run import Run
from tests.core.shapes import bands, rings
from tests.support import same_partition, space_of

SCALES = [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e9)]


def objective(matrix, labels):
    within = (matrix[np.ix_(labels == c, labels == c)].sum() / (labels == c).sum() for c in set(labels))
    return np.trace(matrix) - sum(within)


@pytest.mark.parametrize(("scale", "offset"), SCALES)
@pytest.mark.parametrize("algorithm", [KernelKMeans(k=2), MaxMargin(k=2, kernel="rbf")])
def test_the_rbf_kernel_parts_two_rings_at_any_scale(algorithm, scale, offset):
    rows, truth = rings(300)
    space = space_of(rows * scale + offset)
    assert same_partition(algorithm.fit(space, Run()).labels, truth)
    assert not same_partition(KMeans(k=2).fit(space, Run()).labels, truth)


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "rbf", "gamma": 0.4},
        {"kernel": "polynomial", "gamma": 0.5, "degree": 2, "coef0": 0.0},
        {"kernel": "linear"},
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_kernel_kmeans_finds_the_best_of_all_labelings(parameters, seed):
    rows = np.random.default_rng(seed).normal(size=(9, 2))
    matrix = pairwise_kernels(rows, metric=parameters["kernel"], filter_params=True, **parameters)
    best = min(objective(matrix, np.array([0, *rest])) for rest in product((0, 1), repeat=8))
    for algorithm, space in [
        (KernelKMeans(k=2, **parameters), space_of(rows)),
        (KernelKMeans(k=2, kernel="precomputed"), space_of(matrix, "precomputed")),
    ]:
        fit = algorithm.fit(space, Run())
        assert fit.details.objective == pytest.approx(best) == objective(matrix, fit.labels)


@pytest.mark.parametrize("scale", [1, 1e-80, 1e80])
def test_a_precomputed_kernel_may_be_indefinite(scale):
    truth, noise = np.arange(60) % 3, np.random.default_rng(0).normal(0, 0.2, (60, 60))
    matrix = scale * (np.where(truth[:, None] == truth, 1, -1) + noise + noise.T)
    fit = KernelKMeans(k=3, kernel="precomputed").fit(space_of(matrix, "precomputed"), Run())
    assert same_partition(fit.labels, truth)


def test_a_weight_acts_as_copies_in_kernel_kmeans():
    rows, copies = rings(100)[0], np.arange(100) % 3 + 1
    weighted = KernelKMeans(k=2).fit(space_of(rows, weights=copies), Run())
    repeated = KernelKMeans(k=2).fit(space_of(np.repeat(rows, copies, axis=0)), Run())
    assert weighted.algorithm.gamma == pytest.approx(repeated.algorithm.gamma)
    assert weighted.details.objective == pytest.approx(repeated.details.objective)


@pytest.mark.parametrize("algorithm", [KernelKMeans(k=2), MaxMargin(k=2, kernel="rbf")])
def test_large_inputs_use_a_reported_approximation(algorithm):
    (rows, truth), run = rings(5200), Run()
    fit = algorithm.fit(space_of(rows), run)
    assert same_partition(fit.labels, truth)
    assert [warning.code for warning in run.warnings] == ["approximation"]
    assert 2 < fit.details.rank <= 256 and fit.details.approximation_error < 1e-4
    assert algorithm.memory(Shape(1_000_000, 2)) < 4e9
    if algorithm.name == "kernel_kmeans":
        matrix = pairwise_kernels(rows, metric="rbf", gamma=fit.algorithm.gamma)
        assert fit.details.objective == pytest.approx(objective(matrix, truth), rel=1e-4)


@pytest.mark.parametrize(("scale", "offset"), SCALES)
@pytest.mark.parametrize(("n_rows", "k"), [(200, 2), (450, 3), (6000, 2)])
def test_max_margin_parts_bands_that_kmeans_cuts_across(n_rows, k, scale, offset):
    rows, truth = bands(n_rows, k)
    space = space_of(rows * scale + offset)
    assert same_partition(MaxMargin(k=k).fit(space, Run()).labels, truth)
    assert not same_partition(KMeans(k=k).fit(space, Run()).labels, truth)


def test_with_a_large_c_the_margin_is_the_hard_margin_machines():
    rows, truth = bands(200)
    expected = 2 / np.linalg.norm(SVC(kernel="linear", C=1e4, tol=1e-6).fit(rows, truth).coef_)
    assert MaxMargin(k=2, c=1e6).fit(space_of(rows), Run()).details.margin == pytest.approx(
        expected, rel=1e-3
    )
    assert MaxMargin(k=2, c=1).fit(space_of(rows), Run()).details.margin > 1.2 * expected


@pytest.mark.parametrize(("balance", "smaller"), [(0, 50), (0.2, 40), (0.9, 10)])
def test_the_balance_bounds_the_difference_in_size(balance, smaller):
    rows = np.concatenate([np.linspace(0, 1, 90), np.linspace(50, 51, 10)])
    assert np.bincount(MaxMargin(k=2, balance=balance).fit(space_of(rows), Run()).labels)[1] == smaller


ALL = [
    *(KernelKMeans(kernel=kernel) for kernel in ("rbf", "polynomial", "linear")),
    *(MaxMargin(kernel=kernel) for kernel in ("linear", "rbf")),
]


@pytest.mark.parametrize("algorithm", ALL)
def test_degenerate_inputs(algorithm):
    def sizes(rows, k):
        return np.bincount(algorithm.having(k=k).fit(space_of(rows), Run()).labels).tolist()

    assert sizes([(3, 3)] * 40 + [(4, 4)], 2) == [40, 1]
    assert sizes([(3, 3)] * 6000 + [(4, 4)], 2) == [6000, 1]
    assert sizes([(3, 3)] * 5, 1) == [5]
    assert sizes([0], 1) == [1]
    assert sizes([1, 2, 4, 8], 4) == [1, 1, 1, 1]
    assert sizes(np.random.default_rng(0).normal(size=(6, 50)) + 9 * (np.arange(6) % 2)[:, None], 2) == [3, 3]


@pytest.mark.parametrize("algorithm", ALL)
def test_a_sweep_gives_what_separate_fits_do(algorithm):
    space = space_of(rings(150)[0])
    for fit in algorithm.sweep(space, Run(), [2, 3, 5]):
        assert np.array_equal(fit.labels, fit.algorithm.fit(space, Run()).labels)


@pytest.mark.parametrize(
    ("algorithm", "distance", "words"),
    [
        (KernelKMeans(degree=2), "euclidean", "polynomial"),
        (KernelKMeans(kernel="linear", gamma=1), "euclidean", "no effect"),
        (KernelKMeans(), "precomputed", "set kernel to precomputed"),
        (MaxMargin(gamma=1), "euclidean", "rbf"),
        (MaxMargin(), "manhattan", "cannot use"),
    ],
)
def test_refusals_name_the_cure(algorithm, distance, words):
    with pytest.raises(CoveyError, match=words):
        algorithm.check(Shape(9, 2, distance))


def test_a_polynomial_that_overflows_is_refused():
    with pytest.raises(CoveyError, match="overflows"):
        KernelKMeans(k=2, kernel="polynomial", gamma=1, degree=20).fit(space_of([1e20, 2e20, 5e20]), Run())
