"""Turns what callers send into a Table."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow.csv

from core.errors import CoveyError
from core.table import Table
from service.readers.options import Limits, Reading, ReadOptions

__all__ = ["MEDIA_TYPES", "Limits", "ReadOptions", "Reading", "read_file", "read_inline"]

MEDIA_TYPES = ("text/csv", "application/json", "application/x-npy")


def read_inline(data: Any, limits: Limits) -> Reading:
    if data and isinstance(data[0], dict):
        return Reading(Table.of_columns({name: [row.get(name) for row in data] for name in data[0]}), [])
    try:
        return Reading(Table.of_matrix(np.array(data, np.float64)), [])
    except ValueError as error:
        raise CoveyError(
            "invalid_data", "Every row must hold the same number of numbers.", "/data"
        ) from error


def read_file(path: Path, media_type: str | None, options: ReadOptions, limits: Limits) -> Reading:
    if media_type == "application/json":
        return read_inline(orjson.loads(path.read_bytes()), limits)
    if media_type == "application/x-npy":
        return Reading(Table.of_matrix(np.load(path)), [])
    return Reading(Table.of_columns(pyarrow.csv.read_csv(path).to_pydict()), [])
