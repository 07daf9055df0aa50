"""Labelled shapes that k-means gets wrong."""

import numpy as np


def rings(n_rows, radii=(1, 4), seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(n_rows) % len(radii)
    angles = rng.uniform(0, 2 * np.pi, n_rows)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return circle * np.take(radii, labels)[:, None] + rng.normal(0, 0.1, (n_rows, 2)), labels


def bands(n_rows, count=2, seed=0):
    """Long, parallel and slanted, with their middles 2 apart."""
    rng, labels = np.random.default_rng(seed), np.arange(n_rows) % count
    level = np.column_stack([rng.uniform(0, 40, n_rows), 2 * labels + rng.uniform(-0.3, 0.3, n_rows)])
    return level @ np.array([[0.8, 0.6], [-0.6, 0.8]]), labels
