"""HDBSCAN's tree of clusters, and the choice of the most stable ones.

A *level* is 1 / distance (the paper's lambda). Edges of equal length are cut together, as the paper
prescribes, so the result does not depend on how the spanning tree settled its ties.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Labels, Mask
from core.jit import lean_kernel
from core.labels import NOISE
from core.neighbours.nearest import WEIGHT_ROUNDING


class CondensedTree(NamedTuple):
    """Cluster 0 is the root, and each other comes after its parent."""

    parents: Labels
    births: Floats
    sizes: Floats
    row_clusters: Labels
    """The last cluster that each row is in."""
    row_levels: Floats
    """The level at which it leaves that cluster."""
    weights: Floats

    def select(self, allow_single_cluster: bool = False) -> tuple[Labels, Floats]:
        """Each row's cluster by excess of mass, as its number here, and how firmly the row belongs."""
        count, parents = len(self.parents), self.parents[1:]
        stays = (self.row_levels - self.births[self.row_clusters]) * self.weights
        stability: Array = np.bincount(self.row_clusters, stays, count)
        stability += np.bincount(parents, (self.births[1:] - self.births[parents]) * self.sizes[1:], count)
        if not allow_single_cluster:
            stability[0] = -np.inf
        chosen, deaths = np.empty(count, np.int32), np.zeros(count)
        _choose(self.parents, stability, np.zeros(count), chosen)
        np.maximum.at(deaths, self.row_clusters, self.row_levels)
        np.maximum.at(deaths, parents, self.births[1:])
        labels = chosen[self.row_clusters]
        if chosen[0] == 0:
            # The root holds every row, however far out: only those that last to its end are the cluster.
            labels[self.row_levels < deaths[0]] = NOISE
        return labels, np.where(labels < 0, 0.0, np.minimum(self.row_levels / deaths[labels], 1.0))


def condense(linkage: Floats, cores: Floats, weights: Floats, min_cluster_size: int) -> CondensedTree:
    """From the single linkage of a reachability tree, with its core distances."""
    size = len(cores)
    heights = np.concatenate([cores, linkage[:, 2]])
    # Equal rows never part. To keep levels finite, they are taken to at half the least other distance.
    least = heights.min(where=heights > 0, initial=np.inf)
    levels = 1 / np.maximum(heights, least / 2 if least < np.inf else 1.0)
    masses, pieces = np.concatenate([weights, np.empty(size - 1)]), np.zeros(len(levels), np.int32)
    enough = min_cluster_size * WEIGHT_ROUNDING
    _weigh(linkage, levels, enough, masses, pieces)
    clusters, has_left = np.zeros(len(levels), np.int32), np.zeros(len(levels), np.bool_)
    parents, births, sizes = np.zeros(len(levels), np.int32), np.zeros(len(levels)), np.zeros(len(levels))
    sizes[0] = masses[-1]
    count = _descend(linkage, levels, enough, masses, pieces, clusters, has_left, parents, births, sizes)
    return CondensedTree(
        parents[:count], births[:count], sizes[:count], clusters[:size], levels[:size], weights
    )


@lean_kernel
def _weigh(linkage: Floats, levels: Floats, enough: float, masses: Floats, pieces: Labels) -> None:
    """Each node's weight, and how many large pieces it falls into at its level."""
    for merge in range(len(linkage)):
        node, mass, large = len(linkage) + 1 + merge, 0.0, 0
        for side in range(2):
            child = int(linkage[merge, side])
            mass += masses[child]
            large += pieces[child] if levels[child] == levels[node] else masses[child] >= enough
        masses[node], pieces[node] = mass, large


@lean_kernel
def _descend(
    linkage: Floats,
    levels: Floats,
    enough: float,
    masses: Floats,
    pieces: Labels,
    clusters: Labels,
    has_left: Mask,
    parents: Labels,
    births: Floats,
    sizes: Floats,
) -> int:
    """Hand each node's cluster down. Under a piece that is too small, `levels` become the one it left at."""
    count = 1
    for merge in range(len(linkage) - 1, -1, -1):
        node = len(linkage) + 1 + merge
        for side in range(2):
            child = int(linkage[merge, side])
            clusters[child] = clusters[node]
            if has_left[node] or masses[child] < enough:
                has_left[child], levels[child] = True, levels[node]
            elif levels[child] == levels[node]:
                pieces[child] = pieces[node]
            elif pieces[node] > 1:
                parents[count], births[count], sizes[count] = clusters[node], levels[node], masses[child]
                clusters[child] = count
                count += 1
    return count


@lean_kernel
def _choose(parents: Labels, stability: Floats, best_below: Floats, chosen: Labels) -> None:
    """For each cluster, the chosen one that contains it, or NOISE."""
    for cluster in range(len(parents) - 1, 0, -1):
        best_below[parents[cluster]] += max(stability[cluster], best_below[cluster])
    for cluster in range(len(parents)):
        if cluster and chosen[parents[cluster]] != NOISE:
            chosen[cluster] = chosen[parents[cluster]]
        else:
            chosen[cluster] = cluster if stability[cluster] >= best_below[cluster] else NOISE
