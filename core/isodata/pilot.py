"""Default thresholds, from a pilot clustering."""

import numpy as np

from core.algorithms.kmeans import KMeans
from core.arrays import Floats, Labels
from core.distances.blocks import pairwise
from core.distances.space import Space
from core.isodata.clusters import Clusters
from core.labels import cluster_count
from core.metrics.ranking import rank_scores
from core.metrics.sampling import sample_of_all
from core.run import Run

_ROWS = 3000
_CLEAR_GAIN = 0.02  # in silhouette: what another count must gain over k
_GOOD_SILHOUETTE = 0.62  # above what slicing up one cluster can reach
_MANY_CLUSTERS = 100  # from here on, few counts are tried


class Pilot:
    """k-means on a sample, with k clusters unless another count has a clearly better silhouette."""

    def __init__(self, space: Space, largest_k: int, run: Run) -> None:
        self._sample, self._run = sample_of_all(space, max(_ROWS, 20 * largest_k), run).space, run.quiet()
        self._labelings: dict[int, Labels] = {}
        self._scores: dict[int, float] = {}

    def thresholds(self, k: int) -> dict[str, float]:
        """They leave the pilot's clusters alone, but split unions of them and merge parts of them."""
        labels = self._labels(k)
        clusters = Clusters.of(self._sample, labels, cluster_count(labels))
        gaps = pairwise(Space(clusters.centers))
        return {
            "min_size": max(int(min(clusters.sizes.min() / 2, clusters.sizes.mean() / 10)), 1),
            "max_std": 1.2 * float(clusters.deviations.max()),
            "min_distance": 0.75 * float(gaps[gaps > 0].min()) if gaps.any() else 0.0,
        }

    def _labels(self, k: int) -> Labels:
        most = self._sample.distinct_rows(2 * k if k > 1 else 1)
        if most <= k:
            return KMeans(k=most).fit(self._sample, self._run).labels
        self._try(np.append(np.geomspace(max(most // 12, 1), most, 12 if k < _MANY_CLUSTERS else 5), k))
        if k < _MANY_CLUSTERS:
            rough = self._best_count(k)
            self._try(np.linspace(max(rough / 1.25, 1), min(rough * 1.25, most), 12))
        return self._labelings[self._best_count(k)]

    def _try(self, counts: Floats) -> None:
        if new := sorted({round(count) for count in counts.tolist()} - set(self._scores)):
            found = [fit.labels for fit in KMeans(tol=1e-4).sweep(self._sample, self._run, new)]
            scores = rank_scores(self._sample, found, "silhouette", self._run, _ROWS).scores
            self._labelings.update(zip(new, found, strict=True))
            self._scores.update(zip(new, np.nan_to_num(scores, nan=-1.0), strict=True))

    def _best_count(self, k: int) -> int:
        """From k / 2 to 2k, and on down while each step gains: far coarser groups were not asked for."""
        merits = {
            n: score + _CLEAR_GAIN * (n == k) for n, score in sorted(self._scores.items()) if n <= 2 * k
        }
        near = max((count for count in merits if 2 * count >= k), key=merits.__getitem__)
        for count in reversed([count for count in merits if 2 * count < k]):
            if merits[count] < merits[near]:
                break
            near = count
        overall = max(merits, key=merits.__getitem__)
        return overall if merits[near] < min(_GOOD_SILHOUETTE, merits[overall] - 5 * _CLEAR_GAIN) else near
