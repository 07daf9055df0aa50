"""Array types, and the one form in which the core hands data to a store."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Points: TypeAlias = NDArray[Any]  # rows by features, float32 or float64
Floats: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


class Packed(NamedTuple):
    """Plain JSON values beside named numeric arrays: storable without pickling."""

    meta: dict[str, Any]
    arrays: dict[str, Array]


def kernel_ready(array: Any, dtype: Any = None) -> Array:
    """Copy only if needed: numba would compile anew for a strided or read-only array."""
    return np.require(np.asarray(array), dtype, ["C", "A", "W"])
