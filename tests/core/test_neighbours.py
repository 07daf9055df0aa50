"""Every search of the index, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import cdist, squareform

from core.distances.tiles import expanded
from core.neighbours.eligible import Covering
from core.neighbours.index import Index
from core.neighbours.nearest import core_distances, nearest
from core.neighbours.radius import count_within, within
from core.neighbours.spanning import reachability_tree, spanning_tree
from core.run import Run
from core.threads import using_threads
from tests.core.density_inputs import (
    between_values,
    case,
    core_distances_of,
    every_case,
    mutual_reachability,
    points_of,
)
from tests.support import space_of


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@every_case
@pytest.mark.parametrize("k", [1, 7, 90])
def test_nearest_other_rows(shape, distance, k):
    space, matrix = case(shape, distance)
    np.fill_diagonal(matrix := matrix.copy(), np.inf)
    rows, distances = nearest(Index(space), k, Run())
    assert_close(distances, np.sort(matrix, axis=1)[:, :k])
    assert_close(distances, np.take_along_axis(matrix, rows, 1))
    assert (np.diff(np.sort(rows, axis=1), axis=1) > 0).all()


@every_case
def test_new_points(shape, distance):
    space, matrix = case(shape, distance)
    index, queries = Index(space.take(np.arange(330))), space.take(np.arange(330, 400))
    matrix = matrix[330:, :330]
    assert_close(nearest(index, 3, Run(), queries)[1], np.sort(matrix, axis=1)[:, :3])

    reaches = [-1, between_values(matrix, 0.005), between_values(matrix, 0.03)]
    reach = np.random.default_rng(0).choice(reaches, 330)
    expected = np.where(matrix <= reach, matrix, np.inf)
    rows, distances = Covering(index, reach).nearest(queries, Run())
    assert_close(distances, expected.min(axis=1))
    assert_close(distances, np.where(rows < 0, np.inf, expected[np.arange(70), rows]))


def test_precomputed_queries_bring_their_own_matrix():
    fitted, new = np.arange(50.0)[:, None], np.array([[7.2], [48.9]])
    index = Index(space_of(cdist(fitted, fitted), "precomputed"))
    queries = space_of(cdist(new, fitted), "precomputed")
    assert nearest(index, 2, Run(), queries)[0].tolist() == [[7, 8], [49, 48]]
    assert Covering(index, np.full(50, 0.15)).nearest(queries, Run())[0].tolist() == [-1, 49]


@every_case
def test_radius(shape, distance):
    space, matrix = case(shape, distance)
    index, radius = Index(space), 5.0 if shape == "grid" else between_values(matrix, 0.05)
    starts, rows, distances = within(index, radius, count_within(index, radius, Run()), Run())
    expected = np.where((matrix <= radius) & ~np.eye(400, dtype=bool), matrix + 1, 0)
    assert_close(csr_array((distances + 1, rows, starts), shape=matrix.shape).toarray(), expected)


@every_case
@pytest.mark.parametrize(("min_samples", "weighted"), [(1, False), (5, False), (60, False), (6, True)])
def test_spanning_tree(shape, distance, min_samples, weighted):
    space, matrix = case(shape, distance, 700, seed=min_samples, weighted=weighted)
    cores = core_distances_of(matrix, min_samples, space.weights)
    costs = mutual_reachability(matrix, cores)
    index = Index(space)
    tree, found_cores = reachability_tree(index, min_samples, Run())
    assert_close(found_cores, cores)
    assert_close(tree.heights, linkage(squareform(costs, checks=False), "single")[:, 2])
    assert_close(tree.heights, costs[tree.first, tree.second])
    assert (
        connected_components(coo_array((np.ones(699), (tree.first, tree.second)), shape=(700, 700)))[0] == 1
    )


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
def test_wide_rows_where_boxes_stop_being_tested(distance):
    points = np.random.default_rng(0).normal(size=(1200, 60))
    index, metric = Index(space_of(points, distance)), {"manhattan": "cityblock"}.get(distance, distance)
    assert_close(nearest(index, 4, Run())[1], np.sort(cdist(points, points, metric), axis=1)[:, 1:5])
    assert_close(spanning_tree(index, Run()).heights, linkage(points, "single", metric)[:, 2])


@pytest.mark.parametrize("size", [1, 2, 3, 31, 32, 33, 64, 65, 97, 129])
def test_sizes_around_a_leaf(size):
    space, matrix = case("blobs", "euclidean", size)
    index = Index(space)
    expected = linkage(space.points, "single")[:, 2] if size > 1 else []
    assert_close(spanning_tree(index, Run()).heights, expected)
    for min_samples in (size, size + 1):
        cores = expanded(space.measure, index.by_row(core_distances(index, min_samples, Run())[0]))
        assert_close(cores, core_distances_of(matrix, min_samples))


def test_a_large_tree_equals_that_of_the_delaunay_graph():
    rng = np.random.default_rng(2)
    points = rng.normal(size=(70_000, 2)) + rng.uniform(0, 60, (12, 2))[rng.integers(12, size=70_000)]
    starts, others = Delaunay(points).vertex_neighbor_vertices
    lengths = np.linalg.norm(points.repeat(np.diff(starts), axis=0) - points[others], axis=1)
    expected = minimum_spanning_tree(csr_array((lengths, others, starts))).data
    assert_close(spanning_tree(Index(space_of(points)), Run()).heights, np.sort(expected))


@pytest.mark.parametrize("shape", ["blobs", "grid", "duplicates"])
def test_many_rows_on_any_number_of_threads(shape):
    points = points_of(shape, 40_000, np.random.default_rng(1))
    index = Index(space_of(points))
    assert_close(nearest(index, 3, Run())[1][:500], KDTree(points).query(points[:500], 4)[0][:, 1:])
    trees = []
    for threads in (1, 3):
        with using_threads(threads):
            trees.append(reachability_tree(Index(space_of(points)), 4, Run())[0])
    for one, other in zip(*trees, strict=True):
        assert_array_equal(one, other)
