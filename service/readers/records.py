"""JSON rows, inline or from a file, and the Python cells that they and workbooks hold."""

import io
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from core.arrays import Floats
from core.errors import CoveyError
from core.table import Column, Table
from core.table.profile import folded
from service.readers.columns import Text, build_table
from service.readers.lists import list_column
from service.readers.options import Content, Context, Limits, Reading, ReadOptions, excerpt

_NO_OPTIONS = ReadOptions()
_BYTES_PER_VALUE = 32  # what a parsed number and its place in a list take, at the least
_NUMBERS = {int, float}


def read_inline(data: Any, limits: Limits) -> Reading:
    """The `data` of a request, as parsed from JSON."""
    context = Context(_NO_OPTIONS, limits)
    try:
        return Reading(_read_rows(data, context), context.warnings)
    except CoveyError as error:
        error.pointer = "/data"
        raise


def read_json(upload: Content, context: Context) -> Table:
    """One document, or one on each line."""
    content = bytes(upload)
    content = content if b"\n" in content else content.replace(b"\r", b"\n")
    context.limits.check_bytes(_BYTES_PER_VALUE * (content.count(b",") + content.count(b"\n")))
    lines = ((number, line) for number, line in enumerate(io.BytesIO(content), 1) if not line.isspace())
    first, second = next(lines, None), next(lines, None)
    if first and second and first[1].strip()[-1:] in b"}]0123456789" and second[1].strip()[:1] not in b",]}":
        return _read_rows([_parsed(line, number) for number, line in chain([first, second], lines)], context)
    return _read_rows(_rows_within(_parsed(content)), context)


def _parsed(text: bytes, line: int | None = None) -> Any:
    try:
        return from_json(text)  # takes the NaN that Python writes, and keeps long integers exact
    except ValueError as error:
        fault = str(error).replace("at line 1 ", f"at line {line or 1} ")
        raise CoveyError("invalid_json", f"The file is not valid JSON: {fault}. Mend it there.") from error


def _rows_within(document: Any) -> Any:
    """Files often wrap their rows in an object, or hold them by column as pandas does."""
    if not isinstance(document, dict):
        return document
    nested = [key for key, value in document.items() if isinstance(value, list) and _holds_rows(value)]
    if nested == ["data"] and isinstance(document.get("columns"), list):
        return [list(map(str, document["columns"])), *document["data"]]
    parts = list(document.values())
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if not all(key.isdigit() for key in parts[0]):
            return [{"index": key} | part for key, part in document.items()]
        parts = [list(part.values()) for part in parts]
    by_column = all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts)
    if by_column and not (len(nested) == 1 and (len(parts) == 1 or isinstance(document[nested[0]][0], dict))):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if len(nested) > 1:
        raise CoveyError(
            "ambiguous_file",
            f"Both {excerpt(nested[0])} and {excerpt(nested[1])} hold rows. Send just one list.",
        )
    return document[nested[0]] if nested else [document]


def _holds_rows(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict | list)


def _read_rows(rows: Any, context: Context) -> Table:
    if not isinstance(rows, list):
        raise CoveyError("invalid_data", "The data must be a list of rows: arrays of numbers, or objects.")
    if not rows:
        return Table.of_matrix(rows)
    first = rows[0]
    context.limits.check_shape(len(rows), len(first) if isinstance(first, list | dict) else 1)
    if isinstance(first, dict):
        _refuse_unlike_rows(rows, dict)
        return build_table(_object_columns(rows, "", 1, context), context)
    if not isinstance(first, list):
        return Table.of_matrix(_numbers(rows, len(rows), 1))
    _refuse_unlike_rows(rows, list)
    if len(set(map(len, rows))) > 1:
        row = next(at for at, row in enumerate(rows) if len(row) != len(first))
        raise CoveyError(
            "invalid_data",
            f"Row {row} has {len(rows[row])} value(s), but row 0 has {len(first)}. "
            "Give every row the same number.",
        )
    if len(rows) > 1 and first and all(isinstance(name, str) and not _is_float(name) for name in first):
        context.warn("The first row holds only text, so it was read as the column names.")
        return build_table(
            [from_cells(name, cells, context) for name, *cells in zip(*rows, strict=True)], context
        )
    return Table.of_matrix(_numbers(chain.from_iterable(rows), len(rows), len(first), rows))


def _refuse_unlike_rows(rows: list[Any], kind: type) -> None:
    if set(map(type, rows)) != {kind}:
        row = next(at for at, row in enumerate(rows) if type(row) is not kind)
        raise CoveyError(
            "invalid_data",
            f"Row {row} is {excerpt(_as_text(rows[row]))}, "
            f"but row 0 is an {'object' if kind is dict else 'array'}. "
            "Give every row the same form.",
        )


def _numbers(cells: Iterable[Any], n_rows: int, width: int, rows: list[Any] | None = None) -> Floats:
    try:
        return np.fromiter(cells, np.float64, n_rows * width).reshape(n_rows, width)
    except (ValueError, TypeError, OverflowError) as error:
        again = enumerate(chain.from_iterable(rows) if rows else cells)
        at, cell = next((at, cell) for at, cell in again if cell is not None and not _is_float(cell))
        raise CoveyError(
            "invalid_data",
            f"Row {at // width}, column {at % width} holds {excerpt(_as_text(cell))}, which is not a number. "
            "Arrays hold only numbers: for anything else, send each row as an object keyed by column.",
        ) from error


def _is_float(cell: Any) -> bool:
    try:
        float(cell)
    except (ValueError, TypeError, OverflowError):
        return False
    return True


def _object_columns(
    rows: list[dict[str, Any]], prefix: str, depth: int, context: Context
) -> list[Column | Text]:
    """An object within a row gives columns such as `address.city`."""
    context.limits.check_depth(depth)
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    context.limits.check_shape(len(rows), len(keys))
    columns: list[Column | Text] = []
    for key, cells in _cells_by_key(rows, keys).items():
        first = next((cell for cell in cells if cell is not None), None)
        if isinstance(first, dict) and all(cell is None or isinstance(cell, dict) for cell in cells):
            columns += _object_columns([cell or {} for cell in cells], f"{prefix}{key}.", depth + 1, context)
        else:
            columns.append(from_cells(prefix + key, cells, context))
        context.limits.check_shape(len(rows), len(columns))
    return columns


def _cells_by_key(rows: list[dict[str, Any]], keys: list[str]) -> dict[str, list[Any]]:
    """`Age` in some rows and `age` in the others is one column."""
    columns: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    for key in keys:
        cells = [row.get(key) for row in rows]
        twin = spellings.setdefault(folded(key), key)
        if twin != key and not any(key in row and twin in row for row in rows):
            columns[twin] = [
                new if old is None else old for old, new in zip(columns[twin], cells, strict=True)
            ]
        else:
            columns[key] = cells
    return columns


def from_cells(name: str, cells: Sequence[Any], context: Context) -> Column | Text:
    kinds = set(map(type, cells)) - {type(None)}
    try:
        if kinds <= _NUMBERS or kinds == {bool}:
            return Column.of(name, cells)
        if kinds == {str}:
            return Text(name, pa.array(cells, pa.large_string()), quoted=True)
        if kinds == {list} and (column := list_column(name, pa.array(cells), context)) is not None:
            return column
    except (OverflowError, UnicodeError, pa.ArrowException):
        pass  # integers past any float, broken characters and mixed lists are all kept as text
    texts = [None if cell is None else _as_text(cell) for cell in cells]
    if kinds <= {list, dict}:
        return _nested_text(name, cells, texts)
    known = np.array([cell if type(cell) is float else np.nan for cell in cells])
    return Text(name, pa.array(texts, pa.large_string()), quoted=str in kinds, known=known)


def _nested_text(name: str, cells: Sequence[Any], texts: list[str | None]) -> Column:
    """An embedding with one bad entry must not pass for text, and so drop out of the features."""
    lists = [(row, cell) for row, cell in enumerate(cells) if isinstance(cell, list) and cell]
    odd = [row for row, cell in lists if not set(map(type, cell)) <= {*_NUMBERS, type(None)}]
    if odd and 2 * len(odd) <= len(lists):
        raise CoveyError(
            "invalid_data",
            f"In column {excerpt(name)}, the list in row {odd[0]} holds something other than numbers. "
            "Mend it.",
        )
    return Column(name, "text", spelling=Column.of(name, texts).spelling)


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    try:
        return to_json(cell, fallback=str).decode()
    except ValueError as error:
        raise CoveyError(
            "invalid_data", "A cell is nested too deeply, or holds broken text. Flatten it."
        ) from error
