"""`auto` without a list of candidates: search on a sample, then fit the winner to every row."""

from dataclasses import replace

import numpy as np

from core import selection
from core.algorithms.base import Fit, Frame, InternalMetric, KRange, Selection, Shape
from core.arrays import Indices
from core.auto.judge import Decision, Judge, agreement_of
from core.auto.sample import draw
from core.auto.search import Trial, center_based, second_opinions, usable, wide_search
from core.distances.space import Space
from core.metrics.names import LOWER_IS_BETTER
from core.run import Run
from core.selection.choose_k import scored
from core.selection.curves import best_by_metric

MOST_CLUSTERS = 60
_SAME = 0.95  # adjusted Rand index from which two clusterings are as good as one
_REPRODUCED = 0.8
_MOST_REFITS = 3


def choose(k: int | KRange | None, by: InternalMetric | None, space: Space, run: Run, frame: Frame) -> Fit:
    shape = Shape.of(space)
    least = k.min if isinstance(k, KRange) else k or 1
    rows, sample = draw(space, least, run)
    most = (k.max if isinstance(k, KRange) else k) or max(
        min(int(len(rows) ** 0.5) + 2, MOST_CLUSTERS), least
    )
    if sample.distinct_rows(least + 1) <= least:  # rare rows decide, and a sample may lack them
        return _plain(space, range(least, space.distinct_rows(most) + 1), by, run, frame)
    ks = range(least, sample.distinct_rows(most) + 1)
    growth = float(space.row_weights.sum() / len(sample))
    trials, judge = wide_search(sample, shape, growth, ks, run.part(0, 0.5)), Judge(sample, run.quiet())
    if by not in (None, "dbcv"):  # the others ignore noise, so casting out the hard rows would win
        trials = [trial for trial in trials if trial.labels.min() >= 0]

    def decide() -> tuple[Decision, list[float]]:
        if by is None:
            return judge.decide(trials, must_split=k is not None and least > 1), [*map(judge.score, trials)]
        verdict = best_by_metric(by, sample, [trial.labels for trial in trials], run.quiet())
        return Decision(trials[verdict.winner], by, verdict.reason), verdict.scores.tolist()

    decision, scores = decide()
    run.progress(0.6)
    if decision.winner and decision.winner.k > 1:
        trials += second_opinions(sample, shape, decision.winner.k, run)
        decision, scores = decide()
    if decision.winner is None:
        run.warn("no_structure", "The data shows no cluster structure. To divide it regardless, give k.")
    elif least < decision.winner.k == most < space.distinct_rows(most + 1):
        run.warn("k_at_edge", f"The best k, {most}, is the largest tried: raise k's max to look further.")
    winner, fit = _refit(decision.winner or trials[0], trials, space, rows, run.part(0.7, 1), frame)
    return replace(fit, selection=_report(decision, trials, scores, winner, fit, len(rows), by, shape))


def _plain(space: Space, ks: range, by: InternalMetric | None, run: Run, frame: Frame) -> Fit:
    method, k = center_based(Shape.of(space)), ks[0]
    if len(ks) > 1:
        return selection.fit(method.having(k=KRange(min=max(k, 2), max=ks[-1], by=by)), space, run, frame)
    fit = selection.fit(method.having(k=k), space, run, frame)
    only = [scored(fit.algorithm.as_spec(), np.nan, k)]
    reason = "The rows are too much alike to compare methods on."
    return replace(fit, selection=Selection(by="separation", candidates=only, chosen=0, reason=reason))


def _refit(
    best: Trial, trials: list[Trial], space: Space, rows: Indices, run: Run, frame: Frame
) -> tuple[Trial, Fit]:
    """A cold fit to every row. Unless it bears out the sample's clustering, the next most alike is tried."""
    shape = Shape.of(space)
    able = [trial for trial in trials if trial.k == best.k and usable(trial.algorithm, shape)] or trials[:1]

    def preference(trial: Trial) -> tuple[float, float]:
        likeness = agreement_of(trial.labels, best.labels)
        if len(rows) < len(space):  # the quickest of those that are as good
            return -min(likeness, _SAME), trial.algorithm.seconds(shape)
        return -likeness, trial is not best

    attempts = []
    for trial in sorted(able, key=preference)[:_MOST_REFITS]:
        own_run = replace(run, warnings=[])
        fit = selection.fit(trial.algorithm, space, own_run, frame)
        attempts.append((agreement_of(fit.labels[rows], best.labels), trial, fit, own_run.warnings))
        if attempts[-1][0] >= _REPRODUCED:
            break
    _, trial, fit, warnings = max(attempts, key=lambda attempt: attempt[0])
    run.warnings.extend(warnings)
    return trial, fit


def _report(
    decision: Decision,
    trials: list[Trial],
    scores: list[float],
    winner: Trial,
    fit: Fit,
    n_sampled: int,
    by: InternalMetric | None,
    shape: Shape,
) -> Selection:
    """The winner first, then each other method's best."""
    sign = -1 if by in LOWER_IS_BETTER else 1
    shown = {"": next(position for position, trial in enumerate(trials) if trial is winner)}
    for position in np.argsort(-sign * np.array(scores), kind="stable").tolist():
        trial = trials[position]
        if trial.k > 1 and _method(trial) != _method(winner) and usable(trial.algorithm, shape):
            shown.setdefault(_method(trial), position)
    candidates = [scored(trials[at].algorithm.as_spec(), scores[at], trials[at].k) for at in shown.values()]
    candidates[0].algorithm = fit.algorithm.as_spec()
    subject = f"The {_method(winner)} fit, with {winner.k} clusters," if winner.k > 1 else "One cluster"
    on_sample = f" It was chosen on {n_sampled} rows, then fitted to all." if n_sampled < shape.n_rows else ""
    reason = f"{subject} {decision.reason}.{on_sample}"
    if not by:
        reason += " Scores measure separation, and higher is better."
    return Selection(by=decision.by, candidates=candidates, chosen=0, reason=reason)


def _method(trial: Trial) -> str:
    spec = dict(trial.algorithm)
    return " ".join(filter(None, [spec.get("linkage") or spec.get("covariance"), spec["name"]]))
