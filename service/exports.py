"""Writes columns out as JSON, CSV or Parquet."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.table import Cell, Column

_CELLS_AT_ONCE = 1 << 19
_FORMULA = r"^([\t\r]|\s*[-+=@＝＋－＠])"  # noqa: RUF001
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+$"
_NEEDS_QUOTES = r'[",;\t\r\n]'  # some spreadsheets split on semicolons and tabs as well


def json_rows(columns: Sequence[Column]) -> list[dict[str, Cell]]:
    names = [column.name for column in columns]
    return [
        dict(zip(names, row, strict=True)) for row in zip(*(each.cells() for each in columns), strict=True)
    ]


def stream_csv(batches: Iterable[Sequence[Column]]) -> Iterator[bytes]:
    """Each batch holds the next rows of the same columns."""
    for position, columns in enumerate(batches):
        if position == 0:
            names = _csv_text(pa.array([column.name for column in columns], pa.large_string()))
            yield _joined(names, ",") + b"\n"
        cells = [_csv_cells(column) for column in columns]
        lines = pc.binary_join_element_wise(*cells, _text(","), null_handling="replace")
        yield _joined(lines, "\n") + b"\n"


def stream_parquet(batches: Iterable[Sequence[Column]]) -> Iterator[bytes]:
    sink, writer = _Outbox(), None
    for columns in batches:
        table = pa.table([_to_arrow(column) for column in columns], names=[column.name for column in columns])
        # A dictionary only slows the writing of measurements, which hardly ever repeat.
        repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
        writer = writer or pq.ParquetWriter(sink, table.schema, use_dictionary=repeating)
        writer.write_table(table)
        yield sink.take()
    if writer:
        writer.close()
        yield sink.take()


class _Outbox(io.RawIOBase):
    """A file whose bytes are handed on as they are written."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, part: Any) -> int:
        self._parts.append(bytes(part))
        return len(part)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def batches_of(rows: Callable[[int, int], Sequence[Column]], n_rows: int) -> Iterator[Sequence[Column]]:
    """Asks for `rows(start, stop)` a few megabytes at a time. A refusal comes at once, before any is sent."""
    width = sum(column.numbers().shape[1] if column.type == "list" else 1 for column in rows(0, 1))
    step = max(1, _CELLS_AT_ONCE // width)
    return (rows(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def _to_arrow(column: Column) -> pa.Array:
    if column.spelling:
        codes, utf8, offsets = column.spelling
        levels = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(utf8))
        # All levels, not just these rows', so that every batch of the column gets the same type.
        levels = _as_integers(levels) if column.integers else levels
        return levels.take(pa.array(codes, mask=codes < 0))
    values, blanks = column.numbers(), column.blanks()
    if column.type == "list":
        offsets = np.append(0, np.cumsum(~blanks)) * values.shape[1]
        return pa.LargeListArray.from_arrays(offsets, values[~blanks].ravel(), mask=pa.array(blanks))
    cells = pa.array(values, mask=blanks)
    if column.type == "boolean":
        return cells.cast(pa.bool_())
    return cells.cast(pa.int64(), safe=False) if column.integers else cells


def _as_integers(levels: pa.Array) -> pa.Array:
    """Digits that no integer type holds stay text."""
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return levels.cast(kind)
    return levels


def _csv_cells(column: Column) -> pa.Array:
    cells = _to_arrow(replace(column, integers=False) if column.spelling else column)
    if column.type == "list":
        inner = pc.binary_join(cells.cast(pa.large_list(pa.large_string())), _text(", "))
        return _between('"[', inner, ']"')
    return _csv_text(cells) if cells.type == pa.large_string() else cells.cast(pa.large_string())


def _csv_text(text: pa.Array) -> pa.Array:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula. A plain -5 needs none."""
    formulas = pc.match_substring_regex(text, _FORMULA)
    if formulas.true_count:
        formulas = pc.and_not(formulas, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(formulas, _between("'", text, ""), text)
    quoted = pc.match_substring_regex(text, _NEEDS_QUOTES)
    if quoted.true_count:
        text = pc.if_else(quoted, _between('"', pc.replace_substring(text, '"', '""'), '"'), text)
    return text


def _between(before: str, text: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(_text(before), text, _text(after), _text(""))


def _joined(text: pa.Array, separator: str) -> bytes:
    whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(text)], text), _text(separator))
    return bytes(whole[0].as_buffer())


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
