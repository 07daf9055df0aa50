"""The store as a worker sees it. Each change is made under the token of one attempt at one job."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from core.arrays import Packed
from core.errors import CoveyError
from store.blobs import staged
from store.database import Database, new_id
from store.records import Record, record_key

# A running job that nobody vouches for within its lease, nor in the grace that follows, is queued again.
LEASE_SECONDS = 5
GRACE_SECONDS = 1.5
QUICK_LIMIT_SECONDS = 10  # a job this slow was misjudged: it starts again on the main queue

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempt:
    """A method returns False if the job is no longer this attempt's."""

    database: Database
    job_id: str
    token: str

    @classmethod
    def start(cls, database: Database, job_id: str) -> "tuple[Attempt, Record] | None":
        """None unless the job was queued."""
        attempt = cls(database, job_id, new_id())
        reply = attempt._call("start", lease=LEASE_SECONDS)
        return (attempt, Record.of_reply(database, "job", reply)) if reply else None

    def beat(self, stage: str, fraction: float) -> bool:
        """Vouch for the attempt and record its progress. A job past its deadline fails here."""
        times = {"lease": LEASE_SECONDS, "quick_limit": QUICK_LIMIT_SECONDS}
        return bool(self._call("beat", stage=stage, fraction=fraction, **times))

    def succeed(self, owner: str, about: dict[str, Any], packs: Mapping[str, Packed]) -> bool:
        with staged(self.database, owner, packs) as blobs:
            return bool(self._call("succeed", about=orjson.dumps(about), blobs=blobs))

    def fail(self, error: CoveyError) -> bool:
        problem = {"code": error.code, "detail": error.detail, "pointer": error.pointer}
        return bool(self._call("fail", error=problem))

    def give_back(self, *, died: bool) -> bool:
        """Queue the job again; unless its own process has now died too often, which fails it."""
        return bool(self._call("give_back", died=died))

    def split(self, n_parts: int) -> list[str]:
        """Queue the job's parts for any worker to take, and return their ids."""
        self._call("split", parts=n_parts)
        return [f"{self.job_id}-{part}" for part in range(n_parts)]

    def _call(self, operation: str, **arguments: Any) -> Any:
        return self.database.call(operation, id=self.job_id, token=self.token, **arguments)


def read_job(database: Database, job_id: str) -> Record:
    """Whoever owns it. One that is gone has no fields."""
    fields: Any = database.redis.hgetall(record_key("job", job_id))
    return Record(database, "job", job_id, fields)


def reconcile(database: Database) -> None:
    """Requeue what dead workers held or RQ lost, and remove what has expired. Safe at any time."""
    for job_id in database.call("reconcile", grace=GRACE_SECONDS):
        log.warning("job requeued: its worker fell silent", extra={"job_id": job_id.decode()})
