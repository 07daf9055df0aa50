"""Refusals that the algorithms with a `trace` and a given start have in common."""

from collections.abc import Sequence

import numpy as np

from core.algorithms.base import Algorithm, Frame, Shape, TakesK
from core.arrays import Floats
from core.distances.space import Space

MAX_TRACED_ROWS = 1000


def check_trace(algorithm: Algorithm, trace: bool, shape: Shape) -> None:
    if trace and shape.n_rows > MAX_TRACED_ROWS:
        algorithm.refuse(f"trace is for at most {MAX_TRACED_ROWS} rows; there are {shape.n_rows}.", "trace")


def check_k(algorithm: TakesK, shape: Shape) -> None:
    """`TakesK.check`, where a given start (`finds_k`) settles k (`largest_k`)."""
    if algorithm.finds_k():
        k = algorithm.largest_k
        if algorithm.k not in (None, k):
            algorithm.refuse(f"init starts {k} clusters, so k must be that, or be left out.", "k")
        algorithm = algorithm.having(k=k)
    TakesK.check(algorithm, shape)


def check_positions(algorithm: Algorithm, positions: Sequence[Sequence[float]], parameter: str) -> None:
    if len({len(position) for position in positions}) > 1:
        algorithm.refuse("The centers in init differ in length: give one value per feature.", parameter)


def starting_points(
    algorithm: Algorithm, positions: Sequence[Sequence[float]], parameter: str, space: Space, frame: Frame
) -> Floats:
    """The caller's centers, in the space's coordinates."""
    points = frame.to_points(np.array(positions))
    if points.shape[1] != space.n_features:
        algorithm.refuse(f"Each center in init needs {space.n_features} values, one per feature.", parameter)
    return points
