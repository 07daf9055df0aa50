"""DBCV: how much denser each cluster is inside than the gap to its nearest neighbour.

Moulavi, Jaskowiak, Campello, Zimek and Sander, Density-based clustering validation, SDM 2014.
"""

import numpy as np

from core.arrays import Floats, Indices, Labels, Mask
from core.distances.blocks import Targets
from core.distances.space import Space
from core.distances.tiles import expand, expanded
from core.jit import summing_kernel
from core.labels import canonical, cluster_count, group_rows
from core.neighbours.exits import cheapest_exits
from core.neighbours.index import Index
from core.neighbours.prim import tour
from core.neighbours.radius import roughly_reduced
from core.run import Run
from core.threads import map_items, map_ranges

_BLOCK_CELLS = 1 << 16


def dbcv(space: Space, labels: Labels) -> float:
    """From -1 to 1, higher being better; NaN with fewer than two clusters of two rows or more.

    Noise, and a cluster of one row, score 0. Weights set each cluster's share of the mean, not the densities.
    """
    space, labels = space.as_float64(), canonical(labels)[0]
    rows, starts = group_rows(labels, cluster_count(labels))
    clusters = [members for members in np.split(rows, starts[1:-1]) if len(members) > 1]
    if len(clusters) < 2:
        return np.nan
    cores, is_inner = np.zeros(len(space)), np.zeros(len(space), bool)
    for members in clusters:
        cores[members] = roughly_reduced(space.measure, _all_points_core_distances(space.take(members)))

    def sparseness_of(members: Indices) -> float:
        sparseness, is_inner[members] = _inner_tree(space.take(members), cores[members])
        return sparseness

    sparseness = np.array(map_items(sparseness_of, clusters))
    inner = np.flatnonzero(is_inner)
    separation = expanded(
        space.measure, cheapest_exits(Index(space.take(inner)), labels[inner], cores[inner])
    )
    validity = (separation - sparseness) / np.maximum(np.maximum(separation, sparseness), 1e-300)
    weights = space.row_weights
    return float(validity @ [weights[members].sum() for members in clusters] / weights.sum())


def _all_points_core_distances(cluster: Space) -> Floats:
    """The power mean of each row's distances to the others, with minus the dimension as the power."""
    targets, cores = Targets(cluster), np.empty(len(cluster))
    dimension = 2 if cluster.distance == "haversine" else cluster.n_features

    def measure(start: int, stop: int) -> None:
        block = targets.reduced(cluster.points[start:stop])
        expand(cluster.measure, block.reshape(-1), block.size)
        _power_means(block, dimension, np.empty(len(cluster)), cores[start:stop])

    map_ranges(measure, len(cluster), max(_BLOCK_CELLS // len(cluster), 32))
    return cores


@summing_kernel
def _power_means(block: Floats, dimension: int, powers: Floats, means: Floats) -> None:
    """Distances of 0 add nothing. The rest are in units of the least, so that no power overflows."""
    for row in range(len(block)):
        values, unit = block[row], np.inf
        for other in range(len(values)):
            if 0 < values[other] < unit:
                unit = values[other]
        for other in range(len(values)):
            values[other], powers[other] = unit / values[other] if values[other] > 0 else 0.0, 1.0
        remaining = dimension
        while remaining:
            for other in range(len(values)):
                powers[other] *= values[other] if remaining % 2 else 1.0
                values[other] *= values[other]
            remaining //= 2
        total = 0.0
        for other in range(len(values)):
            total += powers[other]
        means[row] = unit * (total / (len(values) - 1)) ** (-1 / dimension) if total else 0.0


def _inner_tree(cluster: Space, cores: Floats) -> tuple[float, Mask]:
    """The longest edge between inner rows of the cluster's spanning tree, and which those rows are.

    Ties decide the tree's shape, so it is grown as the authors grow it: by Prim's method from the first row.
    A tree too small to have inner edges, or inner rows, uses them all.
    """
    index = Index(cluster)
    visits = tour(index, index.by_position(cores, np.inf), Run(), mutual=True)
    ends, starts = visits.order[1:], visits.predecessors[visits.order[1:]]
    is_inner = np.bincount(np.concatenate([starts, ends])) > 1
    lengths, is_inner_edge = visits.reachability[ends], is_inner[starts] & is_inner[ends]
    longest = lengths[is_inner_edge].max() if is_inner_edge.any() else lengths.max()
    return float(longest), is_inner if is_inner.any() else ~is_inner
