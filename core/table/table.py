"""The table, and its stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from core.arrays import Array, Packed, Points
from core.errors import CoveyError
from core.table.column import Cell, Column, Spelling
from core.table.profile import Profile
from core.table.profiling import profile_columns, profile_matrix
from core.threads import map_ranges

_CELLS_IN_CACHE = 1 << 16


@dataclass(frozen=True, eq=False)
class Table:
    """Either a matrix of points, or named columns. Never empty."""

    profile: Profile
    matrix: Points | None = None
    named: Sequence[Column] = ()

    @classmethod
    def of_matrix(cls, rows: Any) -> Self:
        """Contiguous floats are not copied, and float32 stays float32. A flat list is one column."""
        matrix = np.asarray(rows)
        _refuse_empty(matrix.size)
        narrow = matrix.dtype.kind == "f" and matrix.itemsize <= 4
        matrix = np.ascontiguousarray(matrix.reshape(len(matrix), -1), np.float32 if narrow else np.float64)
        return cls(profile_matrix(matrix), matrix)

    @classmethod
    def of_columns(cls, columns: Sequence[Column] | Mapping[str, Sequence[Cell] | Array]) -> Self:
        if isinstance(columns, Mapping):
            columns = [Column.of(name, cells) for name, cells in columns.items()]
        _refuse_empty(len(columns) and len(columns[0]))
        return cls(profile_columns(columns), named=columns)

    @property
    def n_rows(self) -> int:
        return self.profile.n_rows

    @cached_property
    def columns(self) -> Sequence[Column]:
        """A matrix's columns are views of it."""
        if self.matrix is None:
            return self.named
        return [Column(name, "number", self.matrix[:, at]) for name, at in self.profile.positions.items()]

    def column(self, name: str) -> Column:
        return self.columns[self.profile.positions[self.profile.column(name).name]]

    def pack(self) -> Packed:
        """Nothing is copied, here or in `unpack`."""
        arrays = {} if self.matrix is None else {"matrix": self.matrix}
        for position, column in enumerate(self.named):
            if column.values is not None:
                arrays[f"{position}.values"] = column.values
            if column.spelling:
                arrays |= {f"{position}.{part}": array for part, array in column.spelling._asdict().items()}
        integers = [position for position, column in enumerate(self.named) if column.integers]
        return Packed(
            {"profile": self.profile.model_dump(exclude_defaults=True), "integers": integers}, arrays
        )

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        profile, arrays = Profile.model_validate(packed.meta["profile"]), packed.arrays
        if profile.is_matrix:
            return cls(profile, arrays["matrix"])
        integers = set(packed.meta["integers"])
        columns = [
            Column(
                column.name, column.type, arrays.get(f"{at}.values"), _spelling(arrays, at), at in integers
            )
            for at, column in enumerate(profile.columns)
        ]
        return cls(profile, named=columns)


def side_by_side(parts: Sequence[Array]) -> Points:
    """Stacks columns into rows, a block at a time so that the rows being written stay in the cache."""
    columns = [part.reshape(len(part), -1) for part in parts]
    width = sum(column.shape[1] for column in columns)
    stacked = np.empty((len(columns[0]), width), np.result_type(*{column.dtype for column in columns}))
    step = max(1024, _CELLS_IN_CACHE // width)

    def fill(first: int, last: int) -> None:
        for start in range(first, last, step):
            block = slice(start, min(start + step, last))
            np.concatenate([column[block] for column in columns], axis=1, out=stacked[block])

    map_ranges(fill, len(stacked), 16 * step)
    return stacked


def _spelling(arrays: Mapping[str, Array], position: int) -> Spelling | None:
    if f"{position}.codes" not in arrays:
        return None
    return Spelling(*(arrays[f"{position}.{part}"] for part in Spelling._fields))


def _refuse_empty(n_cells: int) -> None:
    if not n_cells:
        raise CoveyError("empty_data", "The data is empty. Send at least one row with at least one value.")
