"""Kernel functions, and coordinates whose dot products reproduce them (Nystrom's method)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from core.arrays import Array, Floats, Indices
from core.distances.blocks import Targets
from core.distances.space import Space
from core.errors import CoveyError
from core.run import Run
from core.threads import map_ranges

KernelName = Literal["rbf", "polynomial", "linear", "precomputed"]
_BLOCK_CELLS = 1 << 17


def total_variance(space: Space) -> float:
    """The mean squared distance to the mean; 1 if that is 0, so that it is always a usable scale."""
    centred = space.points - np.average(space.points, axis=0, weights=space.weights)
    return float(np.average(np.einsum("ij,ij->i", centred, centred), weights=space.weights)) or 1.0


def default_gamma(space: Space) -> float:
    """For the RBF kernel: narrow enough to tell a ring from what lies inside it."""
    return 3 / total_variance(space)


@dataclass(frozen=True)
class Kernel:
    name: KernelName
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    def matrix(self, space: Space, columns: Indices, onto: Floats | None = None) -> Array:
        """The kernel between each row and the rows `columns`; or its product with `onto`."""
        targets = Targets(space.take(columns))
        shape = len(space), len(columns) if onto is None else onto.shape[1]
        out = np.empty(shape, np.float64 if onto is None else feature_type(self.name))

        def fill(start: int, stop: int) -> None:
            block = self._block(space.points[start:stop], targets)
            out[start:stop] = block if onto is None else block @ onto

        map_ranges(fill, len(space), max(_BLOCK_CELLS // len(columns), 32))
        return out

    def diagonal(self, space: Space) -> Floats:
        if self.name == "precomputed":
            return np.diag(space.measure.matrix).copy()
        if self.name == "rbf":
            return np.ones(len(space))
        return self._of_products(np.einsum("ij,ij->i", space.points, space.points))

    def _block(self, points: Floats, targets: Targets) -> Floats:
        if self.name == "precomputed":
            return targets.reduced(points)
        if self.name == "rbf":
            block = targets.reduced(points)
            block *= -self.gamma
            # Denormal numbers would slow all later arithmetic.
            return np.asarray(np.exp(np.maximum(block, -60, out=block), out=block))
        return self._of_products(points @ targets.space.points.T)

    def _of_products(self, products: Floats) -> Floats:
        if self.name == "linear":
            return products
        with np.errstate(over="ignore"):
            values = (self.gamma * products + self.coef0) ** self.degree
        if not np.abs(values).max() < 1e100:
            detail = "The polynomial kernel overflows on this data. Lower gamma or degree, or scale the data."
            raise CoveyError("fit_failed", detail, "/algorithm/degree")
        return values


def feature_type(name: KernelName) -> np.dtype[Any]:
    """Only the RBF kernel's values are sure to suit float32."""
    return np.dtype(np.float32 if name == "rbf" else np.float64)


@dataclass(frozen=True)
class Features:
    coordinates: Array
    """Rows by rank."""
    missed: Floats
    """By row, the squared length in the kernel's space that the coordinates leave out."""
    error: float
    """The share of the kernel's trace that they leave out."""

    @classmethod
    def of(cls, kernel: Kernel, space: Space, n_landmarks: int, rng: np.random.Generator) -> "Features":
        """Exact, but for rounding, if every row is a landmark."""
        if kernel.name == "linear":
            return cls(space.points, np.zeros(len(space)), 0.0)
        landmarks = sample_rows(len(space), n_landmarks, rng)
        values, vectors = np.linalg.eigh(kernel.matrix(space.take(landmarks), np.arange(len(landmarks))))
        kept = np.flatnonzero(values > 1e-10 * np.abs(values).max())[::-1]
        onto = vectors[:, kept] / np.sqrt(values[kept]) if len(kept) else np.zeros((len(landmarks), 1))
        coordinates, diagonal = kernel.matrix(space, landmarks, onto), kernel.diagonal(space)
        missed = np.maximum(diagonal - np.einsum("ij,ij->i", coordinates, coordinates, dtype=np.float64), 0)
        return cls(coordinates, missed, float(missed.sum() / (np.abs(diagonal).sum() or 1.0)))

    @property
    def rank(self) -> int:
        return int(self.coordinates.shape[1])

    def report(self, run: Run, exact_rows: int) -> None:
        run.warn(
            "approximation",
            f"Past {exact_rows:,} rows the kernel matrix is approximated, here at rank {self.rank}, which "
            f"leaves out {self.error:.2%} of its trace. A smaller gamma, or fewer rows, leaves out less.",
        )


def warn_if_fewer(found: int, k: int, run: Run) -> None:
    if found < k:
        run.warn(
            "fewer_clusters", f"The kernel tells only {found} groups of rows apart: lower k, or change gamma."
        )


def sample_rows(n_rows: int, size: int, rng: np.random.Generator) -> Indices:
    """That many different rows in rising order, or all of them."""
    return np.arange(n_rows) if n_rows <= size else np.sort(rng.choice(n_rows, size, replace=False))


def principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """The sum of squares along each axis that has any, largest first, and the axes as columns."""
    if len(centred) < centred.shape[1]:
        _, singular, transposed = np.linalg.svd(centred, full_matrices=False)
        squares, axes = singular**2, transposed.T
    else:
        squares, axes = np.linalg.eigh(centred.T @ centred)
        squares, axes = squares[::-1], axes[:, ::-1]
    rank = max(np.count_nonzero(squares > 1e-13 * squares[0]), 1)
    return squares[:rank], np.ascontiguousarray(axes[:, :rank])
