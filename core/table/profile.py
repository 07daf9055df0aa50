"""What is known of a table without its data: enough to choose features and to refuse a bad job."""

from difflib import get_close_matches
from functools import cached_property
from typing import Literal
from unicodedata import normalize

from pydantic import BaseModel

from core.errors import CoveyError
from core.table.column import ColumnType

DISTINCT_CAP = 1000


class BadCell(BaseModel):
    """Rows count from 0, as labels do."""

    row: int
    value: str


class ColumnProfile(BaseModel):
    name: str
    type: ColumnType
    n_missing: int = 0
    first_missing: int | None = None  # a row
    n_bad: int = 0  # cells of a number or list column that hold no finite number: "12 kg", infinity
    bad_cells: tuple[BadCell, ...] = ()  # the first few
    min: float | None = None  # of the finite values
    max: float | None = None
    n_distinct: int | None = None  # numbers are counted up to DISTINCT_CAP; None for a list and in a matrix
    looks_like: Literal["id", "counter", "constant"] | None = None  # dates and free text are types
    width: int = 1  # numbers in each cell of a list column
    float32: bool = False
    first_zero_row: int | None = None  # a list of zeros, which has no direction


class Profile(BaseModel):
    n_rows: int
    is_matrix: bool
    columns: list[ColumnProfile]  # a matrix's are named x0, x1...
    first_zero_row: int | None = None  # of a matrix

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    def find(self, name: str) -> ColumnProfile | None:
        """The column of that name, whatever its case and spaces, if there is just one."""
        if name in self.positions:
            return self.columns[self.positions[name]]
        matches = self._alike(name)
        return matches[0] if len(matches) == 1 else None

    def column(self, name: str, pointer: str | None = None) -> ColumnProfile:
        """As `find`, but a name that matches no column, or several, is refused."""
        if found := self.find(name):
            return found
        if alike := self._alike(name):
            choices = " or ".join(f"'{column.name}'" for column in alike)
            raise CoveyError("unknown_column", f"'{name}' could mean {choices}. Spell it exactly.", pointer)
        names = list(self.positions)
        by_folded = {folded(known): known for known in names}
        close = get_close_matches(folded(name), by_folded, n=1)
        listed = ", ".join(f"'{known}'" for known in names[:30]) + ("..." if len(names) > 30 else ".")
        cure = f"Did you mean '{by_folded[close[0]]}'?" if close else f"The columns are {listed}"
        raise CoveyError("unknown_column", f"There is no column '{name}'. {cure}", pointer)

    def _alike(self, name: str) -> list[ColumnProfile]:
        wanted = folded(name)
        return [column for column in self.columns if folded(column.name) == wanted]


def folded(name: str) -> str:
    """A name without the case, spaces and underscores that differ from one export to the next."""
    return "".join(normalize("NFKC", name).replace("_", " ").split()).casefold()
