"""Fitting an algorithm whose k, or whose very kind, may be left to choose."""

from collections.abc import Sequence

from core.algorithms.base import IDENTITY, Algorithm, Fit, Frame, Shape, TakesK
from core.arrays import Packed
from core.distances.space import Space
from core.run import Run


def check(algorithm: Algorithm, shape: Shape) -> None:
    algorithm.check(shape)


def seconds(algorithm: Algorithm, shape: Shape) -> float:
    return algorithm.seconds(shape)


def memory(algorithm: Algorithm, shape: Shape) -> float:
    return algorithm.memory(shape)


def parts(algorithm: Algorithm, shape: Shape) -> int:
    """Into how many parts, for other workers to try, the fit splits. 0: it is not worth it."""
    return 0


def try_part(algorithm: Algorithm, space: Space, run: Run, frame: Frame, index: int) -> Packed:
    raise NotImplementedError


def fit(
    algorithm: Algorithm,
    space: Space,
    run: Run,
    frame: Frame = IDENTITY,
    parts: Sequence[Packed | None] | None = None,
) -> Fit:
    if isinstance(algorithm, TakesK):
        if not isinstance(algorithm.k, int) and not algorithm.finds_k():
            algorithm = algorithm.having(k=2)
        if isinstance(algorithm.k, int):
            space.require_distinct(algorithm.k)
    return algorithm.fit(space if algorithm.about.float32 else space.as_float64(), run, frame)
