"""One index for many labelings of one space, to choose between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.algorithms.base import InternalMetric
from core.arrays import Array, Floats, Indices, Labels, kernel_ready
from core.distances.blocks import Targets
from core.distances.space import Space
from core.distances.tiles import TILE_ROWS, Measure, expand
from core.jit import lean_kernel
from core.labels import NOISE, cluster_count
from core.metrics.internal import Internal
from core.metrics.names import LOWER_IS_BETTER, Undefined
from core.metrics.pairs import has_closed_form, silhouettes
from core.metrics.sampling import draw_sample
from core.run import Run
from core.threads import map_ranges

_MOST_SLOTS = 8192  # clusters, over all labelings, that share a pass


class Ranking(NamedTuple):
    scores: Floats
    """Infinities are kept, and NaN is undefined."""
    higher_is_better: bool


def rank_scores(
    space: Space, labelings: Sequence[Labels], name: InternalMetric, run: Run, sample: int | None
) -> Ranking:
    """Labels count from 0, and -1 is noise. Above `sample` rows, an all-pairs index is an estimate."""
    shares_pass = name == "silhouette" and not has_closed_form(space)
    scores: list[float] = []
    with np.errstate(all="ignore"):
        for batch in _batches(labelings) if shares_pass else ([labels] for labels in labelings):
            part = run.part(len(scores) / len(labelings), (len(scores) + len(batch)) / len(labelings))
            if len(batch) > 2:
                scores += _shared_silhouettes(space, batch, part, sample)
            else:
                scores += [_score(space, labels, name, part, sample) for labels in batch]
    return Ranking(np.array(scores), name not in LOWER_IS_BETTER)


def _score(space: Space, labels: Labels, name: InternalMetric, run: Run, sample: int | None) -> float:
    labels = kernel_ready(labels, np.int32)
    try:
        return Internal(space, labels, cluster_count(labels), [name], run, sample).value(name)
    except Undefined:
        return np.nan


def _batches(labelings: Sequence[Labels]) -> list[list[Labels]]:
    batches: list[list[Labels]] = []
    slots = _MOST_SLOTS
    for labels in labelings:
        needed = cluster_count(labels) + 1
        if slots + needed > _MOST_SLOTS:
            batches.append([])
            slots = 0
        batches[-1].append(labels)
        slots += needed
    return batches


def _shared_silhouettes(space: Space, labelings: list[Labels], run: Run, size: int | None) -> list[float]:
    """Rows that every labeling puts together form a cell. Distances are summed by cell, then shared out.

    Each cluster has a slot in one table, and so has each labeling's noise, ahead of its clusters.
    """
    widths = np.array([cluster_count(labels) + 1 for labels in labelings])
    noise_slots = np.cumsum(widths) - widths
    strata = _smallest_clusters(labelings, noise_slots) if len(space) > (size or len(space)) else None
    sample = draw_sample(
        space, np.zeros(len(space), np.int32) if strata is None else strata, widths.sum(), size, run
    )
    slots = np.array([labels[sample.rows] for labels in labelings]) + (noise_slots + 1)[:, None]
    order = np.lexsort(slots[::-1])
    slots, space, selves = (
        kernel_ready(slots.T[order], np.int64),
        sample.space.take(order),
        sample.selves[order],
    )
    weights, targets = space.row_weights, Targets(space)
    totals = np.bincount(slots.ravel(), weights.repeat(len(labelings)), widths.sum())
    totals[noise_slots] = 0
    ends_cell = np.append((slots[1:] != slots[:-1]).any(axis=1), True)
    others = totals[slots] - selves[:, None]
    others[others <= 1e-12 * weights[:, None]] = 0

    def summed_silhouettes(start: int, stop: int) -> Floats:
        run.progress(start / len(space))
        sums, running = np.zeros((len(totals), stop - start)), np.zeros(stop - start)
        for first in range(0, len(space), TILE_ROWS):
            part = slice(first, first + TILE_ROWS)
            block = targets.reduced(space.points[part], start, stop)
            _add_by_cell(space.measure, block, weights[part], slots[part], ends_cell[part], running, sums)
        own = slots[start:stop], np.arange(stop - start)[:, None]
        own_sums, means = sums[own], sums / np.where(totals > 0, totals, 1.0)[:, None]
        means[own] = means[totals == 0] = np.inf
        nearest_means = np.minimum.reduceat(means, noise_slots).T
        return weights[start:stop] @ silhouettes(own_sums, others[start:stop], nearest_means)

    summed = np.sum(map_ranges(summed_silhouettes, len(space), TILE_ROWS), axis=0)
    defined = (np.add.reduceat(totals > 0, noise_slots) > 1) & others.any(axis=0)
    return list(np.where(defined, summed / np.add.reduceat(totals, noise_slots), np.nan))


def _smallest_clusters(labelings: list[Labels], noise_slots: Indices) -> Labels:
    """Each row's smallest cluster, as a slot. Strata like these keep small clusters in the sample."""
    strata, least = np.zeros(len(labelings[0]), np.int32), np.full(len(labelings[0]), np.inf)
    for labels, noise_slot in zip(labelings, noise_slots, strict=True):
        sizes = np.bincount(labels - NOISE)[labels - NOISE]
        smaller = (sizes < least) & (labels != NOISE)
        np.copyto(strata, labels + (int(noise_slot) + 1), where=smaller)
        np.copyto(least, sizes, where=smaller)
    return strata


@lean_kernel
def _add_by_cell(
    measure: Measure,
    block: Array,
    weights: Floats,
    slots: Indices,
    ends_cell: Array,
    running: Floats,
    sums: Floats,
) -> None:
    for row in range(len(block)):
        distances, weight = block[row], weights[row]
        expand(measure, distances, len(distances))
        for column in range(len(running)):
            running[column] += weight * distances[column]
        if ends_cell[row]:
            for labeling in range(slots.shape[1]):
                cluster_sums = sums[slots[row, labeling]]
                for column in range(len(running)):
                    cluster_sums[column] += running[column]
            for column in range(len(running)):
                running[column] = 0.0
