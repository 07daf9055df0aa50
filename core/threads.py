"""The one thread pool.

Work is cut at boundaries that depend on its size alone, and results come back in order, so that sums
are the same for any thread count.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the limit below reaches it)
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Value = TypeVar("Value")

# BLAS's own threads would fight this pool, and their sums depend on how many there are.
threadpool_limits(1, user_api="blas")

_thread_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_local = threading.local()


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="covey")


os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count() -> int:
    return _thread_count


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Set the thread count for the whole process. With 1, no thread is started."""
    global _thread_count
    previous, _thread_count = _thread_count, threads
    try:
        yield
    finally:
        _thread_count = previous


def map_items(task: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """`[task(item) for item in items]` on all threads. A call from within a task runs in place."""
    extra_threads = min(_thread_count, len(items)) - 1
    if extra_threads < 1 or getattr(_local, "in_task", False):
        return [task(item) for item in items]
    values: list[Any] = [None] * len(items)
    tickets = count()

    def drain() -> None:
        _local.in_task = True
        try:
            while (ticket := next(tickets)) < len(items):
                values[ticket] = task(items[ticket])
        finally:
            _local.in_task = False

    others = [_pool(_thread_count - 1).submit(drain) for _ in range(extra_threads)]
    drain()
    for other in others:
        if not other.cancel():
            other.result()
    return values


def map_ranges(task: Callable[[int, int], Value], total: int, step: int) -> list[Value]:
    """`task(start, stop)` for each stretch of `step` in `range(total)`."""
    return map_items(lambda start: task(start, min(start + step, total)), range(0, total, step))


def step_for(total: int, cost_each: float, multiple_of: int = 1) -> int:
    """A step for `map_ranges`, given the rough arithmetic operations per item.

    A stretch is long enough to repay its hand-over, and there are at most 64.
    """
    step = max(400_000 / max(cost_each, 1), total / 64, 1)
    return int(-(-step // multiple_of)) * multiple_of
