"""DBCV against a plain reading of its paper."""

import numpy as np
import pytest

from core.metrics.dbcv import dbcv
from tests.core.density_inputs import CASES, case, mutual_reachability
from tests.support import space_of


def inner_rows_and_sparseness(costs):
    best, source, waiting = costs[0].copy(), np.zeros(len(costs), int), np.arange(len(costs)) > 0
    edges = []
    while waiting.any():
        row = np.where(waiting, best, np.inf).argmin()
        edges.append((source[row], row))
        waiting[row] = False
        better = costs[row] < best
        best[better], source[better] = costs[row][better], row
    is_inner = np.bincount(np.ravel(edges)) > 1
    return is_inner, max(costs[a, b] for a, b in edges if is_inner[a] and is_inner[b])


@pytest.mark.parametrize(("shape", "distance"), [c for c in CASES if c[0] != "grid" and c[1] != "jaccard"])
def test_it_is_its_definition(shape, distance):
    space, matrix = case(shape, distance, 300)
    labels = np.searchsorted(np.quantile(matrix[0], [0.3, 0.7]), matrix[0])
    labels[::10] = -1
    power = 2 if distance == "haversine" else space.n_features
    same = (labels == labels[:, None]) & (matrix > 0)
    sums = (np.where(same, matrix, np.inf) ** -float(power)).sum(axis=1)
    costs = mutual_reachability(matrix, (sums / (np.bincount(labels + 1)[labels + 1] - 1)) ** (-1 / power))
    is_inner, sparseness, expected = np.zeros(300, bool), {}, 0
    for label in range(3):
        members = labels == label
        is_inner[members], sparseness[label] = inner_rows_and_sparseness(costs[members][:, members])
    for label in range(3):
        gap = costs[is_inner & (labels == label)][:, is_inner & (labels != label)].min()
        expected += np.mean(labels == label) * (gap - sparseness[label]) / max(gap, sparseness[label])
    assert dbcv(space, labels.astype(np.int32)) == pytest.approx(expected)


def test_tiny_clusters_by_hand():
    # Each pair has a sparseness of 1 and is 9 from the other; the lone row scores 0.
    assert dbcv(space_of([0, 1, 10, 11, 50]), np.int32([0, 0, 1, 1, 2])) == pytest.approx(0.8 * 8 / 9)
    assert dbcv(space_of([0, 0, 9, 9]), np.int32([0, 0, 1, 1])) == 1
    assert np.isnan(dbcv(space_of([0, 1, 2]), np.int32([0, 0, -1])))
