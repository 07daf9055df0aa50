"""Nesting packed things, and the stored form of artifacts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from core.arrays import Array, Packed


def with_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def without_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def to_json(value: Any) -> bytes:
    """Any part may be an array. NaN and infinities become null."""
    return orjson.dumps(value, lambda strided: strided.tolist(), orjson.OPT_SERIALIZE_NUMPY)


def pack_artifact(artifact: Any) -> Packed:
    """An array, or the arrays among an object's members, stay arrays: as text they would be slow to write."""
    is_object = isinstance(artifact, dict)
    members = artifact if is_object else {"value": artifact}
    arrays = {
        name: np.ascontiguousarray(part) for name, part in members.items() if isinstance(part, np.ndarray)
    }
    plain = {name: None if name in arrays else part for name, part in members.items()}
    return Packed({"is_object": is_object, "members": orjson.loads(to_json(plain))}, arrays)


def unpack_artifact(packed: Packed) -> Any:
    members = packed.meta["members"] | packed.arrays
    return members if packed.meta["is_object"] else members["value"]
