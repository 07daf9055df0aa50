"""Changes to a fitted clustering: split loose clusters, merge close ones, drop small ones, place noise."""

import numpy as np

from core import selection
from core.algorithms.kmeans import KMeans
from core.algorithms.kmedoids import KMedoids
from core.arrays import Floats, Indices, Labels
from core.centers import distances_to_centers
from core.distances.space import Space
from core.labels import NOISE, canonical, cluster_count, group_rows
from core.metrics.moments import Tally
from core.model import FittedRows
from core.neighbours.index import Index
from core.neighbours.nearest import WEIGHT_ROUNDING, nearest
from core.preparation.fitted import Preparation
from core.representatives import find_centers
from core.run import Run
from core.spec import Postprocess


def postprocess(
    steps: Postprocess, space: Space, labels: Labels, preparation: Preparation, run: Run
) -> Labels:
    """Canonical labels: the very array that came in, if no step is asked for."""
    if steps.split_above:
        labels = _split(space, labels, steps.split_above, preparation, run)
    if steps.merge_below:
        labels = _merge(space, labels, steps.merge_below, preparation, run)
    if steps.min_size:
        labels = _drop_small(space, labels, steps.min_size, run)
    if steps.assign_noise:
        labels = _assign_noise(space, labels, preparation, run)
    return labels


def _radii(space: Space, labels: Labels, preparation: Preparation) -> Floats:
    k = cluster_count(labels)
    if not k:
        return np.empty(0)
    distances = distances_to_centers(space, labels, find_centers(space, labels, k, preparation))
    tally = Tally.of(space, labels, k, distances)
    return np.sqrt(tally.squares / tally.weights)


def _split(space: Space, labels: Labels, limit: float, preparation: Preparation, run: Run) -> Labels:
    """Halves each loose cluster, and each loose half in turn."""
    halver = KMeans(k=2) if space.distance in KMeans.about.distances else KMedoids(k=2)
    k, labels = cluster_count(labels), labels.copy()
    rows, starts = group_rows(labels, k)
    is_loose = _radii(space, labels, preparation) > limit
    loose: list[Indices] = [
        rows[starts[cluster] : starts[cluster + 1]] for cluster in np.flatnonzero(is_loose)
    ]
    while loose:
        members = loose.pop()
        part = space.take(members)
        if part.distinct_rows(2) < 2:
            continue
        halves = selection.fit(halver, part, run.quiet()).labels
        if cluster_count(halves) == 2:
            labels[members[halves == 1]], k = k, k + 1
            loose += [
                members[halves == half] for half in np.flatnonzero(_radii(part, halves, preparation) > limit)
            ]
    return canonical(labels)[0]


def _merge(space: Space, labels: Labels, limit: float, preparation: Preparation, run: Run) -> Labels:
    """Each round joins the close pairs that are each other's nearest, then finds the centers again."""
    while (k := cluster_count(labels)) > 1:
        centers = space.with_points(find_centers(space, labels, k, preparation))
        neighbours, distances = nearest(Index(centers), 1, run.quiet())
        partners, gaps = neighbours[:, 0], distances[:, 0]
        successor, is_taken = np.append(np.arange(k), NOISE), np.zeros(k, bool)
        for cluster in np.flatnonzero((gaps < limit) & (gaps <= gaps[partners] * (1 + 1e-9))):
            pair = [cluster, partners[cluster]]
            if not is_taken[pair].any():
                is_taken[pair], successor[cluster] = True, partners[cluster]
        if not is_taken.any():
            break
        labels = canonical(successor[labels])[0]
    return labels


def _drop_small(space: Space, labels: Labels, least: int, run: Run) -> Labels:
    weights = Tally.of(space, labels, cluster_count(labels)).weights
    is_small = weights < least * WEIGHT_ROUNDING
    if len(weights) and is_small.all():
        detail = (
            f"The largest cluster has size {weights.max():g}, so postprocess.min_size made every row noise."
        )
        run.warn("all_noise", f"{detail} Lower it.")
    return canonical(np.where(np.append(is_small, True)[labels], NOISE, labels))[0]


def _assign_noise(space: Space, labels: Labels, preparation: Preparation, run: Run) -> Labels:
    noise, clustered = np.flatnonzero(labels < 0), np.flatnonzero(labels >= 0)
    if not len(noise) or not len(clustered):
        return labels
    fitted, labels = FittedRows(space.take(clustered), labels[clustered]), labels.copy()
    labels[noise] = fitted.labels[fitted.nearest(space.take(noise), preparation.similarities, run.quiet())[0]]
    return canonical(labels)[0]
