"""The caller's data: a matrix or typed columns, with a profile that stands in for it at the gateway."""

from core.table.column import Cell, Column, ColumnType, Spelling
from core.table.profile import BadCell, ColumnProfile, Profile
from core.table.table import Table

__all__ = ["BadCell", "Cell", "Column", "ColumnProfile", "ColumnType", "Profile", "Spelling", "Table"]
