"""Agreement between two labelings of the same rows. Noise is one more group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from core.arrays import Array, Floats, Indices
from core.jit import lean_kernel
from core.metrics.names import Undefined
from core.metrics.sampling import as_counts

MOST_CELLS_SHOWN = 1_000_000
_MOST_CELLS_MATCHED = 16_000_000


@dataclass(frozen=True)
class Truth:
    """Reference labels beside the job's own, by input row."""

    classes: Array
    """Positions in `names`."""
    names: Sequence[Any]
    labels: Array
    weights: Floats | None = None


def adjusted_rand(first: Array, second: Array, weights: Floats | None = None) -> float:
    """Of two arrays of small integers, from -1 up."""
    return Contingency(first, second, weights).adjusted_rand()


class Contingency:
    """The filled cells of the table of classes by clusters. A method named as an index computes it."""

    def __init__(self, classes: Array, clusters: Array, weights: Floats | None = None) -> None:
        width = int(clusters.max(initial=0)) + 2
        keys = classes * np.int64(width) + clusters + (width + 1)
        weights = None if weights is None else as_counts(weights)
        possible = None
        if (int(classes.max(initial=0)) + 2) * width > 4 * len(keys) + 4096:
            possible, keys = np.unique(keys, return_inverse=True)
        counts = np.bincount(keys, weights)
        filled = counts.nonzero()[0]
        self.counts: Floats = counts[filled].astype(np.float64)
        # Both are one above the label, so that noise has a place.
        self.classes, self.clusters = np.divmod(filled if possible is None else possible[filled], width)
        self.class_sizes = np.bincount(self.classes, self.counts)
        self.cluster_sizes = np.bincount(self.clusters, self.counts)
        self.total = float(self.counts.sum())
        self.identical = (
            len(self.counts) == np.count_nonzero(self.class_sizes) == np.count_nonzero(self.cluster_sizes)
        )

    def rand(self) -> float:
        both, in_class, in_cluster, pairs = self._pairs()
        return 1.0 if self.identical else 1 - (in_class + in_cluster - 2 * both) / pairs

    def adjusted_rand(self) -> float:
        if self.identical:
            return 1.0
        both, in_class, in_cluster, pairs = self._pairs()
        by_chance = in_class * in_cluster / pairs
        return (both - by_chance) / ((in_class + in_cluster) / 2 - by_chance)

    def jaccard(self) -> float:
        both, in_class, in_cluster, _ = self._pairs()
        if in_class + in_cluster <= 0:
            raise Undefined("no two rows share a class or a cluster")
        return both / (in_class + in_cluster - both)

    def fowlkes_mallows(self) -> float:
        both, in_class, in_cluster, _ = self._pairs()
        return both / math.sqrt(in_class * in_cluster) if both > 0 else 0.0

    def nmi(self) -> float:
        return 1.0 if self.identical else self._information / self._mean_entropy

    def ami(self) -> float:
        if self.identical:
            return 1.0
        # Groups of one size contribute alike, and there are few different sizes.
        (class_sizes, class_repeats), (cluster_sizes, cluster_repeats) = (
            np.unique(np.rint(sizes[sizes > 0.5]), return_counts=True)
            for sizes in (self.class_sizes, self.cluster_sizes)
        )
        total = max(class_sizes @ class_repeats, cluster_sizes @ cluster_repeats)
        by_chance = _expected_information(class_sizes, class_repeats, cluster_sizes, cluster_repeats, total)
        return (self._information - by_chance) / (self._mean_entropy - by_chance)

    def purity(self) -> float:
        largest = np.zeros(len(self.cluster_sizes))
        np.maximum.at(largest, self.clusters, self.counts)
        return float(largest.sum() / self.total)

    def accuracy(self) -> float:
        if self.identical:
            return 1.0
        if (found := self.table(_MOST_CELLS_MATCHED)) is None:
            raise Undefined(f"classes times clusters is over {_MOST_CELLS_MATCHED:,}, too many to match")
        table = found[2]
        return float(table[linear_sum_assignment(table, maximize=True)].sum() / self.total)

    def table(self, most_cells: int) -> tuple[Indices, Indices, Floats] | None:
        """The classes and clusters that occur, and the counts of the one by the other, if not too many."""
        classes, rows = np.unique(self.classes, return_inverse=True)
        clusters, columns = np.unique(self.clusters, return_inverse=True)
        if len(classes) * len(clusters) > most_cells:
            return None
        table = np.zeros((len(classes), len(clusters)))
        table[rows, columns] = self.counts
        return classes - 1, clusters - 1, table

    def _pairs(self) -> tuple[float, float, float, float]:
        """Twice the number of pairs in one cell, in one class, in one cluster, and in all."""
        # A cell lighter than one row holds no pair, rather than a negative number of them.
        selves = float(np.minimum(self.counts, 1.0) @ self.counts) if self.counts.min() < 1 else self.total
        both, in_class, in_cluster = (
            float(sizes @ sizes) - selves for sizes in (self.counts, self.class_sizes, self.cluster_sizes)
        )
        return both, in_class, in_cluster, self.total**2 - selves

    @cached_property
    def _mean_entropy(self) -> float:
        return (self._entropy(self.class_sizes) + self._entropy(self.cluster_sizes)) / 2

    @cached_property
    def _information(self) -> float:
        return max(2 * self._mean_entropy - self._entropy(self.counts), 0.0)

    def _entropy(self, sizes: Array) -> float:
        shares = sizes[sizes > 0] / self.total
        return float(-shares @ np.log(shares))


@lean_kernel
def _expected_information(
    class_sizes: Floats, class_repeats: Indices, cluster_sizes: Floats, cluster_repeats: Indices, total: float
) -> float:
    """Under random labels a cell's count is hypergeometric (Vinh, Epps and Bailey, 2010).

    Its chances are summed outward from the mode, each from the last, until they vanish.
    """
    expected = 0.0
    for i in range(len(class_sizes)):
        for j in range(len(cluster_sizes)):
            in_class, in_cluster = class_sizes[i], cluster_sizes[j]
            mean, outside = in_class * in_cluster / total, total - in_class - in_cluster
            if min(mean, mean + outside) > 1e8:  # too many terms, and the normal limit is exact by now
                information, mass = (1 - in_class / total) * (1 - in_cluster / total) / 2, 1.0
            else:
                mode = np.floor((in_class + 1) * (in_cluster + 1) / (total + 2))
                information, mass = mode * math.log(max(mode, 1.0) / mean), 1.0
                for step in (1.0, -1.0):
                    count, chance = mode, 1.0
                    while chance > 1e-18:
                        low = min(count, count + step)
                        rise = (in_class - low) * (in_cluster - low) / ((low + 1) * (outside + low + 1))
                        count, chance = count + step, chance * (rise if step > 0 else 1 / rise)
                        information += chance * count * math.log(max(count, 1.0) / mean)
                        mass += chance
            expected += class_repeats[i] * cluster_repeats[j] * information / mass / total
    return expected
