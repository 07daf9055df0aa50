"""The live workers and the running totals, across all owners."""

from dataclasses import dataclass
from typing import Any

from rq.utils import now
from rq.worker import BaseWorker
from rq.worker_registration import clean_worker_registry, get_keys, register, unregister

from store.database import BUCKET_SECONDS, QUEUE_NAMES, Database, QueueName

_WORKER_LEASE_SECONDS = 8


def vouch_for(worker: BaseWorker, memory_bytes: int) -> None:
    """Keep a worker in RQ's registry, with the memory that it offers a job."""
    worker.last_heartbeat = now()
    with worker.connection.pipeline() as pipeline:
        pipeline.hset(worker.key, mapping=worker.serialize() | {"memory": memory_bytes})
        pipeline.expire(worker.key, _WORKER_LEASE_SECONDS)
        register(worker, pipeline)
        pipeline.execute()


def strike_off(worker: BaseWorker) -> None:
    with worker.connection.pipeline() as pipeline:
        unregister(worker, pipeline)
        pipeline.delete(worker.key)
        pipeline.execute()


def forget_dead_workers(database: Database) -> None:
    for queue in database.queues.values():
        clean_worker_registry(queue)


def worker_memories(database: Database, queue: QueueName) -> list[int]:
    """For each live worker of a queue, the bytes that it offers a job."""
    offers: list[Any] = [database.redis.hget(key, "memory") for key in get_keys(database.queues[queue])]
    return [int(offer) for offer in offers if offer]


@dataclass(frozen=True)
class Census:
    queued: dict[QueueName, int]
    workers: dict[QueueName, int]
    running: int
    stored_bytes: int
    totals: dict[str, float]
    """Jobs by outcome, and `requeued`; also the histograms."""

    @classmethod
    def take(cls, database: Database) -> "Census":
        redis: Any = database.redis
        return cls(
            queued={queue: redis.scard(f"covey:queued:{queue}") for queue in QUEUE_NAMES},
            workers={queue: len(worker_memories(database, queue)) for queue in QUEUE_NAMES},
            running=redis.zcard("covey:leases"),
            stored_bytes=int(redis.hget("covey:usage", "*") or 0),
            totals={name.decode(): float(total) for name, total in redis.hgetall("covey:stats").items()},
        )

    def histogram(self, name: str, queue: QueueName) -> tuple[list[float], float]:
        """The count in each of `BUCKET_SECONDS` and beyond them, and the sum of the seconds."""
        counts = [self.totals.get(f"{name}:{queue}:{bucket}", 0) for bucket in range(len(BUCKET_SECONDS) + 1)]
        return counts, self.totals.get(f"{name}:{queue}:sum", 0)
