"""The internal indices of one labeling, sharing the work that they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.arrays import Labels
from core.distances.space import Space
from core.metrics.dbcv import dbcv
from core.metrics.moments import Moments
from core.metrics.names import ABOUT_MEANS, FROM_EXTREMES, MetricName, Undefined
from core.metrics.pairs import PairPass
from core.metrics.sampling import Sample, draw_sample
from core.run import Run


@dataclass
class Internal:
    """Computes on demand. `names` are all that will be asked for."""

    space: Space
    labels: Labels
    k: int
    names: Sequence[MetricName]
    run: Run
    sample_size: int | None

    def value(self, name: MetricName) -> float:
        """Perhaps infinite. Raises `Undefined`."""
        if not self.has_clusters:
            raise Undefined("every row is noise")
        if name == "dbcv":
            return self._dbcv()
        return float(getattr(self.moments if name in ABOUT_MEANS else self.pairs, name)())

    @cached_property
    def has_clusters(self) -> bool:
        return bool(self.labels.max(initial=-1) >= 0)

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.space, self.labels, self.k)

    @cached_property
    def sample(self) -> Sample:
        return draw_sample(self.space, self.labels, self.k, self.sample_size, self.run)

    @cached_property
    def pairs(self) -> PairPass:
        return PairPass(self.sample, any(name in FROM_EXTREMES for name in self.names), self.run)

    def _dbcv(self) -> float:
        """Noise scores 0 in it, as its authors have it."""
        sizes, weights = np.diff(self.sample.starts), self.space.row_weights
        value = dbcv(self.sample.space, np.arange(len(sizes), dtype=np.int32).repeat(sizes))
        if np.isnan(value):
            raise Undefined("it needs two clusters of two rows or more")
        return float(value * weights[self.labels >= 0].sum() / weights.sum())
