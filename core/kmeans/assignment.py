"""Each row's nearest center, kept current as the centers move, with few distances computed.

A row's *slack* is how much further its second center is than its first. Moves use slack up, and a row is
looked at again only when none is left (Hamerly, 2010). To spare a write per row and pass, each cluster
keeps a running total of what it has `spent`, and a row stores the total at which it is `due`.
"""

from abc import ABC, abstractmethod

import numpy as np

from core.arrays import Floats, Indices, Labels, Points
from core.distances.space import Space
from core.distances.tiles import MANHATTAN
from core.jit import lean_kernel
from core.threads import map_ranges


class Assignment(ABC):
    """The labels are exactly those of a full search. A tie stays with the row's present center."""

    def __init__(self, space: Space, centers: Floats, step: int) -> None:
        self.space = space
        self.centers = centers
        self.labels = np.zeros(len(space), np.int32)
        self.distances = np.empty(len(space), space.points.dtype)
        """To its center, as of the row's last look: Euclidean, or Manhattan."""
        self._due = np.empty(len(space))
        self._spent = np.zeros(len(centers))
        self._step = step
        self._look_at_all = True
        # Slack is understated by this share of the distance, so that rounding cannot hide a change.
        self._rounding = 16 * float(np.finfo(space.points.dtype).eps)
        self.power = 1 if space.measure.code == MANHATTAN else 2
        """The objective sums distances to this power."""

    def update(self) -> tuple[Indices, Labels]:
        """Reassign the rows. Returns those that changed cluster, and the labels that they had."""
        centers = self.centers.astype(self.space.points.dtype, copy=False)

        def update_range(start: int, stop: int) -> tuple[Indices, Labels]:
            rows, before = np.empty(stop - start, np.int64), np.empty(stop - start, np.int32)
            due = _list_due(self.labels, self._due, self._spent, self._look_at_all, start, stop, rows, before)
            self._look_at(rows[:due], centers, start // self._step)
            changed = _keep_changed(self.labels, rows, before, due)
            return rows[:changed].copy(), before[:changed].copy()

        changes = map_ranges(update_range, len(self.space), self._step)
        self._look_at_all = False
        if len(changes) == 1:
            return changes[0]
        return np.concatenate([rows for rows, _ in changes]), np.concatenate([was for _, was in changes])

    def two_nearest(self) -> tuple[Floats, Floats]:
        """Each row's cost under its nearest center, and under its second."""
        self._look_at_all = True
        self.update()
        second = self.distances + (self._due - self._spent[self.labels])
        return self.distances.astype(np.float64) ** self.power, second**self.power

    def force(self, row: int, label: int) -> None:
        self.labels[row] = label
        self._look_at_all = True

    @abstractmethod
    def move_to(self, centers: Floats, moves: Floats) -> None:
        """Take new centers, each `moves` away from the last, and charge that to `spent`."""

    @abstractmethod
    def _look_at(self, rows: Indices, centers: Points, stretch: int) -> None:
        """Set the label, distance and due total of these rows, which all lie in one stretch."""


@lean_kernel
def _list_due(
    labels: Labels,
    due: Floats,
    spent: Floats,
    take_all: bool,
    start: int,
    stop: int,
    rows: Indices,
    before: Labels,
) -> int:
    count = 0
    for row in range(np.uint64(start), np.uint64(stop)):  # unsigned, so that no index can wrap round
        if take_all or due[row] < spent[np.uint32(labels[row])]:
            rows[count], before[count] = row, labels[row]
            count += 1
    return count


@lean_kernel
def _keep_changed(labels: Labels, rows: Indices, before: Labels, count: int) -> int:
    kept = 0
    for position in range(count):
        if labels[rows[position]] != before[position]:
            rows[kept], before[kept] = rows[position], before[position]
            kept += 1
    return kept
