"""Density peaks: a center is a dense row that is far from any denser one."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Fit, Frame, Length, Shape, TakesK
from core.arrays import Indices
from core.density.common import index_memory, scan_seconds, search_seconds, warn_if_all_noise
from core.density.decision import DecisionGraph, Kernel, decision_graph, follow_to_peaks, in_halo
from core.distances.blocks import pairwise
from core.distances.space import Space
from core.errors import CoveyError
from core.labels import NOISE, canonical
from core.neighbours.index import Index
from core.run import Run
from core.schema import Output

_PAIR_SHARE = 0.02
_SAMPLED_ROWS = 1500


class DensityPeaksDetails(Output):
    peaks: list[int]
    """Each cluster's peak, as a row number."""


class DensityPeaks(TakesK):
    """Each row follows its nearest denser row, up to a peak."""

    about = About(
        use_when="Each cluster has one dense middle, whatever its outline, and clusters may touch.",
        cost="Up to n^2 time, and less with a small dc or the cutoff kernel. Memory linear in n.",
        paper="Rodriguez and Laio, Clustering by fast search and find of density peaks, Science 344, 2014",
        details=DensityPeaksDetails,
        weights=True,
        lengths=("dc", "min_delta"),
        examples=({"k": 3}, {"kernel": "cutoff", "halo": True}),
    )

    name: Literal["density_peaks"] = "density_peaks"
    min_rho: float | None = Field(None, ge=0)
    """With `min_delta`: a peak is at least so dense. Omitted: 0."""
    min_delta: Length | None = None
    """Instead of `k`: a peak is at least so far from any denser row."""
    kernel: Kernel = "gaussian"
    """A row's density is the sum over the others of exp(-(d/dc)^2), or the count of those nearer than dc."""
    dc: Length | None = None
    """The width of the kernel. Omitted: 2% of all pairs of rows lie within it, or more among few rows."""
    halo: bool = False
    """Whether rows that are less dense than their cluster's border become noise."""

    def finds_k(self) -> bool:
        return True

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.k is not None:
            self.refuse_unused(
                dict.fromkeys(("min_rho", "min_delta"), "k already says how many peaks to take")
            )
        if self.min_delta is None:
            self.refuse_unused({"min_rho": "it needs min_delta, or every dense row would be a peak"})
        if shape.n_rows < 2:
            raise CoveyError("too_few_rows", "A density needs at least 2 rows. Add rows.", "/algorithm")

    def memory(self, shape: Shape) -> float:
        return index_memory(shape, 150)

    def seconds(self, shape: Shape) -> float:
        pairs = shape.n_rows * (0.5 if self.kernel == "gaussian" else 0.05)
        return 2 * search_seconds(shape, 1) + scan_seconds(shape, pairs) + 4e-10 * shape.n_rows * pairs

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        index, dc = Index(space), self.dc or _usual_dc(space, run)
        graph = decision_graph(index, self.kernel, dc, run.part(0, 0.9))
        return self._fit_from(index, dc, graph, run.part(0.9, 1), frame)

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        index, dc = Index(space), self.dc or _usual_dc(space, run)
        graph = decision_graph(index, self.kernel, dc, run.quiet())
        for k in ks:
            yield self.having(k=k)._fit_from(index, dc, graph, run.quiet(), IDENTITY)

    def _fit_from(self, index: Index, dc: float, graph: DecisionGraph, run: Run, frame: Frame) -> Fit:
        peaks = self._peaks(graph)
        labels = follow_to_peaks(graph, peaks) if len(peaks) else np.full(len(index), NOISE, np.int32)
        if self.halo and len(peaks):
            is_halo = in_halo(index, labels, graph.rho, dc, run)
            is_halo[peaks] = False
            labels[is_halo] = NOISE
        warn_if_all_noise(labels, run, "No row is a peak: lower min_rho or min_delta (see decision_graph).")
        labels, order = canonical(labels)
        by_row = {"rho": frame.by_input_row(graph.rho), "delta": frame.by_input_row(graph.delta)}
        return Fit(
            self.having(dc=dc, k=len(peaks) if self.min_delta is None else None),
            labels,
            center_rows=peaks[order],
            details=DensityPeaksDetails(peaks=frame.to_input_rows(peaks[order]).tolist()),
            artifacts={"decision_graph": by_row},
        )

    def _peaks(self, graph: DecisionGraph) -> Indices:
        if self.min_delta is not None:
            return np.flatnonzero((graph.rho >= (self.min_rho or 0)) & (graph.delta >= self.min_delta))
        # The densest row leads on both counts. A copy of a denser row, at delta 0, comes last.
        ranked = np.lexsort((-graph.rho, -graph.delta, -graph.rho * graph.delta))
        return ranked[: _standing_out(graph, ranked) if self.k is None else self.fixed_k]


def _standing_out(graph: DecisionGraph, ranked: Indices) -> int:
    """How many rows come before the steepest fall in rho * delta."""
    leaders = ranked[: int(2 * len(ranked) ** 0.5) + 1]
    scores = graph.rho[leaders] * graph.delta[leaders]
    if scores[1] == 0 or len(scores) < 3:
        return 1
    # The first score does not count: the densest row's delta is only a convention.
    return 2 + int(np.argmin(scores[2:] / np.maximum(scores[1:-1], 1e-300) + (scores[1:-1] == 0)))


def _usual_dc(space: Space, run: Run) -> float:
    """The distance that a small share of pairs lie within; if that is 0, of the pairs that differ."""
    # Among few rows, 2% would leave whole clusters with no density: the average row gets two neighbours.
    others = max(len(space), space.row_weights.sum()) - 1
    share = np.clip(2 / others, _PAIR_SHARE, 1)
    if len(space) > _SAMPLED_ROWS:
        shares = None if space.weights is None else space.weights / space.weights.sum()
        rows = run.rng().choice(len(space), _SAMPLED_ROWS, replace=shares is not None, p=shares)
        space = space.take(rows).with_weights(None)
    is_pair = np.tri(len(space), k=-1 if space.weights is None else 0, dtype=bool)
    distances, counts = pairwise(space)[is_pair], None
    if space.weights is not None:
        products = np.outer(space.weights, space.weights)
        np.fill_diagonal(products, np.maximum(space.weights * (space.weights - 1) / 2, 0))
        counts = products[is_pair]
    dc = np.quantile(distances, share, method="inverted_cdf", weights=counts)
    if dc == 0 and (differ := distances > 0).any():
        counts = None if counts is None else counts[differ]
        dc = np.quantile(distances[differ], share, method="inverted_cdf", weights=counts)
    # A hair more, so that the pairs at just this distance are inside the cutoff however they round.
    return float(dc) * (1 + 1e-9) or 1.0
