"""All the figures that a job reports about its clustering."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from core.arrays import Array, Floats, Indices, Labels, Points
from core.centers import distances_to_centers
from core.distances.blocks import Targets, pairwise
from core.distances.space import Space
from core.distances.tiles import SQUARED, expanded
from core.labels import cluster_count
from core.metrics.external import MOST_CELLS_SHOWN, Contingency, Truth
from core.metrics.internal import Internal
from core.metrics.moments import Tally
from core.metrics.names import ABOUT_MEANS, EXTERNAL, FROM_PAIRS, MetricName, Undefined
from core.metrics.pairs import MOST_CLUSTERS_BETWEEN, PairPass
from core.neighbours.index import Index
from core.neighbours.nearest import nearest
from core.run import Run
from core.schema import Output
from core.threads import map_ranges

_MOST_CENTERS_SCANNED = 1000
_WHY_INFINITE = {
    "calinski_harabasz": "Infinitely good: no cluster has any spread.",
    "dunn": "Infinitely good: no cluster has any spread.",
    "davies_bouldin": "Infinitely bad: two clusters have the same mean.",
}


class ClusterMetrics(Output):
    """One cluster's figures, in the space that was clustered. Null where not asked for, or undefined."""

    id: int
    size: int
    """Its number of rows, whatever they weigh."""
    radius: float | None = None
    """The root mean square distance from its rows to its center."""
    sse: float | None = None
    silhouette: float | None = None
    nearest: int | None = None
    """The id of the other cluster whose center is closest."""
    nearest_distance: float | None = None
    """The distance between the two centers."""
    mean_distance: float | None = None
    """Between two of its rows. With the metric `cohesion`, like the next two."""
    diameter: float | None = None
    separation: float | None = None
    """The least distance from one of its rows to a row of another cluster."""


@dataclass
class Evaluation:
    metrics: dict[str, float | None] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    clusters: list[ClusterMetrics] = field(default_factory=list)
    silhouettes: Floats | None = None
    """By row of the space; NaN for noise, and outside the sample."""
    artifacts: dict[str, Any] = field(default_factory=dict)

    def note(self, name: str, text: str) -> None:
        self.notes[name] = f"{self.notes[name]} {text}" if name in self.notes else text

    def record(self, name: str, compute: Callable[[], float]) -> None:
        self.metrics[name] = None
        try:
            value = compute()
        except Undefined as reason:
            self.note(name, f"Undefined: {reason}.")
            return
        except (ArithmeticError, np.linalg.LinAlgError):
            value = math.nan
        if math.isfinite(value):
            self.metrics[name] = value
        else:
            overflow = "Undefined: the values are too large or too small to compute it."
            self.note(name, _WHY_INFINITE.get(name, overflow) if math.isinf(value) else overflow)


def evaluate(
    space: Space,
    labels: Labels,
    names: Sequence[MetricName],
    run: Run,
    *,
    sample: int | None,
    centers: Points | None = None,
    distances: Floats | None = None,
    ids: Sequence[int] | None = None,
    truth: Truth | None = None,
) -> Evaluation:
    """`labels` are positions in `ids` and `centers`; `distances` are from each row to its own center."""
    if ids is None:
        ids = range(cluster_count(labels) if centers is None else len(centers))
    k, evaluation = len(ids), Evaluation()
    internal = Internal(space, labels, k, names, run, sample)
    with np.errstate(all="ignore"):
        for name in names:
            if name not in EXTERNAL:
                evaluation.record(name, partial(internal.value, name))
                _annotate(evaluation, internal, name)
        figures = _center_figures(space, labels, ids, centers, distances)
        if internal.has_clusters and space.has_coordinates and set(names) - set(EXTERNAL):
            figures["sse"] = _finite(internal.moments.cluster_sse)
        if internal.has_clusters and set(names) & set(FROM_PAIRS):
            figures |= _pair_figures(evaluation, internal, ids, centers)
    rows = zip(*figures.values(), strict=True)
    evaluation.clusters = [ClusterMetrics(**dict(zip(figures, row, strict=True))) for row in rows]
    if truth is not None:
        _compare(evaluation, truth, [name for name in names if name in EXTERNAL])
    return evaluation


def _annotate(evaluation: Evaluation, internal: Internal, name: MetricName) -> None:
    if (value := evaluation.metrics[name]) is None:
        return
    if name == "silhouette":
        evaluation.note(name, _verdict(value))
    if name == "dbcv" and internal.sample.population < len(internal.space):
        evaluation.note(name, "Noise rows score 0 in it.")
    if name in ABOUT_MEANS:
        if internal.space.measure.code != SQUARED:
            evaluation.note(
                name, f"Euclidean by definition, though the distance is {internal.space.distance}."
            )
    elif not (sample := internal.sample).is_whole:
        bound = ", so the exact value may be lower" if name in ("dunn", "margin") else ""
        evaluation.note(
            name,
            f"An estimate from a sample of {len(sample.rows):,} of the {sample.population:,} clustered rows, "
            f"stratified by cluster{bound}. Set metrics_sample to null for the exact value.",
        )


def _verdict(silhouette: float) -> str:
    if silhouette > 0.5:
        return "Over 0.5: a reasonable structure."
    return "Over 0.25: a weak structure." if silhouette > 0.25 else "0.25 or less: an unreliable structure."


def _finite(values: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _center_figures(
    space: Space, labels: Labels, ids: Sequence[int], centers: Points | None, distances: Floats | None
) -> dict[str, Sequence[Any]]:
    if centers is None or not len(ids):
        return {"id": ids, "size": Tally.of(space, labels, len(ids)).sizes.astype(int).tolist()}
    if distances is None:
        distances = distances_to_centers(space, labels, centers)
    tally = Tally.of(space, labels, len(ids), distances)
    positions, gaps = _nearest_centers(space.with_points(centers))
    nearest_distances = _finite(gaps)
    return {
        "id": ids,
        "size": tally.sizes.astype(int).tolist(),
        "radius": _finite(np.sqrt(tally.squares / tally.weights)),
        "nearest": [
            None if gap is None else ids[position]
            for position, gap in zip(positions.tolist(), nearest_distances, strict=True)
        ],
        "nearest_distance": nearest_distances,
    }


def _nearest_centers(centers: Space) -> tuple[Indices, Floats]:
    if len(centers) > _MOST_CENTERS_SCANNED and np.isfinite(centers.points).all():
        found, gaps = nearest(Index(centers.as_float64()), 1, Run())
        return found[:, 0].astype(np.int64), gaps[:, 0]
    k, targets = len(centers), Targets(centers)
    positions, reduced = np.empty(k, np.int64), np.empty(k)

    def search(start: int, stop: int) -> None:
        block = np.fmin(targets.reduced(centers.points[start:stop]), np.inf)
        block.reshape(-1)[start :: k + 1] = np.inf
        positions[start:stop], reduced[start:stop] = block.argmin(axis=1), block.min(axis=1)

    map_ranges(search, k, 128)
    return positions, expanded(centers.measure, reduced)


def _pair_figures(
    evaluation: Evaluation, internal: Internal, ids: Sequence[int], centers: Points | None
) -> dict[str, Sequence[Any]]:
    pairs, sample = internal.pairs, internal.sample
    filled = internal.labels[sample.rows[sample.starts[:-1]]]
    figures = {}
    if evaluation.metrics.get("silhouette") is not None:
        evaluation.silhouettes = np.full(len(internal.space), np.nan)
        evaluation.silhouettes[sample.rows] = pairs.row_silhouettes
        figures["silhouette"] = pairs.cluster_silhouettes()
    if "cohesion" in internal.names:
        figures |= {
            "mean_distance": pairs.mean_distances(),
            "diameter": pairs.diameters,
            "separation": pairs.separations,
        }
        filled_centers = None if centers is None else internal.space.with_points(centers[filled])
        _add_between(evaluation, pairs, [ids[position] for position in filled], filled_centers)
    spread = np.full((len(figures), len(ids)), np.nan)
    spread[:, filled] = np.reshape(list(figures.values()), (len(figures), len(filled)))
    return dict(zip(figures, map(_finite, spread), strict=True))


def _add_between(evaluation: Evaluation, pairs: PairPass, ids: list[int], centers: Space | None) -> None:
    if pairs.between is None:
        evaluation.note("cohesion", f"No between_clusters: there are over {MOST_CLUSTERS_BETWEEN} clusters.")
        return
    firsts, seconds = np.triu_indices(len(ids), 1)
    center_gaps = np.full(len(firsts), np.nan) if centers is None else pairwise(centers)[firsts, seconds]
    figures = map(_finite, (*pairs.between[:, firsts, seconds], center_gaps))
    evaluation.artifacts["between_clusters"] = [
        {"clusters": [ids[a], ids[b]], "least": least, "greatest": greatest, "mean": mean, "center": center}
        for a, b, least, greatest, mean, center in zip(firsts, seconds, *figures, strict=True)
    ]


def _compare(evaluation: Evaluation, truth: Truth, names: list[MetricName]) -> None:
    contingency = Contingency(truth.classes, truth.labels, truth.weights)
    for name in names:
        evaluation.record(name, getattr(contingency, name))
    if (table := contingency.table(MOST_CELLS_SHOWN)) is None:
        evaluation.note("contingency", f"Left out: it would have over {MOST_CELLS_SHOWN:,} cells.")
        return
    classes, clusters, counts = table
    evaluation.artifacts["contingency"] = {
        "truth": [truth.names[position] for position in classes],
        "clusters": clusters,
        "counts": counts.astype(np.int64) if truth.weights is None else counts,
    }
