"""The rows that `auto` takes its evidence from."""

import numpy as np

from core.arrays import Indices
from core.distances.space import Space, row_keys
from core.run import Run

SAMPLE_ROWS = 10_000
FEWEST_ROWS = 30  # with fewer, no gap is significant


def draw(space: Space, k: int, run: Run) -> tuple[Indices, Space]:
    """Fewer for wide data, where each costs more. Weights average 1: large ones are no more evidence."""
    size, rows = max(min(SAMPLE_ROWS, 500_000 // space.n_features), 3000, 10 * k), np.arange(len(space))
    if len(space) > size:
        rows = np.sort(run.rng(3).choice(len(space), size, replace=False))
    rows = _without_copies(space, rows, max(FEWEST_ROWS, 2 * k))
    sample = space.take(rows).as_float64()
    if sample.weights is not None:
        sample = sample.with_weights(sample.weights / sample.weights.mean())
    return rows, sample


def _without_copies(space: Space, rows: Indices, fewest: int) -> Indices:
    """Rounded values repeat by chance, in many combinations. Those of a copied record have only one."""
    if space.n_features < 2:
        return rows
    points = space.points[rows]
    _, first, copies = np.unique(row_keys(points), return_index=True, return_counts=True)
    if len(first) < fewest or np.median(copies) == 1:  # a few much-repeated rows are clusters
        return rows
    most_values = max(len(np.unique(column)) for column in points[first].T)
    return rows[np.sort(first)] if most_values >= 0.9 * len(first) else rows
