"""Cluster numbering."""

import numpy as np

from core.arrays import Array, Indices, Labels, kernel_ready
from core.jit import lean_kernel

NOISE = -1


def canonical(labels: Array) -> tuple[Labels, Indices]:
    """Number clusters from 0 by falling size, ties by first row. Any negative label is noise.

    Also returns the old label of each new one, to reorder per-cluster values with. Empty clusters vanish.
    """
    old = kernel_ready(labels, np.int32)
    sizes = np.zeros(int(old.max(initial=NOISE)) + 1, np.int64)
    first_rows = np.zeros_like(sizes)
    _count(old, sizes, first_rows)
    order = np.lexsort((first_rows, -sizes))[: np.count_nonzero(sizes)]
    new_of_old = np.empty(len(sizes), np.int32)
    new_of_old[order] = np.arange(len(order))
    new = np.empty_like(old)
    _renumber(old, new_of_old, new)
    return new, order


def cluster_count(labels: Labels) -> int:
    return int(labels.max(initial=NOISE)) + 1


def group_rows(labels: Labels, k: int) -> tuple[Indices, Indices]:
    """The clustered rows, sorted by cluster: cluster c is `rows[starts[c]:starts[c + 1]]`."""
    starts = np.zeros(k + 1, np.int64)
    _count(labels, starts[1:], np.zeros(k, np.int64))
    np.cumsum(starts, out=starts)
    rows = np.empty(starts[-1], np.int64)
    _place(labels, starts.copy(), rows)
    return rows, starts


@lean_kernel
def _count(labels: Labels, sizes: Indices, first_rows: Indices) -> None:
    for row in range(len(labels) - 1, -1, -1):
        label = labels[row]
        if label >= 0:
            sizes[label] += 1
            first_rows[label] = row


@lean_kernel
def _renumber(old: Labels, new_of_old: Labels, new: Labels) -> None:
    for row in range(len(old)):
        new[row] = new_of_old[old[row]] if old[row] >= 0 else NOISE


@lean_kernel
def _place(labels: Labels, next_free: Indices, rows: Indices) -> None:
    for row in range(len(labels)):
        label = labels[row]
        if label >= 0:
            rows[next_free[label]] = row
            next_free[label] += 1
