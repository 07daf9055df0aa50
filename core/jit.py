"""How kernels are compiled and cached.

Kernels release the GIL and run on `core.threads`. numba's own `parallel=True` is never used: its
threading layer kills forked children.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.caching import UserProvidedCacheLocator
from numba.core.compiler_lock import global_compiler_lock
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_FOLDER = Path(os.environ.get("COVEY_CACHE_DIR") or user_cache_path("covey")) / "kernels"
_PROJECT = Path(__file__).parent.parent
_CORE_IMPORT = re.compile(r"^from (core[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _imported_files(file: Path) -> list[Path]:
    files = []
    for module, names in _CORE_IMPORT.findall(file.read_text("utf-8")):
        path = _PROJECT.joinpath(*module.split("."))
        files += [path / f"{name}.py" for name in re.findall(r"\w+", names)] + [path.with_suffix(".py")]
    return [file for file in files if file.is_file()]


@cache
def _fingerprint(file: Path) -> str:
    """A hash of this file and of all the core that it imports, however indirectly."""
    files = [file]
    for reached in files:
        files += [new for new in dict.fromkeys(_imported_files(reached)) if new not in files]
    return hashlib.sha256(b"".join(reached.read_bytes() for reached in files)).hexdigest()[:16]


class CacheLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """numba alone would keep a kernel after an edit to a function that it calls in another file."""

    def get_cache_path(self) -> str:
        file = Path(self._py_file)
        return str(CACHE_FOLDER / f"{file.stem}-{_fingerprint(file)}-{numba.__version__}")

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "CacheLocator | None":
        return cls(py_func, py_file) if Path(py_file).is_relative_to(_PROJECT / "core") else None


numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.CacheLocator,InTreeCacheLocator,UserWideCacheLocator"


def _compiler(*, allocates: bool, reorders: bool) -> Callable[[Function], Function]:
    # No flag here lets the compiler assume away infinities or NaN.
    fastmath = {"contract", "nsz", "reassoc"} if reorders else {"contract", "nsz"}
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "no_cfunc_wrapper": True}

    def compile_lazily(function: Function) -> Function:
        dispatcher = numba.njit(function, cache=True, _nrt=allocates, **options)
        dispatcher.compile = partial(_compile_alone, dispatcher.compile, function)
        return cast(Function, dispatcher)

    return compile_lazily


def _compile_alone(
    compile_or_load: Callable[[Any], Any], function: Callable[..., Any], signature: Any
) -> Any:
    """One process at a time for each function: the others then load it, and the cache's index stays whole."""
    lock = CACHE_FOLDER / "locks" / f"{function.__module__}.{function.__name__}"
    with global_compiler_lock, FileLock(lock):
        return compile_or_load(signature)


def kernel(function: Function) -> Function:
    """A compiled function that may allocate arrays."""
    return _compiler(allocates=True, reorders=False)(function)


def lean_kernel(function: Function) -> Function:
    """One that allocates and returns no arrays: free of reference counting, and quicker to compile."""
    return _compiler(allocates=False, reorders=False)(function)


def summing_kernel(function: Function) -> Function:
    """A lean kernel whose sums may be reordered, which lets a reduction vectorise."""
    return _compiler(allocates=False, reorders=True)(function)


def inlined(function: Function) -> Function:
    """A part of a kernel, never called from Python. A real call would copy out every array it is given."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **options)(function))
