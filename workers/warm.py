"""Loads every kernel before the runners are forked. A first start compiles them, on all cores."""

import hashlib
import logging
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from llvmlite.binding import get_host_cpu_name
from numba.core.dispatcher import Dispatcher

import core
from core.jit import CACHE_FOLDER
from core.threads import thread_count, using_threads
from core.warmup import steps
from workers.machine import die_with_parent

_MAX_COMPILERS = 8
_REPORT_SECONDS = 5

log = logging.getLogger(__name__)


def warm() -> None:
    """The first start lists the kernels that jobs call, so that later ones load them without running jobs."""
    CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
    listing, kernels = CACHE_FOLDER / f"compiled-{_version()}.txt", _kernels()
    with FileLock(CACHE_FOLDER / "compiling.lock"):
        if not listing.exists():
            _compile()
            for position in range(len(steps())):
                _run_step(position)
            listing.write_text("\n".join(name for name, kernel in kernels.items() if kernel.signatures))
    for name in listing.read_text().split():
        for signature, *_ in kernels[name]._cache._cache_file._load_index():
            kernels[name].compile(signature)


def _kernels() -> dict[str, Any]:
    modules = [module for name, module in sys.modules.items() if name.startswith("core.")]
    found: list[Any] = [
        value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)
    ]
    return {f"{kernel.__module__}.{kernel.__name__}": kernel for kernel in found}


def _version() -> str:
    """Of all that compiled code depends on."""
    sources = [file.read_bytes() for file in sorted(Path(core.__file__).parent.rglob("*.py"))]
    platform = f"{sys.version} {numba.__version__} {get_host_cpu_name()}".encode()
    return hashlib.sha256(b"".join([platform, *sources])).hexdigest()[:16]


def _run_step(position: int) -> None:
    _, step = steps()[position]
    with using_threads(1):  # a thread would not survive the fork
        step()


def _compile() -> None:
    total, began = len(steps()), time.monotonic()
    log.info("compiling the kernels; later starts skip this")
    with ProcessPoolExecutor(
        min(thread_count(), _MAX_COMPILERS),
        multiprocessing.get_context("fork"),
        initializer=die_with_parent,
        initargs=(os.getpid(), signal.SIGKILL),
    ) as pool:
        # Neighbouring steps share kernels, and would wait for each other: the rest start from the far end.
        pending = {pool.submit(_run_step, position) for position in (0, *range(total - 1, 0, -1))}
        while pending:
            done, pending = wait(pending, _REPORT_SECONDS)
            for future in done:
                future.result()
            log.info(f"compiled {total - len(pending)} of {total} steps in {time.monotonic() - began:.0f} s")
