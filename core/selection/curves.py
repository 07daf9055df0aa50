"""The rules that pick one of several clusterings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.algorithms.base import Fit, InternalMetric, TakesK
from core.arrays import Floats, Labels
from core.distances.space import Space
from core.metrics.ranking import rank_scores
from core.run import Run

METRIC_SAMPLE = 10_000
GAP_REFERENCES = 10
OBJECTIVES = ("objective", "total_deviation")  # the details in which algorithms report their own error
_GAP_REFERENCE_ROWS = 5000


class Verdict(NamedTuple):
    scores: Floats
    winner: int
    reason: str
    """Completes a sentence that begins with the winner."""


def best_by_metric(name: InternalMetric, space: Space, labelings: Sequence[Labels], run: Run) -> Verdict:
    scores, higher_is_better = rank_scores(space, labelings, name, run, METRIC_SAMPLE)
    if np.isnan(scores).all():
        return Verdict(scores, 0, f"is merely the first, since {name} is undefined for every candidate")
    defined = np.flatnonzero(~np.isnan(scores))
    winner = defined[np.argmax(scores[defined] if higher_is_better else -scores[defined])]
    return Verdict(scores, int(winner), f"has the {'highest' if higher_is_better else 'lowest'} {name}")


def mixture_rank(fit: Fit) -> tuple[int, float]:
    """Lower is better. Collapsed components count before BIC: the variance floor sets their likelihood."""
    details = dict(fit.details or {})
    return len(details["collapsed"]), details["bic"]


def lowest_bic(fits: list[Fit]) -> Verdict:
    ranks = [mixture_rank(fit) for fit in fits]
    scores, winner = np.array([bic for _, bic in ranks]), ranks.index(min(ranks))
    among = "" if winner == scores.argmin() else " of the fits with fewest collapsed components"
    return Verdict(scores, winner, f"has the lowest BIC{among}")


def elbow(space: Space, fits: list[Fit], lead_in: int, min_improvement: float | None) -> Verdict:
    """The first `lead_in` fits lie before the range."""
    errors = np.array([_error(space, fit) for fit in fits])
    logs = _log(errors)
    gains = logs[:-1] - logs[1:]  # of going one further
    if min_improvement:
        small = np.append(-np.expm1(-gains[lead_in:]) < min_improvement, True)
        reason = f"is the first where one more cluster would cut the error by less than {min_improvement:.1%}"
        winner = int(small.argmax())
        return Verdict(errors[lead_in:], winner, reason if winner < len(small) - 1 else "ends the range")
    # In logarithms, or the first few steps would dwarf a later, sharper bend.
    bends = gains[:-1] - gains[1:]
    winner = int(bends.argmax()) + 1 if len(bends) and errors[-1] > 0 else int(errors.argmin())
    return Verdict(errors[lead_in:], max(winner - lead_in, 0), "is where the error's curve bends most")


def gap(algorithm: TakesK, space: Space, fits: list[Fit], run: Run) -> Verdict:
    """The gap statistic (Tibshirani, Walther and Hastie, 2001), against a box on the principal axes."""
    ks = [fit.algorithm.as_spec()["k"] for fit in fits]
    centred = space.points - space.points.mean(axis=0, dtype=np.float64)
    axes = np.linalg.svd(centred[:: len(space) // _GAP_REFERENCE_ROWS + 1], full_matrices=False)[2]
    turned = centred @ axes.T
    low, high, rng = turned.min(axis=0), turned.max(axis=0), run.rng(1)
    rows = min(len(space), max(_GAP_REFERENCE_ROWS, 20 * ks[-1]))
    expected = np.empty((GAP_REFERENCES, len(ks)))
    for draw in range(GAP_REFERENCES):
        box = replace(space, points=rng.uniform(low, high, (rows, len(low))) @ axes, weights=None)
        expected[draw] = _log_spread(box, [fit.labels for fit in algorithm.sweep(box, run.quiet(), ks)])
        run.progress((draw + 1) / GAP_REFERENCES)
    gaps = expected.mean(axis=0) - _log_spread(space, [fit.labels for fit in fits])
    gaps[np.array(ks) >= rows] = np.nan  # a cluster for each row leaves no error to compare
    best = int(np.nan_to_num(gaps, nan=-np.inf).argmax())
    # Two, since the widest of many gaps is wide by chance alone.
    tolerance = 2 * expected[:, best].std() * np.sqrt(1 + 1 / GAP_REFERENCES)
    winner = int((gaps >= gaps[best] - tolerance).argmax())
    return Verdict(gaps, winner, "is the smallest within two standard errors of the widest gap")


def _sse(space: Space, labelings: list[Labels]) -> Floats:
    return rank_scores(space, labelings, "sse", Run(), None).scores


def _log_spread(space: Space, labelings: list[Labels]) -> Floats:
    return _log(_sse(space, labelings) / space.row_weights.sum())


def _log(errors: Floats) -> Floats:
    return np.log(np.maximum(errors, max(errors.max() * 1e-15, 1e-300)))


def _error(space: Space, fit: Fit) -> float:
    details = dict(fit.details or {})
    own = [details[name] for name in OBJECTIVES if name in details]
    return float(own[0] if own else _sse(space, [fit.labels])[0])
