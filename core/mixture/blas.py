"""scipy's BLAS and LAPACK, callable from a kernel: without the GIL, and without allocating.

Fortran reads a C array as its transpose, so its "upper" triangle is our lower one.
"""

from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

UPPER, RIGHT, PLAIN, TRANSPOSED = (np.uint8(ord(letter)) for letter in "URNT")


def _routine(library: str, name: str) -> Any:
    """The routine takes one tuple of its arguments, and returns the last: LAPACK puts its status there."""
    symbol = f"covey_{name}"
    # By name, since a kernel that holds an address cannot be cached.
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True):
            if isinstance(kind, numba.types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                narrow = builder.trunc(value, ir.IntType(32)) if value.type == ir.IntType(64) else value
                pointers.append(cgutils.alloca_once_value(builder, narrow))
        prototype = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)
        return builder.load(pointers[-1])

    def call(typing_context: Any, arguments: Any) -> Any:
        return numba.int32(arguments), generate

    return intrinsic(call)


dtrmm, dsyrk = _routine("blas", "dtrmm"), _routine("blas", "dsyrk")
dpotrf, dtrtri = _routine("lapack", "dpotrf"), _routine("lapack", "dtrtri")
