"""One named column: its numbers, its cells as they were typed, or both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from core.arrays import Array, Indices, Labels, Mask

ColumnType: TypeAlias = Literal["number", "boolean", "category", "text", "date", "list"]
Cell: TypeAlias = str | int | float | bool | list[float] | None

EXACT_INTEGERS = 2**53  # a float64 holds every whole number below this


class Spelling(NamedTuple):
    """Cells as text. Each distinct text, a level, is stored once."""

    codes: Labels  # each row's level, or -1 for a blank
    utf8: Array  # the levels' bytes, end to end
    offsets: Indices  # where each level starts, then where the last one ends

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Self:
        known: dict[str, int] = {}
        codes = [-1 if text is None else known.setdefault(text, len(known)) for text in texts]
        encoded = [text.encode(errors="replace") for text in known]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.array(codes, np.int32), np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @property
    def n_levels(self) -> int:
        return len(self.offsets) - 1

    def level(self, code: int) -> str:
        return self.utf8[self.offsets[code] : self.offsets[code + 1]].tobytes().decode()

    def levels(self) -> list[str]:
        utf8 = self.utf8.tobytes()
        return [utf8[start:end].decode() for start, end in pairwise(self.offsets.tolist())]


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, booleans (0 or 1) and lists (rows by width) have `values`, with NaN for a blank or a bad cell.

    Every other type has a `spelling`. So has a number or boolean column whose values would lose
    something of what was typed: `007`, a 19-digit id, `Yes`, a bad cell.
    """

    name: str
    type: ColumnType
    values: Array | None = None
    spelling: Spelling | None = None
    integers: bool = False  # whether its cells are given back as whole numbers

    @classmethod
    def of(cls, name: str, cells: Sequence[Cell] | Array) -> Self:
        """A column of Python values, taken as they are: text is never read as a number."""
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
            return cls(name, "list" if cells.ndim == 2 else "number", cells)
        items = cells.tolist() if isinstance(cells, np.ndarray) else cells
        kinds = set(map(type, items)) - {type(None)}
        if kinds == {list}:
            return cls(name, "list", np.array(items, np.float64))
        if kinds == {bool}:
            return cls(name, "boolean", np.array(items, np.float64))
        if not kinds <= {int, float}:
            return cls(name, "category", spelling=_spell(items))
        values = np.array(items, np.float64)
        rounded = kinds == {int} and (np.abs(values) >= EXACT_INTEGERS).any()
        return cls(name, "number", values, _spell(items) if rounded else None, kinds == {int})

    def __len__(self) -> int:
        return len(self.spelling.codes if self.spelling else self.numbers())

    def numbers(self) -> Array:
        """The values themselves, not a copy; all NaN for a column that holds no numbers."""
        return np.full(len(self), np.nan) if self.values is None else self.values

    def blanks(self) -> Mask:
        """Which rows are empty. A bad cell is not."""
        if self.spelling:
            return self.spelling.codes < 0
        missing: Mask = np.isnan(self.numbers())
        return np.asarray(missing.all(axis=1)) if self.type == "list" else missing

    def categories(self) -> tuple[Labels, list[str]]:
        """Any column but a list as levels: each row's code (-1 for a blank), and each code's text."""
        if self.spelling:
            return self.spelling.codes, self.spelling.levels()
        distinct, codes = np.unique(self.numbers(), return_inverse=True)
        levels = replace(self, values=distinct[~np.isnan(distinct)]).cells()
        return np.where(self.blanks(), -1, codes).astype(np.int32), [_text(level) for level in levels]

    def take(self, rows: Indices | slice) -> Self:
        values = None if self.values is None else self.values[rows]
        spelling = self.spelling._replace(codes=self.spelling.codes[rows]) if self.spelling else None
        return replace(self, values=values, spelling=spelling)

    def cells(self) -> list[Cell]:
        """The cells as they were typed, with None for a blank. `take` a few rows first."""
        if self.spelling:
            texts = [None if code < 0 else self.spelling.level(code) for code in self.spelling.codes.tolist()]
            return [int(text) if self.integers and text else text for text in texts]
        blanks = self.blanks()
        values = self.numbers()
        if self.integers or self.type == "boolean":
            values = np.where(blanks, 0, values).astype(np.int64 if self.integers else bool)
        cells: list[Cell] = values.tolist()
        for row in np.flatnonzero(blanks):
            cells[row] = None
        return cells


def _spell(cells: Sequence[Cell]) -> Spelling:
    return Spelling.of([None if cell is None else _text(cell) for cell in cells])


def _text(cell: Cell) -> str:
    """2 and 2.0 are one level, whichever way a file's format stored them."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
