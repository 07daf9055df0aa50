"""The decision graph of density peaks: each row's density, and its distance to a denser row."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from core.arrays import Floats, Indices, Labels, Mask
from core.distances.blocks import pairwise
from core.distances.tiles import ROOT, expand, expanded
from core.jit import inlined, lean_kernel
from core.neighbours.eligible import nearest_above
from core.neighbours.exits import node_components
from core.neighbours.index import Index, Tree, aligned
from core.neighbours.lanes import (
    LANES,
    Lanes,
    as_exponent,
    each_lane,
    larger,
    load,
    matching,
    multiply_add,
    spread,
    store,
)
from core.neighbours.radius import radius_including, roughly_reduced, weight_within
from core.neighbours.walk import Packet, begin, board_leaf, descend, filled, in_stretches, reaching, scan
from core.run import Run

Kernel = Literal["gaussian", "cutoff"]

_NEGLIGIBLE = 30  # a term of under exp(-30) times a row's largest is left out of its density
_POWER_SERIES = tuple(Chebyshev.interpolate(np.exp2, 9, (-0.5, 0.5)).convert(kind=Polynomial).coef[::-1])
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves a whole number, with the exponent's bias, in the low bits


class DecisionGraph(NamedTuple):
    """By row. Of two equally dense rows, the earlier counts as the denser."""

    rho: Floats
    delta: Floats
    """For the densest row, the distance to the farthest."""
    denser: Indices
    """The nearest denser row; for the densest, itself."""


def decision_graph(index: Index, kernel: Kernel, dc: float, run: Run) -> DecisionGraph:
    space, size = index.space, len(index)
    if kernel == "gaussian":
        rho = index.by_row(_gaussian_sums(index, dc, run.part(0, 0.8)))
    else:
        nearer_than_dc = radius_including(index, np.nextafter(dc, 0))
        rho = index.by_row(weight_within(index, nearer_than_dc, run.part(0, 0.8))) - space.row_weights
    rho += np.maximum(space.row_weights - 1, 0)  # a row's own copies
    order, ranks = np.argsort(-rho, kind="stable"), np.empty(size)
    ranks[order] = -np.arange(size)
    ranks = index.by_position(ranks, -np.inf)
    found, reduced = nearest_above(index, ranks, np.arange(size), np.inf, run.part(0.8, 1))
    delta, denser = index.by_row(expanded(space.measure, reduced)), index.by_row(index.rows[found])
    delta[order[0]], denser[order[0]] = pairwise(space, space.points[order[:1]]).max(), order[0]
    return DecisionGraph(rho, delta, denser.astype(np.int64))


def follow_to_peaks(graph: DecisionGraph, peaks: Indices) -> Labels:
    """Each row's peak, as a place in `peaks`, which must hold the densest row."""
    above = graph.denser.copy()
    above[peaks] = peaks
    while not np.array_equal(higher := above[above], above):
        above = higher
    labels = np.empty(len(above), np.int32)
    labels[peaks] = np.arange(len(peaks))
    return labels[above]


def in_halo(index: Index, labels: Labels, rho: Floats, dc: float, run: Run) -> Mask:
    """The rows less dense than their cluster's border.

    That is the highest mean density of two rows within `dc`, one inside the cluster and one outside.
    """
    tree, radius = index.tree, radius_including(index, dc)
    clusters, densities = index.by_position(labels, -1), index.by_position(rho, 0.0)
    nodes, across = node_components(tree, clusters), np.full(len(index), -np.inf)

    def search(packet: Packet, start: int, stop: int) -> None:
        _densest_across(tree, packet, start, stop, radius, clusters, nodes, densities, across)

    in_stretches(search, tree, len(index), run)
    borders = np.full(labels.max() + 1, -np.inf)
    np.maximum.at(borders, labels, (rho + index.by_row(across)) / 2)
    return np.asarray(rho < borders[labels])


def _gaussian_sums(index: Index, dc: float, run: Run) -> Floats:
    tree, sums = index.tree, np.zeros(len(index))
    cutoff = roughly_reduced(tree.measure, np.array([min(dc, 1e150) * np.sqrt(_NEGLIGIBLE)]))[0]
    weights = index.by_position(index.space.row_weights, 0.0)
    rate = -np.log2(np.e) / max(dc * dc, 1e-300)

    def search(packet: Packet, start: int, stop: int) -> None:
        _add_gaussians(tree, packet, start, stop, cutoff, weights, rate, aligned(LANES, LANES), sums)

    in_stretches(search, tree, len(index), run, longest=4096)
    return sums


@lean_kernel
def _add_gaussians(
    tree: Tree,
    packet: Packet,
    start: int,
    stop: int,
    cutoff: float,
    weights: Floats,
    rate: float,
    running: Floats,
    sums: Floats,
) -> None:
    for home in range(start // LANES, (stop + LANES - 1) // LANES):
        board_leaf(packet, tree.tiles, home, filled(stop, home), np.inf)
        depth = begin(tree, packet, home)
        while depth:
            depth -= 1
            node = packet.stack[depth]
            asking, leaf = reaching(tree, packet, node), node - len(tree.split)
            if asking and leaf < 0:
                depth = descend(tree, packet, node, asking, depth)
            elif asking:
                for lane in each_lane(scan(tree, packet, leaf, asking)):
                    if leaf == home:
                        # Measured from a near neighbour, so that a lonely row's tiny density is right too.
                        packet.distances[lane, lane] = near = np.inf
                        for slot in each_lane(packet.hits[lane]):
                            near = min(near, packet.distances[lane, slot])
                        packet.radii[lane] = near + cutoff
                    terms = _power_of_two(_squares(tree, packet.distances[lane]) * rate)
                    store(running, lane, multiply_add(terms, load(weights, leaf), load(running, lane)))
        for lane in each_lane(filled(stop, home)):
            for slot in range(LANES):
                sums[home * LANES + lane] += running[lane, slot]
            store(running, lane, spread(0.0))


@inlined
def _squares(tree: Tree, reduced: Floats) -> Lanes:
    if tree.measure.expansion == ROOT:
        return load(reduced, 0)
    expand(tree.measure, reduced, len(reduced))
    return load(reduced, 0) * load(reduced, 0)


@inlined
def _power_of_two(exponents: Lanes) -> Lanes:
    """Of exponents up to 0, to 13 digits. The library's own takes one value at a time."""
    exponents = larger(exponents, -1023.0)
    rounded = exponents + _ROUNDER
    fraction = exponents - (rounded - _ROUNDER)
    series = spread(_POWER_SERIES[0])
    for term in range(1, len(_POWER_SERIES)):
        series = multiply_add(series, fraction, _POWER_SERIES[term])
    return series * as_exponent(rounded)


@lean_kernel
def _densest_across(
    tree: Tree,
    packet: Packet,
    start: int,
    stop: int,
    radius: float,
    clusters: Labels,
    node_clusters: Labels,
    densities: Floats,
    across: Floats,
) -> None:
    """For each position, the greatest density within the radius that is in another cluster."""
    for home in range(start // LANES, (stop + LANES - 1) // LANES):
        board_leaf(packet, tree.tiles, home, filled(stop, home), radius)
        depth = begin(tree, packet, home)
        while depth:
            depth -= 1
            node = packet.stack[depth]
            asking = reaching(tree, packet, node) & ~matching(clusters, home, node_clusters[node])
            leaf = node - len(tree.split)
            if asking and leaf < 0:
                depth = descend(tree, packet, node, asking, depth)
            elif asking:
                for lane in each_lane(scan(tree, packet, leaf, asking)):
                    own = home * LANES + lane
                    denser = across[own] < load(densities, leaf)
                    for slot in each_lane(
                        packet.hits[lane] & denser & ~matching(clusters, leaf, clusters[own])
                    ):
                        across[own] = max(across[own], densities[leaf * LANES + slot])
