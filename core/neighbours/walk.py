"""The steps from which every search is made.

Up to 32 nearby queries walk the tree together as a packet, one in each lane. A node is entered if any of
them reaches its box, and a leaf, once in the cache, is measured against each one that does:

    depth = begin(tree, packet, home)
    while depth:
        depth -= 1
        node = packet.stack[depth]
        asking = reaching(tree, packet, node)
        if asking and node < len(tree.split):
            depth = descend(tree, packet, node, asking, depth)
        elif asking:
            for lane in each_lane(scan(tree, packet, node - len(tree.split), asking)):
                for slot in each_lane(packet.hits[lane]): ...

Distances are reduced, and are found if they are strictly less than the lane's radius.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Indices
from core.distances.tiles import CHEBYSHEV, MANHATTAN, MINKOWSKI, PRECOMPUTED, SQUARED, tile_distances
from core.jit import inlined
from core.neighbours.index import ROOT, Tree, aligned
from core.neighbours.lanes import (
    LANES,
    Lanes,
    add_squared_excess,
    bit_count,
    each_lane,
    feature_of,
    first_lane,
    larger,
    load,
    magnitude,
    multiply_add,
    smaller,
    spread,
    store,
)
from core.run import Run
from core.threads import map_ranges

_CACHED_FEATURES = 48  # so much of a leaf stays in the first-level cache while a packet passes over it
_COSTLY_BOX_FEATURES = 24
_PATIENCE = 12
_LEAST_TASK_WORK = 2_000_000


class Packet(NamedTuple):
    """One thread's queries and scratch space."""

    points: Floats
    """Features by lanes."""
    radii: Floats
    """0 for an idle lane."""
    owners: Indices
    """The position that each lane's query came from."""
    distances: Floats
    """From each query to each slot of the last leaf scanned."""
    hits: Indices
    """For each query, the slots of that leaf within its radius, as bits."""
    stack: Indices
    point: Floats
    futile: Indices
    """One number: how many box tests in a row have ruled out little."""


def new_packet(tree: Tree) -> Packet:
    features = tree.tiles.shape[1]
    floats = aligned(features + 1 + LANES, LANES)
    owners, hits, stack, futile = np.zeros((4, LANES), np.int64)
    radii, distances = floats[0], floats[1 : 1 + LANES]
    return Packet(floats[1 + LANES :], radii, owners, distances, hits, stack, np.empty(features), futile)


def in_stretches(
    task: Callable[[Packet, int, int], None], tree: Tree, total: int, run: Run, longest: int = 1 << 15
) -> None:
    """`task(packet, start, stop)` on all threads, for stretches of `total` queries that begin with a leaf."""
    step = min(max(total // 32, _LEAST_TASK_WORK // tree.tiles.size, 256), longest)
    step = -(-step // LANES) * LANES
    finished = count(1)

    def search(start: int, stop: int) -> None:
        task(new_packet(tree), start, stop)
        run.progress(min(next(finished) * step / total, 1.0))

    map_ranges(search, total, step)


@inlined
def board(packet: Packet, lane: int, tiles: Floats, position: int) -> None:
    """Put one query in a lane."""
    packet.owners[lane] = position
    leaf, slot = np.uint64(position // LANES), np.uint64(position % LANES)
    for feature in range(len(packet.points)):
        packet.points[feature, np.uint64(lane)] = tiles[leaf, feature, slot]


@inlined
def board_leaf(packet: Packet, tiles: Floats, leaf: int, lanes: int, radius: float) -> None:
    """Take a whole tile of queries, of which only `lanes` will search."""
    for feature in range(len(packet.points)):
        store(packet.points, feature, load(tiles[leaf], feature))
    store(packet.radii, 0, spread(0.0))
    for lane in each_lane(lanes):
        packet.radii[lane] = radius


@inlined
def filled(size: int, leaf: int) -> int:
    """The slots of a leaf that hold one of `size` rows."""
    return (1 << min(size - leaf * LANES, LANES)) - 1


@inlined
def begin(tree: Tree, packet: Packet, home: int) -> int:
    """Stack the whole tree, and return the depth. `home` is a leaf near the queries, or -1 if none is known.

    That leaf goes on top, and under it the sibling of each of its ancestors.
    """
    node, depth = ROOT if home < 0 else len(tree.split) + home, 0
    for height in range(bit_count(len(tree.split) - 1) - 1, -1, -1):
        ancestor = node >> height
        if ancestor > ROOT and tree.split[ancestor // 2] >= 0:
            packet.stack[depth] = ancestor ^ 1
            depth += 1
    packet.stack[depth] = node
    return depth + 1


@inlined
def descend(tree: Tree, packet: Packet, node: int, asking: int, depth: int) -> int:
    """Stack a node's children, the one nearer to the first asking query on top. Returns the new depth."""
    feature = tree.split[node]
    if feature < 0:
        packet.stack[depth] = 2 * node
        return depth + 1
    nearer = 2 * node + (packet.points[feature, first_lane(asking)] > tree.high[2 * node, feature])
    packet.stack[depth], packet.stack[depth + 1] = nearer ^ 1, nearer
    return depth + 2


@inlined
def reaching(tree: Tree, packet: Packet, node: int) -> int:
    """The lanes whose radius may reach into a node's box.

    With many features a test is dear and often futile. While that lasts, most are skipped.
    """
    is_costly = len(packet.points) >= _COSTLY_BOX_FEATURES
    searching: int = spread(0.0) < load(packet.radii, 0) if is_costly else 0
    if is_costly:
        packet.futile[0] += 1
        if packet.futile[0] > _PATIENCE and packet.futile[0] % _PATIENCE:
            return searching
    gaps = box_gaps(tree.measure.code, packet.points, tree.low[np.uint64(node)], tree.high[np.uint64(node)])
    lanes: int = gaps < load(packet.radii, 0)
    if is_costly and 2 * bit_count(lanes) <= bit_count(searching):
        packet.futile[0] = 0
    return lanes


@inlined
def box_gaps(code: int, points: Floats, low: Floats, high: Floats) -> Lanes:
    """Lower bounds on distances, from a tile of points to one box or from one point to a tile of boxes.

    They are summed as the distances are, so rounding cannot lift one above what it bounds.
    """
    total = spread(0.0)
    if code == SQUARED:
        for feature in range(len(points)):
            lower, upper = feature_of(low, feature), feature_of(high, feature)
            total = add_squared_excess(total, feature_of(points, feature), lower, upper)
    elif code in (CHEBYSHEV, MINKOWSKI):
        for feature in range(len(points)):
            total = larger(magnitude(_outside(points, low, high, feature)), total)
    elif code != PRECOMPUTED:
        # Gower and Jaccard cap each gap, count a blank as none, and divide by at most the feature count.
        cap, share = (np.inf, 1.0) if code == MANHATTAN else (1.0, (1 - 1e-15) / len(points))
        for feature in range(len(points)):
            total = total + smaller(larger(magnitude(_outside(points, low, high, feature)), 0.0), cap)
        total = total * share
    return total


@inlined
def _outside(points: Floats, low: Floats, high: Floats, feature: int) -> Lanes:
    values = feature_of(points, feature)
    return values - smaller(larger(values, feature_of(low, feature)), feature_of(high, feature))


@inlined
def add_gaps(code: int, total: Lanes, point: Floats, tile: Floats, start: int, stop: int) -> Lanes:
    """Carry SQUARED, MANHATTAN or CHEBYSHEV distances to a leaf through features `start` to `stop`."""
    if code == SQUARED:
        for feature in range(start, stop):
            gap = point[np.uint64(feature)] - load(tile, feature)
            total = multiply_add(gap, gap, total)
    elif code == MANHATTAN:
        for feature in range(start, stop):
            total = total + magnitude(point[np.uint64(feature)] - load(tile, feature))
    else:
        for feature in range(start, stop):
            total = larger(magnitude(point[np.uint64(feature)] - load(tile, feature)), total)
    return total


@inlined
def scan(tree: Tree, packet: Packet, leaf: int, asking: int) -> int:
    """Fill in `distances` and `hits` for the asking lanes. Returns those that hit something."""
    code, tile, slots = tree.measure.code, tree.tiles[leaf], filled(tree.size, leaf)
    if code > CHEBYSHEV:
        for lane in each_lane(asking):
            for feature in range(len(tile)):
                packet.point[feature] = packet.points[feature, lane]
            tile_distances(tree.measure, packet.point, tile, tile.shape[1], packet.distances[lane])
            packet.hits[lane] = (load(packet.distances, lane) < packet.radii[lane]) & slots
            asking ^= (packet.hits[lane] == 0) << lane
        return asking
    for start in range(0, len(tile), _CACHED_FEATURES):
        stop = min(start + _CACHED_FEATURES, len(tile))
        for lane in each_lane(asking):
            total = load(packet.distances, lane) if start else spread(0.0)
            total = add_gaps(code, total, packet.points[:, lane], tile, start, stop)
            store(packet.distances, lane, total)
            hits = (total < packet.radii[lane]) & slots
            packet.hits[lane] = hits
            asking ^= (hits == 0) << lane
    return asking
