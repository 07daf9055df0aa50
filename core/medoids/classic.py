"""The textbook methods: PAM with BUILD, and the alternating one."""

from collections.abc import Iterator

import numpy as np

from core.arrays import Floats, Indices
from core.distances.space import Space
from core.labels import group_rows
from core.medoids.candidates import Kept, Streamed
from core.medoids.swaps import LEAST_GAIN, Service, swap
from core.run import Run
from core.threads import map_items

KEPT_ROWS = 4000  # up to here, the whole matrix is stored


def all_candidates(space: Space) -> Kept | Streamed:
    return Kept(space, np.arange(len(space))) if len(space) <= KEPT_ROWS else Streamed(space)


def build(candidates: Kept | Streamed, k: int, run: Run) -> Indices:
    """Add, k times, the row that lowers the deviation most."""
    space, medoids = candidates.space, np.empty(k, np.int64)
    served = np.full(len(space), np.inf)
    for position in range(k):
        costs = _addition_costs(candidates, served if position else None)
        costs[medoids[:position]] = np.inf
        medoids[position] = _first_lowest(costs)
        served = np.minimum(served, candidates.distances(medoids[position]))
        run.progress((position + 1) / k)
    return medoids


def pam_rounds(candidates: Kept | Streamed, service: Service) -> Iterator[Floats]:
    """Take the best swap each round. First yields the costs: medoids by rows, infinite for a medoid."""
    while True:
        costs = candidates.costs(service)
        costs[:, service.medoids] = np.inf
        yield costs
        position, row = divmod(_first_lowest(costs.reshape(-1)), costs.shape[1])
        if not costs[position, row] < -LEAST_GAIN * service.deviation:
            return
        swap(service, position, row, candidates.distances(row))


def alternate_rounds(space: Space, medoids: Indices) -> Iterator[Service]:
    """Assign the rows, then pick each cluster's most central one, until none changes."""
    while True:
        service = Service.of(space, medoids)
        yield service
        medoids = _central_rows(space, service)
        if (medoids == service.medoids).all():
            return


def _central_rows(space: Space, service: Service) -> Indices:
    rows, starts = group_rows(service.nearest.astype(np.int32), len(service.medoids))

    def central_row(cluster: int) -> int:
        members, medoid = rows[starts[cluster] : starts[cluster + 1]], int(service.medoids[cluster])
        if not len(members):
            return medoid
        totals = _addition_costs(Streamed(space.take(members)), None)
        current = service.first[members] @ service.weights[members]
        return int(members[_first_lowest(totals)]) if totals.min() < current * (1 - LEAST_GAIN) else medoid

    medoids = np.array(map_items(central_row, range(len(service.medoids))))
    # A medoid that equals another serves no row. One of them at a time moves to the worst-served row.
    idle, worst = np.flatnonzero(starts[1:] == starts[:-1]), service.first.argmax()
    if len(idle) and service.first[worst] > 0:
        medoids = service.medoids.copy()
        medoids[idle[0]] = worst
    return medoids


def _addition_costs(candidates: Kept | Streamed, served: Floats | None) -> Floats:
    """What adding each row as a medoid does to the deviation, given each row's distance now, if any."""
    space, zeros = candidates.space, np.zeros(len(candidates.space))
    first, second = (zeros, zeros + np.inf) if served is None else (served, served)
    nobody = Service(
        np.zeros(1, np.int64), zeros[None], space.row_weights, zeros.astype(np.int64), first, second
    )
    return np.asarray(candidates.costs(nobody)[0])


def _first_lowest(costs: Floats) -> int:
    """The first of those that tie but for rounding."""
    lowest = costs.min()
    return int((costs <= lowest + 1e-13 * abs(lowest)).argmax())
