"""What sets each cluster apart, in the caller's own units, and which rows are typical of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from core.arrays import Array, Floats, Labels, kernel_ready
from core.centers import means, onto_surface
from core.clustering import Clustering
from core.distances.space import Space
from core.preparation.features import Features
from core.preparation.statistics import LevelCounts, sample_rows
from core.representatives import nearest_members
from core.result import Exemplar, Trait
from core.run import Run
from core.table import Column, Table
from core.threads import map_ranges, step_for

_MOST_EACH = 5  # traits, and exemplars
_DESCRIBED_IN_FULL = 200  # clusters; the rest get one of each, or the result would outweigh the data
_NOTABLE = 0.25  # standard deviations; a cluster's strongest trait is given however weak it is
_LEAST_SHARE_VARIANCE = 0.09  # or one row of a rare level would outweigh every number
_DECISIVE = 0.9  # of all that separates the clusters


@dataclass(frozen=True)
class Contrast:
    """Clusters against the whole. Each array's last axis runs over the features' values."""

    value: Floats
    overall: Floats
    effect: Floats
    level: Floats
    """For a category, the level that `value` is the share of."""
    explained: Floats
    """By value: the share of its variance that lies between the clusters."""
    settles: Floats
    """By value: for a category, the share of rows whose cluster is the commonest one of their level."""

    @classmethod
    def blank(cls, k: int, width: int) -> "Contrast":
        return cls(*np.zeros((4, k, width)), *np.zeros((2, width)))


def find_exemplars(clustering: Clustering, distances: Floats, ids: Column | None) -> list[list[Exemplar]]:
    """`distances` are from each point to its own center."""
    points = nearest_members(clustering.fit.labels, distances, len(clustering.model.ids), _MOST_EACH)
    points[_DESCRIBED_IN_FULL:, 1:] = -1
    rows = clustering.prepared.located.input_rows(points[points >= 0])
    cells: list[Any] = [None] * len(rows) if ids is None else ids.take(rows).cells()
    exemplars = list(map(Exemplar, rows.tolist(), cells))
    ends = np.cumsum((points >= 0).sum(axis=1)).tolist()
    return [exemplars[start:stop] for start, stop in pairwise([0, *ends])]


def find_traits(clustering: Clustering, table: Table, features: Features, run: Run) -> list[list[Trait]]:
    """`features` are the model's, under their names in this table."""
    model, located, k = clustering.model, clustering.prepared.located, len(clustering.model.ids)
    if model.is_precomputed or not k or not len(located.space):
        return [[] for _ in range(k)]
    # Noise is group k, since it counts in the overall figures; dropped rows do not.
    labels = clustering.fit.labels
    groups = located.by_input_row(
        np.where(labels < 0, k, labels) if labels.min() < 0 else labels, table.n_rows, -1
    )
    weights = located.space.weights
    weights = None if weights is None else located.by_input_row(weights, table.n_rows, 0.0)
    contrast = Contrast.blank(k, len(features.names))

    blocks = list(_blocks(table, features))

    def measure(start: int, stop: int) -> None:
        for part, values, has_blanks in blocks[start:stop]:
            if part.start in features.categories:
                _contrast_levels(contrast, part.start, values[:, 0], groups, weights)
            else:
                _contrast_numbers(contrast, part, values, has_blanks, groups, weights)

    map_ranges(measure, len(blocks), step_for(len(blocks), table.n_rows))
    if located.space.distance == "haversine":
        _mend_longitudes(contrast, clustering)
    if clustering.prepared.influence is not None and k > 1:
        _warn_of_dominance(contrast, clustering.prepared.influence, features, run)
    return _traits(contrast, features)


def _blocks(table: Table, features: Features) -> Iterator[tuple[slice, Array, bool]]:
    """The values as the table holds them, each with its place and whether it has blanks."""
    if (
        table.matrix is not None
        and features.is_whole_matrix(table)
        and not features.has_blanks(table.profile)
    ):
        yield slice(0, len(features.names)), table.matrix, False
        return
    start = 0
    for feature in features:
        block = feature.numbers(table.column(feature.name)).reshape(table.n_rows, -1)
        yield slice(start, start + feature.width), block, table.profile.column(feature.name).n_missing > 0
        start += feature.width


@np.errstate(all="ignore")  # the squares of a logged column may overflow, and a constant has no spread
def _contrast_numbers(
    contrast: Contrast, part: slice, block: Array, has_blanks: bool, groups: Labels, weights: Floats | None
) -> None:
    k = len(contrast.value)
    if has_blanks:
        groups, block = np.where(np.isnan(block[:, 0]), np.int32(-1), groups), np.nan_to_num(block)
    by_group, totals = means(Space(kernel_ready(block), weights=weights), groups, k + 1)
    shares = totals / totals.sum()
    overall = by_group[shares.argmax()] + shares @ (by_group - by_group[shares.argmax()])
    between = shares @ (by_group - overall) ** 2
    # The means are exact. The spread about them only sets the scale of an effect, so a sample does.
    rows = sample_rows(*block.shape)
    counts = (groups[rows] >= 0) * (1.0 if weights is None else weights[rows])
    variance = between + counts @ (block[rows] - by_group[groups[rows]]) ** 2 / (counts.sum() or 1.0)
    varies = variance > (1e-14 * overall) ** 2
    contrast.value[:, part], contrast.overall[:, part] = by_group[:k], overall
    contrast.effect[:, part] = (by_group[:k] - overall) / np.sqrt(variance) * varies * (totals[:k, None] > 0)
    contrast.explained[part] = np.where(varies, between / variance, 0)


def _contrast_levels(
    contrast: Contrast, position: int, codes: Floats, groups: Labels, weights: Floats | None
) -> None:
    counts = LevelCounts.of(codes, groups, weights)
    if not len(counts.weights):
        return
    total = counts.weights.sum()
    shares = counts.weights / np.bincount(counts.groups, counts.weights)[counts.groups]
    by_level = np.bincount(counts.levels, counts.weights) / total
    overall = by_level[counts.levels]
    best = counts.best(shares - overall)
    best = best[counts.groups[best] < len(contrast.value)]
    cells = counts.groups[best], position
    deviation = np.sqrt(np.maximum(overall * (1 - overall), _LEAST_SHARE_VARIANCE))
    contrast.value[cells], contrast.overall[cells] = shares[best], overall[best]
    contrast.level[cells], contrast.effect[cells] = (
        counts.levels[best],
        ((shares - overall) / deviation)[best],
    )
    if (diversity := 1 - by_level @ by_level) > 0:
        contrast.explained[position] = (counts.weights @ shares / total - by_level @ by_level) / diversity
        if np.count_nonzero(by_level) <= len(codes) / 5:
            swapped = LevelCounts(counts.levels, counts.groups, counts.weights)
            contrast.settles[position] = counts.weights[swapped.best(counts.weights)].sum() / total


def _mend_longitudes(contrast: Contrast, clustering: Clustering) -> None:
    """An arithmetic mean of longitudes is wrong across the date line."""
    space, k = clustering.prepared.located.space, len(contrast.value)
    by_cluster, totals = means(space, clustering.fit.labels, k)
    whole = means(space, np.zeros(len(space), np.int32), 1)[0]
    restore = clustering.model.preparation.geometry.restore
    longitudes = restore(onto_surface(space, np.vstack([by_cluster, whole])))[:, 1]
    sampled = restore(space.points[sample_rows(*space.points.shape)])[:, 1]
    gaps, spread = ((values - longitudes[k] + 180) % 360 - 180 for values in (longitudes[:k], sampled))
    contrast.value[:, 1], contrast.overall[:, 1] = longitudes[:k], longitudes[k]
    contrast.effect[:, 1] = gaps / max(np.sqrt(np.mean(spread**2)), 1e-6) * (totals > 0)


def _warn_of_dominance(contrast: Contrast, influence: Floats, features: Features, run: Run) -> None:
    explained = np.nan_to_num(contrast.explained)
    separation = explained * influence
    if np.count_nonzero(influence) < 2 or not separation.any():
        return
    position = int(separation.argmax())
    if separation[position] < _DECISIVE * separation.sum():
        position = int(contrast.settles.argmax())
        if contrast.settles[position] < 0.99 or np.delete(explained, position).max() >= 0.5:
            return
    is_larger = influence[position] > 10 * np.delete(influence, position).max()
    cure = 'Its values are far larger than theirs: set "preprocess": {"scale": "standard"}.'
    run.warn(
        "dominant_column",
        f"'{features.names[position]}' alone decides the clusters; the other features hardly matter. "
        + (cure if is_larger else "To see what they show, leave it out of the features."),
    )


def _traits(contrast: Contrast, features: Features) -> list[list[Trait]]:
    strength = np.nan_to_num(np.abs(contrast.effect), posinf=0)
    strongest = np.argsort(-strength, axis=1, kind="stable")[:, :_MOST_EACH]
    least = np.where(np.arange(strongest.shape[1]), _NOTABLE, 1e-6)
    is_shown = np.take_along_axis(strength, strongest, axis=1) >= least
    is_shown[_DESCRIBED_IN_FULL:, 1:] = False
    clusters, ranks = np.nonzero(is_shown)
    cells = clusters, strongest[clusters, ranks]
    figures = (contrast.value, contrast.overall, contrast.effect, contrast.level)
    names, is_boolean = features.names, features.mask("boolean").tolist()
    traits: list[list[Trait]] = [[] for _ in range(len(strength))]
    for cluster, position, value, overall, effect, code in zip(
        clusters.tolist(), cells[1].tolist(), *(each[cells].tolist() for each in figures), strict=True
    ):
        level: str | bool | None = None
        if position in features.categories:
            levels = features.categories[position].levels
            level = levels[int(code)] if code < len(levels) else "an unseen level"
        elif is_boolean[position]:
            level = effect > 0
            if not level:
                value, overall, effect = 1 - value, 1 - overall, -effect
        summary = _summary(names[position], level, value, overall)
        traits[cluster].append(Trait(names[position], value, overall, effect, summary, level))
    return traits


def _summary(name: str, level: str | bool | None, value: float, overall: float) -> str:
    if level is None:
        side = "high" if value > overall else "low"
        return f"{name} is {side}: {_rounded(value)} against {_rounded(overall)} overall"
    shown = str(level).lower() if isinstance(level, bool) else level
    return f"{name} is {shown} in {value:.0%} of rows, against {overall:.0%} overall"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
