"""Immutable blobs. Each is one `Packed`: a JSON header and its arrays' bytes, cut into chunks."""

import json
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from redis import ConnectionError as RedisAway
from redis import RedisError

from core.arrays import Array, Packed
from store.database import Database, Quota, new_id, refusal

# A longer value would stall Redis's other clients; a round 2 MiB would take 2.5, with its header.
CHUNK_BYTES = (2 << 20) - 64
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
    lease, renewed = _WRITER_LEASE_SECONDS, time.monotonic()
    try:
        for name, packed in packs.items():
            pieces, blob_id = _pieces(packed), new_id()
            size = sum(map(len, pieces))
            refs[name] = {"id": blob_id}
            if size <= _INLINE_BYTES:
                refs[name]["payload"] = b"".join(piece.data for piece in pieces)
                continue
            database.call("begin_blob", id=blob_id, owner=owner, size=size, quota=quota, lease=lease)
            written.append(blob_id)
            for number, chunk in enumerate(_chunks(pieces)):
                if time.monotonic() > renewed + lease / 3:
                    database.call("keep_blobs", ids=written, lease=lease)
                    renewed = time.monotonic()
                database.redis.hset(_key(blob_id), str(number), chunk)
        yield refs
    finally:
        if written:
            with suppress(RedisError):  # then the lease runs out, and the reconciler lets go
                database.call("leave_blobs", ids=written)


def load(database: Database, blob_id: str) -> Packed:
    """The arrays are writable views of one buffer."""
    reply: Any = database.redis.hmget(_key(blob_id), ["size", "0"])
    size, first = reply
    if first is None:
        raise refusal("blob_gone")
    blob = np.empty(int(size), np.uint8)
    blob.data[: len(first)] = first
    if len(first) < len(blob):
        _read_later_chunks(database, blob_id, blob.data[len(first) :])
    return _unpack(blob)


def _read_later_chunks(database: Database, blob_id: str, unfilled: memoryview) -> None:
    """From the socket straight into place: redis-py's parser would copy each chunk three times."""
    pool = database.redis.connection_pool
    connection: Any = pool.get_connection()
    try:
        with connection._sock.makefile("rb") as replies:
            for number in count(1):
                connection.send_command("HGET", _key(blob_id), number)
                header = replies.readline()
                if header in (b"_\r\n", b"$-1\r\n"):  # null, in each version of the protocol
                    raise refusal("blob_gone")
                length = int(header[1:]) if header.startswith(b"$") else 0
                if not length or replies.readinto(unfilled[:length]) < length or replies.read(2) != b"\r\n":
                    raise ConnectionResetError(header)
                if not (unfilled := unfilled[length:]):
                    return
    except OSError as error:
        raise RedisAway("Redis broke off while a blob was being read.") from error
    finally:
        if unfilled:
            connection.disconnect()
        pool.release(connection)
