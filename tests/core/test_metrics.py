import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics as peer

from core.centers import centers_of
from core.distances.blocks import pairwise
from core.errors import CoveyError
from core.metrics.evaluation import evaluate
from core.metrics.external import Truth, adjusted_rand
from core.metrics.names import EXTERNAL, resolve_metrics
from core.metrics.ranking import rank_scores
from core.run import Run
from core.threads import using_threads
from tests.support import reference, space_of

INTERNAL = [name for name in resolve_metrics("all", "euclidean", False) if name != "dbcv"]


def evaluated(rows, labels, names=INTERNAL, distance="euclidean", weights=None, sample=None):
    space, labels = space_of(rows, distance, weights), np.asarray(labels, np.int32)
    centers = centers_of(space, labels, labels.max() + 1) if space.has_coordinates else None
    return evaluate(space, labels, names, Run(), sample=sample, centers=centers)


def compared(classes, labels, weights=None):
    classes, labels = np.asarray(classes), np.asarray(labels, np.int32)
    truth = Truth(classes, [f"class {code}" for code in range(classes.max() + 1)], labels, weights)
    return evaluate(space_of(np.zeros(len(labels))), labels, EXTERNAL, Run(), sample=None, truth=truth)


def scattered(rows, features, k, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.append(np.arange(k), rng.choice(k, rows - k, p=rng.dirichlet(np.ones(k)))))
    return rng.normal(size=(k, features))[labels] * 2 + rng.normal(size=(rows, features)), labels


@pytest.mark.parametrize(("rows", "features", "k"), [(40, 2, 3), (1300, 3, 2), (1100, 40, 7), (1500, 5, 300)])
@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "cosine", "sqeuclidean"])
def test_silhouettes_equal_scikit_learns(rows, features, k, distance):
    points, labels = scattered(rows, features, k)
    expected = peer.silhouette_samples(points, labels, metric=distance)
    found = evaluated(points, labels, ["silhouette"], distance)
    np.testing.assert_allclose(found.silhouettes, expected, atol=1e-7)
    assert found.metrics["silhouette"] == pytest.approx(expected.mean())
    assert found.clusters[1].silhouette == pytest.approx(expected[labels == 1].mean())


@pytest.mark.parametrize("size", [255, 256, 257, 511, 512, 513])
def test_clusters_that_end_at_the_edge_of_a_block(size):
    points = np.random.default_rng(size).normal(size=(2 * size + 1, 2))
    labels = np.arange(len(points)) // size
    found = evaluated(points, labels, ["silhouette"]).silhouettes
    np.testing.assert_allclose(found, peer.silhouette_samples(points, labels), atol=1e-9)


def test_indices_about_means_equal_their_definitions():
    points, labels = scattered(900, 4, 150)
    found = evaluated(points, labels).metrics
    gaps = points - np.array([points[labels == c].mean(axis=0) for c in range(150)])[labels]
    within, total = gaps.T @ gaps, np.cov(points.T) * 899
    assert found["sse"] == pytest.approx(np.trace(within))
    assert found["calinski_harabasz"] == pytest.approx(peer.calinski_harabasz_score(points, labels))
    assert found["davies_bouldin"] == pytest.approx(peer.davies_bouldin_score(points, labels))
    assert found["scatter_trace"] == pytest.approx(np.trace(np.linalg.solve(within, total - within)))
    assert found["scatter_log_det"] == pytest.approx(np.linalg.slogdet(within)[1])


@pytest.mark.parametrize("name", ["blobs2d", "overlap5d"])
def test_cluster_statistics_equal_rs(name):
    data = reference(name)
    expected = data["cluster_stats"]
    found = evaluated(data["points"], np.array(expected["labels"]) - 1)
    for ours, theirs in {
        "dunn": "dunn",
        "calinski_harabasz": "ch",
        "silhouette": "avg.silwidth",
        "sse": "within.cluster.ss",
        "cohesion": "average.within",
    }.items():
        assert found.metrics[ours] == pytest.approx(expected[theirs])
    for ours, theirs in {
        "diameter": "diameter",
        "separation": "separation",
        "size": "cluster.size",
        "mean_distance": "average.distance",
    }.items():
        assert [getattr(cluster, ours) for cluster in found.clusters] == pytest.approx(expected[theirs])


def test_figures_between_clusters_equal_brute_force():
    points, labels = scattered(1400, 3, 4)
    found = evaluated(points, labels)
    means = np.array([points[labels == c].mean(axis=0) for c in range(4)])
    between = found.artifacts["between_clusters"]
    assert len(between) == 6
    for pair in between:
        a, b = pair.pop("clusters")
        block, gap = cdist(points[labels == a], points[labels == b]), np.linalg.norm(means[a] - means[b])
        expected = {"least": block.min(), "greatest": block.max(), "mean": block.mean(), "center": gap}
        assert pair == pytest.approx(expected)
    assert found.metrics["margin"] == min(pair["least"] for pair in between)
    gaps = cdist(means, means) + np.diag([np.inf] * 4)
    assert [cluster.nearest for cluster in found.clusters] == gaps.argmin(axis=1).tolist()
    assert [cluster.nearest_distance for cluster in found.clusters] == pytest.approx(gaps.min(axis=1))
    assert found.clusters[2].radius == pytest.approx(np.sqrt(points[labels == 2].var(axis=0).sum()))


def test_nearest_centers_among_very_many():
    points = np.random.default_rng(0).random((1500, 2))
    gaps = cdist(points, points) + np.diag([np.inf] * 1500)
    clusters = evaluated(points, np.arange(1500), []).clusters
    assert [cluster.nearest for cluster in clusters] == gaps.argmin(axis=1).tolist()
    assert [cluster.nearest_distance for cluster in clusters] == pytest.approx(gaps.min(axis=1))


def test_dbcv_scores_noise_as_zero_and_is_estimated_on_a_sample():
    rows = np.random.default_rng(0).random((400, 2)) + np.repeat([[0], [50]], 200, axis=0)
    labels = np.repeat([0, 1], 200)
    whole = evaluated(rows, labels, ["dbcv"]).metrics["dbcv"]
    noisy = evaluated(np.vstack([rows, rows + 9]), np.append(labels, [-1] * 400), ["dbcv"])
    assert whole > 0.99
    assert noisy.metrics["dbcv"] == pytest.approx(whole / 2)
    assert "sample of 100" in evaluated(rows, labels, ["dbcv"], sample=100).notes["dbcv"]
    assert "two rows" in evaluated([0, 1, 9], [0, 0, 1], ["dbcv"]).notes["dbcv"]


def test_a_precomputed_matrix_gives_the_same_values():
    points, labels = scattered(300, 3, 4)
    names = ["silhouette", "dunn", "margin", "cohesion"]
    found = evaluated(cdist(points, points), labels, names, "precomputed")
    assert found.metrics == pytest.approx(evaluated(points, labels, names).metrics)


@pytest.mark.parametrize(("distance", "names"), [("euclidean", INTERNAL), ("cosine", ["silhouette"])])
def test_weights_equal_repeated_rows(distance, names):
    points, labels = scattered(120, 3, 20)
    weights = np.random.default_rng(1).integers(1, 5, 120)
    weighted = evaluated(points, labels, names, distance, weights)
    repeated = evaluated(points.repeat(weights, axis=0), labels.repeat(weights), names, distance)
    assert weighted.metrics == pytest.approx(repeated.metrics)
    for ours, theirs in zip(weighted.clusters, repeated.clusters, strict=True):
        assert ours.model_dump(exclude={"size"}) == pytest.approx(theirs.model_dump(exclude={"size"}))


def test_equal_shares_are_as_good_as_no_weights():
    points, labels = scattered(100, 3, 4)
    names = ["silhouette", "calinski_harabasz", "davies_bouldin"]
    found = evaluated(points, labels, names, weights=np.full(100, 0.01))
    assert found.metrics == pytest.approx(evaluated(points, labels, names).metrics)


@pytest.mark.parametrize("features", [1, 64])
def test_a_large_offset_changes_nothing(features):
    rows = np.tile(1e9 + np.array([[0], [1], [10], [11]]), features)
    found = evaluated(rows, [0, 0, 1, 1]).metrics
    assert found["silhouette"] == pytest.approx(0.8997, abs=1e-4)
    assert found["sse"] == pytest.approx(features)


def test_a_row_alone_has_a_silhouette_of_zero():
    assert evaluated([0, 2, 10], [0, 0, 1]).silhouettes.tolist() == pytest.approx([0.8, 0.75, 0])


def test_noise_is_no_cluster():
    found = evaluated([0, 1, 10, 11, -90, 100], [0, 0, 1, 1, -1, -1])
    assert found.metrics == pytest.approx(evaluated([0, 1, 10, 11], [0, 0, 1, 1]).metrics)
    assert np.isnan(found.silhouettes[4:]).all()
    assert "reasonable" in found.notes["silhouette"]


@pytest.mark.parametrize(
    ("labels", "reason"), [([-1, -1, -1], "noise"), ([0, 0, 0], "two clusters"), ([0, 1, 2], "one row")]
)
def test_an_undefined_index_is_null_with_its_reason(labels, reason):
    found = evaluated([0, 1, 5], labels)
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        assert found.metrics[name] is None
        assert reason in found.notes[name]


def test_an_empty_cluster_is_passed_over():
    found = evaluated([0, 1, 10, 11], [0, 0, 2, 2])
    assert found.metrics == pytest.approx(evaluated([0, 1, 10, 11], [0, 0, 1, 1]).metrics)
    assert (found.clusters[1].size, found.clusters[1].silhouette, found.clusters[2].diameter) == (0, None, 1)


def test_infinite_indices_are_null_outside_but_ranked_rightly():
    halves, alternate = np.array([0, 0, 1, 1], np.int32), np.array([0, 1, 0, 1], np.int32)
    for rows, name, word in [
        ([-1, 1, -5, 5], "davies_bouldin", "bad"),
        ([0, 0, 9, 9], "calinski_harabasz", "good"),
    ]:
        found = evaluated(rows, halves)
        assert found.metrics[name] is None
        assert f"Infinitely {word}" in found.notes[name]
        scores, higher_is_better = rank_scores(space_of(rows), [halves, alternate], name, Run(), None)
        assert scores[0] == np.inf
        assert np.isfinite(scores[1])
        assert higher_is_better == (word == "good")


def test_a_small_cluster_is_sampled_and_weighted():
    rows, labels = np.append(np.linspace(0, 1, 1998), [50, 51]), [0] * 1998 + [1, 1]
    found = evaluated(rows, labels, sample=50)
    assert np.isfinite(found.silhouettes).sum() == 50
    assert np.isfinite(found.silhouettes[-2:]).all()
    by_cluster = [cluster.silhouette for cluster in found.clusters]
    assert found.metrics["silhouette"] == pytest.approx(np.average(by_cluster, weights=[1998, 2]))
    assert found.metrics["silhouette"] == pytest.approx(
        peer.silhouette_score(rows[:, None], labels), abs=2e-3
    )
    assert "sample of 50" in found.notes["silhouette"]
    assert "sse" not in found.notes


@pytest.mark.parametrize("weighted", [False, True])
def test_an_estimate_is_close(weighted):
    points, labels = scattered(4000, 3, 6)
    weights = np.random.default_rng(2).pareto(1.0, 4000) + 1 if weighted else None
    exact, estimate = (
        evaluated(points, labels, ["silhouette"], weights=weights, sample=n) for n in (None, 900)
    )
    assert estimate.metrics["silhouette"] == pytest.approx(exact.metrics["silhouette"], abs=0.02)


def test_an_estimate_keeps_its_digits_among_far_groups():
    points, labels = scattered(2000, 2, 4)
    points[labels > 1] += 1e10
    exact, estimate = (evaluated(points, labels, ["silhouette"], sample=size) for size in (None, 1999))
    assert estimate.metrics["silhouette"] == pytest.approx(exact.metrics["silhouette"], abs=2e-3)


def test_the_thread_count_changes_no_digit():
    points, labels = scattered(3000, 5, 9)
    with using_threads(1):
        alone = evaluated(points, labels)
    with using_threads(3):
        assert evaluated(points, labels).metrics == alone.metrics


@pytest.mark.parametrize(("features", "distance"), [(2, "euclidean"), (40, "euclidean"), (3, "chebyshev")])
def test_many_labelings_are_scored_as_each_would_be(features, distance):
    points, labels = scattered(700, features, 9)
    space = space_of(points, distance)
    labelings = [
        labels,
        labels // 2,
        labels % 3 - 1,
        np.arange(700) % 5,
        labels * 0,
        np.arange(700),
        labels * 0 - 1,
    ]
    scores = rank_scores(space, labelings, "silhouette", Run(), None).scores
    for score, each in zip(scores[:4], labelings, strict=False):
        kept = each >= 0
        matrix = pairwise(space)[np.ix_(kept, kept)]
        assert score == pytest.approx(peer.silhouette_score(matrix, each[kept], metric="precomputed"))
    assert np.isnan(scores[4:]).all()
    estimates = rank_scores(space, labelings[:4], "silhouette", Run(), 400).scores
    np.testing.assert_allclose(estimates, scores[:4], atol=0.04)


@pytest.mark.parametrize(
    ("rows", "classes", "clusters"), [(30, 3, 4), (5000, 4, 9), (400, 150, 200), (50, 1, 3)]
)
def test_external_indices_equal_scikit_learns(rows, classes, clusters):
    rng = np.random.default_rng(rows)
    truth = rng.integers(0, classes, rows)
    labels = np.where(rng.random(rows) < 0.6, truth % clusters, rng.integers(-1, clusters, rows))
    (_, split), (joined, both) = peer.cluster.pair_confusion_matrix(truth, labels)
    table = peer.cluster.contingency_matrix(truth, labels)
    found = compared(truth, labels)
    del found.metrics["accuracy"]
    assert found.metrics == pytest.approx(
        {
            "rand": peer.rand_score(truth, labels),
            "adjusted_rand": peer.adjusted_rand_score(truth, labels),
            "jaccard": both / (both + split + joined),
            "fowlkes_mallows": peer.fowlkes_mallows_score(truth, labels),
            "nmi": peer.normalized_mutual_info_score(truth, labels),
            "ami": peer.adjusted_mutual_info_score(truth, labels),
            "purity": table.max(axis=0).sum() / rows,
        },
        abs=1e-10,
    )
    np.testing.assert_array_equal(found.artifacts["contingency"]["counts"], table)


def test_accuracy_takes_the_best_matching_not_the_greedy_one():
    found = compared([0] * 5 + [1] * 2, [0, 0, 0, -1, -1, 0, 0])
    assert found.metrics["accuracy"] == pytest.approx(4 / 7)
    assert found.artifacts["contingency"]["truth"] == ["class 0", "class 1"]
    assert found.artifacts["contingency"]["clusters"].tolist() == [-1, 0]


def test_external_weights_equal_repeated_rows():
    truth, labels, weights = np.random.default_rng(3).integers(0, 4, (3, 60))
    expected = compared(truth.repeat(weights), labels.repeat(weights)).metrics
    assert compared(truth, labels, weights.astype(float)).metrics == pytest.approx(expected)


def test_pair_counts_do_not_overflow():
    rows = np.arange(200_000)
    assert adjusted_rand(rows % 2, rows // 2 % 2) == pytest.approx(-5.00005e-6, rel=1e-6)
    assert compared(rows % 2, rows // 2 % 2).metrics["fowlkes_mallows"] == pytest.approx(0.499995, abs=1e-9)


def test_names_are_resolved_for_the_distance_and_the_truth():
    assert resolve_metrics(None, "gower", False) == ["silhouette"]
    assert resolve_metrics([], "euclidean", True) == list(EXTERNAL)
    assert resolve_metrics(["nmi", "sse", "nmi"], "euclidean", True) == ["nmi", "sse"]
    for name, cure in [("sse", "silhouette"), ("ami", "truth")]:
        with pytest.raises(CoveyError, match=cure):
            resolve_metrics([name], "precomputed", False)
