"""Whether clusters are set apart by gaps, whatever their shape.

A cluster is set apart if the gap to the others is wider than the gaps within it. Both are read off a
spanning tree, at several scales of smoothing, and compared as counts of the neighbours that lie within
them. Counts have a known noise, and mean the same in any dimension and under any distance.
"""

from dataclasses import replace

import numpy as np

from core.arrays import Floats, Indices, Labels
from core.distances.space import Space
from core.hierarchy.linkage import find_root, unite
from core.jit import lean_kernel
from core.labels import cluster_count
from core.neighbours.index import Index
from core.neighbours.nearest import nearest
from core.neighbours.spanning import reachability_tree
from core.run import Run

_SCALES = (2, 5, 12, 30)  # rows that a density is judged from
_COUNTED = 100
_CLOSE = 10
# In standard deviations: a chance gap scores about the first, and hardly ever the second.
_DOUBTFUL, _CERTAIN = 0.5, 2.5
_FALSE_SPLIT_COST = 2


class Gaps:
    """What the rows say of any clustering of them. There must be two rows."""

    def __init__(self, space: Space, run: Run) -> None:
        self._weights = space.row_weights
        index = Index(replace(_unrounded(space, run), weights=None))
        # On a line, no path leads round a chance gap, so the fine scales would take it for a real one.
        scales = _SCALES[-1:] if space.n_features == 1 else _SCALES
        self._trees = [reachability_tree(index, min(scale, len(space)), run)[0] for scale in scales]
        self._neighbours, self._distances = nearest(index, min(_COUNTED, len(space) - 1), run)

    def score(self, labels: Labels) -> float:
        """The information, in nats, in the clusters that are set apart, less twice that in the others."""
        k, whole = cluster_count(labels), self._without_noise(labels)
        if k < 2:
            return 0.0
        sizes, surest = np.bincount(whole), np.full(k, -np.inf)
        for tree in self._trees:
            widths, counts = np.full((2, k), np.inf), np.zeros((2, k))
            _gap_widths(tree.first, tree.second, tree.heights, whole, sizes, np.full(len(whole), -1), widths)
            _count_within(self._distances, whole, widths, counts)
            inside, outside = np.sqrt(counts / sizes + 1)  # the root of a count has a deviation of 1/2
            surest = np.maximum(surest, 2 * (outside - inside))
        belief = np.clip((surest - _DOUBTFUL) / (_CERTAIN - _DOUBTFUL), 0, 1)
        shares = np.bincount(whole, self._weights) / self._weights.sum()
        information = -shares * np.log(shares)
        return float(information @ (belief - _FALSE_SPLIT_COST * (1 - belief)) * np.mean(labels >= 0))

    def overlap(self, labels: Labels) -> float:
        """The share of a row's close neighbours that lie in another cluster, averaged over clusters."""
        whole = self._without_noise(labels)
        crossing = (whole[self._neighbours[:, :_CLOSE]] != whole[:, None]).mean(axis=1)
        return float(np.mean(np.bincount(whole, crossing) / np.bincount(whole)))

    def _without_noise(self, labels: Labels) -> Labels:
        if labels.min() >= 0 or labels.max() < 0:
            return np.maximum(labels, 0)
        whole, tree = labels.copy(), self._trees[0]
        _flood(tree.first, tree.second, np.full(len(labels), -1), whole)
        return whole


def can_spread_ties(space: Space) -> bool:
    return space.has_coordinates and space.distance != "jaccard"


def _unrounded(space: Space, run: Run) -> Space:
    """Spread rounded values over their step, or the gaps between 1, 2 and 3 would pass for structure."""
    if not can_spread_ties(space):
        return space
    points, rng, few = space.points.astype(np.float64), run.rng(2), int(len(space) ** 0.5) + 1
    # A handful of distinct rows are the clusters themselves.
    reach = 0.5 if space.distinct_rows(few) == few else 1e-3
    for column in points.T:
        values = np.unique(column)
        if 1 < len(values) < len(column) / 2:
            column += np.median(np.diff(values)) * rng.uniform(-reach, reach, len(column))
    return replace(space, points=points)


@lean_kernel
def _gap_widths(
    first: Indices,
    second: Indices,
    heights: Floats,
    labels: Labels,
    sizes: Indices,
    parents: Indices,
    widths: Floats,
) -> None:
    """For each cluster, the height at which half of it has joined up, and that of its lowest edge out."""
    for edge in range(len(heights)):
        one, other = labels[first[edge]], labels[second[edge]]
        if one != other:
            widths[1, one] = min(widths[1, one], heights[edge])
            widths[1, other] = min(widths[1, other], heights[edge])
        else:
            a, b = find_root(parents, first[edge]), find_root(parents, second[edge])
            if -2 * (parents[a] + parents[b]) >= sizes[one]:
                widths[0, one] = min(widths[0, one], heights[edge])
            unite(parents, a, b)


@lean_kernel
def _count_within(distances: Floats, labels: Labels, widths: Floats, counts: Floats) -> None:
    for row in range(len(labels)):
        label, inside, outside = labels[row], 0, 0
        inner, outer = widths[0, label], widths[1, label]
        for rank in range(distances.shape[1]):
            inside += distances[row, rank] <= inner
            outside += distances[row, rank] < outer
        counts[0, label] += inside
        counts[1, label] += outside


@lean_kernel
def _flood(first: Indices, second: Indices, parents: Indices, labels: Labels) -> None:
    """Give each noise row the cluster that reaches it first along the tree, lowest edge first."""
    for edge in range(len(first)):
        a, b = find_root(parents, first[edge]), find_root(parents, second[edge])
        if min(labels[a], labels[b]) < 0:
            labels[a] = labels[b] = max(labels[a], labels[b])
            unite(parents, a, b)
    for row in range(len(labels)):
        labels[row] = labels[find_root(parents, row)]
