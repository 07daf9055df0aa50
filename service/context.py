"""What the routes of one gateway share."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request

from core.finished import Finished
from service.readers import Limits
from service.settings import Settings
from store.account import Account
from store.census import worker_memories
from store.database import Database, QueueName, Quota
from store.endings import Endings
from store.records import Record

SMALL_BODY_BYTES = 1 << 20


class ModelCache:
    """Finished jobs as last loaded. It is asked with a record just read, so it never outlives a deletion."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[str, tuple[Finished, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    @contextmanager
    def open(self, job: Record) -> Iterator[Finished]:
        with self._lock:  # requests at the same time share what is loaded
            finished, _ = self._entries.setdefault(job.id, (job.finished(), 0))
        try:
            yield finished
        finally:
            self._account_for(job.id, finished)

    def _account_for(self, job_id: str, finished: Finished) -> None:
        size = finished.nbytes + (64 << 10)  # it loads lazily, and the objects around its arrays count too
        with self._lock:
            self._bytes -= self._entries.pop(job_id, (finished, 0))[1]
            if size <= self._max_bytes:
                self._entries[job_id] = finished, size
                self._bytes += size
            while self._bytes > self._max_bytes:
                self._bytes -= self._entries.popitem(last=False)[1][1]

    def forget(self, job: Record) -> None:
        with self._lock:
            self._bytes -= self._entries.pop(job.id, (None, 0))[1]


class Gateway:
    def __init__(self, settings: Settings, redis_url: str) -> None:
        self.settings = settings
        self.database = Database(redis_url)
        self.endings = Endings(redis_url)
        self.models = ModelCache(settings.model_cache_bytes)
        self._heavy_work = CapacityLimiter(2)
        self.limits = Limits(
            settings.max_rows, settings.max_columns, settings.max_depth, settings.max_unpacked_bytes
        )
        stored = settings.max_stored_bytes or 0
        self.quota = Quota(
            bytes=stored,
            bytes_per_owner=settings.max_stored_bytes_per_key or stored,
            queued=settings.max_queued,
            queued_per_owner=settings.max_queued_per_key or settings.max_queued,
        )
        self._offers: dict[QueueName, tuple[float, int | None]] = {}

    def limiter_for(self, body_bytes: int) -> CapacityLimiter | None:
        """Large bodies are parsed few at a time, which bounds memory and leaves threads for the rest."""
        return self._heavy_work if body_bytes > SMALL_BODY_BYTES else None

    def worker_memory(self, queue: QueueName) -> int | None:
        """What any worker of a queue can give a job; while none is up, what the last could."""
        asked, offer = self._offers.get(queue, (-1.0, None))
        if offer is None or time.monotonic() > asked + 1:
            offer = min(worker_memories(self.database, queue), default=offer)
            self._offers[queue] = time.monotonic(), offer
        return offer


class Call:
    """One request, with its gateway and its caller's view of the store."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.gateway: Gateway = request.app.state.gateway
        self.account = Account(self.gateway.database, request.scope["owner"], self.gateway.quota)


async def _call(request: Request) -> Call:  # async, or FastAPI would hand it to a thread
    return Call(request)


Caller = Annotated[Call, Depends(_call)]
