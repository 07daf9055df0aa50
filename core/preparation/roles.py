"""Ids, weights and labels: the columns, or the spec's own lists, that are no features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from core.algorithms.given import Given
from core.arrays import Floats, Labels
from core.errors import CoveyError
from core.labels import NOISE
from core.preparation import checks
from core.spec import JobSpec
from core.table import Column, Profile, Table

_WEIGHT_RANGE = 1e30  # a weight multiplies sums of squares, which must stay finite


def check_roles(spec: JobSpec, profile: Profile) -> None:
    for listed, named in (("ids", "id_column"), ("weights", "weight_column")):
        if getattr(spec, listed) is not None and getattr(spec, named) is not None:
            raise CoveyError("unsupported_combination", f"Give {listed} or {named}, not both.", f"/{listed}")
    labels = spec.algorithm.labels if isinstance(spec.algorithm, Given) else None
    lists = {"ids": spec.ids, "weights": spec.weights, "truth": spec.truth, "algorithm/labels": labels}
    for path, cells in lists.items():
        if isinstance(cells, list) and len(cells) != profile.n_rows:
            name = path.rpartition("/")[2]
            detail = f"{name} has {len(cells)} entries for {profile.n_rows} rows. Give one for each row."
            raise CoveyError("invalid_request", detail, f"/{path}")
    if spec.weights is not None:
        _check_heaviest(max(spec.weights), "/weights")
    if spec.weight_column is not None:
        _check_weight_column(profile, spec.weight_column)


def _check_weight_column(profile: Profile, name: str) -> None:
    column = profile.column(name)
    checks.check_numbers(column)
    if column.n_missing:
        fault = f"Row {column.first_missing} of the weight column '{column.name}' is blank"
    elif column.min is None or column.max is None:
        fault = f"The weight column '{column.name}' holds no numbers"
    elif column.min < 0:
        fault = f"The weight column '{column.name}' holds the negative weight {column.min:g}"
    else:
        return _check_heaviest(column.max, "/weight_column")
    raise CoveyError("invalid_data", f"{fault}. Give each row a weight of 0 or more.", "/weight_column")


def _check_heaviest(weight: float, pointer: str) -> None:
    if not 1 / _WEIGHT_RANGE <= weight <= _WEIGHT_RANGE:
        detail = f"The largest weight is {weight:g}. It must be positive, from 1e-30 to 1e30."
        raise CoveyError("invalid_data", detail, pointer)


def weights_of(spec: JobSpec, table: Table) -> Floats | None:
    cells = spec.weights if spec.weight_column is None else table.column(spec.weight_column).numbers()
    return None if cells is None else np.array(cells, np.float64)


def ids_of(spec: JobSpec, table: Table) -> Column | None:
    if spec.id_column is not None:
        return table.column(spec.id_column)
    return None if spec.ids is None else Column.of("id", spec.ids)


def classes_of(source: str | Sequence[Any], table: Table) -> tuple[Labels, list[Any]]:
    """Each row's class, and each class's name as the caller wrote it. Blanks are a class named None."""
    if not isinstance(source, str):
        known: dict[Any, int] = {}
        code_of = {
            cell: known.setdefault(None if cell == "" else cell, len(known)) for cell in dict.fromkeys(source)
        }
        return np.fromiter(map(code_of.__getitem__, source), np.int32, len(source)), list(known)
    column = table.column(source)
    _, first_rows, classes = np.unique(column.categories()[0], return_index=True, return_inverse=True)
    return classes.astype(np.int32), column.take(first_rows).cells()


def given_labels(algorithm: Given, table: Table) -> tuple[Labels, list[Any]]:
    classes, names = classes_of(algorithm.labels, table)
    is_noise = np.array([name in (None, NOISE, str(NOISE)) for name in names])
    return np.where(is_noise[classes], np.int32(NOISE), classes), names
