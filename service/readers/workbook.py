"""xlsx workbooks."""

import io
import re
import subprocess
import sys
import zipfile
from itertools import compress
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from core.errors import CoveyError
from core.table import Table
from service.readers import sheets
from service.readers.columns import Text, build_table
from service.readers.layout import HEAD_ROWS, data_rows, find_layout
from service.readers.options import Content, Context, Limits, excerpt
from service.readers.records import from_cells

_SECONDS_ALLOWED = 300


class _Sheet(NamedTuple):
    name: str
    hidden: bool
    rows: list[list[Any]]

    def holds_numbers(self) -> bool:
        return sum(any(type(cell) in (int, float) for cell in row) for row in self.rows[:HEAD_ROWS]) > 1


def read_workbook(upload: Content, context: Context) -> Table:
    content = bytes(upload)
    _check_archive(content, context.limits)
    rows = _choose(_load_sheets(content, context.limits), context).rows
    context.limits.check_shape(len(rows) - HEAD_ROWS, len(rows[0]) if rows else 0)
    head = [[_text(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    layout = find_layout(head, context)
    header = None if layout.header is None else head[layout.header]
    columns = list(zip(*rows[layout.first_data :], strict=True))
    if not columns:
        raise CoveyError(
            "empty_data", "The sheet has no rows below its header. Add some, or give another `sheet`."
        )
    keep = data_rows(
        [pa.chunked_array([list(map(_text, cells))]) for cells in columns], header, context
    ).tolist()
    context.limits.check_shape(sum(keep), len(columns))
    named = zip(
        header or [""] * len(columns), (list(compress(cells, keep)) for cells in columns), strict=True
    )
    kept = [
        (name, cells) for name, cells in named if name.strip() or any(_text(cell).strip() for cell in cells)
    ]
    raw = [from_cells(name if header else f"x{at}", cells, context) for at, (name, cells) in enumerate(kept)]
    # In a sheet, a number stored as text is mostly an accident.
    unquoted = [column._replace(quoted=False) if isinstance(column, Text) else column for column in raw]
    return build_table(unquoted, context, named=header is not None)


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _check_archive(content: bytes, limits: Limits) -> None:
    try:
        entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise _damaged() from error
    if not any(entry.filename.startswith("xl/") for entry in entries):
        raise CoveyError(
            "unsupported_media_type",
            "The file is a zip archive but no xlsx workbook. Send the file inside it, plain or gzipped.",
        )
    limits.check_bytes(sum(entry.file_size for entry in entries))


def _load_sheets(content: bytes, limits: Limits) -> list[_Sheet]:
    command = [sys.executable, "-P", sheets.__file__, str(limits.max_bytes)]
    try:
        child = subprocess.run(command, input=content, capture_output=True, timeout=_SECONDS_ALLOWED)
    except subprocess.TimeoutExpired as error:
        raise CoveyError(
            "too_large", "The workbook takes too long to read. Save the sheet as CSV."
        ) from error
    if child.returncode < 0 or re.search(b"MemoryError|limit exceeded", child.stderr):
        raise CoveyError(
            "too_large",
            f"Unpacked, the workbook takes over {limits.max_bytes:,} bytes, the limit. "
            "Delete any stray cells "
            "far from the table, or save the sheet as CSV.",
        )
    if child.returncode:
        raise _damaged()
    found: list[_Sheet] = []
    for line in map(orjson.loads, io.BytesIO(child.stdout)):
        if isinstance(line, dict):
            found.append(_Sheet(line["name"], line["hidden"], []))
        else:
            found[-1].rows.append(line)
    return found


def _choose(found: list[_Sheet], context: Context) -> _Sheet:
    listed = ", ".join(excerpt(sheet.name) for sheet in found[:20])
    if (wanted := context.options.sheet) is not None:
        by_position = {str(position): sheet for position, sheet in enumerate(found, 1)}
        by_name = {sheet.name.strip().casefold(): sheet for sheet in found}
        if chosen := (by_position | by_name).get(wanted.strip().casefold()):
            return chosen
        raise CoveyError("invalid_request", f"There is no sheet {excerpt(wanted)}. The sheets are {listed}.")
    filled = [sheet for sheet in found if sheet.rows and not sheet.hidden]
    if not filled:
        raise CoveyError("empty_data", "No visible sheet of the workbook holds anything. Send one that does.")
    tables = [sheet for sheet in filled if sheet.holds_numbers()] or filled
    if len(tables) > 1:
        raise CoveyError("ambiguous_file", f"Several sheets hold data. Give `sheet`: one of {listed}.")
    if len(filled) > 1:
        context.warn(
            f"Read sheet {excerpt(tables[0].name)}, the only one with numbers. For another, give `sheet`."
        )
    return tables[0]


def _damaged() -> CoveyError:
    return CoveyError("unreadable_file", "The xlsx file is damaged or cut short. Save it and send it again.")
