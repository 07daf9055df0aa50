"""Generated labelled sets of many kinds, to check `auto` on data that no one chose. Noise is labelled -1."""

from collections.abc import Iterator

import numpy as np

from benchmarks.workloads import blobs_with_labels


def _joined(parts, rng, noise=0.0):
    rows = np.concatenate(parts)
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    scattered = rng.uniform(rows.min(axis=0), rows.max(axis=0), (int(noise * len(rows)), rows.shape[1]))
    order = rng.permutation(len(rows) + len(scattered))
    labels = np.append(labels, np.full(len(scattered), -1))
    return np.concatenate([rows, scattered])[order], labels[order]


def _arc(rng, rows, radius, start, stop, blur, at=(0, 0)):
    angle = rng.uniform(start, stop, rows)
    reach = radius(angle) if callable(radius) else radius
    return (reach * np.array([np.cos(angle), np.sin(angle)])).T + at + rng.normal(0, blur, (rows, 2))


def _spread_out(rng, k, features, gap):
    """Centers at least `gap` apart, and packed about as tightly as that allows."""
    centers, side = [np.zeros(features)], gap
    while len(centers) < k:
        trial, side = rng.uniform(0, side, features), side * 1.002
        if np.linalg.norm(np.array(centers) - trial, axis=1).min() >= gap:
            centers.append(trial)
    return centers


def _ellipsoids(rng, k, features, gap, rows, stretch=1.0):
    def one(center):
        turn = np.linalg.qr(rng.normal(size=(features, features)))[0]
        axes = stretch ** -rng.uniform(size=features)
        return center + rng.normal(size=(int(rows * rng.uniform(0.4, 1.6)), features)) * axes @ turn

    return [one(center) for center in _spread_out(rng, k, features, gap)]


def generated_sets(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(seed)

    def some():
        return int(rng.choice([150, 400, 1000]))

    def k_up_to(most):
        return int(rng.integers(3, most + 1))

    def moons():
        rows, blur = some(), rng.uniform(0.04, 0.09)
        return [_arc(rng, rows, 1, 0, np.pi, blur), _arc(rng, rows, 1, np.pi, 2 * np.pi, blur, (1, 0.5))]

    def rings():
        return [_arc(rng, some() * radius, radius, 0, 2 * np.pi, 0.08) for radius in range(1, k_up_to(4))]

    def bent(parts, features):
        mix = np.linalg.qr(rng.normal(size=(features, 2)))[0].T
        return [part @ mix + rng.normal(0, 0.02, (len(part), features)) for part in parts]

    spiral = _arc(rng, 1200, lambda angle: angle, 2, 11, 0.2)
    turn = 2 * np.pi
    links = [_arc(rng, 500, 1, 0, turn, 0.06, (at, 0)) for at in (0, 1)]
    kinds = {
        "moons": (moons(), 0),
        "moons in noise": (moons(), 0.1),
        "moons in 10 features": (bent(moons(), 10), 0),
        "rings": (rings(), 0),
        "rings in noise": (rings(), 0.08),
        "ring and blobs": (
            [_arc(rng, 900, 9, 0, turn, 0.3), *(rng.normal(x, 0.7, (200, 2)) for x in (-2, 2))],
            0.05,
        ),
        "spirals": ([spiral[:600], -spiral[600:]], 0),
        "chain": (
            [np.insert(link, 2 - i, rng.normal(0, 0.06, 500), axis=1) for i, link in enumerate(links)],
            0,
        ),
        "bars": ([rng.uniform([0, y], [12, y + 0.6], (some() + 200, 2)) for y in range(k_up_to(6))], 0.03),
        "squares": (
            [at + rng.uniform(0, 1, (some(), 2)) for at in 1.3 * np.array(list(np.ndindex(2, 3)))],
            0,
        ),
        "many blobs": (_ellipsoids(rng, 20 + k_up_to(20), 2, 4.5, 120), 0),
        "touching blobs": (_ellipsoids(rng, k_up_to(12), 2, 3.6, 300), 0),
        "small blobs": (_ellipsoids(rng, k_up_to(6), 2, 6, 25), 0),
        "blobs in noise": (_ellipsoids(rng, k_up_to(9), 2, 8, 200, 2), 0.2),
        "cigars": (_ellipsoids(rng, k_up_to(7), 3, 2.5, 200, 10), 0),
        "blobs in 8 features": (_ellipsoids(rng, k_up_to(12), 8, 4, 150, 3), 0),
        "blobs in 64 features": (_ellipsoids(rng, k_up_to(16), 64, 8, 80), 0),
        "heavy tails": (
            [at + rng.standard_t(3, (some(), 4)) for at in _spread_out(rng, k_up_to(6), 4, 8)],
            0,
        ),
        "skewed": ([at + rng.exponential(size=(some(), 3)) for at in _spread_out(rng, k_up_to(6), 3, 6)], 0),
        "unequal": (
            [rng.normal(at, s, (n, 2)) for at, s, n in ((0, 2, 2000), (8, 0.5, 100), (-7, 0.3, 60))],
            0,
        ),
        "whole numbers": ([np.round(part) for part in _ellipsoids(rng, k_up_to(6), 3, 6, 200)], 0),
        "one blob": (_ellipsoids(rng, 1, int(rng.choice([2, 5, 30])), 1, some(), 3), 0),
        "uniform": ([rng.uniform(size=(some(), int(rng.choice([1, 2, 6]))))], 0),
    }
    for name, (parts, noise) in kinds.items():
        yield name, *_joined(parts, rng, noise)
    yield "benchmark recipe", *blobs_with_labels(4000, 16, k_up_to(20), seed)
