"""Refusals of data that cannot be clustered, each naming the place."""

from collections.abc import Collection
from typing import NoReturn

import numpy as np

from core.arrays import Indices, Points
from core.distances.geometry import RowWithoutDirection
from core.distances.names import DistanceName
from core.errors import CoveyError
from core.preparation.features import Features
from core.spec import Missing
from core.table import ColumnProfile, Profile
from core.threads import map_ranges

# Between these, the sums of squares that every algorithm takes neither overflow nor vanish.
LARGEST, SMALLEST = 1e100, 1e-100
LARGEST_FLOAT32, SMALLEST_FLOAT32 = 1e15, 1e-12
_ROUNDING = 1e-6  # of a matrix's largest entry
_BLOCK = 256


def refuse(detail: str) -> NoReturn:
    raise CoveyError("invalid_data", detail, "/data")


def magnitude(column: ColumnProfile) -> float:
    return max(-(column.min or 0), column.max or 0)


def extent(column: ColumnProfile) -> float:
    return (column.max or 0) - (column.min or 0)


def check_cells(
    features: Features,
    profile: Profile,
    distance: DistanceName,
    missing: Missing,
    logged: Collection[str] = (),
    largest: float = LARGEST,
) -> None:
    """All that the profile shows to be wrong with the features, for fitting and predicting alike."""
    for position, feature in enumerate(features):
        column = profile.column(feature.name)
        if column.n_missing and missing == "error":
            if distance == "precomputed":
                refuse(
                    f"The matrix has no value for the pair ({column.first_missing}, {position}). Fill it in."
                )
            refuse(
                f"Row {column.first_missing}, column '{column.name}' is blank or NaN. Fill it in, or set "
                'preprocess.missing to "impute" or "drop".'
            )
        if feature.type == "category":
            continue
        check_numbers(column)
        if magnitude(column) > largest and column.name not in logged:
            refuse(
                f"Column '{column.name}' reaches {magnitude(column):.3g}; beyond {largest:.0e}, squares "
                "overflow. Divide it by a constant first."
            )
        if distance == "haversine":
            _check_degrees(column, is_latitude=position == 0)
        elif distance == "jaccard" and not ({column.min, column.max} <= {0, 1, None}):
            value = column.min if column.max in (0, 1) else column.max
            refuse(_not_binary(f"Column '{column.name}'", value or 0))


def check_numbers(column: ColumnProfile) -> None:
    if column.n_bad:
        row, value = column.bad_cells[0].row, column.bad_cells[0].value
        others = f" ({column.n_bad - 1} more such cells follow)" if column.n_bad > 1 else ""
        refuse(
            f"Row {row}, column '{column.name}' holds '{value}', which is not a finite number{others}. "
            "Mend or blank the cell, or leave the column out."
        )


def _check_degrees(column: ColumnProfile, is_latitude: bool) -> None:
    if is_latitude and magnitude(column) > 90:
        refuse(
            f"The latitude in column '{column.name}' reaches {magnitude(column):g}, past 90 degrees. "
            "Are latitude and longitude swapped?"
        )
    if magnitude(column) > 360:
        refuse(f"The longitude in column '{column.name}' reaches {magnitude(column):g}. Give it in degrees.")


def check_spreads(columns: list[ColumnProfile], each_counts: bool) -> None:
    """A column that barely varies matters only if it is to be rescaled, or if no other varies more."""
    varying = [column for column in columns if extent(column)]
    if varying and extent(column := (min if each_counts else max)(varying, key=extent)) < SMALLEST:
        refuse(
            f"Column '{column.name}' varies by only {extent(column):.3g}; below {SMALLEST:.0e}, squares "
            "vanish. Multiply it by a constant first."
        )


def check_directions(features: Features, profile: Profile) -> None:
    """For cosine and correlation on untouched rows."""
    if profile.is_matrix and len(features.columns) == len(profile.columns):
        row = profile.first_zero_row
    else:
        row = profile.column(features.columns[0].name).first_zero_row if len(features.columns) == 1 else None
    if row is not None:
        raise RowWithoutDirection(row, constant=False)


def check_binary(values: Points, features: Features, rows: Indices | None) -> None:
    wrong = (values != 0) & (values != 1) & features.is_quantity
    if wrong.any():
        row, position = divmod(int(wrong.argmax()), values.shape[1])
        place = f"Row {row if rows is None else rows[row]}, column '{features.names[position]}'"
        refuse(_not_binary(place, values[row, position]))


def _not_binary(place: str, value: float) -> str:
    return f"{place} holds {value:g}, but jaccard takes only 0 and 1. Recode it, or use gower or cosine."


def checked_square(matrix: Points, similarities: bool) -> Points:
    """A symmetric matrix; of distances, one with no negative entry and a diagonal of zeros.

    Rounding errors pass: matrices computed by a matrix product have them.
    """
    low, high = float(matrix.min()), float(matrix.max())
    rounding = _ROUNDING * max(high, -low)

    def check_band(start: int, stop: int) -> None:
        for first in range(start, len(matrix), _BLOCK):
            across = slice(first, first + _BLOCK)
            gaps = np.abs(matrix[start:stop, across] - matrix[across, start:stop].T)
            if gaps.max() > rounding:
                row, column = np.argwhere(gaps > rounding)[0] + (start, first)
                refuse(
                    f"The matrix is not symmetric: the pair ({row}, {column}) holds {matrix[row, column]:g}, "
                    f"but ({column}, {row}) holds {matrix[column, row]:g}. Average it with its transpose."
                )

    if low < 0 and not similarities:
        check_distances(matrix)
    map_ranges(check_band, len(matrix), _BLOCK)
    if similarities or not (low < 0 or matrix.diagonal().any()):
        return matrix
    if matrix[(row := int(matrix.diagonal().argmax())), row] > rounding:
        refuse(
            f"The pair ({row}, {row}) holds {matrix[row, row]:g}, but a row's distance to itself is 0. "
            "If these are similarities, turn them into distances, or use spectral with a precomputed graph."
        )
    cleaned: Points = np.maximum(matrix, 0)
    np.fill_diagonal(cleaned, 0)
    return cleaned


def check_distances(matrix: Points) -> None:
    if (is_negative := matrix < -_ROUNDING * np.abs(matrix).max(initial=0)).any():
        row, column = divmod(int(is_negative.argmax()), matrix.shape[1])
        refuse(f"The pair ({row}, {column}) holds {matrix[row, column]:g}, but no distance is negative.")
