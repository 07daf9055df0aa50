"""Cells of text: which are blank, and whether a column of them holds dates, prose, booleans or levels."""

import re
from collections.abc import Sequence
from functools import cache
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.table import Column, Spelling
from core.table.profiling import named_as_id
from service.readers.options import Context, excerpt

SPACES = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
BLANKS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N", "?", "-", "."]
)
# Among words these may well be levels. Among numbers they can only mean that there is none.
BLANKS_AMONG_NUMBERS = BLANKS | {
    "None",
    "none",
    "na",
    "n.a.",
    "N.A.",
    "NAN",
    "Null",
    "missing",
    "#NV",
    "--",
    "..",
}
BLANKS_AMONG_NUMBERS |= {"\N{EN DASH}", "\N{EM DASH}"}

_SAMPLE = 200
_PLACES = np.arange(_SAMPLE) * (5**0.5 - 1) / 2 % 1  # evenly spread, and in step with no pattern of rows
_LEVELS_COMPARED = 2000
_BOOLEANS = [("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t")]
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|[a-z]{3,4})? ?(?:[-+]\d\d:?(?:\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|(?:19|20)\d\d[-/][01]\d|\d{4}年\d\d?月(?:\d\d?日)?"
    rf"|(?:\d\d?\.?[- ]?)?{_MONTH}[- ]?\d\d(?:\d\d)?|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}"
)
_DATE = re.compile(rf"(?i)(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:(?:t|,? ){_TIME})?|{_TIME}")
_PLACE_CODE = re.compile(r"[A-Z]{2}|EMEA|APAC|LATAM")


def in_one_piece(text: pa.Array | pa.ChunkedArray) -> pa.Array:
    return text.cast(pa.large_string()).combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def trimmed(text: pa.Array) -> pa.Array:
    return pc.utf8_trim(text, SPACES)


def without(text: pa.Array, blanks: frozenset[str]) -> pa.Array:
    text = in_one_piece(text)
    is_blank = pc.is_in(text, options=_lookup(blanks))
    return pc.if_else(is_blank, None, text) if is_blank.true_count else text


@cache
def _lookup(cells: frozenset[str]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(cells, pa.large_string()))


def sample_of(text: pa.Array) -> list[str]:
    """Filled cells from all over the column."""
    filled = text.drop_null()
    if len(filled) > _SAMPLE:
        filled = filled.take((_PLACES * len(filled)).astype(np.int64))
    return list(filled.to_pylist())


def spell(text: pa.Array) -> Spelling:
    encoded = in_one_piece(text).dictionary_encode()
    levels = encoded.dictionary.cast(pa.large_string())
    if not len(levels):
        return Spelling.of([])._replace(codes=np.full(len(text), -1, np.int32))
    _, offsets, utf8 = levels.buffers()
    ends = np.frombuffer(offsets, np.int64, len(levels) + 1)
    return Spelling(encoded.indices.fill_null(-1).to_numpy(), np.frombuffer(utf8, np.uint8, ends[-1]), ends)


def word_column(name: str, text: pa.Array, sample: Sequence[str], context: Context) -> Column:
    """A column of trimmed cells that are not numbers."""
    # Beside DE and US, or EMEA, NA is Namibia or North America.
    has_places = all(map(_PLACE_CODE.fullmatch, sample)) and len(set(sample)) > 1
    spelling = spell(without(text, BLANKS - {"NA"} if has_places else BLANKS))
    if sum(bool(_DATE.fullmatch(cell[:80])) for cell in sample) > 0.8 * len(sample):
        return Column(name, "date", spelling=spelling)
    if _is_prose(sample, spelling):
        return Column(name, "text", spelling=spelling)
    if spelling.n_levels > _LEVELS_COMPARED:
        return Column(name, "category", spelling=spelling)
    spelling = _composed(spelling)
    lowered = [level.lower() for level in spelling.levels()]
    for no, yes in _BOOLEANS:
        # F on its own is more likely a sex or a grade.
        if lowered and set(lowered) <= {no, yes} and (len(no) > 1 or len(set(lowered)) == 2):
            values = np.array([*(level == yes for level in lowered), np.nan])[spelling.codes]
            return Column(name, "boolean", values, spelling)
    return Column(name, "category", spelling=_without_slips(name, spelling, context))


def _is_prose(sample: Sequence[str], spelling: Spelling) -> bool:
    n_filled = int((spelling.codes >= 0).sum())
    # Chinese and Japanese put no spaces between words, which take about two characters.
    words = [len(cell.split()) if max(cell) < "\u3040" else len(cell) / 2 for cell in sample]
    mean_words = sum(words) / max(1, len(words))
    if spelling.n_levels > n_filled / 2:
        return mean_words >= (1.5 if n_filled >= 10 else 5)
    return spelling.n_levels > 100 and mean_words >= 3.5


def _relabelled(spelling: Spelling, levels: Sequence[str]) -> Spelling:
    merged = Spelling.of(levels)
    return merged._replace(codes=np.append(merged.codes, np.int32(-1))[spelling.codes])


def _composed(spelling: Spelling) -> Spelling:
    """Levels that look the same are the same, however their accents and spaces are stored."""
    if spelling.utf8.max(initial=0) < 128:
        return spelling
    return _relabelled(
        spelling, [normalize("NFC", level).replace("\xa0", " ") for level in spelling.levels()]
    )


def _without_slips(name: str, spelling: Spelling, context: Context) -> Spelling:
    """A rare `oslo` among many `Oslo` is a slip. Otherwise both stay: `a1` and `A1` may be two ids."""
    levels = spelling.levels()
    counts = np.bincount(spelling.codes + 1, minlength=len(levels) + 1)[1:]
    commonest: dict[str, int] = {}
    news = []
    for code in np.argsort(-counts, kind="stable").tolist():
        level = levels[code]
        twin = commonest.setdefault(" ".join(normalize("NFKC", level).casefold().split()).rstrip("."), code)
        if twin == code:
            continue
        if len(level) > 2 and 4 * counts[code] <= counts[twin] and not named_as_id(name):
            levels[code] = levels[twin]
            news.append(f"{excerpt(level)} was read as {excerpt(levels[twin])}")
        else:
            news.append(f"{excerpt(level)} and {excerpt(levels[twin])} count as two levels")
    if not news:
        return spelling
    context.warn(
        f"Column {excerpt(name)} has levels spelled almost alike: {'; '.join(news[:5])}.", "mixed_column"
    )
    return _relabelled(spelling, levels)
