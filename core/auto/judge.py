"""Which candidate the evidence favours. The first rule that applies decides.

1. The mixture with the lowest BIC, if its clusters are bell-shaped, barely overlap, and keep the gaps.
2. The clustering that gaps support best.
3. If k is open, that mixture even so, unless its clusters are flat tiles; failing that, no clusters.
4. If k is fixed, one with a near-perfect silhouette, or else the one that the others agree with most.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.arrays import Labels
from core.auto.sample import FEWEST_ROWS
from core.auto.search import Trial
from core.auto.separation import Gaps, can_spread_ties
from core.distances.space import Space
from core.labels import cluster_count, group_rows
from core.metrics.external import adjusted_rand
from core.run import Run
from core.selection.curves import best_by_metric

# Kurtosis is 3 for a Gaussian, and 1.8 for a slice of something uniform.
_BELL, _FLAT = 2.55, 2.2
_LITTLE_OVERLAP = 0.06
_FIRM_SHARE = 0.25  # of the most information that k clusters can hold
_WEAK_SILHOUETTE, _PLAIN_SILHOUETTE = 0.25, 0.9


class Decision(NamedTuple):
    winner: Trial | None
    """None if the data shows no clusters."""
    by: str
    reason: str


class Judge:
    def __init__(self, sample: Space, run: Run) -> None:
        self._sample, self._run = sample, run
        self._scores: dict[bytes, float] = {}

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps(self._sample, self._run)

    def score(self, trial: Trial) -> float:
        key = trial.labels.tobytes()
        if key not in self._scores:
            self._scores[key] = self._gaps.score(trial.labels) if trial.k > 1 else 0.0
        return self._scores[key]

    def decide(self, trials: list[Trial], must_split: bool) -> Decision:
        splits = [trial for trial in trials if trial.k > 1]
        if not splits:
            best = max(trials, key=lambda trial: trial.k) if must_split else None
            return Decision(best, "separation", "is all that there is to choose")
        sample = self._sample
        if (len(sample) if can_spread_ties(sample) else sample.distinct_rows(FEWEST_ROWS)) < FEWEST_ROWS:
            return self._by_silhouette(splits, -np.inf if must_split else _WEAK_SILHOUETTE)
        parted = self._best_parted(splits)
        is_firm = self.score(parted) > must_split * _FIRM_SHARE * np.log(parted.k)
        mixture = min((t for t in trials if t.fit_rank), key=lambda t: t.fit_rank or (), default=None)
        kurtosis = self._kurtosis(mixture.labels) if mixture and mixture.k > 1 else 0.0
        is_distinct = mixture and kurtosis > _BELL and self._gaps.overlap(mixture.labels) < _LITTLE_OVERLAP
        if mixture and is_distinct and (not is_firm or _refines(mixture.labels, parted.labels)):
            return Decision(mixture, "bic", "has the lowest BIC, and its clusters are distinct bells")
        if is_firm:
            return Decision(parted, "separation", "is the one that gaps in the data support best")
        if must_split:
            if (plain := self._by_silhouette(splits, _PLAIN_SILHOUETTE)).winner:
                return plain
            return Decision(self._most_agreed(splits), "agreement", "agrees most with the other methods")
        if mixture is None:
            return self._by_silhouette(splits, _WEAK_SILHOUETTE)
        if kurtosis > _FLAT:
            return Decision(mixture, "bic", "has the lowest BIC, and no gap sets large clusters apart")
        return Decision(None, "separation", "stands, since no gap and no mixture supports more clusters")

    def _best_parted(self, splits: list[Trial]) -> Trial:
        """Among those that score about alike, the cleanest boundaries win."""
        leaders = sorted(splits, key=self.score, reverse=True)[:12]
        return max(leaders, key=lambda t: self.score(t) - 0.3 * t.k * self._gaps.overlap(t.labels))

    def _most_agreed(self, splits: list[Trial]) -> Trial:
        def standing(trial: Trial) -> float:
            agreement = np.mean([agreement_of(trial.labels, other.labels) for other in splits])
            return float(agreement - 2 * self._gaps.overlap(trial.labels))

        return max(sorted(splits, key=self.score, reverse=True)[:40], key=standing)

    def _by_silhouette(self, splits: list[Trial], least: float) -> Decision:
        whole = [trial for trial in splits if trial.labels.min() >= 0] or splits
        verdict = best_by_metric("silhouette", self._sample, [trial.labels for trial in whole], self._run)
        if verdict.scores[verdict.winner] < least:
            return Decision(None, "silhouette", "stands, since every silhouette is weak")
        return Decision(whole[verdict.winner], "silhouette", verdict.reason)

    def _kurtosis(self, labels: Labels) -> float:
        """Along each cluster's longest axis, averaged by size. Outliers count only so far."""
        rows, starts = group_rows(labels, cluster_count(labels))
        values = []
        for members in np.split(rows, starts[1:-1]):
            points = self._sample.points[members[:1000]].astype(np.float64)
            centred = points - points.mean(axis=0)
            along = np.linalg.svd(centred, full_matrices=False)[0][:, 0]
            values.append(min(len(along) * np.sum(along**4), 4.0))
        return float(np.average(values, weights=np.diff(starts)))


def agreement_of(first: Labels, second: Labels) -> float:
    return adjusted_rand(first + 1, second + 1)


def _entropy(labels: Labels) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-shares @ np.log(shares))


def _refines(fine: Labels, coarse: Labels) -> bool:
    """Whether `fine` keeps most of what `coarse` tells apart."""
    fine, coarse = fine[coarse >= 0], coarse[coarse >= 0]
    return _entropy(fine * cluster_count(coarse) + coarse) - _entropy(fine) < 0.25 * _entropy(coarse)
