"""Wakes the requests that wait for jobs, from one subscription."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError
from redis.asyncio import Redis

from store.database import ENDED_CHANNEL


class Endings:
    def __init__(self, url: str) -> None:
        self._url = url
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self.closed = False

    def close(self) -> None:
        """The gateway is stopping: nobody should wait any longer."""
        self.closed = True
        self._wake_all()

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        """The event is set whenever the job may have ended."""
        event = asyncio.Event()
        self._watchers[job_id].add(event)
        try:
            yield event
        finally:
            self._watchers[job_id].remove(event)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    async def listen(self) -> None:
        """Runs until cancelled, through any outage."""
        while True:
            with suppress(RedisError, OSError):
                await self._relay()
            await asyncio.sleep(0.2)

    async def _relay(self) -> None:
        client = Redis.from_url(self._url, socket_connect_timeout=1)
        async with client, client.pubsub() as subscription:
            await subscription.subscribe(ENDED_CHANNEL)
            async for message in subscription.listen():
                if message["type"] == "message":
                    self._wake(message["data"].decode())
                else:  # newly subscribed: any ending until now was missed
                    self._wake_all()

    def _wake_all(self) -> None:
        for job_id in self._watchers:
            self._wake(job_id)

    def _wake(self, job_id: str) -> None:
        for event in self._watchers.get(job_id, ()):
            event.set()
