"""Density peaks against R and its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from core.algorithms.density_peaks import DensityPeaks
from core.run import Run
from tests.core.density_inputs import between_values, case, every_case, every_reference
from tests.support import reference, same_partition, space_of


@every_reference
def test_the_decision_graph_equals_r(name):
    data = reference(name)
    expected, space = data["density_peaks"], space_of(data["points"])
    gaussian, cutoff = (
        DensityPeaks(k=2, dc=expected["dc"], kernel=kernel).fit(space, Run()).artifacts["decision_graph"]
        for kernel in ("gaussian", "cutoff")
    )
    assert_allclose(gaussian["rho"], expected["gaussian"]["rho"], rtol=1e-10)
    assert_allclose(gaussian["delta"], expected["gaussian"]["delta"], rtol=1e-10)
    assert cutoff["rho"].tolist() == expected["cutoff"]["rho"]


@every_case
@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
def test_it_is_its_definition(shape, distance, kernel):
    space, matrix = case(shape, distance)
    dc = between_values(matrix, 0.04)
    result = DensityPeaks(k=6, dc=dc, kernel=kernel).fit(space, Run())
    rho, delta = result.artifacts["decision_graph"].values()
    terms = np.exp(-((matrix / dc) ** 2)) if kernel == "gaussian" else matrix < dc
    assert_allclose(rho, terms.sum(axis=1, where=~np.eye(400, dtype=bool)), rtol=1e-9, atol=1e-300)

    ranks = np.argsort(-rho, kind="stable").argsort()
    to_denser = np.where(ranks < ranks[:, None], matrix, np.inf)
    assert_allclose(delta, np.where(ranks == 0, matrix.max(axis=1), to_denser.min(axis=1)), rtol=1e-9)
    peaks, labels = result.center_rows, result.labels
    assert_allclose(np.sort((rho * delta)[peaks]), np.sort(rho * delta)[-6:])
    assert labels[peaks].tolist() == list(range(6))
    to_own = np.where(labels == labels[:, None], to_denser, np.inf).min(axis=1)
    assert_allclose(np.delete(to_own, peaks), np.delete(delta, peaks), rtol=1e-9)

    across = np.where((matrix <= dc) & (labels != labels[:, None]), (rho + rho[:, None]) / 2, -1).max(axis=1)
    is_halo = rho < np.array([across[labels == label].max() for label in range(6)])[labels]
    is_halo[peaks] = False
    assert_array_equal(result.algorithm.having(halo=True).fit(space, Run()).labels < 0, is_halo)


def test_k_and_dc_are_chosen_and_thresholds_give_the_same():
    points = np.random.default_rng(0).normal(size=(600, 2)) + np.repeat(
        [[0, 0], [9, 0], [0, 9], [9, 9]], 150, 0
    )
    result = DensityPeaks().fit(space_of(points), Run())
    assert result.algorithm.k == 4
    assert np.mean(pdist(points) <= result.algorithm.dc) == pytest.approx(0.02, abs=1e-5)
    assert same_partition(result.labels, np.arange(600) // 150)
    assert_array_equal(
        DensityPeaks(min_rho=5, min_delta=4).fit(space_of(points), Run()).labels, result.labels
    )


@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
@pytest.mark.parametrize("k", [2, None])
def test_two_values_repeated(kernel, k):
    result = DensityPeaks(k=k, kernel=kernel).fit(space_of([0] * 10 + [1] * 10), Run())
    assert result.labels.tolist() == [0] * 10 + [1] * 10
