"""Numbers as people write them: `1.234,5`, `$1,200`, `(30)`, `12 kg`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.arrays import Floats
from core.errors import CoveyError
from service.readers.options import Context, excerpt

UNIT = (
    r"[%‰°$€£¥₹₩元円]|°[CF]|R\$|USD|EUR|GBP|CHF|CNY|JPY|kr|zł|[kcmµn]?m[²³]?|[kmµ]?g|lbs?|oz|ft|mi|m?[lL]"
    r"|ms|s|sec|min|h|hrs?|days?|years?|yrs?|km/h|m/s|mph|k?Wh?|[kM]?Hz|[hk]?Pa|[kKMGT]B|kcal|ppm|pcs"
)
_PARTS = re.compile(
    rf"([-+(]?) ?({UNIT})? ?([-+(]?)([0-9.,][0-9.,' ]*?(?:[eE][-+]?[0-9]+)?) ?({UNIT})? ?([-)]?)"
)
_LOOKALIKES = str.maketrans("０１２３４５６７８９．，－＋％−–’\xa0\u202f\u2009", "0123456789.,-+%--'   ")  # noqa: RUF001
_INFINITY = re.compile(r"(?i)[-+]?(inf|infinity|∞)")
_GROUP_MARKS = {".": ",' ", ",": ".' "}


def _grammar(decimal: str) -> str:
    indian = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""  # 12,34,567
    groups = "|".join(f"(?:[{mark}][0-9]{{3}})+" for mark in _GROUP_MARKS[decimal])
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}){indian})"
    return f"^[-+]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


_GRAMMARS = {decimal: re.compile(_grammar(decimal)) for decimal in ".,"}


class Written(NamedTuple):
    """A number taken apart."""

    digits: str  # with its sign and its marks
    unit: str
    decimals: str  # the decimal marks under which it is well formed


def take_apart(cell: str) -> Written | None:
    if len(cell) > 400:
        return None
    if _INFINITY.fullmatch(cell):
        return Written("inf", "", ".,")
    if not (parts := _PARTS.fullmatch(cell.translate(_LOOKALIKES))):
        return None
    outer, before, inner, digits, after, closing = parts.groups("")
    sign = {"": "", "+": "", "-": "-", "()": "-"}.get(outer + inner + closing)
    decimals = "".join(decimal for decimal, grammar in _GRAMMARS.items() if grammar.match(digits))
    # "m5" and "s1" are codes, where "$5" is money.
    if sign is None or not decimals or (before and after) or (before.islower() and before != "kr"):
        return None
    return Written(sign + digits, before or after, decimals)


class Survey(NamedTuple):
    """What a sample of a column's cells says of how its numbers are written."""

    share: float  # of the cells that are numbers
    unit: str
    decimal: str | None  # where some cells allow just one mark
    doubtful: str | None  # a cell that the two marks read differently
    grouped: bool  # whether it has both 950 and many like 1.234, as whole numbers in groups would

    @classmethod
    def of(cls, sample: Sequence[str]) -> "Survey":
        numbers = [number for number in map(take_apart, sample) if number]
        if not numbers:
            return cls(0.0, "", None, None, False)
        votes = Counter(number.decimals for number in numbers if len(number.decimals) == 1)
        either = [number.digits.lstrip("-") for number in numbers if len(number.decimals) == 2]
        doubtful = [digits for digits in either if "." in digits or "," in digits]
        return cls(
            share=len(numbers) / len(sample),
            unit=Counter(number.unit for number in numbers).most_common(1)[0][0],
            decimal=votes.most_common(1)[0][0] if votes else None,
            doubtful=doubtful[0] if doubtful else None,
            grouped=len(doubtful) >= 3 and any(len(digits) == 3 and digits.isdigit() for digits in either),
        )


def choose_decimal(name: str, survey: Survey, elsewhere: set[str], context: Context) -> str:
    """A column's decimal mark, given those that the file's other columns showed."""
    if decimal := context.options.decimal or survey.decimal:
        return decimal
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    if survey.doubtful is None:
        return "."
    has_point = "." in survey.doubtful
    if has_point and context.delimiter != ";" and not survey.grouped:
        return "."
    doubt = f"In column {excerpt(name)}, {survey.doubtful}"
    if not has_point and (context.delimiter == "," or survey.grouped):
        context.warn(f"{doubt} was read as a whole number. If its comma is a decimal mark, give `decimal=,`.")
        return "."
    if survey.grouped and context.delimiter == ";":
        context.warn(f"{doubt} was read as a whole number. If its point is a decimal mark, give `decimal=.`.")
        return ","
    raise CoveyError(
        "ambiguous_file",
        f"{doubt} could be a decimal or a whole number in thousands. "
        "Give the decimal mark when you upload the file: `decimal=.` or `decimal=,`.",
    )


def plain_numbers(text: pa.Array) -> Floats | None:
    """The values, if every cell is blank or a number as programs write them."""
    try:
        pc.cast(text[:50], pa.float64())  # a cast that fails still visits every cell
        return _floats(text)
    except pa.ArrowInvalid:
        return None


def parse_numbers(text: pa.Array, decimal: str, unit: str = "") -> Floats:
    """NaN for a blank, and for a cell that is no number or is in another unit."""
    if decimal == "." and (values := plain_numbers(text)) is not None:
        return values
    bare = (
        pc.replace_substring_regex(text, f"^{re.escape(unit)} ?| ?{re.escape(unit)}$", "") if unit else text
    )
    regular = pc.match_substring_regex(bare, _grammar(decimal))
    values = _well_formed(pc.if_else(regular, bare, None), decimal)
    others = pc.indices_nonzero(pc.invert(regular))
    if len(others):
        odd = text.take(others).dictionary_encode()
        digits = [_digits(cell, decimal, unit) for cell in odd.dictionary.to_pylist()]
        values = values.copy()
        values[others.to_numpy()] = _well_formed(pa.array(digits, pa.string()), decimal)[
            odd.indices.to_numpy()
        ]
    return values


def _digits(cell: str, decimal: str, unit: str) -> str | None:
    number = take_apart(cell)
    return number.digits if number and decimal in number.decimals and number.unit in ("", unit) else None


def _well_formed(text: pa.Array, decimal: str) -> Floats:
    for mark in _GROUP_MARKS[decimal]:
        text = pc.replace_substring(text, mark, "")
    return _floats(pc.replace_substring(text, decimal, "."))


def _floats(text: pa.Array) -> Floats:
    return np.asarray(pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False))
