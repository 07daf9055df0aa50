"""Small jobs that between them reach every kernel, so that no real job waits for a compiler."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from core import pipeline
from core.algorithms.auto import Auto
from core.algorithms.base import Algorithm
from core.algorithms.registry import ALGORITHMS
from core.arrays import Points
from core.distances.blocks import WIDE_FEATURES
from core.errors import CoveyError
from core.finished import Finished
from core.spec import JobSpec
from core.table import Table
from core.threads import using_threads

_ROWS = 90
# Algorithms take other paths for few features and for many, and for a distance that is not Euclidean.
_SETTINGS = ((2, "euclidean"), (8, "euclidean"), (WIDE_FEATURES, "euclidean"), (3, "manhattan"))


def steps() -> list[tuple[str, Callable[[], None]]]:
    """Each with its name. They may run in any order, or in separate processes, and start no thread."""
    found: list[tuple[str, Callable[[], None]]] = [
        (f"tables and metrics, {np.dtype(dtype)}", partial(_warm_around_the_fit, dtype))
        for dtype in (np.float64, np.float32)
    ]
    algorithms: list[type[Algorithm]] = [*ALGORITHMS, Auto]
    for algorithm in algorithms:
        for dtype in (np.float64, np.float32) if algorithm.about.float32 else (np.float64,):
            name = f"{algorithm.model_fields['name'].default}, {np.dtype(dtype)}"
            found.append((name, partial(_warm_algorithm, algorithm, dtype)))
    return [*found, ("spectral, large graphs", _warm_large_graph)]


def _blobs(width: int, dtype: type) -> Points:
    rng = np.random.default_rng(0)
    centers = 5 * rng.normal(size=(3, width))
    return (centers[np.arange(_ROWS) % 3] + rng.normal(size=(_ROWS, width))).astype(dtype)


def _exercise(table: Table, **fields: Any) -> None:
    with using_threads(1):
        outcome = pipeline.run(JobSpec.model_validate({"metrics": []} | fields), table)
        outcome.result.model_dump_json()
        finished = Finished(outcome.stored.__getitem__, lambda: table)
        finished.predict(table)
        finished.rows(0, 1)


def _warm_algorithm(algorithm: type[Algorithm], dtype: type) -> None:
    for example in algorithm.about.examples:
        parameters = algorithm(**example)
        # `auto` only calls the others, which have steps of their own.
        for width, distance in _SETTINGS[:1] if algorithm is Auto else _SETTINGS:
            try:
                _exercise(Table.of_matrix(_blobs(width, dtype)), algorithm=parameters, distance=distance)
            except CoveyError as fault:
                if fault.code != "unsupported_combination":
                    raise


def _warm_large_graph() -> None:
    """The examples' graphs are all small enough to solve densely."""
    cloud = np.random.default_rng(0).normal(size=(500, 8))
    _exercise(Table.of_matrix(cloud), algorithm={"name": "spectral", "k": 2})


def _warm_around_the_fit(dtype: type) -> None:
    labels = [row % 3 for row in range(_ROWS)]
    given = {"algorithm": {"name": "given", "labels": labels}, "truth": sorted(labels), "metrics": "all"}
    steps = {"preprocess": {"scale": "standard"}, "postprocess": {"merge_below": 0.01}}
    for width, distance in (*_SETTINGS, (3, "cosine")):
        _exercise(Table.of_matrix(_blobs(width, dtype)), distance=distance, **given, **steps)
        _exercise(Table.of_matrix(_blobs(width, dtype)), algorithm={"name": "kmeans", "k": {"max": 4}})
    line = _blobs(1, dtype)
    _exercise(Table.of_matrix(abs(line - line.T)), distance="precomputed", **given)
    _exercise(Table.of_columns({"x": line[:, 0], "level": [str(label) for label in labels]}), **given)
