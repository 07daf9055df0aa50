"""Choose the algorithm too, among Covey's own candidates or the caller's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from pydantic import Field

from core import selection
from core.algorithms.base import (
    IDENTITY,
    About,
    Algorithm,
    Candidate,
    Fit,
    Frame,
    InternalMetric,
    KRange,
    Selection,
    Shape,
    TakesK,
)
from core.algorithms.registry import ALGORITHMS
from core.arrays import Packed
from core.auto import own_choice
from core.auto.judge import Judge
from core.auto.sample import SAMPLE_ROWS, draw
from core.auto.search import Trial, center_based
from core.distances.space import Space
from core.errors import CoveyError
from core.labels import canonical, cluster_count
from core.run import Run
from core.selection.choose_k import check_metric, scored
from core.selection.curves import best_by_metric

if TYPE_CHECKING:
    Contender: TypeAlias = Algorithm
else:
    Contender = Annotated[reduce(or_, ALGORITHMS), Field(discriminator="name")]

_WORTH_SPREADING_SECONDS = 2
_DIED = "Its process kept dying, most likely for lack of memory."


def _lacks_k(algorithm: Algorithm) -> bool:
    """A cut, a threshold or given starting centers settle it as well as a number does."""
    spec = algorithm.as_spec()
    is_settled = spec.keys() & {"k", "height", "min_delta"} or not isinstance(spec.get("init", ""), str)
    return isinstance(algorithm, TakesK) and not is_settled


class Auto(selection.Comparison):
    """Tries several kinds of algorithm, and keeps the clustering that the evidence favours."""

    about = About(
        use_when="You do not know which algorithm suits the data, or how many clusters it has.",
        cost="A search on at most 10,000 rows, then one fit of the winner to all.",
        paper="Schwarz, Estimating the dimension of a model (1978); the gap test is Covey's own",
        weights=True,
        float32=True,
    )

    name: Literal["auto"] = "auto"
    candidates: Annotated[list[Contender], Field(min_length=1, max_length=50)] | None = None
    """The algorithms to compare. Those that take a k and lack one get this `k`. Omitted: Covey's own."""
    by: InternalMetric | None = None
    """The index to compare by. Omitted: gaps, likelihood and agreement, which favour no shape."""

    def _contenders(self) -> list[Algorithm]:
        return [each.having(k=self.k) if _lacks_k(each) else each for each in self.candidates or []]

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.by:
            check_metric(self, self.by, shape, "by")
        if isinstance(self.k, KRange) and not self.candidates:
            if self.k.by or self.k.min_improvement:
                self.refuse("auto compares whole clusterings: put by beside k, not inside it.", "k")
            selection.check(center_based(shape).having(k=self.k), shape)
        if self.candidates and self._contenders() == self.candidates:
            self.refuse_unused({"k": "every candidate has its own, or takes none"})
        for position, contender in enumerate(self._contenders()):
            try:
                if contender.takes_similarities():
                    contender.refuse("Candidates are compared on distances: run this one as its own job.")
                selection.check(contender, shape)
            except CoveyError as fault:
                within = (fault.pointer or "").removeprefix("/algorithm")
                fault.pointer = f"/algorithm/candidates/{position}{within}"
                raise

    def memory(self, shape: Shape) -> float:
        judging = 20_000 * min(shape.n_rows, SAMPLE_ROWS)
        if self.candidates:
            labels = 4 * shape.n_rows * len(self.candidates)
            return max(selection.memory(each, shape) for each in self._contenders()) + labels + judging
        return shape.n_rows * (5 * 8 * shape.n_features + 400) + 32 * self.largest_k**2 + judging

    def seconds(self, shape: Shape) -> float:
        if self.candidates:
            return sum(selection.seconds(each, shape) for each in self._contenders())
        searched = min(shape.n_rows, SAMPLE_ROWS)
        return 3e-4 * searched + 3 * center_based(shape).having(k=self.k).seconds(shape)

    def parts(self, shape: Shape) -> int:
        count = len(self.candidates or [])
        return count if count > 1 and self.seconds(shape) > _WORTH_SPREADING_SECONDS else 0

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        if not self.candidates:
            return own_choice.choose(self.k, self.by, space, run, frame)
        share = 0.7 / len(self.candidates)
        parts = [
            self.try_part(space, run.part(index * share, (index + 1) * share), frame, index)
            for index in range(len(self.candidates))
        ]
        return self.fit_from(parts, space, run.part(0.7, 1), frame)

    def try_part(self, space: Space, run: Run, frame: Frame, index: int) -> Packed:
        contender = self._contenders()[index]
        try:
            fit = selection.fit(contender, space, replace(run, warnings=[]), frame)
        except CoveyError as fault:
            return Packed({"fault": fault.detail}, {})
        meta = {"spec": fit.algorithm.as_spec(), "fit_rank": Trial.of(contender, fit).fit_rank}
        return Packed(meta, {"labels": fit.labels})

    def fit_from(self, parts: Sequence[Packed | None], space: Space, run: Run, frame: Frame) -> Fit:
        contenders = self._contenders()
        done = {position: part for position, part in enumerate(parts) if part and "spec" in part.meta}
        report = [
            Candidate(algorithm=each.as_spec(), score=None, note=part.meta.get("fault") if part else _DIED)
            for each, part in zip(contenders, parts, strict=True)
        ]
        if not done:
            raise CoveyError("fit_failed", f"Every candidate failed. The first: {report[0].note}")
        for position in sorted(set(range(len(parts))) - set(done)):
            run.warn("candidate_failed", f"Candidate {position} failed. {report[position].note}")
        best, by, reason, scores = self._compare(list(done.values()), space, run.quiet())
        for (position, part), score in zip(done.items(), scores, strict=True):
            report[position] = scored(part.meta["spec"], score, cluster_count(part.arrays["labels"]))
        chosen = list(done)[best]
        winner = contenders[chosen].model_validate(done[chosen].meta["spec"])
        summary = Selection(by=by, candidates=report, chosen=chosen, reason=f"Candidate {chosen} {reason}.")
        return replace(selection.fit(winner, space, run, frame), selection=summary)

    def _compare(self, parts: list[Packed], space: Space, run: Run) -> tuple[int, str, str, list[float]]:
        """The best one's position, what decided it and why, and each one's score."""
        if self.by:
            verdict = best_by_metric(self.by, space, [part.arrays["labels"] for part in parts], run)
            return verdict.winner, self.by, verdict.reason, verdict.scores.tolist()
        rows, sample = draw(space, 1, run)
        trials = [
            Trial(self, canonical(arrays["labels"][rows])[0], meta["fit_rank"] and tuple(meta["fit_rank"]))
            for meta, arrays in parts
        ]
        judge = Judge(sample, run)
        winner, by, reason = judge.decide(trials, must_split=True)
        return [trial is winner for trial in trials].index(True), by, reason, [*map(judge.score, trials)]
