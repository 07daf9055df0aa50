"""What a benchmark case is. A module in `benchmarks/cases` lists some as `CASES`.

Cases never import `core`: that would hold the peers' BLAS to one thread.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks import cases
from benchmarks.client import Covey


class Finding(NamedTuple):
    text: str
    met: bool
    peer_is_worse: bool = False
    """Whether the peer's objective is over 0.1% behind."""


def same_labels(least: float = 0.999) -> Callable[[np.ndarray, dict, Any], Finding]:
    """For peers that return labels: the adjusted Rand index with Covey's must reach `least`."""

    def agree(data: np.ndarray, result: dict, labels: Any) -> Finding:
        index = adjusted_rand_score(result["labels"], labels)
        return Finding(f"ARI {index:.4f}", index >= least)

    return agree


SAME_LABELS = same_labels()


def no_higher(name: str, ours: float, theirs: float, slack: float = 1e-6) -> Finding:
    change = (ours - theirs) / (abs(theirs) or 1.0)
    return Finding(f"{name} {change:+.2%}", change <= slack, change < -0.001)


@dataclass(frozen=True)
class Race:
    """A job, from POST to labels in hand, against each peer in a process of its own."""

    name: str
    data: Callable[[], np.ndarray]
    spec: dict | Callable[[np.ndarray], dict]
    """The job, less its data. `metrics` is `[]` unless given; `None` asks for the default ones."""
    peers: dict[str, Callable[[np.ndarray], Any]]
    """Each is first called untimed on the first 1,500 rows. Import a peer that may be absent inside it."""
    agree: Callable[[np.ndarray, dict, Any], Finding] = SAME_LABELS
    """Takes the data, Covey's `result` and the peer's answer."""
    target: float = 2.0
    inline: bool = False
    upload: Callable[[np.ndarray], tuple[bytes, str]] | None = None
    """Makes the file and its media type, where that is not npy."""
    peer_seconds: float = 60.0
    """A peer is stopped after this long, and the ratio is then a lower bound."""


@dataclass(frozen=True)
class Check:
    """Any other figure with a target: quality, memory, a route's speed."""

    name: str
    run: Callable[[Covey], Finding]
    needs_data: bool = False
    """Whether it reads `covey.data_folder`, the outside data. It is skipped without one."""


@cache
def all_cases() -> dict[str, Race | Check]:
    found = {}
    for module in pkgutil.iter_modules(cases.__path__):
        for case in importlib.import_module(f"{cases.__name__}.{module.name}").CASES:
            found[f"{module.name}: {case.name}"] = case
    return found
