"""Measures columns for their profile, and recognises the ones that say nothing about a row."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from core.arrays import Array, Mask
from core.table.column import Column
from core.table.profile import DISTINCT_CAP, BadCell, ColumnProfile, Profile

_BAD_CELLS_KEPT = 3
_HEAD = 4 * DISTINCT_CAP  # rows that settle most questions without a pass over the rest
_ROWS_FOR_A_PATTERN = 10  # 1, 2, 3 may well be measurements
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|zip|zipcode|postcode|phone|sku|isbn|ean)$|^id[\W_]|^__index_level)|[a-z](ID|Id)$"
)
_CODE = re.compile(r"0\d{2,}|-?\d{16,}")
_SERIAL_NAME = re.compile(r"(?i)(^|[\W_])(no|nr|number|key|code|ref)\.?$|^(index|row|#|unnamed: 0)$")


def profile_matrix(matrix: Array) -> Profile:
    lows, highs = _column_extremes(matrix)
    float32 = matrix.dtype == np.float32
    columns = [
        ColumnProfile(name=f"x{index}", type="number", min=low, max=high, float32=float32)
        for index, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True))
    ]
    for index in np.flatnonzero(~(np.isfinite(lows) & np.isfinite(highs))):
        column = Column(columns[index].name, "number", matrix[:, index])
        columns[index] = ColumnProfile(name=column.name, type="number", **_measure(column))
    return Profile(n_rows=len(matrix), is_matrix=True, columns=columns, first_zero_row=_zero_row(matrix))


def profile_columns(columns: Sequence[Column]) -> Profile:
    return Profile(n_rows=len(columns[0]), is_matrix=False, columns=[_profile(each) for each in columns])


def _column_extremes(matrix: Array) -> tuple[Array, Array]:
    """numpy reduces short rows slowly, so many are laid side by side first."""
    n_rows, width = matrix.shape
    group = max(1, 1024 // width)
    if n_rows < 8 * group:
        return matrix.min(axis=0), matrix.max(axis=0)
    whole = n_rows - n_rows % group
    wide = matrix[:whole].reshape(-1, group * width)
    rest = np.vstack(
        [wide.min(axis=0).reshape(-1, width), wide.max(axis=0).reshape(-1, width), matrix[whole:]]
    )
    return rest.min(axis=0), rest.max(axis=0)


def _zero_row(matrix: Array) -> int | None:
    suspects = np.flatnonzero(matrix[:, 0] == 0)
    for start in range(0, len(suspects), _HEAD):
        rows = suspects[start : start + _HEAD]
        if (first := _first(np.count_nonzero(matrix[rows], axis=1) == 0)) is not None:
            return int(rows[first])
    return None


def _first(mask: Mask) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def _profile(column: Column) -> ColumnProfile:
    profile = ColumnProfile(name=column.name, type=column.type, **_measure(column))
    if column.type == "list":
        profile.width, profile.first_zero_row = column.numbers().shape[1], _zero_row(column.numbers())
    else:
        profile.n_distinct = _count_distinct(column)
        profile.looks_like = _looks_like(column, profile)
    return profile


def _measure(column: Column) -> dict[str, Any]:
    """Blanks, bad cells and the range."""
    facts: dict[str, Any] = {}
    values = column.values
    if values is not None:
        facts = {
            "min": float(values.min()),
            "max": float(values.max()),
            "float32": values.dtype == np.float32,
        }
        if np.isfinite(facts["min"]) and np.isfinite(facts["max"]):
            return facts
    blanks = column.blanks()
    facts |= {"n_missing": int(blanks.sum()), "first_missing": _first(blanks)}
    if values is not None:
        finite = np.isfinite(values)
        good = values[finite]
        bad_rows = np.flatnonzero(~finite.reshape(len(values), -1).all(axis=1) & ~blanks)
        facts["min"], facts["max"] = (float(good.min()), float(good.max())) if good.size else (None, None)
        facts["n_bad"] = len(bad_rows)
        facts["bad_cells"] = [_bad_cell(column, int(row)) for row in bad_rows[:_BAD_CELLS_KEPT]]
    return facts


def _bad_cell(column: Column, row: int) -> BadCell:
    if column.spelling:
        return BadCell(row=row, value=column.spelling.level(column.spelling.codes[row])[:60])
    numbers = np.atleast_1d(column.numbers()[row])
    return BadCell(row=row, value=str(numbers[~np.isfinite(numbers)][0]))


def _count_distinct(column: Column) -> int:
    if column.spelling:
        return column.spelling.n_levels
    values = column.numbers()
    count = _n_unique(values[:_HEAD])
    return min(DISTINCT_CAP, _n_unique(values) if count < DISTINCT_CAP and len(values) > _HEAD else count)


def _n_unique(values: Array) -> int:
    ordered = np.sort(values[~np.isnan(values)])
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))


def _looks_like(column: Column, profile: ColumnProfile) -> Literal["id", "counter", "constant"] | None:
    n_filled = len(column) - profile.n_missing
    if profile.n_distinct == 1 or (
        profile.min is not None and profile.min == profile.max and not profile.n_bad
    ):
        return "constant"
    if column.type == "category":
        mostly_unique = n_filled >= _ROWS_FOR_A_PATTERN and (profile.n_distinct or 0) > n_filled / 2
        return "id" if mostly_unique or named_as_id(column.name) else None
    if column.type != "number" or profile.min is None or not all_whole(column.numbers()[:_HEAD]):
        return None
    values = column.numbers()[np.isfinite(column.numbers())]
    if not all_whole(values):
        return None
    if named_as_id(column.name) or _spelled_as_code(column):
        return "id"
    if _counts_rows(values):
        return "counter"
    return "id" if _serial_numbers(column.name, values) else None


def named_as_id(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def all_whole(values: Array) -> bool:
    return not (np.floor(values) < values).any()


def _spelled_as_code(column: Column) -> bool:
    """Nobody writes a quantity with leading zeros, or with more digits than a float holds."""
    if not column.spelling:
        return False
    texts = map(column.spelling.level, range(min(_HEAD, column.spelling.n_levels)))
    return any(map(_CODE.fullmatch, texts))


def _counts_rows(values: Array) -> bool:
    """Nearly every step is one up, or a restart; or nearly every step is one down."""
    if len(values) < _ROWS_FOR_A_PATTERN:
        return False
    steps = np.diff(values)
    rises = steps == 1
    restarts = (steps < 0) & (values[1:] == values.min())
    return bool((rises.mean() > 0.6 and (rises | restarts).mean() >= 0.85) or (steps == -1).mean() >= 0.85)


def _serial_numbers(name: str, values: Array) -> bool:
    """All different, and either named as serial numbers or packed too closely to differ by chance."""
    packed = len(values) >= 5 * _ROWS_FOR_A_PATTERN and np.ptp(values) < 5 * len(values)
    return bool(packed or _SERIAL_NAME.search(name)) and _n_unique(values) == len(values)
