"""Turns what callers send into a Table.

Each format's reader finds the cells; `columns` then types them in one way for all formats.
"""

from service.readers.files import MEDIA_TYPES, read_file
from service.readers.options import Limits, Reading, ReadOptions
from service.readers.records import read_inline

__all__ = ["MEDIA_TYPES", "Limits", "ReadOptions", "Reading", "read_file", "read_inline"]
