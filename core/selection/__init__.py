"""Fitting an algorithm whose k may be left to choose. The pipeline fits through here alone."""

from abc import abstractmethod
from collections.abc import Sequence

from core.algorithms.base import IDENTITY, Algorithm, Fit, Frame, KRange, Shape, TakesK
from core.arrays import Packed
from core.distances.space import Space
from core.run import Run
from core.selection.choose_k import check_range, choose_k, range_memory, range_seconds


class Comparison(TakesK):
    """An algorithm that picks among others, which separate workers may try as its parts."""

    def finds_k(self) -> bool:
        return True

    @abstractmethod
    def parts(self, shape: Shape) -> int: ...

    @abstractmethod
    def try_part(self, space: Space, run: Run, frame: Frame, index: int) -> Packed: ...

    @abstractmethod
    def fit_from(self, parts: Sequence[Packed | None], space: Space, run: Run, frame: Frame) -> Fit:
        """None stands for a part whose process died."""


def _open_k(algorithm: Algorithm) -> tuple[TakesK, KRange] | None:
    """The range to choose k from, if it is not given and the algorithm does not find it by itself."""
    if not isinstance(algorithm, TakesK) or isinstance(algorithm, Comparison):
        return None
    if isinstance(algorithm.k, KRange):
        return algorithm, algorithm.k
    return (algorithm, KRange()) if algorithm.k is None and not algorithm.finds_k() else None


def check(algorithm: Algorithm, shape: Shape) -> None:
    algorithm.check(shape)
    if open_k := _open_k(algorithm):
        check_range(*open_k, shape)


def seconds(algorithm: Algorithm, shape: Shape) -> float:
    open_k = _open_k(algorithm)
    return range_seconds(*open_k, shape) if open_k else algorithm.seconds(shape)


def memory(algorithm: Algorithm, shape: Shape) -> float:
    open_k = _open_k(algorithm)
    widened = 2 * shape.data_bytes if shape.itemsize == 4 and not algorithm.about.float32 else 0
    return algorithm.memory(shape) + widened + (range_memory(*open_k, shape) if open_k else 0)


def parts(algorithm: Algorithm, shape: Shape) -> int:
    """Into how many parts, for other workers to try, the fit splits. 0: it is not worth it."""
    return algorithm.parts(shape) if isinstance(algorithm, Comparison) else 0


def try_part(algorithm: Algorithm, space: Space, run: Run, frame: Frame, index: int) -> Packed:
    assert isinstance(algorithm, Comparison)
    return algorithm.try_part(space, run, frame, index)


def fit(
    algorithm: Algorithm,
    space: Space,
    run: Run,
    frame: Frame = IDENTITY,
    parts: Sequence[Packed | None] | None = None,
) -> Fit:
    if isinstance(algorithm, TakesK) and algorithm.k is not None:
        space.require_distinct(algorithm.k if isinstance(algorithm.k, int) else algorithm.k.min)
    if not algorithm.about.float32:
        space = space.as_float64()
    if parts and isinstance(algorithm, Comparison):
        return algorithm.fit_from(parts, space, run, frame)
    if open_k := _open_k(algorithm):
        return choose_k(*open_k, space, run, frame)
    return algorithm.fit(space, run, frame)
