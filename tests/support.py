"""Small tools for tests of the core."""

import json
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from core.distances.geometry import Geometry
from core.distances.names import Distance


def reference(name):
    """Points with values that R computed for them."""
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def space_of(rows, distance="euclidean", weights=None, **parameters):
    """A flat list is one column."""
    rows = np.asarray(rows)
    rows = rows.astype(np.float32 if rows.dtype == np.float32 else np.float64).reshape(len(rows), -1)
    weights = None if weights is None else np.asarray(weights, float)
    parsed = TypeAdapter(Distance).validate_python({"name": distance, **parameters})
    return Geometry.fit(parsed, rows, weights).space(rows, weights)


def same_partition(first, second):
    pairs = set(zip(np.asarray(first).tolist(), np.asarray(second).tolist(), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
