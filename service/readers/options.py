"""What a caller may say about a file, and how much a reader will take."""

from dataclasses import dataclass, field
from mmap import mmap
from typing import Literal, NamedTuple, TypeAlias

from pydantic import Field

from core.errors import CoveyError, WarningCode
from core.schema import Notice, Options
from core.table import Table

Content: TypeAlias = bytes | mmap  # an upload is mapped rather than copied into memory

_MAX_WARNINGS = 20


class ReadOptions(Options):
    """Settles what a file leaves open."""

    delimiter: str | None = Field(None, pattern=r"^([\t -!#-/:-@\[-`{-~]|tab|space)$")
    """CSV: the character between cells, or `tab`, or `space` for runs of spaces. Detected if left out."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers written as text. Needed only where `1,234` or `1.234` could be either."""
    header: bool | None = None
    """CSV and xlsx: whether the table's first row names its columns. Detected if left out."""
    encoding: str | None = Field(None, max_length=40)
    """Text files: such as `utf-8`, `cp1252` or `gb18030`. Else the declared charset, else detected."""
    sheet: str | None = Field(None, max_length=100)
    """xlsx: the sheet's name, or its position from 1. Needed only if several sheets hold data."""


@dataclass(frozen=True)
class Limits:
    max_rows: int = 50_000_000
    max_columns: int = 20_000  # a list column's width counts
    max_depth: int = 8  # of objects within a JSON or Parquet row
    max_bytes: int = 4 << 30  # after decompression, and as a table in memory

    def check_shape(self, n_rows: int, n_columns: int, cell_bytes: int = 8) -> None:
        if n_rows > self.max_rows:
            raise CoveyError(
                "too_large", f"The data has over {self.max_rows:,} rows, the limit. Send a sample."
            )
        if n_columns > self.max_columns:
            raise CoveyError(
                "too_large",
                f"The data has {n_columns:,} columns, and the limit is {self.max_columns:,}. Send fewer.",
            )
        self.check_bytes(n_rows * n_columns * cell_bytes)

    def check_depth(self, depth: int) -> None:
        if depth > self.max_depth:
            raise CoveyError(
                "too_large", f"Rows are nested over {self.max_depth} deep, the limit. Flatten them."
            )

    def check_bytes(self, n_bytes: int) -> None:
        if n_bytes > self.max_bytes:
            raise CoveyError(
                "too_large",
                f"Unpacked, the data takes over {self.max_bytes:,} bytes, the limit. "
                "Send fewer rows or columns.",
            )


class Reading(NamedTuple):
    table: Table
    warnings: list[Notice]


@dataclass
class Context:
    """One reading's options and limits, and the warnings that it has gathered."""

    options: ReadOptions
    limits: Limits
    warnings: list[Notice] = field(default_factory=list)
    delimiter: str | None = None  # once known: it hints at the decimal mark

    def warn(self, message: str, code: WarningCode = "file_layout") -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(Notice(code=code, message=message))


def excerpt(text: object) -> str:
    """A caller's text, quoted and cut to fit in a message."""
    text = str(text).strip()
    return repr(text[:60] + "..." * (len(text) > 60))
