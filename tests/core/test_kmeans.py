import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as PeerKMeans

from benchmarks.workloads import blobs, blobs_with_labels
from core.algorithms.kmeans import KMeans
from core.kmeans import wide
from core.kmeans.lloyd import lloyd
from core.kmeans.small import small_lloyd
from core.run import Run
from core.seeding import seed_rows
from tests.support import same_partition, space_of

INITS = ["kmeans++", "kmeans||", "random", "farthest"]


def fit(rows, distance="euclidean", weights=None, seed=0, **parameters):
    return KMeans(**parameters).fit(space_of(rows, distance, weights), Run(seed))


@pytest.mark.parametrize(("rows", "features", "k"), [(30_000, 2, 40), (6000, 9, 300), (9000, 70, 25)])
def test_lloyd_follows_scikit_learn_from_the_same_centers(rows, features, k):
    data = blobs(rows, features, 20)
    weights = np.random.default_rng(0).uniform(0.5, 2, rows)
    peer = PeerKMeans(k, init=data[:k], tol=0, max_iter=1000).fit(data, sample_weight=weights)
    ours = fit(data, weights=weights, init=data[:k].tolist())
    assert same_partition(ours.labels, peer.labels_)
    assert ours.details.objective == pytest.approx(peer.inertia_, rel=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("features", [3, 40])
@pytest.mark.parametrize("seed", range(3))
def test_every_pass_gives_each_row_its_nearest_center(seed, features, distance, dtype, monkeypatch):
    data = blobs(3000, features, 8, seed)
    data = [data, np.round(4 * data) + 0.5, data**3 + 1000][seed]
    if seed == 1:
        monkeypatch.setattr(wide, "table_bytes", lambda *_: 0)
    space = space_of(data.astype(dtype), distance)

    def check(n_iter, labels, centers):
        all_pairs = cdist(
            space.points, centers.astype(dtype), "cityblock" if distance == "manhattan" else "euclidean"
        )
        own = all_pairs[np.arange(len(labels)), labels]
        np.testing.assert_allclose(own, all_pairs.min(axis=1), rtol=1e-5 if dtype == np.float32 else 1e-12)

    start = space.points[seed_rows(space, 20, "farthest", np.random.default_rng(seed))]
    assert lloyd(space, start, observe=check).n_iter > 1


def test_manhattan_centers_are_medians_unless_means_are_asked_for():
    rows = [0, 1, 5, 100, 101, 108]
    assert fit(rows, "manhattan", k=2).centers.ravel().tolist() == [1, 101]
    assert fit(rows, "manhattan", k=2, center="mean").centers.ravel().tolist() == [2, 103]


def test_cosine_clusters_by_direction():
    found = fit([[1, 0], [100, 0], [0, 2], [0, 50], [0, 1]], "cosine", k=2)
    assert found.labels.tolist() == [1, 1, 0, 0, 0]
    np.testing.assert_allclose(found.centers, [[0, 1], [1, 0]], atol=1e-12)


@pytest.mark.parametrize("init", [None, *INITS])
def test_one_odd_row_among_equal_ones_gets_its_own_cluster(init):
    for seed in range(10):
        found = fit([[3, 3]] * 40 + [[4, 4]], k=2, init=init, seed=seed)
        assert np.bincount(found.labels).tolist() == [40, 1]
        assert found.details.objective == 0


def test_a_center_that_starts_empty_is_put_to_use():
    assert fit([0, 1, 10, 11, 30], init=[[0], [500], [600]]).labels.tolist() == [0, 0, 1, 1, 2]


def test_refining_finds_every_cluster_of_a_grid():
    grid = np.array([(x, y) for x in range(7) for y in range(7)], float)
    truth = np.repeat(np.arange(49), 30)
    rows = grid[truth] + np.random.default_rng(0).normal(0, 0.1, (len(truth), 2))
    for seed in range(5):
        assert same_partition(fit(rows, k=49, init="random", refine=True, seed=seed).labels, truth)


@pytest.mark.parametrize(("rows", "features", "k"), [(3000, 100, 30), (60_000, 20, 50)])
def test_refining_parts_small_clusters_though_wide_ones_have_more_error(rows, features, k):
    data, truth = blobs_with_labels(rows, features, k, seed=3)
    from_the_truth = PeerKMeans(k, init=np.array([data[truth == each].mean(axis=0) for each in range(k)]))
    assert fit(data, k=k).details.objective <= 1.001 * from_the_truth.fit(data).inertia_


@pytest.mark.parametrize("features", [2, 20])
def test_many_tiny_clusters_start_from_ward_and_the_spec_repeats_them(features):
    data = blobs(1500, features, 20)
    found = fit(data, k=200)
    assert (found.algorithm.init, found.algorithm.refine) == ("ward", False)
    assert found.details.objective < PeerKMeans(200, random_state=0).fit(data).inertia_
    assert fit(data, **found.algorithm.as_spec()).labels.tolist() == found.labels.tolist()


def test_tol_is_a_share_of_the_objective():
    # The first move, of 2 to 5 for three rows, gains 27. The objective falls from 65 to 33.
    passes = [fit([0, 2, 3, 10], init=[[0], [2]], tol=tol).details.n_iter for tol in (0.9, 0.01)]
    assert passes == [1, 3]


def test_the_sample_keeps_a_tiny_far_group():
    rows = np.random.default_rng(0).normal(size=(100_000, 2))
    rows[:3] += 2000
    for seed in range(3):
        found = fit(rows, k=3, seed=seed)
        assert found.details.sample_size < len(rows)
        assert np.bincount(found.labels)[-1] == 3


def test_seeding_draws_in_proportion_to_the_squared_distance():
    # From the heavy row at 0, two draws are made, and 3 is kept unless both were -1: (1/10)^2.
    space = space_of([0, -1, 3], weights=[1e9, 1, 1])
    rng = np.random.default_rng(0)
    near = sum(seed_rows(space, 2, "kmeans++", rng)[1] == 1 for _ in range(3000))
    assert 15 <= near <= 50


def test_the_trace_lists_each_pass():
    trace = fit([0, 2, 3, 10], init=[[0], [2]], trace=True).artifacts["trace"]
    assert [state["labels"].tolist() for state in trace] == [
        [0, 1, 1, 1],
        [0, 0, 1, 1],
        [0, 0, 0, 1],
        [0, 0, 0, 1],
    ]
    assert [state["centers"].ravel().tolist() for state in trace[:3]] == [[0, 2], [0, 5], [1, 6.5]]


def test_the_kernel_for_small_data_takes_the_steps_of_scikit_learn():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(200, 3)), rng.uniform(0.5, 2, 200)
    found = small_lloyd(space_of(rows, weights=weights), rows[:4], 100)
    expected = PeerKMeans(4, init=rows[:4], n_init=1, tol=0).fit(rows, sample_weight=weights)
    np.testing.assert_array_equal(found.labels, expected.labels_)
    np.testing.assert_allclose(found.centers, expected.cluster_centers_)
    assert small_lloyd(space_of(rows), rows[[0, 0]], 100) is None  # the second cluster is left empty


def test_float32_rows_at_an_offset_lie_nearest_to_their_reported_centers():
    rows = (np.random.default_rng(0).normal(size=(5000, 2)) + 1e5).astype(np.float32)
    found = fit(rows, k=40)
    distances = cdist(rows, found.centers)
    np.testing.assert_allclose(distances[np.arange(5000), found.labels], distances.min(axis=1), rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_on_small_data_no_single_row_is_better_off_elsewhere(seed):
    rows = np.random.default_rng(seed).normal(size=(60, 8))

    def error(labels):
        return sum(rows[labels == each].var(axis=0).sum() * np.sum(labels == each) for each in set(labels))

    labels = fit(rows, k=4).labels
    moved = [np.where(np.arange(60) == row, to, labels) for row in range(60) for to in range(4)]
    assert error(labels) == min(map(error, moved))
