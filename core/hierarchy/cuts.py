"""Cutting a linkage into clusters. Every cut undoes the last merges, so it gives exactly its k."""

import numpy as np

from core.arrays import Floats, Labels, kernel_ready
from core.jit import lean_kernel
from core.labels import canonical


def cut(linkage: Floats, k: int) -> Labels:
    """Canonical labels of exactly k clusters, for k from 1 to the number of rows."""
    n_rows = len(linkage) + 1
    labels = np.full(2 * n_rows - k, -1, np.int32)
    _label_downwards(kernel_ready(linkage[: n_rows - k], np.float64), labels)
    return canonical(labels[:n_rows])[0]


def k_at_height(linkage: Floats, height: float) -> int:
    """How many clusters are left by the merges up to and including `height`."""
    return len(linkage) + 1 - int(np.searchsorted(_levels(linkage), height, side="right"))


def k_at_widest_gap(linkage: Floats) -> int:
    """The k that lasts for the longest stretch between two merges; the smaller of equals."""
    levels = _levels(linkage)
    gaps = np.diff(levels)[::-1]
    return int(gaps.argmax()) + 2 if gaps.any() else 1


def _levels(linkage: Floats) -> Floats:
    """Centroid linkage can merge below an earlier merge. It then counts as level with that one."""
    return np.maximum.accumulate(linkage[:, 2])


@lean_kernel
def _label_downwards(merges: Floats, labels: Labels) -> None:
    n_rows, found = len(labels) - len(merges), 0
    for node in range(len(labels) - 1, -1, -1):
        if labels[node] < 0:
            labels[node] = found
            found += 1
        if node >= n_rows:
            labels[int(merges[node - n_rows, 0])] = labels[node]
            labels[int(merges[node - n_rows, 1])] = labels[node]
