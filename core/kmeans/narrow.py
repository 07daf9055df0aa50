"""Assignment with few features, or under Manhattan: a cluster's due rows meet only its nearby centers.

A row at distance u from its center, whose nearest other center is s away, has both of its two nearest
within 2u + s of that center (Newling and Fleuret, 2016).
"""

import numpy as np

from core.arrays import Array, Floats, Indices, Labels, Points
from core.distances.space import Space
from core.distances.tiles import TILE_ROWS, tile_manhattan, tile_squared, to_tiles
from core.jit import lean_kernel
from core.kmeans.assignment import Assignment
from core.threads import map_ranges, step_for

_STALE_GROWTH = 1.5  # radii only grow between full looks; past this, a full look pays


class NarrowAssignment(Assignment):
    def __init__(self, space: Space, centers: Floats) -> None:
        k = len(centers)
        # Long stretches fill the tiles; a stretch's rows should still fit the cache.
        longest = max(min(len(space) // 8, 1 << 17), 2_000_000 // (k * space.n_features + 100), 2048)
        stretches = -(-len(space) // longest)
        super().__init__(space, centers, -(-len(space) // stretches))
        self._radii = np.zeros((stretches, k))  # by stretch: no row is further than this from its center
        self._growth = 0.0
        # Row c lists, in its first `counts[c]` places, the centers that matter to cluster c.
        self._nearby = np.empty((k, k), np.int32)
        self._gaps = np.empty((k, k))
        self._counts = np.zeros(k, np.int64)
        self._closest = np.full(k, np.inf)
        self._nearby[0, : k - 1], self._gaps[0], self._counts[0] = np.arange(1, k), 0, k - 1

    def move_to(self, centers: Floats, moves: Floats) -> None:
        self.centers = centers
        self._radii += moves
        radii = self._radii.max(axis=0)
        self._growth += moves.sum()
        if self._growth > (1 - 1 / _STALE_GROWTH) * radii.sum():
            self._look_at_all = True
        tiles = to_tiles(centers)

        def survey(start: int, stop: int) -> None:
            _survey(
                self.power == 1, centers, tiles, radii, moves, start, stop, np.empty(len(centers)),
                self._nearby, self._gaps, self._counts, self._closest, self._spent,
            )  # fmt: skip

        map_ranges(survey, len(centers), step_for(len(centers), centers.size))

    def force(self, row: int, label: int) -> None:
        super().force(row, label)
        self._radii[row // self._step, label] = np.inf

    def _look_at(self, rows: Indices, centers: Points, stretch: int) -> None:
        if self._look_at_all:
            self._radii[stretch], self._growth = 0, 0.0
        work = np.empty((centers.shape[1] + 7, TILE_ROWS), centers.dtype)
        _look_at(
            self.power == 1, self.space.points, centers, rows, self._nearby, self._gaps, self._counts,
            self._closest, self._spent, self._rounding, self.labels, self.distances, self._due,
            self._radii[stretch], work, np.empty(len(rows) + len(centers) + 5, np.int64),
        )  # fmt: skip


@lean_kernel
def _tile_costs(manhattan: bool, center: Array, tile: Array, count: int, out: Array) -> None:
    if manhattan:
        tile_manhattan(center, tile, count, out)
    else:
        tile_squared(center, tile, count, out)


@lean_kernel
def _survey(
    manhattan: bool,
    centers: Floats,
    tiles: Floats,
    radii: Floats,
    moves: Floats,
    start: int,
    stop: int,
    costs: Floats,
    nearby: Array,
    gaps: Floats,
    counts: Indices,
    closest: Floats,
    spent: Floats,
) -> None:
    """List each cluster's nearby centers, and charge it its own move and the greatest of theirs."""
    k = len(centers)
    for cluster in range(start, stop):
        for first in range(0, k, TILE_ROWS):
            _tile_costs(
                manhattan,
                centers[cluster],
                tiles[first // TILE_ROWS],
                min(TILE_ROWS, k - first),
                costs[first:],
            )
        costs[cluster] = least = np.inf
        for other in range(k):
            least = min(least, costs[other])
        closest[cluster] = least if manhattan else np.sqrt(least)
        reach = 1.001 * (2 * radii[cluster] + closest[cluster])
        limit = reach if manhattan else reach * reach
        count, greatest_move = 0, 0.0
        for other in range(k):
            if costs[other] <= limit and other != cluster:
                nearby[cluster, count] = other
                gaps[cluster, count] = costs[other] if manhattan else np.sqrt(costs[other])
                greatest_move = max(greatest_move, moves[other])
                count += 1
        counts[cluster] = count
        spent[cluster] += moves[cluster] + greatest_move


@lean_kernel
def _look_at(
    manhattan: bool,
    points: Points,
    centers: Points,
    rows: Indices,
    nearby: Array,
    gaps: Floats,
    counts: Indices,
    closest: Floats,
    spent: Floats,
    rounding: float,
    labels: Labels,
    distances: Array,
    due: Floats,
    radii: Floats,
    work: Array,
    spare: Indices,
) -> None:
    k = len(centers)
    costs, best, second, winners, tile = work[:4], work[4], work[5], work[6], work[7:]
    rivals, ends, grouped = spare[:4], spare[4:], spare[k + 5 :]
    _group(rows, labels, k, ends, grouped)
    for cluster in range(k):
        for first in range(ends[cluster - 1] if cluster else 0, ends[cluster], TILE_ROWS):
            batch = grouped[first : min(first + TILE_ROWS, ends[cluster])]
            count = len(batch)
            for slot in range(count):
                point = points[batch[slot]]
                for feature in range(len(point)):
                    tile[feature, slot] = point[feature]
            _tile_costs(manhattan, centers[cluster], tile, count, best)
            farthest = 0.0
            for slot in range(count):
                winners[slot], second[slot], farthest = cluster, np.inf, max(farthest, best[slot])
            reach = 1.001 * (2 * (farthest if manhattan else np.sqrt(farthest)) + closest[cluster])
            waiting = 0
            for position in range(counts[cluster]):
                if gaps[cluster, position] <= reach:
                    rivals[waiting] = nearby[cluster, position]
                    _tile_costs(manhattan, centers[rivals[waiting]], tile, count, costs[waiting])
                    waiting += 1
                if waiting == 4 or (waiting and position == counts[cluster] - 1):
                    _keep_two_best(costs, rivals, waiting, count, best, second, winners)
                    waiting = 0
            if not manhattan:
                for slot in range(count):
                    best[slot], second[slot] = np.sqrt(best[slot]), np.sqrt(second[slot])
            for slot in range(count):
                row, winner = batch[slot], int(winners[slot])
                labels[row], distances[row] = winner, best[slot]
                due[row] = spent[winner] + (second[slot] * (1 - rounding) - best[slot])
                radii[winner] = max(radii[winner], best[slot])


@lean_kernel
def _group(rows: Indices, labels: Labels, k: int, ends: Indices, grouped: Indices) -> None:
    """A counting sort by label: cluster c ends at `ends[c]`."""
    for cluster in range(k + 1):
        ends[cluster] = 0
    for row in rows:
        ends[labels[row] + 1] += 1
    for cluster in range(k):
        ends[cluster + 1] += ends[cluster]
    for row in rows:
        grouped[ends[labels[row]]] = row
        ends[labels[row]] += 1


@lean_kernel
def _keep_two_best(
    costs: Array, rivals: Indices, waiting: int, count: int, best: Array, second: Array, winners: Array
) -> None:
    """Four rivals to one store: one at a time compiles to masked stores, which some processors do slowly."""
    for unused in range(waiting, 4):
        for slot in range(count):
            costs[unused, slot] = np.inf
    as_cost = costs.dtype.type
    names = (as_cost(rivals[0]), as_cost(rivals[1]), as_cost(rivals[2]), as_cost(rivals[3]))
    for slot in range(count):
        least, runner_up, winner = best[slot], second[slot], winners[slot]
        for rival in range(4):
            cost = costs[rival, slot]
            loser = least if least > cost else cost
            runner_up = loser if loser < runner_up else runner_up
            winner = names[rival] if cost < least else winner
            least = cost if cost < least else least
        best[slot], second[slot], winners[slot] = least, runner_up, winner
