"""The columns that are clustered on, and how to read them from this table or a later one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices, Mask, Points
from core.errors import CoveyError
from core.table import Column, Profile, Table
from core.table.table import side_by_side

FeatureType = Literal["number", "boolean", "category", "list"]
_LETTERS = {"n": 0.0, "f": 0.0, "y": 1.0, "t": 1.0}


class Feature(NamedTuple):
    name: str
    type: FeatureType
    width: int = 1
    levels: Sequence[str] = ()
    """Of a fitted category, the commonest first."""

    @property
    def is_quantity(self) -> bool:
        return self.type in ("number", "list")

    def numbers(self, column: Column) -> Array:
        """NaN for a blank. A category gives positions in `levels`, and one past them for an unseen level."""
        if self.type != "category" and (column.values is not None or self.type != "boolean"):
            return column.numbers()
        codes, texts = column.categories()
        if self.type == "boolean":
            return np.array([*(self._truth(text) for text in texts), np.nan])[codes]
        known = {level: position for position, level in enumerate(self.levels)}
        return np.array([*(known.get(text, len(known)) for text in texts), np.nan])[codes]

    def _truth(self, text: str) -> float:
        """In a few rows on their own, a column of just "N" cannot be told from a category."""
        if (truth := _LETTERS.get(text.lower())) is None:
            detail = f"Column '{self.name}' holds '{text[:60]}', but the model was fitted on true and false."
            raise CoveyError("invalid_data", detail, "/data")
        return truth


@dataclass(frozen=True, eq=False)
class Features:
    """Read side by side they make the *values*: a row of numbers, in the caller's units, per input row."""

    columns: Sequence[Feature]
    matrix_width: int | None = None
    """Of the matrix that they were chosen from, if it was one."""

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.columns)

    @cached_property
    def widths(self) -> list[int]:
        return [feature.width for feature in self]

    @cached_property
    def names(self) -> list[str]:
        """One per value."""
        return [
            f"{feature.name}[{index}]" if feature.type == "list" else feature.name
            for feature in self
            for index in range(feature.width)
        ]

    def by_value(self, by_feature: Sequence[Any]) -> Array:
        return np.repeat(by_feature, self.widths)

    def mask(self, *types: FeatureType) -> Mask:
        return self.by_value([feature.type in types for feature in self])

    @cached_property
    def is_quantity(self) -> Mask:
        return self.mask("number", "list")

    @cached_property
    def is_category(self) -> Mask:
        return self.mask("category")

    @cached_property
    def categories(self) -> dict[int, Feature]:
        """By position among the values."""
        features = [feature for feature in self if feature.type == "category"]
        return dict(zip(np.flatnonzero(self.is_category).tolist(), features, strict=True))

    def has_blanks(self, profile: Profile) -> bool:
        return any(profile.columns[profile.positions[feature.name]].n_missing for feature in self)

    def is_whole_matrix(self, table: Table) -> bool:
        if table.matrix is None or self.categories:
            return False
        return [feature.name for feature in self] == list(table.profile.positions)

    def read(self, table: Table, rows: Indices | None, dtype: type, to_change: bool) -> Points:
        """The values of these rows, or of all. Unless `to_change`, they may be the table's own array."""
        if rows is not None and not len(rows):
            return np.empty((0, len(self.names)), dtype)
        if table.matrix is not None and self.is_whole_matrix(table):
            blocks = [table.matrix if rows is None else table.matrix[rows]]
        else:
            columns = [table.column(feature.name) for feature in self]
            blocks = [
                feature.numbers(column if rows is None else column.take(rows))
                for feature, column in zip(self, columns, strict=True)
            ]
        if len(blocks) > 1 or blocks[0].ndim == 1:
            return side_by_side(blocks).astype(dtype, copy=False)
        return blocks[0].astype(dtype, copy=to_change and rows is None)

    def as_cells(self, values: Floats) -> list[list[Any]]:
        """Values as the caller would write them: levels by name, and None for a blank."""
        if self.is_quantity.all() and np.isfinite(values).all():
            return values.tolist()  # type: ignore[no-any-return]
        cells = values.astype(object)
        for position in np.flatnonzero(self.mask("boolean")).tolist():
            cells[:, position] = (values[:, position] >= 0.5).tolist()
        for position, feature in self.categories.items():
            codes = np.nan_to_num(values[:, position]).astype(np.int64)
            cells[:, position] = np.array([*feature.levels, None], object)[codes]
        cells[~np.isfinite(values)] = None
        return cells.tolist()  # type: ignore[no-any-return]

    def found_in(self, profile: Profile) -> "Features":
        """The same features, under the names that this other data has for them."""
        width = len(self.names)
        if profile.is_matrix and len(profile.columns) == self.matrix_width:
            return self
        if profile.is_matrix:
            if len(profile.columns) != width:
                raise self._mismatch(f"The rows have {len(profile.columns)} values each")
            if any(feature.type == "list" for feature in self):
                return Features([Feature(name, "number") for name in profile.positions])
            return Features(
                [old._replace(name=new) for old, new in zip(self, profile.positions, strict=True)]
            )
        lists = [column for column in profile.columns if column.type == "list" and column.width == width]
        if self.matrix_width and len(lists) == 1 and not self.categories:
            return Features([Feature(lists[0].name, "list", width)])
        return Features([self._found(feature, profile) for feature in self])

    def _found(self, feature: Feature, profile: Profile) -> Feature:
        if (column := profile.find(feature.name)) is None:
            raise self._mismatch(f"There is no column '{feature.name}'", "unknown_column")
        if column.n_missing == profile.n_rows:
            fits = column.width == feature.width
        elif feature.type in ("number", "boolean"):
            fits = column.type in ("number", "boolean", "category" if feature.type == "boolean" else None)
        else:
            fits = (column.type == "list", column.width) == (feature.type == "list", feature.width)
        if not fits:
            was = f"lists of {feature.width} numbers" if feature.type == "list" else f"{feature.type} values"
            detail = f"Column '{column.name}' must hold {was}, as it did when the model was fitted."
            raise CoveyError("invalid_data", detail, "/data")
        return feature._replace(name=column.name)

    def _mismatch(
        self, fault: str, code: Literal["invalid_data", "unknown_column"] = "invalid_data"
    ) -> CoveyError:
        listed = ", ".join(feature.name for feature in self.columns[:20]) + "..." * (len(self.columns) > 20)
        detail = f"{fault}, but the model needs {len(self.names)} values in each row: {listed}."
        return CoveyError(code, detail, "/data")
