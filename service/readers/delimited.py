"""CSV and its kin. The head of the file settles the layout; Arrow then parses the rest on all cores."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from core.errors import CoveyError
from core.table import Table
from service.readers.columns import Text, build_table
from service.readers.layout import HEAD_ROWS, NOTE, data_rows, find_layout
from service.readers.numbers import take_apart
from service.readers.options import Content, Context, excerpt
from service.readers.strings import SPACES

_HEAD_BYTES = 2 << 20
_BLOCK_BYTES = 4 << 20  # no row may be longer
_DELIMITERS = "\t;|,"  # on a tie the earlier wins: commas also come inside numbers and prose
_NAMED_DELIMITERS = {"tab": "\t", "space": " "}
_EXCEL_HINT = re.compile(rb'"?sep=([\t -!#-~])"?[,;]*(?=[\r\n])')

csv.field_size_limit(_BLOCK_BYTES)


class _Head(NamedTuple):
    rows: list[list[str]]
    starts: list[int]  # the byte at which each row starts, then where the last one ends

    @classmethod
    def of(cls, content: Content, delimiter: str) -> "_Head":
        text = io.StringIO(content[:_HEAD_BYTES].decode("latin-1"), newline="")  # a character per byte
        lines = (line.encode("latin-1").decode(errors="replace") for line in iter(text.readline, ""))
        rows, starts = [], [0]
        for row in islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), HEAD_ROWS):
            rows.append(row)
            starts.append(text.tell())
        cut_short = starts[-1] == _HEAD_BYTES and len(rows) > 1
        return cls(rows[:-1], starts[:-1]) if cut_short else cls(rows, starts)

    def usual_width(self, start: int = 0) -> tuple[int, float]:
        """The commonest number of cells in a row, and the share of rows that have it."""
        rows = [row for row in self.rows[start:] if "".join(row).strip(SPACES)]
        widths = Counter(len(row) for row in rows if len(row) > 1 or not NOTE.match(row[0]))
        if not widths:
            return 1, 0.0
        width = max(widths, key=lambda width: (widths[width], width > 1))
        return width, widths[width] / widths.total()


def read_delimited(content: Content, context: Context) -> Table:
    content, delimiter = _settle_delimiter(content, context)
    context.delimiter = delimiter
    head = _Head.of(content, delimiter)
    context.limits.check_shape(0, max(map(len, head.rows), default=0))
    layout = find_layout(head.rows, context)
    header = None if layout.header is None else head.rows[layout.header]
    if header and _has_row_names(content, head, layout.first_data, len(header)):
        header = ["", *header]
    width = _table_width(head, layout.first_data, header)
    if header is None and width == 2 and delimiter == "," and not context.options.delimiter:
        _refuse_split_decimals(head, layout.first_data)
    columns = _parse(content, head.starts[layout.first_data], width, context)
    keep = data_rows(columns, header, context)
    context.limits.check_shape(int(keep.sum()), width)
    if not keep.any():
        raise _no_rows(header)
    if not keep.all():
        columns = [column.filter(keep) for column in columns]
    names = [*(header or []), *[""] * width][:width]
    names[0] = names[0].removeprefix("# ")  # as numpy writes a header
    kept = [
        (name, cells) for name, cells in zip(names, columns, strict=True) if name.strip() or _has_text(cells)
    ]
    texts = [Text(name if header else f"x{at}", cells) for at, (name, cells) in enumerate(kept)]
    return build_table(texts, context, named=header is not None)


def _settle_delimiter(content: Content, context: Context) -> tuple[Content, str]:
    """The delimiter, and the text without the padding that Arrow's parser would trip on."""
    delimiter = _NAMED_DELIMITERS.get(context.options.delimiter or "", context.options.delimiter)
    if hint := _EXCEL_HINT.match(content):
        content, delimiter = content[hint.end() :], delimiter or hint[1].decode()
    delimiter = delimiter or _detect_delimiter(content)
    if delimiter == " ":
        return _replaced(_replaced(content, r"[ \t]{2,}", " "), r"(?m)^ | (\r?)$", r"\1"), " "
    if re.search(
        re.escape(delimiter).encode() + rb' +"[^"\r\n' + re.escape(delimiter).encode() + b"]", content[:65536]
    ):
        # Quoted cells are matched too, and put back, so that what is inside them stays as it is.
        content = _replaced(content, rf'(?m)(^|\Q{delimiter}\E) *("(?:[^"]|"")*")', r"\1\2")
    return content, delimiter


def _replaced(content: Content, pattern: str, replacement: str) -> bytes:
    whole = pa.array([bytes(content)], pa.large_binary())
    return bytes(pc.replace_substring_regex(whole, pattern, replacement)[0].as_py())


def _detect_delimiter(content: Content) -> str:
    start = content[:_HEAD_BYTES]
    widths = {each: _Head.of(start, each).usual_width() for each in _DELIMITERS if each.encode() in start}
    shares = {each: share for each, (width, share) in widths.items() if width > 1}
    if shares:
        return max(shares, key=lambda each: shares[each])
    spaced = _Head.of(start, " ")
    width, share = spaced.usual_width()
    cells = [cell for row in spaced.rows[-5:] for cell in row if cell]
    return (
        " "
        if width > 1 and share > 0.9 and 2 * sum(bool(take_apart(cell)) for cell in cells) >= len(cells)
        else ","
    )


def _has_row_names(content: Content, head: _Head, first_data: int, n_names: int) -> bool:
    """R's write.table starts each row with a quoted name, for which its header has no cell."""
    rows = list(zip(head.rows, head.starts, strict=False))[first_data:]
    return bool(rows) and all(
        len(row) == n_names + 1 and row[-1] and content[start] == ord('"') for row, start in rows
    )


def _table_width(head: _Head, first_data: int, header: list[str] | None) -> int:
    """The header's width, unless it differs from the rows' only by empty cells at the end."""
    width, share = head.usual_width(first_data)
    if not share:
        return len(header or "x")
    if header is None:
        return width
    surplus = [cell for row in head.rows[first_data:] for cell in row[len(header) : width]] + header[width:]
    return len(header) if "".join(surplus).strip(SPACES) else width


def _refuse_split_decimals(head: _Head, first_data: int) -> None:
    title = [row for row in head.rows[:first_data] if row]
    if len(title) == 1 and all(cell.isdigit() for row in head.rows[first_data:] for cell in row[1:]):
        raise CoveyError(
            "ambiguous_file",
            f"Below {excerpt(title[0][0])}, "
            f"{excerpt(','.join(head.rows[first_data]))} could be one number or "
            "two. Give `delimiter=;` for one column with decimal commas, or `delimiter=,` for two columns.",
        )


def _parse(content: Content, start: int, width: int, context: Context) -> list[pa.ChunkedArray]:
    """Every cell as text: the type is settled later, when `007` can still be told from 7."""
    body = pa.py_buffer(content)[start:]
    if not body.size:
        return [pa.chunked_array([], pa.string())] * width
    # Blank lines and breaks inside cells are no rows, so only a file far past the limit is refused unread.
    context.limits.check_shape(_count_lines(body) // 2, width)
    has_quotes = content.find(b'"', start) >= 0
    strays = _Strays(content, start, context)
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=context.delimiter, newlines_in_values=has_quotes, invalid_row_handler=strays
            ),
            pyarrow.csv.ConvertOptions(
                default_column_type=pa.string(), null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        raise strays.refusal or _unsplittable() from error
    if has_quotes and table.num_rows and not content[-100:].rstrip().endswith(b'"'):
        _refuse_open_quote(table.columns[-1][-1].as_py() or "")
    return list(table.columns)


def _count_lines(body: pa.Buffer) -> int:
    octets = np.frombuffer(body, np.uint8)
    chunks = np.array_split(octets, len(octets) // (1 << 18) + 1)
    return sum(int(np.count_nonzero(chunk == 10) or np.count_nonzero(chunk == 13)) for chunk in chunks)


class _Strays:
    """Judges the lines that have the wrong number of cells."""

    def __init__(self, content: Content, start: int, context: Context) -> None:
        self.content, self.start, self.context = content, start, context
        self.refusal: CoveyError | None = None

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f'{SPACES}{self.context.delimiter}"\x1a'):
            return "skip"
        if NOTE.match(row.text) and (row.actual_columns == 1 or row.text.startswith("# ")):
            self.context.warn(f"Skipped a note: {excerpt(row.text)}.")
            return "skip"
        self.refusal = self.refusal or CoveyError(
            "invalid_data",
            f"Line {self._line_of(row.text)} has {row.actual_columns} cell(s) where {row.expected_columns} "
            f"were expected: {excerpt(row.text)}. Give every row the same number, and put quotes around a "
            f"cell that holds {self.context.delimiter!r}. If that is not the delimiter, give `delimiter`.",
        )
        return "error"

    def _line_of(self, text: str) -> int:
        """Arrow does not number lines when it parses in parallel."""
        line, content = text.encode(), self.content
        at = content.find(line, self.start)
        while at > 0 and not (
            content[at - 1] in b"\r\n" and content[at + len(line) : at + len(line) + 1] in b"\r\n"
        ):
            at = content.find(line, at + 1)
        return _count_lines(pa.py_buffer(content)[:at]) + 1


def _unsplittable() -> CoveyError:
    return CoveyError(
        "unreadable_file",
        "The file cannot be split into rows: a quote is never closed, or a row is over "
        f"{_BLOCK_BYTES >> 20} MiB long. Check its quotes and its line breaks.",
    )


def _refuse_open_quote(last_cell: str) -> None:
    """Arrow lets a quote that is never closed swallow the rest of the file."""
    if len(lines := last_cell.strip().splitlines()) > 1:
        raise CoveyError(
            "unreadable_file", f"The quote before {excerpt(lines[0])} is never closed. Close it or remove it."
        )


def _has_text(cells: pa.ChunkedArray) -> bool:
    is_space = pc.utf8_is_space(cells)
    return pc.all(is_space, min_count=0).as_py() is False


def _no_rows(header: list[str] | None) -> CoveyError:
    return CoveyError(
        "empty_data",
        f"The file has no rows below its header, {excerpt(', '.join(header or []))}. "
        "If its line breaks were lost: curl needs --data-binary @FILE, not -d.",
    )
