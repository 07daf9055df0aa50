"""What it costs to swap a medoid for another row, and making the swap.

One pass over the rows prices a candidate against all k medoids (Schubert and Rousseeuw, 2021). Here a pass
prices a whole batch of candidates, so that the innermost loop runs over them and vectorises.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices
from core.distances.blocks import pairwise
from core.distances.space import Space
from core.jit import lean_kernel

LEAST_GAIN = 1e-11  # a smaller share of the total deviation is rounding
_MOST_MISSES = 3


class Service(NamedTuple):
    """Medoids, and how each row is served by them. Kernels update it in place."""

    medoids: Indices
    table: Floats
    """Distances, medoids by rows."""
    weights: Floats
    nearest: Indices
    """By row: a position in `medoids`."""
    first: Floats
    """By row: the distance to the nearest medoid."""
    second: Floats

    @classmethod
    def of(cls, space: Space, medoids: Indices) -> "Service":
        table, rows = pairwise(space, space.points[medoids]), len(space)
        by_row = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
        service = cls(np.array(medoids, np.int64), table, space.row_weights, *by_row)
        _serve_all(service)
        return service

    @property
    def deviation(self) -> float:
        return float(self.first @ self.weights)

    def copy(self) -> "Service":
        return Service._make(array.copy() for array in self)

    def of_rows(self, rows: slice | Indices) -> tuple[Floats, Indices, Floats, Floats]:
        """What `add_costs` takes."""
        return self.weights[rows], self.nearest[rows], self.first[rows], self.second[rows]


@lean_kernel
def add_costs(
    block: Array, weights: Floats, nearest: Indices, first: Floats, second: Floats, costs: Floats
) -> None:
    """`block` is rows by candidates. Swapping medoid m for candidate c costs `costs[m, c] + costs[-1, c]`."""
    shared = costs[len(costs) - 1]
    for row in range(len(block)):
        distances, own = block[row], costs[nearest[row]]
        weight, served, fallback = weights[row], first[row], second[row] - first[row]
        for candidate in range(len(distances)):
            change = np.float64(distances[candidate]) - served
            gain = change if change < 0 else 0.0
            shared[candidate] += weight * gain
            own[candidate] += weight * ((change if change < fallback else fallback) - gain)


@lean_kernel
def swap(service: Service, position: int, candidate: int, distances: Floats) -> None:
    service.medoids[position] = candidate
    column, first, second = service.table[position], service.first, service.second
    for row in range(len(column)):
        old, new = column[row], distances[row]
        column[row] = new
        if old <= second[row]:
            _serve(service, row)
        elif new < first[row]:
            service.nearest[row], first[row], second[row] = position, new, first[row]
        elif new < second[row]:
            second[row] = new


@lean_kernel
def try_swap(service: Service, candidate: int, distances: Floats, losses: Floats, log: Indices) -> bool:
    """Swap the candidate in, if that helps. `log` holds a count, then the first (position, row) pairs."""
    losses.fill(0.0)
    shared = deviation = 0.0
    for row in range(len(distances)):
        weight, served = service.weights[row], service.first[row]
        gain = min(distances[row] - served, 0.0)
        losses[service.nearest[row]] += weight * (min(distances[row], service.second[row]) - served - gain)
        shared += weight * gain
        deviation += weight * served
    position = _lowest(losses)
    if losses[position] + shared >= -LEAST_GAIN * deviation:
        return False
    swap(service, position, candidate, distances)
    log[0] += 1
    if 2 * log[0] < len(log):
        log[2 * log[0] - 1], log[2 * log[0]] = position, candidate
    return True


@lean_kernel
def descend(
    service: Service, blocks: Floats, candidates: Indices, costs: Floats, spare: Floats, log: Indices
) -> None:
    """Go round the batches, swapping eagerly, until none of them helps.

    `blocks` is batches by rows by candidates. `costs` is as in `add_costs`; `spare` holds rows + k values.
    """
    k, rows = len(service.medoids), len(service.first)
    distances, losses, lowest = spare[:rows], spare[rows:], costs[0]
    batch = idle = 0
    while idle < len(blocks):
        block = blocks[batch]
        costs.fill(0.0)
        add_costs(block, service.weights, service.nearest, service.first, service.second, costs)
        for position in range(1, k):
            for slot in range(len(lowest)):
                lowest[slot] = np.minimum(lowest[slot], costs[position, slot])
        for slot in range(len(lowest)):
            lowest[slot] += costs[k, slot]
        idle, misses = idle + 1, 0
        # Each swap dates the other prices, so the best ones are priced again before they are taken.
        while misses < _MOST_MISSES:
            slot = _lowest(lowest)
            if lowest[slot] >= 0:
                break
            lowest[slot] = 0.0
            for row in range(rows):
                distances[row] = block[row, slot]
            if try_swap(service, candidates[batch, slot], distances, losses, log):
                idle = 0
            else:
                misses += 1
        batch = (batch + 1) % len(blocks)


@lean_kernel
def _lowest(values: Floats) -> int:
    best = 0
    for position in range(len(values)):
        if values[position] < values[best]:
            best = position
    return best


@lean_kernel
def _serve(service: Service, row: int) -> None:
    nearest, first, second = 0, np.inf, np.inf
    for position in range(len(service.table)):
        distance = service.table[position, row]
        if distance < first:
            nearest, first, second = position, distance, first
        elif distance < second:
            second = distance
    service.nearest[row], service.first[row], service.second[row] = nearest, first, second


@lean_kernel
def _serve_all(service: Service) -> None:
    for row in range(len(service.first)):
        _serve(service, row)
