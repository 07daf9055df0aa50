"""Choosing k: fit each in a range, judge the curve, and fit the winner afresh."""

from dataclasses import replace

import numpy as np

from core.algorithms.base import (
    Candidate,
    Criterion,
    Fit,
    Frame,
    InternalMetric,
    KRange,
    Selection,
    Shape,
    TakesK,
)
from core.distances.names import MINKOWSKI_FAMILY, WITHOUT_COORDINATES
from core.distances.space import Space
from core.labels import cluster_count
from core.metrics.names import applies
from core.run import Run
from core.selection import curves
from core.selection.curves import Verdict


def _criterion(algorithm: TakesK, choice: KRange) -> Criterion:
    return choice.by or (
        "elbow" if choice.min_improvement else "bic" if _reports(algorithm, "bic") else "silhouette"
    )


def _reports(algorithm: TakesK, *fields: str) -> bool:
    details = algorithm.about.details
    return details is not None and any(field in details.model_fields for field in fields)


def check_range(algorithm: TakesK, choice: KRange, shape: Shape) -> None:
    def refuse(detail: str) -> None:
        algorithm.refuse(detail, "k")

    by = _criterion(algorithm, choice)
    if choice.min > algorithm.largest_k:
        refuse(f"k's min ({choice.min}) is above its max ({choice.max}): swap them.")
    if choice.min_improvement and by != "elbow":
        refuse('min_improvement goes with "by": "elbow".')
    if by == "bic":
        if not _reports(algorithm, "bic"):
            refuse(f"bic needs a likelihood, which {algorithm.name} lacks: use gmm, or choose by silhouette.")
    elif by == "elbow":
        if shape.distance in WITHOUT_COORDINATES and not _reports(algorithm, *curves.OBJECTIVES):
            refuse(f"elbow has no error to follow under {shape.distance}: use kmedoids, or silhouette.")
    elif by == "gap":
        if shape.distance not in (*MINKOWSKI_FAMILY, "mahalanobis"):
            refuse(f"gap draws points in a box, which {shape.distance} has no use for: choose by silhouette.")
    elif algorithm.takes_similarities():
        refuse(f"{by} needs distances, and this data holds similarities: give k as a number.")
    else:
        check_metric(algorithm, by, shape, "k")


def check_metric(algorithm: TakesK, by: InternalMetric, shape: Shape, parameter: str) -> None:
    if by == "sse":
        algorithm.refuse('sse always falls as k grows: choose k with "by": "elbow" instead.', parameter)
    if not applies(by, shape.distance):
        algorithm.refuse(f"{by} does not apply under {shape.distance}: choose by silhouette.", parameter)


def _count(algorithm: TakesK, choice: KRange, shape: Shape) -> int:
    return max(min(algorithm.largest_k, shape.n_rows) - choice.min + 1, 1)


def range_seconds(algorithm: TakesK, choice: KRange, shape: Shape) -> float:
    shares_work = type(algorithm).sweep is not TakesK.sweep
    fits = 1 + _count(algorithm, choice, shape) / (8 if shares_work else 2)
    scoring = 2e-10 * min(shape.n_rows, curves.METRIC_SAMPLE) ** 2 * (shape.n_features + 20)
    return fits * algorithm.seconds(shape) * (1 + curves.GAP_REFERENCES * (choice.by == "gap")) + scoring


def range_memory(algorithm: TakesK, choice: KRange, shape: Shape) -> float:
    return 12 * _count(algorithm, choice, shape) * shape.n_rows


def choose_k(algorithm: TakesK, choice: KRange, space: Space, run: Run, frame: Frame) -> Fit:
    by = _criterion(algorithm, choice)
    most = space.distinct_rows(algorithm.largest_k)
    ks = range(min(choice.min, most), most + 1)
    # The bend at the first k shows only beside the k before it.
    lead_in = int(by == "elbow" and ks[0] > 1)
    swept = range(ks[0] - lead_in, ks.stop)
    fits = []
    for fit in algorithm.sweep(space, run.part(0, 0.6), swept):
        fits.append(fit)
        run.progress(0.6 * len(fits) / len(swept))
    verdict = _judge(by, algorithm, choice, space, fits, lead_in, run.part(0.6, 0.85))
    chosen = ks[verdict.winner]
    if chosen == algorithm.largest_k < space.distinct_rows(chosen + 1):
        run.warn("k_at_edge", f"The best k, {chosen}, is the largest tried: raise k's max to look further.")
    elif chosen == ks[0] > (1 if by in ("bic", "gap") else 2):
        run.warn("k_at_edge", f"The best k, {chosen}, is the smallest tried: lower k's min to look further.")
    candidates = [
        scored(algorithm.having(k=k).as_spec(), score, cluster_count(fit.labels))
        for k, fit, score in zip(ks, fits[lead_in:], verdict.scores, strict=True)
    ]
    selection = Selection(
        by=by, candidates=candidates, chosen=verdict.winner, reason=f"k = {chosen} {verdict.reason}."
    )
    winner = algorithm.having(k=chosen).refit(fits[lead_in + verdict.winner], space, run.part(0.85, 1), frame)
    return replace(winner, selection=selection)


def _judge(
    by: Criterion, algorithm: TakesK, choice: KRange, space: Space, fits: list[Fit], lead_in: int, run: Run
) -> Verdict:
    if by == "elbow":
        return curves.elbow(space, fits, lead_in, choice.min_improvement)
    if by == "gap":
        return curves.gap(algorithm, space, fits, run)
    if by == "bic":
        return curves.lowest_bic(fits)
    return curves.best_by_metric(by, space, [fit.labels for fit in fits], run)


def scored(algorithm: dict[str, object], score: float, n_clusters: int) -> Candidate:
    note = (
        None if np.isfinite(score) else "The score is " + ("undefined." if np.isnan(score) else "infinite.")
    )
    return Candidate(algorithm=algorithm, score=None if note else score, n_clusters=n_clusters, note=note)
