"""Columns whose cells are lists of numbers: embeddings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.errors import CoveyError
from core.table import Column
from service.readers.options import Context, excerpt


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def list_column(name: str, lists: pa.Array, context: Context) -> Column | None:
    """None if the lists hold something else: words, or whole numbers of any count, such as tags."""
    kind = lists.type.value_type
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    filled = lengths > 0
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)) or not filled.any():
        return None
    width = int(np.bincount(lengths[filled]).argmax())
    odd = np.flatnonzero(filled & (lengths != width))
    if len(odd) and pa.types.is_integer(kind) and len(odd) > max(1, len(lists) / 10):
        return None
    if len(odd):
        raise CoveyError(
            "invalid_data",
            f"In column {excerpt(name)}, row {odd[0]} has a list of {lengths[odd[0]]} numbers where others "
            f"have {width}. Make them all the same length.",
        )
    narrow = pa.types.is_floating(kind) and kind.bit_width <= 32
    context.limits.check_shape(len(lists), width, 4 if narrow else 8)
    numbers = lists.flatten().cast(pa.float32() if narrow else pa.float64(), safe=False)
    rows = numbers.to_numpy(zero_copy_only=False).reshape(-1, width)
    if filled.all():
        return Column(name, "list", rows)
    values = np.full((len(lists), width), np.nan, rows.dtype)
    values[filled] = rows
    return Column(name, "list", values)


def lists_in_text(text: pa.Array) -> pa.Array | None:
    """Cells such as `[0.1, 0.2]`, which is how an embedding ends up in a CSV file."""
    inner = pc.utf8_trim(pc.replace_substring(text, ",", " "), "[] \r\n")
    lists = pc.ascii_split_whitespace(pc.if_else(pc.equal(inner, ""), None, inner))
    for kind in (pa.int64(), pa.float64()):
        try:
            lists[:50].flatten().cast(kind)
            return lists.cast(pa.list_(kind))
        except pa.ArrowInvalid:
            continue
    return None
