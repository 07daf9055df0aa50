"""The internal indices of one labeling, sharing the work that they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.arrays import Labels
from core.distances.space import Space
from core.metrics.moments import Moments
from core.metrics.names import ABOUT_MEANS, FROM_EXTREMES, MetricName, Undefined, require_two_clusters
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
        raise Undefined("not yet")
