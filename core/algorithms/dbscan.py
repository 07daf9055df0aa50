"""DBSCAN: clusters are the linked dense rows, and those near them."""

from typing import Literal

import numpy as np

from core.algorithms.base import IDENTITY, About, Algorithm, Count, Fit, Frame, Length, Shape
from core.arrays import Floats, Indices, Labels, Mask
from core.density.common import index_memory, require_rows, search_seconds, total_weight, warn_if_all_noise
from core.density.connected import connected_cores
from core.distances.space import Space
from core.distances.tiles import expanded
from core.labels import NOISE, canonical
from core.neighbours.eligible import Covering, nearest_above
from core.neighbours.index import Index
from core.neighbours.nearest import WEIGHT_ROUNDING, core_distances
from core.neighbours.radius import radius_including, weight_within
from core.run import Run

_KNEE_SHARE = 0.99 - 1e-12


class Dbscan(Algorithm):
    """Clusters of any shape, at one density. Rows in sparse places are noise."""

    about = About(
        use_when="You know how near counts as near (metres on a map, say), and want outliers left out.",
        cost="About n log n time with few features, n^2 with many. Memory linear in n, whatever eps is.",
        paper="Ester, Kriegel, Sander and Xu, A density-based algorithm for discovering clusters, KDD 1996",
        weights=True,
        lengths=("eps",),
        examples=({}, {"eps": 0.4, "min_samples": 4}),
    )

    name: Literal["dbscan"] = "dbscan"
    eps: Length | None = None
    """The radius of a neighbourhood, inclusive. Omitted: the knee of the k-distance curve."""
    min_samples: Count = 5
    """A core row has at least so many rows within `eps`, itself counted."""

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.eps is None and not shape.weighted:
            require_rows(shape.n_rows, self.min_samples, "min_samples")

    def memory(self, shape: Shape) -> float:
        return index_memory(shape, 80)

    def seconds(self, shape: Shape) -> float:
        return search_seconds(shape, self.min_samples if self.eps is None else 1)

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        index, eps, artifacts = Index(space), self.eps, {}
        if eps is None:
            require_rows(total_weight(space), self.min_samples, "min_samples")
            distances = expanded(space.measure, core_distances(index, self.min_samples, run.part(0, 0.5))[0])
            by_row = index.by_row(distances)
            eps, artifacts["k_distance"] = _knee(by_row, space.weights), np.sort(by_row)
            is_core, may_border = distances <= eps, distances > eps
        else:
            is_core, may_border = self._roles(index, eps, run.part(0, 0.5))
        labels = connected_cores(index, is_core, radius_including(index, eps), run.part(0.5, 0.9))
        _attach_borders(index, is_core, np.flatnonzero(may_border[: len(index)]), eps, labels, run)
        warn_if_all_noise(labels, run, "Raise eps (or leave it out, to have it chosen) or lower min_samples.")
        is_core = index.by_row(is_core)
        return Fit(
            self.having(eps=eps),
            canonical(index.by_row(labels))[0],
            artifacts=artifacts,
            is_core=is_core,
            rule="core",
            model={"reach": np.array([eps]), "claims": is_core},
        )

    def _roles(self, index: Index, eps: float, run: Run) -> tuple[Mask, Mask]:
        """By position: which rows are core, and which others are not known to be alone."""
        enough = self.min_samples * WEIGHT_ROUNDING
        totals = weight_within(index, radius_including(index, eps), run, enough)
        is_core = totals >= enough
        is_core[len(index) :] = False
        return is_core, ~is_core & (totals > 1) if index.space.weights is None else ~is_core


def _attach_borders(
    index: Index, is_core: Mask, others: Indices, eps: float, labels: Labels, run: Run
) -> None:
    """Give each of the other positions the label of its nearest core row within `eps`."""
    core_count, run = np.count_nonzero(is_core), run.part(0.9, 1)
    if not core_count or not len(others):
        return
    if core_count < 2 * len(others):
        # Worth an index of their own, in which no time goes on rows that are not core.
        cores = np.flatnonzero(is_core)
        targets, queries = (index.space.take(index.rows[positions]) for positions in (cores, others))
        found = Covering(Index(targets), np.full(core_count, eps)).nearest(queries, run)[0]
        labels[others] = np.where(found < 0, NOISE, labels[cores[found]])
    else:
        found = nearest_above(index, is_core.astype(np.float64), others, radius_including(index, eps), run)[0]
        labels[others] = np.where(found < 0, NOISE, labels[found])


def _knee(distances: Floats, weights: Floats | None = None) -> float:
    """Where the rising curve of these distances lies farthest below the line between its ends."""
    if weights is None:
        curve, shares = np.sort(distances), np.arange(1, len(distances) + 1) / len(distances)
    else:
        order = distances.argsort()
        curve, shares = distances[order], weights[order].cumsum() / weights.sum()
    if curve[-1] == 0:
        return 1e-12  # every row has enough copies to be core, and eps must be positive
    # The line ends short of the last rows, or one wild outlier would move the knee out to the others.
    top = int(np.searchsorted(shares, _KNEE_SHARE))
    chosen = curve[np.argmax((curve[0] + shares * (curve[top] - curve[0]) - curve)[: top + 1])]
    # Between two values, so that no row's role hangs on a rounding.
    above = np.searchsorted(curve, chosen * (1 + 1e-9), "right")
    return float(min(chosen * 1.001 or np.inf, (chosen + curve[above]) / 2 if above < len(curve) else np.inf))
