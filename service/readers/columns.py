"""Gives each column its type. Every format's cells pass through here, so all are read alike."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.arrays import Floats
from core.table import Column, Table
from core.table.column import EXACT_INTEGERS
from core.table.profiling import all_whole, named_as_id
from core.table.table import side_by_side
from service.readers import strings
from service.readers.lists import list_column, lists_in_text
from service.readers.numbers import Survey, choose_decimal, parse_numbers, plain_numbers
from service.readers.options import Context, excerpt

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_ROWS_WORTH_THREADS = 20_000
_HEAD = 2000
_POWERS_OF_TEN = 10.0 ** np.arange(1, 17)
_CODE = r"^(0[0-9]|\+[0-9]{6,}$|-?[0-9]{16,}$)"
_DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(date|datum|fecha|datetime|timestamp|dob|born|joined|signup)($|[\W_])|_at$)|[a-z]Date$|日期"
)
_TIME_NAME = re.compile(r"(?i)^(time|ts|created|updated|modified)$|_ts$")
_DAY_NUMBERS = [(10_000, 60_000), (1900_01_01, 2100_12_31)]  # a spreadsheet's serial days, and 20240131
_EPOCHS = [(3e8 * scale, 4e9 * scale) for scale in (1, 1e3, 1e6, 1e9)]


class Text(NamedTuple):
    """A column of text whose type is still to be found."""

    name: str
    cells: pa.Array | pa.ChunkedArray  # plain numbers, the bulk of large files, are never joined up
    quoted: bool = False  # its format has numbers too, so these cells were meant as text and go back as text
    known: Floats | None = None  # the cells that were numbers already; NaN elsewhere


class _Surveyed(NamedTuple):
    text: Text  # trimmed
    sample: list[str]
    survey: Survey
    plain: Floats | None


def build_table(raw: Sequence[Column | Text], context: Context, *, named: bool = True) -> Table:
    """Columns without names make a matrix, if they all hold numbers."""
    texts = [column for column in raw if isinstance(column, Text)]
    spread = bool(texts) and len(texts[0].cells) >= _ROWS_WORTH_THREADS
    surveyed = _each(_survey, texts, spread)
    marks = {each.survey.decimal for each in surveyed if each.survey.decimal and each.survey.share >= 0.5}
    # Each column gathers its own warnings, so that their order does not depend on the threads.
    contexts = [replace(context, warnings=[]) for _ in texts]
    typed = iter(_each(lambda at: _typed(surveyed[at], marks, contexts[at]), range(len(texts)), spread))
    for notice in (notice for each in contexts for notice in each.warnings):
        context.warn(notice.message, notice.code)
    columns = [_dated(next(typed) if isinstance(column, Text) else column) for column in raw]
    if not named and all(column.type == "number" and not _has_bad_text(column) for column in columns):
        return Table.of_matrix(side_by_side([column.numbers() for column in columns]))
    table = Table.of_columns(_uniquely_named(columns, context))
    context.limits.check_shape(table.n_rows, sum(column.width for column in table.profile.columns), 4)
    _warn_of_bad_cells(table, context)
    if not named:
        context.warn(
            "The file has no header, and not every cell is a number, so it is read as a table with columns "
            "x0, x1 and so on. If its first row holds names, give `header=true`."
        )
    return table


def _each(work: Callable[[Item], Outcome], items: Sequence[Item], spread: bool) -> list[Outcome]:
    if not spread:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(8, pa.cpu_count())) as pool:
        return list(pool.map(work, items))


def _survey(text: Text) -> _Surveyed:
    cells = text.cells
    plain = plain_numbers(cells)
    if plain is None:
        cells = strings.in_one_piece(strings.trimmed(cells))
    filled = cells[:_HEAD] if plain is not None else strings.without(cells, strings.BLANKS_AMONG_NUMBERS)
    sample = strings.sample_of(
        filled if text.known is None else filled.filter(np.isnan(text.known[: len(filled)]))
    )
    survey = Survey.of(sample if plain is None else sample[:10])
    if survey.doubtful and not survey.decimal:
        survey = Survey.of(sample)
    if plain is not None:
        survey = survey._replace(share=1.0)
    elif text.known is not None:
        share_known = np.count_nonzero(~np.isnan(text.known)) / max(1, len(filled) - filled.null_count)
        survey = survey._replace(share=share_known + (1 - share_known) * survey.share)
    return _Surveyed(text._replace(cells=cells), sample, survey, plain)


def _typed(surveyed: _Surveyed, marks: set[str], context: Context) -> Column:
    (name, cells, quoted, known), sample, survey, values = surveyed
    if (
        not sample and known is None and values is None
    ):  # `None` on its own is a level, as in one row sent for prediction
        sample = strings.sample_of(strings.without(cells, strings.BLANKS))
    if sample and survey.share < 0.5:
        return _not_numbers(surveyed._replace(sample=sample), context)
    decimal = choose_decimal(name, survey, marks, context)
    if values is None or decimal != "." or np.count_nonzero(np.isnan(values)) > cells.null_count:
        cells = strings.without(cells, strings.BLANKS_AMONG_NUMBERS)
        values = parse_numbers(cells, decimal, survey.unit)
    if known is not None:
        values = np.where(np.isnan(known), values, known)
    has_bad_cells = np.count_nonzero(np.isfinite(values)) + cells.null_count < len(values)
    whole = all_whole(values[:_HEAD]) and all_whole(values)
    if not (quoted or has_bad_cells) and whole and _written_as_integers(cells, values):
        return Column(name, "number", values, integers=True)
    if quoted or has_bad_cells or _written_as_codes(name, cells if whole else cells[:_HEAD], values):
        return Column(name, "number", values, strings.spell(cells))
    return Column(name, "number", values)


def _not_numbers(surveyed: _Surveyed, context: Context) -> Column:
    name, cells, sample = surveyed.text.name, surveyed.text.cells, surveyed.sample
    if all(cell.startswith("[") and cell.endswith("]") for cell in sample):
        lists = lists_in_text(strings.without(cells, strings.BLANKS))
        if lists is not None and (column := list_column(name, lists, context)) is not None:
            return column
    column = strings.word_column(name, cells, sample, context)
    if surveyed.survey.share >= 0.2 and column.type == "category" and not named_as_id(name):
        context.warn(
            f"Column {excerpt(name)} has some numbers but more text, so it is read as a category.",
            "mixed_column",
        )
    return column


def _written_as_integers(cells: pa.Array, values: Floats) -> bool:
    """Whether each cell is just its value's digits. Lengths tell, far sooner than a comparison of texts."""
    sizes = np.abs(values)
    lengths = np.searchsorted(_POWERS_OF_TEN, sizes, side="right") + 1 + (values < 0)
    as_long = pc.binary_length(cells).fill_null(0).to_numpy() == lengths
    return bool((as_long & (sizes < EXACT_INTEGERS) | np.isnan(values)).all())


def _written_as_codes(name: str, cells: pa.Array, values: Floats) -> bool:
    """Whether the spelling carries meaning: 007, a 19-digit id, or 1.1 beside 1.10."""
    head = values[: min(_HEAD, len(cells))]
    n_spellings = len(cells[:_HEAD].unique().drop_null())
    if named_as_id(name) or n_spellings > len(np.unique(head[~np.isnan(head)])):
        return True
    return bool(pc.any(pc.match_substring_regex(cells, _CODE)).as_py())


def _has_bad_text(column: Column) -> bool:
    return column.spelling is not None and bool((np.isnan(column.numbers()) & ~column.blanks()).any())


def _dated(column: Column) -> Column:
    """Dates that were saved as numbers are known by the column's name and their range together."""
    is_date = _DATE_NAME.search(column.name)
    if column.type != "number" or not (is_date or _TIME_NAME.search(column.name)):
        return column
    values = column.numbers()[~np.isnan(column.numbers())]
    ranges = _EPOCHS + _DAY_NUMBERS if is_date else _EPOCHS
    fits = len(values) and any(low <= values.min() and values.max() <= high for low, high in ranges)
    return replace(column, type="date") if fits else column


def _uniquely_named(columns: Sequence[Column], context: Context) -> list[Column]:
    given = [
        " ".join(unicodedata.normalize("NFC", each.name).strip(strings.SPACES).split()) for each in columns
    ]
    reserved, taken, renamed = set(given), set[str](), []
    for position, (name, column) in enumerate(zip(given, columns, strict=True)):
        # A first column with no name is the index that pandas and R write.
        unique = name or ("index" if position == 0 else f"column_{position + 1}")
        while unique in taken or (unique != name and unique in reserved):
            unique += f"_{position + 1}"
        if name and unique != name:
            context.warn(f"Two columns are named {excerpt(name)}. The later one is now {excerpt(unique)}.")
        taken.add(unique)
        renamed.append(column if unique == column.name else replace(column, name=unique))
    return renamed


def _warn_of_bad_cells(table: Table, context: Context) -> None:
    for column in table.profile.columns:
        if column.n_bad and not column.looks_like:
            first = column.bad_cells[0]
            more = f" (and {column.n_bad - 1:,} more such)" if column.n_bad > 1 else ""
            context.warn(
                f"Column {excerpt(column.name)} holds numbers, but row {first.row} has {excerpt(first.value)}"
                f"{more}. To cluster on it, mend or empty such cells, or name it a category in `types`.",
                "mixed_column",
            )
