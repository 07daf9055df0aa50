"""The connection to Redis, and the script through which every change of state is made in one step."""

import json
import logging
import re
import secrets
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Literal, get_args

import orjson
from redis import AuthenticationError, Redis, RedisError, ResponseError
from rq import Queue
from rq.job import Job

from core.errors import CoveyError, ErrorCode

FORMAT_VERSION = 1
ENDED_CHANNEL = "covey:ended"
BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800)

QueueName = Literal["quick", "main"]
QUEUE_NAMES: tuple[QueueName, ...] = get_args(QueueName)

_REFUSALS: dict[str, tuple[ErrorCode, str]] = {
    "not_found": ("not_found", "There is nothing with this id. It may have expired or been deleted."),
    "blob_gone": ("not_found", "What this request reads was deleted a moment ago."),
    "store_full": ("store_full", "The store is full. Delete jobs or datasets, or wait for some to expire."),
    "owner_store_full": ("store_full", "Your share of the store is full. Delete some jobs or datasets."),
    "queue_full": ("queue_full", "Too many jobs are waiting. Try again when some have run."),
    "owner_queue_full": ("queue_full", "Too many of your jobs are waiting. Try again when some have run."),
    "idempotency_conflict": (
        "idempotency_conflict",
        "This Idempotency-Key was used for a different request. Use a new key for each new job.",
    ),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Quota:
    """Past any of these, new work is refused. Work that was accepted is always stored."""

    bytes: int
    bytes_per_owner: int
    queued: int
    queued_per_owner: int


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        # Nothing is retried here: while Redis is away, a caller should hear of it at once.
        self.redis = Redis.from_url(url, socket_timeout=5, socket_connect_timeout=1, max_connections=1000)
        self.queues = {name: Queue(name, connection=self.redis, serializer="json") for name in QUEUE_NAMES}
        self._script = self.redis.register_script(self._source())

    def _source(self) -> str:
        # An RQ job carries nothing but the id of Covey's record, so all have the same body.
        task = Job.create("workers.task.run_job", connection=self.redis, serializer="json").data.decode()
        queues = {
            name: {"waiting": queue.key, "taken": queue.intermediate_queue_key}
            for name, queue in self.queues.items()
        }
        rq_layout = {"job": Job.redis_job_namespace_prefix, "task": task, "queues": queues}
        constants = json.dumps([rq_layout, ENDED_CHANNEL, BUCKET_SECONDS])
        lines = [
            "#!lua flags=allow-oom",  # a full Redis must still cancel, delete and expire
            f"local RQ, ENDED, BUCKETS = unpack(cjson.decode([==[{constants}]==]))",
            *(
                files("store").joinpath(f"lua/{name}.lua").read_text()
                for name in ("blobs", "records", "jobs")
            ),
            "return operations[ARGV[1]](cjson.decode(ARGV[2]))",
        ]
        return "\n".join(lines)

    def call(self, operation: str, **arguments: Any) -> Any:
        """Run one operation of store/lua. An argument in bytes reaches it as its position in ARGV."""
        payloads: list[bytes] = []

        def position(payload: bytes) -> int:
            payloads.append(payload)
            return len(payloads) + 2

        given = {name: value for name, value in arguments.items() if value is not None}
        encoded = orjson.dumps(given, default=position)
        try:
            return self._script(args=[operation, encoded, *payloads])
        except ResponseError as error:
            if reason := re.search(r"refused:(\w+)", str(error)):
                raise refusal(reason[1]) from None
            raise

    def check(self) -> bool:
        """Whether Redis answers. Refuses one that Covey cannot use, and warns of one that could lose jobs."""
        try:
            info: Any = self.redis.info()
            stored: Any = self.redis.get("covey:format")
            if stored is None:
                self.redis.setnx("covey:format", FORMAT_VERSION)
        except AuthenticationError:
            raise SystemExit("Redis refused the user or the password in COVEY_REDIS_URL.") from None
        except RedisError:
            return False
        if int(str(info["redis_version"]).split(".")[0]) < 7:
            raise SystemExit(
                f"Covey needs Redis 7 or later, or Valkey. This is Redis {info['redis_version']}."
            )
        if int(stored or 0) > FORMAT_VERSION:
            raise SystemExit(
                f"This store has format {int(stored)}, and this Covey reads {FORMAT_VERSION}. Upgrade it."
            )
        if not info.get("aof_enabled") or info.get("maxmemory_policy", "noeviction") != "noeviction":
            log.warning("Redis can lose jobs: set appendonly yes, appendfsync always and noeviction")
        return True


def refusal(reason: str) -> CoveyError:
    return CoveyError(*_REFUSALS[reason])


def new_id() -> str:
    return secrets.token_hex(16)
