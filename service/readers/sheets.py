"""A program of its own: reads a workbook on standard input, and prints its sheets as lines of JSON.

A tiny workbook with two cells far apart, or one long text in every cell, makes the parser ask for gigabytes,
and abort when it gets none. So it runs here, under a memory limit, rather than inside the gateway.
"""

import io
import resource
import sys
from contextlib import suppress
from typing import Any

import orjson
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

_OWN_MEMORY = 256 << 20


def _plain(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    if isinstance(cell, CellError):
        return cell.value
    return cell if cell is None or isinstance(cell, int | str) else str(cell)


def main(max_bytes: int) -> None:
    """Each sheet is an object with its name, followed by an array for each row."""
    with suppress(ValueError):  # refused where the limit is lower already
        resource.setrlimit(resource.RLIMIT_AS, (max_bytes + _OWN_MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    output = sys.stdout.buffer
    for about in workbook.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet:
            hidden = about.visible != SheetVisibleEnum.Visible
            output.write(orjson.dumps({"name": about.name, "hidden": hidden}) + b"\n")
            sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
            for row in sheet.to_python(preserve_errors=True, empty_as_none=True):
                output.write(orjson.dumps([_plain(cell) for cell in row]) + b"\n")


if __name__ == "__main__":
    main(int(sys.argv[1]))
