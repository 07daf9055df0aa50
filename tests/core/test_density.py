"""DBSCAN, OPTICS and HDBSCAN against R, scikit-learn and their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN, HDBSCAN, OPTICS, cluster_optics_xi
from sklearn.metrics import adjusted_rand_score

from core.algorithms.base import Shape
from core.algorithms.dbscan import Dbscan
from core.algorithms.density_peaks import DensityPeaks
from core.algorithms.hdbscan import Hdbscan
from core.algorithms.optics import Optics
from core.errors import CoveyError
from core.run import Run
from core.threads import using_threads
from tests.core.density_inputs import (
    between_values,
    case,
    core_distances_of,
    every_case,
    every_reference,
    mutual_reachability,
    points_of,
)
from tests.support import reference, same_partition, space_of


def fit(algorithm, rows, run=None, **options):
    space = space_of(rows, **options)
    algorithm.check(Shape.of(space))
    return algorithm.fit(space, run or Run())


def with_infinities(values):
    return [np.inf if value is None else value for value in values]


@every_case
@pytest.mark.parametrize(
    ("share", "min_samples", "weighted"), [(0.004, 3, False), (0.02, 12, True), (0.3, 150, False)]
)
def test_dbscan_is_its_definition(shape, distance, share, min_samples, weighted):
    space, matrix = case(shape, distance, 600, weighted=weighted)
    eps = between_values(matrix, share)
    result = Dbscan(eps=eps, min_samples=min_samples).fit(space, Run())
    is_core = (matrix <= eps) @ space.row_weights >= min_samples
    assert_array_equal(result.is_core, is_core)
    assert same_partition(result.labels[is_core], connected_components(matrix[is_core][:, is_core] <= eps)[1])
    to_cores = np.where(is_core & (matrix <= eps), matrix, np.inf)
    assert_array_equal(result.labels < 0, np.isinf(to_cores.min(axis=1)))
    to_own = np.where(result.labels[:, None] == result.labels, to_cores, np.inf)
    assert_allclose(to_own.min(axis=1), to_cores.min(axis=1), rtol=1e-9)


@pytest.mark.parametrize(("shape", "eps"), [("blobs", 0.2), ("grid", 1.0)])
def test_dbscan_equals_scikit_learn_on_many_rows(shape, eps):
    points = points_of(shape, 30_000, np.random.default_rng(2)) * (1 if shape == "blobs" else 7)
    points += np.random.default_rng(3).integers(7, size=points.shape) * (shape == "grid")
    peer = DBSCAN(eps=eps).fit(points)
    with using_threads(4):
        result = fit(Dbscan(eps=eps), points)
    assert_array_equal(np.flatnonzero(result.is_core), peer.core_sample_indices_)
    assert_array_equal(result.labels < 0, peer.labels_ < 0)
    assert same_partition(result.labels[result.is_core], peer.labels_[result.is_core])


@every_reference
def test_dbscan_equals_r(name):
    data = reference(name)
    expected = data["dbscan"]
    result = fit(Dbscan(eps=expected["eps"]), data["points"])
    assert result.is_core.tolist() == expected["is_core"]
    settled = result.is_core | (result.labels < 0)
    assert same_partition(result.labels[settled], np.array(expected["labels"])[settled])


@pytest.mark.parametrize("algorithm", [Dbscan(eps=1, min_samples=4), Hdbscan(min_cluster_size=6)])
def test_row_order_does_not_matter_even_on_a_grid(algorithm):
    rng = np.random.default_rng(0)
    points, order = np.argwhere(rng.random((40, 40)) < 0.6), rng.permutation(900)
    labels = fit(algorithm, points[:900]).labels
    assert labels.max() > 3
    assert same_partition(labels[order], fit(algorithm, points[order]).labels)


@pytest.mark.parametrize("algorithm", [Dbscan(), Hdbscan(), Hdbscan(min_cluster_size=3), DensityPeaks(k=4)])
def test_a_weight_acts_as_copies(algorithm):
    rng = np.random.default_rng(4)
    points, weights = points_of("blobs", 200, rng), rng.integers(1, 5, 200)
    copied = fit(algorithm, points.repeat(weights, axis=0))
    weighted = fit(algorithm, points, weights=weights)
    assert weighted.algorithm.as_spec() == pytest.approx(copied.algorithm.as_spec())
    assert same_partition(weighted.labels.repeat(weights), copied.labels)


def test_the_chosen_eps_parts_blobs_from_scatter_despite_a_wild_row():
    rng = np.random.default_rng(0)
    blobs = rng.normal(size=(1500, 2)) + np.repeat([[0, 0], [20, 0], [0, 20]], 500, axis=0)
    result = fit(Dbscan(), np.vstack([blobs, rng.uniform(-30, 50, (80, 2)), [[1e6, 1e6]]]))
    assert adjusted_rand_score(np.arange(1581) // 500, result.labels) > 0.95
    assert (np.diff(result.artifacts["k_distance"]) >= 0).all()


def ordering_by_definition(matrix, cores, max_eps):
    reach, predecessors = np.full(len(matrix), np.inf), np.full(len(matrix), -1)
    waiting, order = np.ones(len(matrix), bool), []
    while waiting.any():
        row = np.flatnonzero(waiting)[reach[waiting].argmin()]
        order.append(row)
        waiting[row] = False
        offers = np.maximum(matrix[row], cores[row])
        better = waiting & (offers < reach) & (offers <= max_eps)
        reach[better], predecessors[better] = offers[better], row
    return np.array(order), reach, predecessors


@every_case
@pytest.mark.parametrize(("size", "bounded", "xi"), [(1100, False, 0.05), (300, True, 0.2)])
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_optics_is_its_definition(shape, distance, size, bounded, xi):
    space, matrix = case(shape, distance, size)
    max_eps = between_values(matrix, 0.03) if bounded else np.inf
    result = Optics(max_eps=max_eps if bounded else None, xi=xi, min_cluster_size=7).fit(space, Run())
    cores = core_distances_of(matrix, 5)
    cores[cores > max_eps] = np.inf
    order, reach, predecessors = ordering_by_definition(matrix, cores, max_eps)
    plot = result.artifacts["reachability"]
    assert_allclose(plot["core_distance"], cores, rtol=1e-9)
    assert_array_equal(plot["order"], order)
    assert_allclose(plot["reachability"], reach, rtol=1e-9)
    labels = cluster_optics_xi(
        reachability=reach, predecessor=predecessors, ordering=order, min_samples=5, min_cluster_size=7, xi=xi
    )[0]
    assert same_partition(result.labels, labels)
    assert_array_equal(result.labels < 0, labels < 0)


def test_optics_equals_scikit_learn():
    points = points_of("blobs", 250, np.random.default_rng(5))
    peer = OPTICS(cluster_method="dbscan", eps=1.0).fit(points)
    result = fit(Optics(eps=1.0), points)
    assert_array_equal(result.artifacts["reachability"]["order"], peer.ordering_)
    assert same_partition(result.labels, peer.labels_)


@every_reference
def test_optics_equals_r_once_ties_go_its_way(name):
    data = reference(name)
    # R starts at row 0, and then takes the highest of tied rows.
    rows = np.roll(np.arange(data["n"])[::-1], 1)
    plot = fit(Optics(), np.array(data["points"])[rows]).artifacts["reachability"]
    expected = data["optics"]["unbounded"]
    assert rows[plot["order"]].tolist() == expected["order"]
    assert_allclose(plot["reachability"][rows], with_infinities(expected["reachability"]))
    expected = data["optics"]["bounded"]
    plot = fit(Optics(max_eps=expected["eps"]), data["points"]).artifacts["reachability"]
    assert_allclose(plot["core_distance"], with_infinities(expected["core_distance"]))


def stable_clusters(costs, rows, birth, min_size, cap):
    """The paper's recursion on the whole graph: the best stability here, and the clusters that have it."""
    stability, members, pieces = 0.0, rows, [rows]
    while len(pieces) == 1:
        members = pieces[0]
        graph = costs[np.ix_(members, members)]
        lengths = np.unique(graph)
        low, high = 0, len(lengths) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle)
                if connected_components(graph <= lengths[middle])[0] == 1
                else (middle + 1, high)
            )
        level, parts = 1 / max(lengths[low], cap), connected_components(graph < lengths[low])[1]
        pieces = [members[parts == part] for part in np.flatnonzero(np.bincount(parts) >= min_size)]
        stability += (level - birth) * (len(members) - (len(pieces[0]) if len(pieces) == 1 else 0))
    below = [stable_clusters(costs, piece, level, min_size, cap) for piece in pieces]
    if birth and stability >= sum(best for best, _ in below):
        return stability, [rows]
    return sum(best for best, _ in below), [cluster for _, clusters in below for cluster in clusters]


@every_case
def test_hdbscan_is_its_definition(shape, distance):
    space, matrix = case(shape, distance, 100, seed=1)
    costs = mutual_reachability(matrix, core_distances_of(matrix, 3))
    expected = np.full(100, -1)
    for label, rows in enumerate(stable_clusters(costs, np.arange(100), 0, 6, costs[costs > 0].min() / 2)[1]):
        expected[rows] = label
    labels = Hdbscan(min_cluster_size=6, min_samples=3).fit(space, Run()).labels
    assert same_partition(labels, expected)
    assert_array_equal(labels < 0, expected < 0)


@pytest.mark.parametrize(("shape", "single"), [("blobs", False), ("skewed", False), ("line", True)])
def test_hdbscan_equals_scikit_learn_where_nothing_ties(shape, single):
    points = points_of(shape, 800, np.random.default_rng(6))
    options = {"min_cluster_size": 300 if single else 15, "min_samples": 2, "allow_single_cluster": single}
    peer, result = HDBSCAN(**options, copy=True).fit(points), fit(Hdbscan(**options), points)
    assert same_partition(result.labels, peer.labels_)
    assert_allclose(result.probability, peer.probabilities_)


def test_hdbscan_differs_from_scikit_learn_only_in_rows_that_tie():
    points = points_of("blobs", 2000, np.random.default_rng(7))
    peer, result = HDBSCAN(20, copy=True).fit(points), fit(Hdbscan(min_cluster_size=20), points)
    clustered = result.labels >= 0
    assert same_partition(result.labels[clustered], peer.labels_[clustered])
    assert (peer.labels_[~clustered] >= 0).sum() <= peer.labels_.max()


def test_the_condensed_tree_by_hand():
    tree = fit(Hdbscan(min_cluster_size=2, min_samples=1), [0, 1, 5, 7, 15]).artifacts["condensed_tree"]
    entries = zip(*(tree[column].tolist() for column in ("parent", "child", "lambda", "size")), strict=True)
    rows = [(6, 0, 1, 1), (6, 1, 1, 1), (7, 2, 0.5, 1), (7, 3, 0.5, 1), (5, 4, 0.125, 1)]
    assert list(entries) == [(5, 6, 0.25, 2), (5, 7, 0.25, 2), *rows]


def test_an_eps_that_spans_everything():
    assert not fit(Dbscan(eps=2), np.arange(50_000) / 50_000).labels.any()


def test_metres_on_the_earth():
    places = [(60, 10), (60, 10.0015), (60.0015, 10)]
    assert fit(Dbscan(eps=100, min_samples=2), places, distance="haversine").labels.tolist() == [0, 0, -1]


def test_optics_with_gaps_beyond_max_eps():
    result = fit(Optics(min_samples=2, max_eps=1), [0, 0.1, 0.2, 50, 50.1, 50.2, 200])
    assert result.labels.tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert np.flatnonzero(np.isinf(result.artifacts["reachability"]["reachability"])).tolist() == [0, 3, 6]


def test_hdbscan_with_copies():
    result = fit(Hdbscan(min_cluster_size=3), [0, 0, 0, 0, 0.5, 9, 9, 9, 9, 9.5])
    assert result.labels.tolist() == [0] * 5 + [1] * 5
    assert result.probability.tolist() == [1, 1, 1, 1, 0.5] * 2


@pytest.mark.parametrize(
    ("algorithm", "cure"),
    [
        (Hdbscan(min_cluster_size=3), "allow_single_cluster"),
        (Dbscan(eps=0.01), "Raise eps"),
        (Dbscan(eps=100, min_samples=7), "lower min_samples"),
        (Optics(max_eps=0.01), "raise max_eps"),
        (Optics(eps=0.01), "Raise eps"),
        (DensityPeaks(min_delta=100), "min_delta"),
    ],
)
def test_all_noise_says_what_to_change(algorithm, cure):
    run = Run()
    assert fit(algorithm, [0, 0.1, 0.2, 0.3, 0.4, 50], run).labels.tolist() == [-1] * 6
    assert [(notice.code, cure in notice.message) for notice in run.warnings] == [("all_noise", True)]


@pytest.mark.parametrize(
    "algorithm", [Dbscan(), Optics(), Hdbscan(allow_single_cluster=True), DensityPeaks()]
)
def test_identical_rows_are_one_cluster(algorithm):
    assert not fit(algorithm, np.ones((1500, 2))).labels.any()


@pytest.mark.parametrize(
    ("algorithm", "parameter"),
    [
        (Dbscan(), "min_samples"),
        (Optics(), "min_samples"),
        (Hdbscan(min_cluster_size=4), "min_cluster_size"),
        (Optics(min_samples=2, eps=1, xi=0.1), "xi"),
        (Optics(min_samples=2, eps=2, max_eps=1), "eps"),
        (DensityPeaks(k=2, min_delta=1), "min_delta"),
        (DensityPeaks(min_rho=1), "min_rho"),
    ],
)
def test_refusals_name_the_parameter(algorithm, parameter):
    with pytest.raises(CoveyError) as refusal:
        algorithm.check(Shape(3, 2))
    assert refusal.value.pointer == f"/algorithm/{parameter}"
