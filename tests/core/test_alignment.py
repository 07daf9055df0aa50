"""Cluster numbers from one night to the next."""

import numpy as np
import pytest

from tests.core.in_process import Job, blobs, given, kmeans, refusal

A, B, C, D = [0, 0], [10, 0], [0, 10], [10, 10]


def night(centers, sizes, earlier=None, **fields):
    rows = blobs(centers, sizes, seed=sum(sizes))[0]
    return Job(rows, kmeans(len(centers)), earlier, align_to=earlier and "earlier", **fields)


def relabelled(before, after, **fields):
    """The same rows, shuffled and on other features, so that only their ids can pair them."""
    order = np.random.default_rng(0).permutation(len(before))
    first = Job(np.arange(len(before)), given(before), ids=list(range(len(before))))
    columns = {"y": order * 2.5, "key": [str(row) for row in order]}
    job = Job(columns, given(np.array(after)[order]), first, align_to="first", id_column="key", **fields)
    return job, np.array(job.labels)[np.argsort(order)].tolist()


def test_numbers_change_but_the_order_stays_by_size():
    job = night([A, B, C], [10, 20, 30], night([A, B, C], [30, 20, 10]))
    assert job.labels == [0] * 10 + [1] * 20 + [2] * 30
    assert (job["cluster_ids"], job["sizes"]) == ([2, 1, 0], [30, 20, 10])
    assert [cluster["id"] for cluster in job["clusters"]] == [2, 1, 0]
    assert job["centers"][0] == pytest.approx(C, abs=0.3)
    assert job.predict([A, C])["labels"] == [0, 2]
    assert max(job.rows()["distance"]) < 2
    expected = {
        "matched_on": "predictions",
        "kept": [0, 1, 2],
        "new": [],
        "gone": [],
        "split": [],
        "merged": [],
    }
    assert job["alignment"] == expected


def test_a_line_of_jobs_never_reuses_a_number():
    second = night([A, B], [30, 20], night([A, B, C], [30, 20, 10]))
    assert second["alignment"]["gone"] == [2]
    third = night([A, B, C], [30, 20, 10], second)
    assert (third["cluster_ids"], third["alignment"]["new"]) == ([0, 1, 3], [3])


def test_a_large_newcomer_does_not_take_its_neighbours_number():
    job = night([A, B, [25, 0]], [30, 20, 90], night([A, B, C], [30, 20, 10]))
    assert job["cluster_ids"] == [3, 0, 1]
    assert (job["alignment"]["gone"], job["alignment"]["split"]) == ([2], [])


def test_clusters_that_drift_keep_their_numbers():
    job = night([[2, 2], [12, 2]], [20, 30], night([A, B], [30, 20]))
    assert job["cluster_ids"] == [1, 0]


def test_a_split_and_a_merge_on_ids():
    job, labels = relabelled([0] * 30 + [1] * 20 + [2] * 10, [7] * 12 + [8] * 18 + [9] * 30)
    assert labels == [3] * 12 + [0] * 18 + [1] * 30
    assert job["alignment"] == {
        "matched_on": "ids",
        "kept": [0, 1],
        "new": [3],
        "gone": [2],
        "split": [{"id": 0, "into": [0, 3]}],
        "merged": [{"id": 1, "of": [1, 2]}],
    }


def test_noise_continues_nothing():
    assert relabelled([-1] * 6, [0] * 3 + [-1] * 3)[1] == [0] * 3 + [-1] * 3
    job, labels = relabelled([0] * 3 + [-1] * 3, [-1] * 3 + [0] * 3)
    assert (labels, job["alignment"]["gone"]) == ([-1] * 3 + [1] * 3, [0])


@pytest.mark.parametrize(("ids", "words"), [([1] * 50, "repeated"), (list(range(100, 150)), "too few")])
def test_ids_that_cannot_pair_rows_fall_back_to_predictions(ids, words):
    job = night([A, B], [20, 30], night([A, B], [30, 20], ids=list(range(50))), ids=ids)
    assert (job["cluster_ids"], job["alignment"]["matched_on"]) == ([1, 0], "predictions")
    assert words in job.warnings["alignment"]


def test_without_ids_the_features_must_agree():
    error = refusal([[1, 2, 3], [4, 5, 6]], kmeans(1), night([A, B], [5, 5]), align_to="earlier")
    assert error.pointer == "/align_to"
