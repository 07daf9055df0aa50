"""Finds the table in a sheet of cells: below any title, above any totals, without its blank rows."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.arrays import Mask
from core.errors import CoveyError
from service.readers.numbers import UNIT, parse_numbers, take_apart
from service.readers.options import Context, excerpt
from service.readers.strings import BLANKS_AMONG_NUMBERS, SPACES, in_one_piece, trimmed

Row: TypeAlias = Sequence[str]

HEAD_ROWS = 100  # the header is looked for among these
NOTE = re.compile(
    r"(?i)#(?!n/?a\b|\w+[!?/]|\w+$)|```|(source|notes?|generated|exported)\b.*[: ]|\(\d+ rows?\b"
)
_UNIT_CELL = re.compile(rf"{UNIT}|[\[(]\D.*[\])]|-+|(?i:units?)")
_TOTAL = re.compile(r"(?i)((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|合计|总计|合計|итого):?")
_AVERAGE = re.compile(r"(?i)(average|avg|mean|median|mittelwert|moyenne|平均):?")
_COLUMNS_EXAMINED = 200


class Layout(NamedTuple):
    header: int | None  # positions among the rows given
    first_data: int


def find_layout(head: Sequence[Row], context: Context) -> Layout:
    rows = [[cell.strip(SPACES) for cell in row[:_COLUMNS_EXAMINED]] for row in head]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise CoveyError("empty_data", "The file has no rows. Send at least one row with at least one value.")
    numeric = _number_columns([rows[at] for at in filled[len(filled) // 2 :]])
    top, has_names = _find_top(rows, filled, numeric, context)
    if top != filled[0]:
        title = " ".join(cell for cell in rows[filled[0]] if cell)
        context.warn(f"Skipped {filled.index(top)} row(s) above the table, starting with {excerpt(title)}.")
    if not (has_names if context.options.header is None else context.options.header):
        return Layout(None, top)
    if top + 1 < len(rows) and _holds_units(rows[top + 1], numeric):
        context.warn(f"Skipped a row of units below the header: {excerpt(' '.join(rows[top + 1]))}.")
        return Layout(top, top + 2)
    return Layout(top, top + 1)


def _number_columns(rows: Sequence[Row]) -> list[int]:
    columns = (
        [cell for cell in cells if _says_something(cell)] for cells in zip_longest(*rows[-20:], fillvalue="")
    )
    return [at for at, cells in enumerate(columns) if cells and 2 * sum(map(_is_number, cells)) >= len(cells)]


def _is_number(cell: str) -> bool:
    return take_apart(cell) is not None


def _says_something(cell: str) -> bool:
    return cell not in BLANKS_AMONG_NUMBERS


def _split(row: Row, numeric: list[int]) -> tuple[list[str], list[str]]:
    """The row's numbers and its words, in the columns that hold numbers."""
    cells = [row[at] for at in numeric if at < len(row) and _says_something(row[at])]
    return [cell for cell in cells if _is_number(cell)], [cell for cell in cells if not _is_number(cell)]


def _find_top(
    rows: Sequence[Row], filled: list[int], numeric: list[int], context: Context
) -> tuple[int, bool]:
    """The table's first row, and whether it holds names."""
    width = max(sum(map(bool, rows[at])) for at in filled[len(filled) // 2 :])
    candidates = [at for at in filled if not _is_title(rows[at], width)] or filled
    if not numeric:
        return next((at for at in candidates if 2 * _n_names(rows[at]) > width), candidates[0]), True
    first = next((at for at in candidates if _split(rows[at], numeric)[0]), candidates[-1])
    above = [at for at in candidates if at < first]
    if named := [at for at in above if _split(rows[at], numeric)[1]]:
        # The fullest row; of equals, the first after the last gap.
        gaps = np.cumsum([not any(row) for row in rows])
        best = max(named, key=lambda at: (_n_names(rows[at]), gaps[at], -at))
        return best, True
    if above:
        return above[0], False
    return first, _numbers_are_names(rows[first], rows[first + 1 :], numeric, context)


def _is_title(row: Row, width: int) -> bool:
    n_filled = sum(map(bool, row))
    if n_filled == 1 and width > 1:
        return _says_something(row[0]) and not _is_number(row[0])
    is_setting = n_filled <= 2 and (
        row[0].endswith(":") or (width > 4 and not any(row[2:]) and row[0].isalpha())
    )
    return is_setting or (n_filled < max(width, 2) and len(row[0]) > 2 and bool(NOTE.match(row[0])))


def _n_names(row: Row) -> int:
    return len({cell for cell in row if _says_something(cell)}) + (row[0] == "")


def _numbers_are_names(row: Row, below: Sequence[Row], numeric: list[int], context: Context) -> bool:
    """Whether a first row with numbers in it is a header, as in `id,2019,2020` or `0,1,2`."""
    numbers, words = _split(row, numeric)
    if context.options.header is not None or len(words) > len(numbers):
        return True
    counts = [int(cell) for cell in numbers if cell.isdecimal()]
    steps = {after - before for before, after in pairwise(counts)}
    in_series = len(counts) == len(numbers) > 0 and len(steps) <= 1 and min(steps, default=1) > 0
    years = in_series and counts[0] >= 1900 and counts[-1] <= 2100
    positions = in_series and steps == {1} and counts[0] <= 1
    labelled = bool(words) or row[0] == ""
    if years or positions:
        later = [cell for each in below for cell in _split(each, numeric)[0]]
        alike = sum(cell.isdecimal() and (positions or 1900 <= int(cell) <= 2100) for cell in later)
        long_enough = len(counts) >= (2 if years else 3)
        if labelled or (long_enough and alike < len(later) / 4):
            context.warn("The first row was read as column names. If it is data, give `header=false`.")
            return True
        if long_enough:
            context.warn("The first row was read as data. If it holds column names, give `header=true`.")
    if words:
        raise CoveyError(
            "ambiguous_file",
            f"The first row has both numbers and text ({excerpt(words[0])}) above columns of numbers, so it "
            "could be names or data. Give `header=true` or `header=false`.",
        )
    return False


def _holds_units(row: Row, numeric: list[int]) -> bool:
    cells = [cell for cell in row if cell]
    numbers, words = _split(row, numeric)
    if numbers or not numeric or not cells or row == ["-"]:
        return False
    # In a column of words, `m` is more likely a value.
    n_units = sum(
        bool(_UNIT_CELL.fullmatch(cell)) and (at in numeric or len(cell) > 3 or not cell.isalpha())
        for at, cell in enumerate(row)
    )
    return n_units == len(cells) or (len(words) >= 2 and 2 * n_units >= len(cells))


def data_rows(columns: Sequence[pa.ChunkedArray], header: Row | None, context: Context) -> Mask:
    """Which rows below the header are data: not blank, the header again, a closing note or the totals."""
    keep = ~_rows_like(columns, [""] * len(columns))
    if header and len(columns) > 1 and (repeats := _rows_like(columns, header) & keep).any():
        context.warn(f"Skipped {repeats.sum()} repeat(s) of the header.")
        keep &= ~repeats
    for last in np.flatnonzero(keep)[:0:-1][:5]:
        row = [(column[last].as_py() or "").strip(SPACES) for column in columns]
        keep[last] = False
        if len(row) > 1 and not any(row[1:]) and NOTE.match(row[0]):
            context.warn(f"Skipped a note below the table: {excerpt(row[0])}.")
        elif _holds_totals(row, columns, keep):
            context.warn(f"Skipped a row of totals below the table: {excerpt(' '.join(filter(None, row)))}.")
        else:
            keep[last] = True
            break
    return keep


def _rows_like(columns: Sequence[pa.ChunkedArray], cells: Row) -> Mask:
    alike = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=False):
        alike &= pc.equal(trimmed(column).fill_null(""), cell.strip(SPACES)).to_numpy(zero_copy_only=False)
        if not alike.any():
            break
    return alike


def _holds_totals(row: Row, columns: Sequence[pa.ChunkedArray], above: Mask) -> bool:
    """A firm may be called Total, so the sums are checked too."""
    words = [cell for cell in row if cell and not _is_number(cell)]
    if len(words) == 1 and len(row) > 1 and _AVERAGE.fullmatch(row[0]):
        return not pc.any(pc.equal(columns[0].filter(above), row[0])).as_py()
    labelled = bool(words) and _TOTAL.fullmatch(words[0]) is not None
    if not labelled and (words or row[0] or above.sum() < 5):
        return False
    numbers = [at for at, cell in enumerate(row) if _is_number(cell)][:20]
    sums = [_is_sum(row[at], columns[at].filter(above)) for at in numbers]
    if labelled:
        return any(sums) or (len(words) == 1 and not all(row))
    return len(sums) >= 2 and all(sums)


def _is_sum(cell: str, column: pa.ChunkedArray) -> bool:
    number = take_apart(cell)
    text = in_one_piece(pa.chunked_array([*trimmed(column).chunks, [cell]], column.type))
    for decimal in number.decimals if number else "":
        values = parse_numbers(text, decimal, number.unit if number else "")
        if (
            np.isfinite(values[-1])
            and values[-1]
            and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)
        ):
            return True
    return False
