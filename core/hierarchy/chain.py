"""Average and complete linkage, by a chain of nearest neighbours (Murtagh, 1983).

There is no n by n matrix. A cluster owns a row of distances to all others, measured when the chain first
comes near it and freed when it merges. Columns are never written: a row catches up with the merges that
it missed when it is next read. So all memory traffic runs along rows, and the measuring is parallel.
Now and then, the columns of clusters that have merged away are squeezed out of all rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Indices, Mask
from core.distances.blocks import Targets, is_wide
from core.distances.space import Space
from core.distances.tiles import Measure, expand
from core.hierarchy.linkage import Edges, linkage_from_edges
from core.jit import inlined, lean_kernel
from core.run import Run
from core.threads import map_ranges, step_for

_BATCH = 256  # rows measured at a time
_ALWAYS_HELD = 1 << 25  # distances: up to so many, no row need be dropped and measured again
_CHUNK = 256  # a row's least value is sought in chunks, so that the search vectorises
_SQUEEZED_AT = 0.7  # the share of the columns that is still in use
_MERGES, _DEPTH, _FREE = range(3)  # what `_Chain.counts` holds


class _Chain(NamedTuple):
    """A cluster goes by the number of its first point, so cluster 0 always exists."""

    complete: bool
    pool: Floats
    pool_bits: Indices
    free_slots: Indices
    counts: Indices
    # By cluster
    slots: Indices  # where in the pool its row is, or -1
    merges_seen: Indices
    weights: Floats  # 0 once merged away
    heights: Floats
    is_single: Mask
    on_chain: Mask
    columns: Indices
    # By column
    owners: Indices
    # By depth, and by merge
    links: Indices
    merges: Edges
    kept_columns: Indices
    gone_columns: Indices
    shares: Floats  # the second side's share of the weight


def chain_bytes(n_rows: int) -> float:
    """The worst case, in which all points pair up before any pair merges."""
    return 8.0 * n_rows * _pool_rows(n_rows)


def _pool_rows(n_rows: int) -> int:
    return min(max(n_rows // 2 + 2 * _BATCH, _ALWAYS_HELD // n_rows), n_rows)


def chain_linkage(space: Space, complete: bool, run: Run) -> Floats:
    """Complete linkage, or else average."""
    n_rows, pool_rows = len(space), _pool_rows(len(space))
    pool = np.empty((pool_rows, n_rows))
    chain = _Chain(
        complete,
        pool,
        pool.view(np.int64),
        free_slots=np.arange(pool_rows)[::-1].copy(),
        counts=np.array([0, 0, pool_rows]),
        slots=np.full(n_rows, -1),
        merges_seen=np.zeros(n_rows, np.int64),
        weights=space.row_weights.copy(),
        heights=np.zeros(n_rows),
        is_single=np.ones(n_rows, bool),
        on_chain=np.zeros(n_rows, bool),
        columns=np.arange(n_rows),
        owners=np.arange(n_rows),
        links=np.empty(n_rows, np.int64),
        merges=Edges.empty(n_rows),
        kept_columns=np.empty(n_rows, np.int64),
        gone_columns=np.empty(n_rows, np.int64),
        shares=np.empty(n_rows),
    )
    targets = Targets(space)
    while chain.counts[_MERGES] < n_rows - 1:
        width = len(chain.owners)
        needed = _follow(chain, n_rows - (int(_SQUEEZED_AT * width) if width > 64 else 1))
        if needed < 0:
            chain = _squeezed(chain)
        else:
            points = _reserve_near(chain, targets, needed)
            map_ranges(partial(_measure, chain, targets, points), len(points), 128 if is_wide(space) else 32)
        run.progress(chain.counts[_MERGES] / n_rows)
    return linkage_from_edges(*chain.merges)


def _squeezed(chain: _Chain) -> _Chain:
    columns, clusters = np.flatnonzero(chain.weights[chain.owners] > 0), np.flatnonzero(chain.slots >= 0)
    step = step_for(len(clusters), 4 * len(columns))
    map_ranges(lambda start, stop: _squeeze_rows(chain, clusters[start:stop], columns), len(clusters), step)
    chain.columns[chain.owners[columns]] = np.arange(len(columns))
    return chain._replace(owners=chain.owners[columns])


def _reserve_near(chain: _Chain, targets: Targets, needed: int) -> Indices:
    """Give slots to the needed point and, while there is room, to those that the chain may want next."""
    free = chain.counts[_FREE]
    points = np.flatnonzero(chain.is_single & (chain.slots < 0))
    if free < min(2 * _BATCH, len(points)):
        points = np.array([needed])
    elif len(points) > _BATCH:
        distances = targets.reduced(targets.space.points[needed : needed + 1])[0]
        distances[needed] = -1
        points = points[np.argpartition(distances[points], _BATCH)[:_BATCH]]
    if not free:
        # A single point's row can always be measured again. The chain's last two links are in use.
        held = np.flatnonzero(chain.is_single & (chain.slots >= 0))
        evicted = np.setdiff1d(held[:3], chain.links[: chain.counts[_DEPTH]][-2:])[0]
        chain.free_slots[0], chain.slots[evicted], free = chain.slots[evicted], -1, 1
    chain.slots[points] = chain.free_slots[free - len(points) : free]
    chain.counts[_FREE] = free - len(points)
    return points


def _measure(chain: _Chain, targets: Targets, points: Indices, start: int, stop: int) -> None:
    reduced = targets.reduced(targets.space.points[points[start:stop]])
    _store_rows(chain, targets.space.measure, points[start:stop], reduced)


@lean_kernel
def _store_rows(chain: _Chain, measure: Measure, points: Indices, reduced: Floats) -> None:
    for i, point in enumerate(points):
        values, row = reduced[i], chain.pool[chain.slots[point]]
        expand(measure, values, len(values))
        values[point], chain.merges_seen[point] = np.inf, 0
        _replay(chain, point, values, chain.merges.first, chain.merges.second)
        for column in range(len(chain.owners)):
            row[column] = values[np.uint64(chain.owners[column])]


@lean_kernel
def _squeeze_rows(chain: _Chain, clusters: Indices, columns: Indices) -> None:
    for cluster in clusters:
        _catch_up(chain, cluster)
        row = chain.pool[chain.slots[cluster]]
        for column in range(len(columns)):
            row[column] = row[np.uint64(columns[column])]


@inlined
def _joined(complete: bool, first: float, second: float, share: float) -> float:
    return max(first, second) if complete else (1 - share) * first + share * second


@inlined
def _catch_up(chain: _Chain, cluster: int) -> None:
    _replay(chain, cluster, chain.pool[chain.slots[cluster]], chain.kept_columns, chain.gone_columns)


@inlined
def _replay(chain: _Chain, cluster: int, row: Floats, kept_at: Indices, gone_at: Indices) -> None:
    """Apply the merges that a cluster has not seen, whose two sides have these places in its row."""
    done = chain.counts[_MERGES]
    for merge in range(np.uint64(chain.merges_seen[cluster]), np.uint64(done)):
        # Unsigned, to spare the test for a negative index.
        kept, gone = np.uint64(kept_at[merge]), np.uint64(gone_at[merge])
        row[kept] = _joined(chain.complete, row[kept], row[gone], chain.shares[merge])
        row[gone] = np.inf
    chain.merges_seen[cluster] = done


@inlined
def _first_least(bits: Indices) -> int:
    """Non-negative doubles are ordered as their bit patterns are, and an integer minimum vectorises."""
    least, found = bits[0], 0
    for start in range(0, len(bits), _CHUNK):
        chunk, chunk_least = bits[start : start + _CHUNK], least
        for i in range(len(chunk)):
            chunk_least = min(chunk_least, chunk[i])
        if chunk_least < least:
            least, found = chunk_least, start
    while bits[found] != least:
        found += 1
    return found


@lean_kernel
def _follow(chain: _Chain, stop: int) -> int:
    """Merge until `stop` merges are done (-1), or until a point's row is needed: that point is returned."""
    counts, links = chain.counts, chain.links
    while counts[_MERGES] < stop:
        if counts[_DEPTH] == 0:
            links[0], chain.on_chain[0], counts[_DEPTH] = 0, True, 1
        top, previous = links[counts[_DEPTH] - 1], links[max(counts[_DEPTH] - 2, 0)]
        if chain.slots[top] < 0:
            return int(top)
        _catch_up(chain, top)
        row = chain.pool[chain.slots[top]]
        column = _first_least(chain.pool_bits[chain.slots[top]][: len(chain.owners)])
        nearest, to_previous = chain.owners[column], row[chain.columns[previous]]
        # Only rounding leads further back than `previous`, which is then just as near.
        if row[column] < to_previous and not chain.on_chain[nearest]:
            links[counts[_DEPTH]], chain.on_chain[nearest] = nearest, True
            counts[_DEPTH] += 1
        elif chain.slots[previous] < 0:
            return int(previous)
        else:
            _catch_up(chain, previous)
            _merge(chain, min(top, previous), max(top, previous), to_previous)
            counts[_DEPTH] -= 2
    return -1


@inlined
def _merge(chain: _Chain, kept: int, gone: int, distance: float) -> None:
    merge = chain.counts[_MERGES]
    chain.weights[kept] += chain.weights[gone]
    # Short of 0 and 1, either of which would make NaN of an infinity.
    share = min(max(chain.weights[gone] / chain.weights[kept], 1e-300), 1 - 2.0**-53)
    row, other = chain.pool[chain.slots[kept]], chain.pool[chain.slots[gone]]
    for column in range(len(chain.owners)):
        row[column] = _joined(chain.complete, row[column], other[column], share)
    # Rounding must not put a merge below those that it joins.
    chain.heights[kept] = max(distance, chain.heights[kept], chain.heights[gone])
    chain.merges.first[merge], chain.merges.second[merge] = kept, gone
    chain.kept_columns[merge], chain.gone_columns[merge] = chain.columns[kept], chain.columns[gone]
    chain.merges.heights[merge], chain.shares[merge] = chain.heights[kept], share
    chain.counts[_MERGES] = chain.merges_seen[kept] = merge + 1
    chain.free_slots[chain.counts[_FREE]] = chain.slots[gone]
    chain.counts[_FREE] += 1
    chain.slots[gone], chain.weights[gone] = -1, 0
    chain.is_single[kept] = chain.is_single[gone] = chain.on_chain[kept] = chain.on_chain[gone] = False
