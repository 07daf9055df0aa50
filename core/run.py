"""What a computation may ask of the job around it: randomness, progress and warnings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from core.errors import WarningCode
from core.schema import Notice


@dataclass(frozen=True)
class Run:
    seed: int = 0
    progress: Callable[[float], None] = lambda fraction: None
    """Takes the share done, from 0 to 1. Cheap, and safe from any thread."""
    warnings: list[Notice] = field(default_factory=list)

    def rng(self, *stream: int) -> np.random.Generator:
        """A fresh generator: the same `stream` always gives the same numbers."""
        return np.random.default_rng([self.seed, *stream])

    def warn(self, code: WarningCode, message: str) -> None:
        notice = Notice(code=code, message=message)
        if notice not in self.warnings:
            self.warnings.append(notice)

    def part(self, start: float, stop: float) -> "Run":
        """The run of a step that spans this share of the progress."""
        return replace(self, progress=lambda fraction: self.progress(start + (stop - start) * fraction))

    def quiet(self) -> "Run":
        """The run of a trial whose progress and warnings are not the job's."""
        return Run(self.seed)
