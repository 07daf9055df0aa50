"""npy and Parquet. Both state their size up front, which is checked before anything is unpacked."""

import io
import math
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.arrays import Array
from core.errors import CoveyError
from core.table import Column, Table
from core.table.column import EXACT_INTEGERS
from service.readers.columns import Text, build_table
from service.readers.lists import is_list, list_column
from service.readers.options import Content, Context
from service.readers.records import from_cells
from service.readers.strings import spell

_NPY_HEADER_BYTES = 1 << 16


def read_npy(content: Content, context: Context) -> Table:
    array = _npy_array(content, context)
    if array.dtype.names and array.ndim == 1:
        fields = [(name, array[name].tolist()) for name in array.dtype.names]
        return build_table([from_cells(name, cells, context) for name, cells in fields], context)
    if array.dtype.kind not in "biuf":
        raise CoveyError(
            "invalid_data", f"The array holds {array.dtype.name}. Save it as float32 or float64."
        )
    return Table.of_matrix(array)


def _npy_array(content: Content, context: Context) -> Array:
    """A view of the bytes. `np.load` would allocate whatever the header claims."""
    file, npy = io.BytesIO(content[:_NPY_HEADER_BYTES]), np.lib.format
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, by_column, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise _damaged("npy") from error
    if dtype.hasobject:
        raise CoveyError(
            "invalid_data", "The array holds Python objects, which are never unpickled. Save it as floats."
        )
    if len(shape) not in (1, 2):
        raise CoveyError("invalid_data", f"The array's shape is {shape}. Reshape it to rows by columns.")
    width = math.prod(shape[1:]) * len(dtype.names or "x")
    context.limits.check_shape(shape[0], width, 4 if dtype.kind == "f" and dtype.itemsize <= 4 else 8)
    if min(shape) < 0 or not dtype.itemsize or dtype.subdtype:
        raise _damaged("npy")
    size, expected = len(content) - file.tell(), math.prod(shape) * dtype.itemsize
    if size != expected:
        fault = "is cut short. Send it again" if size < expected else "goes on after its array. Save just one"
        raise CoveyError("unreadable_file", f"The npy file {fault}.")
    return np.frombuffer(content, dtype, offset=file.tell()).reshape(shape, order="F" if by_column else "C")


def read_parquet(content: Content, context: Context) -> Table:
    try:
        metadata = pq.read_metadata(pa.BufferReader(content))
        _check_parquet_size(metadata, context)
        # Text stays as a dictionary until its full size is known: one long value may stand in every row.
        paths = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
        stored = pq.ParquetFile(pa.BufferReader(content), read_dictionary=paths).read()
        stored.validate(full=True)
        context.limits.check_bytes(
            sum(_full_size(chunk) for column in stored.columns for chunk in column.chunks)
        )
        fields = zip(stored.column_names, stored.columns, strict=True)
        columns = [each for name, cells in fields for each in _from_arrow(name, _whole(cells), 1, context)]
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise _damaged("Parquet") from error
    return build_table(columns, context)


def _check_parquet_size(metadata: pq.FileMetaData, context: Context) -> None:
    context.limits.check_shape(metadata.num_rows, metadata.num_columns, 4)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    context.limits.check_bytes(
        sum(
            max(
                chunk.total_uncompressed_size, chunk.num_values * (4 if chunk.physical_type == "FLOAT" else 8)
            )
            for chunk in chunks
        )
    )


def _full_size(cells: pa.Array) -> int:
    if pa.types.is_struct(cells.type):
        return sum(map(_full_size, cells.flatten()))
    if is_list(cells.type) or pa.types.is_map(cells.type):
        return _full_size(cells.values)
    if pa.types.is_dictionary(cells.type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return int(cells.nbytes)


def _whole(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def _from_arrow(name: str, cells: pa.Array, depth: int, context: Context) -> Iterator[Column | Text]:
    context.limits.check_depth(depth)
    if isinstance(cells, pa.ExtensionArray) and is_list(cells.storage.type):
        cells = cells.storage
    if pa.types.is_struct(cells.type):
        for field, part in zip(cells.type, cells.flatten(), strict=True):
            yield from _from_arrow(f"{name}.{field.name}", part, depth + 1, context)
    elif is_list(cells.type) and (column := list_column(name, cells, context)) is not None:
        yield column
    else:
        yield _scalar_column(name, cells, context)


def _scalar_column(name: str, cells: pa.Array, context: Context) -> Column | Text:
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind) and (
        types.is_string(kind.value_type) or types.is_large_string(kind.value_type)
    ):
        return Text(name, cells.dictionary.cast(pa.large_string()).take(cells.indices), quoted=True)
    if types.is_temporal(kind) and not types.is_duration(kind):
        return Column(name, "date", spelling=spell(cells.cast(pa.large_string())))
    if types.is_decimal(kind):
        return Text(name, cells.cast(pa.large_string()))
    if types.is_duration(kind):
        cells = cells.cast(pa.int64())
    elif not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        plain = [cell.hex() if isinstance(cell, bytes) else cell for cell in cells.to_pylist()]
        return from_cells(name, plain, context)
    narrow = types.is_floating(kind) and kind.bit_width <= 32
    values = cells.cast(pa.float32() if narrow else pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if not types.is_integer(kind):
        return Column(name, "boolean" if types.is_boolean(kind) else "number", values)
    rounded = (np.abs(values) >= EXACT_INTEGERS).any()
    return Column(
        name, "number", values, spell(cells.cast(pa.large_string())) if rounded else None, integers=True
    )


def _damaged(name: str) -> CoveyError:
    return CoveyError(
        "unreadable_file", f"The {name} file is damaged or cut short. Save it and send it again."
    )
