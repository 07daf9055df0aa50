import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from core import selection
from core.algorithms.base import Shape
from core.algorithms.kmeans import KMeans
from core.errors import CoveyError
from core.run import Run
from tests.support import space_of

CORNERS = np.array([[0, 0], [10, 0], [0, 10], [10, 10], [25, 5]])
FIVE = np.repeat(CORNERS, 60, axis=0) + np.random.default_rng(0).normal(size=(300, 2))


def choose(rows, k=None):
    run = Run()
    return selection.fit(KMeans(k=k), space_of(rows), run), [warning.code for warning in run.warnings]


@pytest.mark.parametrize("by", [None, "elbow", "gap", "calinski_harabasz", "davies_bouldin"])
def test_each_rule_finds_five_plain_clusters(by):
    fit, warnings = choose(FIVE, {"max": 9, "by": by})
    assert (fit.algorithm.k, warnings) == (5, [])
    assert [candidate.algorithm["k"] for candidate in fit.selection.candidates] == list(range(2, 10))
    assert fit.selection.candidates[fit.selection.chosen].algorithm["k"] == 5


def test_an_omitted_k_is_chosen_by_silhouette_from_2_to_20():
    fit, _ = choose(FIVE)
    assert (fit.selection.by, len(fit.selection.candidates)) == ("silhouette", 19)
    assert fit.selection.candidates[3].score == pytest.approx(silhouette_score(FIVE, fit.labels))


def test_the_elbow_can_be_the_first_k():
    assert choose(FIVE[:120], {"by": "elbow"})[0].algorithm.k == 2


def test_min_improvement_stops_before_the_cluster_that_adds_little():
    assert choose(FIVE, {"by": "elbow", "min_improvement": 0.2})[0].algorithm.k == 5


def test_the_gap_finds_one_cluster_in_uniform_data():
    rows = np.random.default_rng(0).uniform(size=(300, 2)) * [3, 1]
    assert choose(rows, {"min": 1, "max": 6, "by": "gap"})[0].algorithm.k == 1


@pytest.mark.parametrize(
    ("k", "chosen"), [({"max": 3, "by": "calinski_harabasz"}, 3), ({"min": 6, "max": 9}, 6)]
)
def test_a_winner_at_the_edge_is_flagged(k, chosen):
    fit, warnings = choose(FIVE[:300] if "min" in k else FIVE[np.r_[0:120, 240:300]], k)
    assert (fit.algorithm.k, warnings) == (chosen, ["k_at_edge"])


def test_an_infinitely_good_score_wins_and_is_reported_as_null():
    fit, _ = choose([0, 0, 9, 9, 10, 10], {"by": "calinski_harabasz"})
    assert fit.algorithm.k == 3
    assert fit.selection.candidates[1].score is None


def test_equal_rows_are_one_cluster():
    assert choose([7, 7, 7])[0].labels.tolist() == [0, 0, 0]


def test_too_few_distinct_rows_says_how_many_there_are():
    with pytest.raises(CoveyError, match="distinct rows is 2") as refusal:
        choose([2, 2, 2, 9, 9], 3)
    assert refusal.value.code == "too_few_distinct_rows"


@pytest.mark.parametrize(
    ("k", "cure"),
    [
        ({"by": "sse"}, "elbow"),
        ({"by": "bic"}, "gmm"),
        ({"min": 9, "max": 3}, "swap"),
        ({"by": "gap", "min_improvement": 0.1}, "elbow"),
    ],
)
def test_a_senseless_range_is_refused_with_the_cure(k, cure):
    with pytest.raises(CoveyError, match=cure):
        selection.check(KMeans(k=k), Shape(100, 2))
