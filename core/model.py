"""What a job keeps in order to label other rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from core.algorithms.gmm import posterior
from core.arrays import Array, Floats, Labels, Packed, kernel_ready
from core.centers import distances_to_centers
from core.distances import blocks
from core.distances.space import Space
from core.distances.tiles import expanded
from core.labels import NOISE
from core.neighbours.eligible import Covering
from core.neighbours.index import Index
from core.neighbours.nearest import nearest
from core.packing import with_prefix, without_prefix
from core.preparation.fitted import Preparation
from core.run import Run

Rule = Literal["center", "posterior", "core", "neighbours"]
_MEMBERSHIP_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The clustered points, for the rules that look among them. They are rebuilt from the job's input."""

    space: Space
    labels: Labels
    _covering: list[Covering] = field(default_factory=list)

    @cached_property
    def index(self) -> Index:
        return Index(self.space)

    def covering(self, parameters: dict[str, Array]) -> Covering:
        """Made once: these rows belong to one model, so `parameters` are always the same."""
        if not self._covering:
            reach = np.where(parameters["claims"], parameters["reach"], -1.0)
            self._covering.append(Covering(self.index, reach))
        return self._covering[0]

    def nearest(self, queries: Space, similarities: bool, run: Run) -> tuple[Array, Floats | None]:
        if similarities:
            # Ordered as the squared distances of a kernel's feature space are.
            columns = _numbers(self.space.points)
            block = queries.measure.matrix[np.ix_(_numbers(queries.points), columns)]
            return (self.space.measure.matrix.diagonal()[columns] - 2 * block).argmin(axis=1), None
        rows, distances = nearest(self.index, 1, run, queries)
        return rows[:, 0], distances[:, 0]


class Assignment(NamedTuple):
    labels: Labels
    distances: Floats | None = None
    """To the center or fitted row that decided."""


@dataclass(frozen=True, eq=False)
class Model:
    """Its labels are positions in `ids`, which the caller never sees: `numbered` turns them into ids."""

    preparation: Preparation
    rule: Rule
    parameters: dict[str, Array]
    """The rule's own. `successor` holds the cluster that each center or component ended up in."""
    centers: Floats
    """In search coordinates."""
    positions: Floats
    """The centers as values, in the caller's units."""
    ids: Labels
    next_id: int
    """No job in this line of aligned jobs has used this number, or a higher one."""
    names: list[Any] | None = None
    spans: Floats | None = None
    """How far from each center a later cluster may lie and still continue it."""

    @property
    def needs_rows(self) -> bool:
        return self.rule in ("core", "neighbours")

    @property
    def is_precomputed(self) -> bool:
        return self.preparation.geometry.name == "precomputed"

    def assign(self, space: Space, fitted: Callable[[], FittedRows], run: Run) -> Assignment:
        if not len(space) or not len(self.ids):
            return Assignment(np.full(len(space), NOISE, np.int32), np.full(len(space), np.nan))
        if self.rule == "posterior":
            return Assignment(self._likeliest(space, run))
        distances: Floats | None
        if self.rule == "center":
            found, distances = _nearest_center(space, self.parameters["prototypes"])
            labels = self.parameters["successor"][found]
        else:
            rows = fitted()
            if self.rule == "core":
                found, distances = rows.covering(self.parameters).nearest(space, run)
            else:
                found, distances = rows.nearest(space, self.preparation.similarities, run)
            labels = np.where(found < 0, np.int32(NOISE), rows.labels[found])
        return Assignment(labels, None if distances is None else np.where(labels < 0, np.nan, distances))

    def memberships(self, space: Space) -> Floats:
        """Rows by clusters. Merged components add up; the share of those that became noise is missing."""
        successor, shares = self.parameters["successor"], self._posterior(space.points)
        if np.array_equal(successor, np.arange(len(successor))):
            return shares
        return np.asarray(shares @ (successor[:, None] == np.arange(len(self.ids))))

    def distances(self, space: Space, labels: Labels) -> Floats:
        """From each row to its cluster's center; NaN for noise. Of similarities: their negatives."""
        if not len(space) or not len(self.ids):
            return np.full(len(space), np.nan)
        if not self.is_precomputed:
            return distances_to_centers(space, labels, self.centers)
        entries = space.measure.matrix[_numbers(space.points), _numbers(self.centers)[labels]]
        return np.where(labels < 0, np.nan, -entries if self.preparation.similarities else entries)

    def numbered(self, labels: Labels) -> Labels:
        if np.array_equal(self.ids, np.arange(len(self.ids))):
            return labels
        return np.append(self.ids, np.int32(NOISE))[labels]

    def unnumbered(self, labels: Labels) -> Labels:
        positions = np.full(self.next_id + 1, NOISE, np.int32)
        positions[self.ids] = np.arange(len(self.ids))
        return positions[labels]

    def _posterior(self, points: Array) -> Floats:
        k = len(self.parameters["successor"])
        return posterior(points, self.parameters)[:, :k] if len(points) else np.empty((0, k))

    def _likeliest(self, space: Space, run: Run) -> Labels:
        successor, labels = self.parameters["successor"], np.empty(len(space), np.int32)
        step = max(_MEMBERSHIP_CELLS // len(successor), 1024)
        for start in range(0, len(space), step):
            part = slice(start, start + step)
            labels[part] = successor[self._posterior(space.points[part]).argmax(axis=1)]
            run.progress(start / len(space))
        return labels

    def pack(self) -> Packed:
        preparation = self.preparation.pack()
        meta = {
            "preparation": preparation.meta,
            "rule": self.rule,
            "next_id": self.next_id,
            "names": self.names,
        }
        arrays: dict[str, Array] = {"centers": self.centers, "positions": self.positions, "ids": self.ids}
        if self.spans is not None:
            arrays["spans"] = self.spans
        arrays |= with_prefix("preparation", preparation.arrays) | with_prefix("rule", self.parameters)
        return Packed(meta, {name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def unpack(cls, packed: Packed) -> "Model":
        meta, arrays = packed.meta, {name: kernel_ready(array) for name, array in packed.arrays.items()}
        return cls(
            Preparation.unpack(Packed(meta["preparation"], without_prefix("preparation", arrays))),
            meta["rule"],
            without_prefix("rule", arrays),
            arrays["centers"],
            arrays["positions"],
            arrays["ids"],
            meta["next_id"],
            meta["names"],
            arrays.get("spans"),
        )


def _numbers(points: Array) -> Array:
    """The points of a precomputed space are row numbers."""
    return points[:, 0].astype(np.int64)


def _nearest_center(space: Space, centers: Floats) -> tuple[Array, Floats]:
    found, reduced = blocks.nearest(space.with_points(centers), space.points)
    return found, expanded(space.measure, reduced)
