"""Immutable blobs. Each is one `Packed`: a JSON header and its arrays' bytes, cut into chunks."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np
from redis import RedisError

from core.arrays import Array, Packed
from store.database import Database, Quota, new_id, refusal

CHUNK_BYTES = 4 << 20  # a longer value would stall Redis's other clients
_INLINE_BYTES = 256 << 10  # up to here a blob travels with its record, in one round trip
_ALIGNMENT = 64
_WRITER_LEASE_SECONDS = 30

BlobRefs: TypeAlias = dict[str, dict[str, Any]]
"""By name, the blobs that a record is to hold, as store/lua takes them."""


def _padding(size: int) -> int:
    return -size % _ALIGNMENT


def _pieces(packed: Packed) -> list[Array]:
    """The blob's bytes in order, without copying its arrays."""
    layout = [[name, array.dtype.str, array.shape] for name, array in packed.arrays.items()]
    header = json.dumps({"meta": packed.meta, "arrays": layout}).encode()
    pieces = []
    for array in [
        np.frombuffer(len(header).to_bytes(8, "little") + header, np.uint8),
        *packed.arrays.values(),
    ]:
        pieces += [array.ravel().view(np.uint8), np.zeros(_padding(array.nbytes), np.uint8)]
    return pieces


def _chunks(pieces: list[Array]) -> Iterator[memoryview | bytes]:
    """Small pieces share a chunk, so chunks differ in length."""
    small: list[memoryview] = []
    small_bytes = 0
    for piece in pieces:
        for start in range(0, len(piece), CHUNK_BYTES):
            stretch = piece[start : start + CHUNK_BYTES].data
            if small and small_bytes + len(stretch) > CHUNK_BYTES:
                yield small[0] if len(small) == 1 else b"".join(small)
                small, small_bytes = [], 0
            small.append(stretch)
            small_bytes += len(stretch)
    yield b"".join(small)


def _unpack(blob: Array) -> Packed:
    offset = 8 + int.from_bytes(blob[:8].data, "little")
    header = json.loads(blob[8:offset].tobytes())
    arrays = {}
    for name, dtype, shape in header["arrays"]:
        offset += _padding(offset)
        arrays[name] = np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return Packed(header["meta"], arrays)


def _key(blob_id: str) -> str:
    return f"covey:blob:{blob_id}"


@contextmanager
def staged(
    database: Database, owner: str, packs: Mapping[str, Packed], quota: Quota | None = None
) -> Iterator[BlobRefs]:
    """Write blobs ahead of the record that is to hold them. Those that nothing holds by the end are freed."""
    refs: BlobRefs = {}
    written: list[str] = []
    try:
        for name, packed in packs.items():
            pieces, blob_id = _pieces(packed), new_id()
            size = sum(map(len, pieces))
            refs[name] = {"id": blob_id}
            if size <= _INLINE_BYTES:
                refs[name]["payload"] = b"".join(piece.data for piece in pieces)
                continue
            lease = _WRITER_LEASE_SECONDS
            database.call("begin_blob", id=blob_id, owner=owner, size=size, quota=quota, lease=lease)
            written.append(blob_id)
            for number, chunk in enumerate(_chunks(pieces)):
                database.call("keep_blobs", ids=written, lease=lease)
                database.redis.hset(_key(blob_id), str(number), chunk)  # type: ignore[arg-type]
        yield refs
    finally:
        if written:
            with suppress(RedisError):  # then the lease runs out, and the reconciler lets go
                database.call("leave_blobs", ids=written)


def load(database: Database, blob_id: str) -> Packed:
    """The arrays are writable views of one buffer."""
    size, first = database.redis.hmget(_key(blob_id), ["size", "0"])  # type: ignore[misc]
    if first is None:
        raise refusal("blob_gone")
    blob = np.empty(int(size), np.uint8)
    blob.data[: len(first)] = first
    filled, number = len(first), 1
    while filled < len(blob):
        filled += _read_chunk(database, blob_id, number, blob.data[filled:])
        number += 1
    return _unpack(blob)


def _read_chunk(database: Database, blob_id: str, number: int, target: memoryview) -> int:
    chunk: Any = database.redis.hget(_key(blob_id), str(number))
    if chunk is None:
        raise refusal("blob_gone")
    target[: len(chunk)] = chunk
    return len(chunk)
