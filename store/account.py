"""The store as one owner sees it. Another's jobs and datasets do not exist here."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import orjson

from core.arrays import Packed
from core.errors import CoveyError
from core.table import Table
from store.blobs import staged
from store.database import Database, QueueName, Quota, new_id
from store.records import Kind, Record, Status, record_key


@dataclass(frozen=True)
class Repeatable:
    """A caller's Idempotency-Key, and the request that came with it."""

    key: str
    fingerprint: str


@dataclass(frozen=True)
class NewJob:
    about: dict[str, Any]
    queue: QueueName
    timeout_seconds: float
    ttl_seconds: float | None
    result_bytes: int
    """Room to keep for its result."""
    table: Table | None
    """Its input, unless that is among the blobs to hold."""
    holds: Mapping[str, str] = field(default_factory=dict)
    uses: Sequence[Record] = ()
    """Those whose expiry it renews."""


def _input_packs(table: Table) -> dict[str, Packed]:
    return {"input": table.pack(), "profile": Packed(table.profile.model_dump(exclude_defaults=True), {})}


@dataclass(frozen=True)
class Account:
    database: Database
    owner: str
    quota: Quota

    def get(self, kind: Kind, record_id: str) -> Record:
        fields: Any = self.database.redis.hgetall(record_key(kind, record_id))
        record = Record(self.database, kind, record_id, fields)
        if not self._can_see(record):
            detail = f"There is no {kind} with this id. It may have expired or been deleted."
            raise CoveyError("not_found", detail)
        return record

    def _can_see(self, record: Record) -> bool:
        expires = record.time("expires")
        has_expired = expires is not None and expires <= datetime.now(UTC)
        return record.text("owner") == self.owner and not record.text("parent") and not has_expired

    def page(
        self, kind: Kind, limit: int, cursor: str | None, status: Status | None = None
    ) -> tuple[list[Record], str | None]:
        """Newest first, with the next page's cursor: the creation time of the last on this one."""
        entries: Any = self.database.redis.zrevrangebyscore(
            f"covey:list:{self.owner}:{status or kind}",
            f"({cursor}" if cursor else "+inf",
            "-inf",
            start=0,
            num=limit + 1,
            withscores=True,
        )
        ids = [record_id.decode() for record_id, _ in entries[:limit]]
        with self.database.redis.pipeline(transaction=False) as pipeline:
            for record_id in ids:
                pipeline.hgetall(record_key(kind, record_id))
            found = zip(ids, pipeline.execute(), strict=True)
        records = [Record(self.database, kind, record_id, fields) for record_id, fields in found]
        next_cursor = str(int(entries[limit - 1][1])) if len(entries) > limit else None
        return [record for record in records if self._can_see(record)], next_cursor

    def require_room(self) -> None:
        """Refuse ahead of an upload that could not be stored."""
        self._call("require_room", quota=self.quota)

    def create_dataset(self, table: Table, about: dict[str, Any], ttl_seconds: float | None) -> Record:
        with staged(self.database, self.owner, _input_packs(table), self.quota) as blobs:
            reply = self._call(
                "create_dataset",
                id=new_id(),
                about=orjson.dumps(about),
                blobs=blobs,
                ttl=ttl_seconds,
                quota=self.quota,
            )
        return Record.of_reply(self.database, "dataset", reply)

    def submit(self, job: NewJob, repeatable: Repeatable | None) -> Record:
        """Store and queue a job in one step, or return the one that it repeats."""
        packs = _input_packs(job.table) if job.table is not None else {}
        with staged(self.database, self.owner, packs, self.quota) as blobs:
            reply = self._call(
                "submit",
                id=new_id(),
                about=orjson.dumps(job.about),
                blobs=blobs | {name: {"id": blob_id} for name, blob_id in job.holds.items()},
                uses=[record.key for record in job.uses],
                queue=job.queue,
                timeout=f"{job.timeout_seconds:.15g}",
                ttl=job.ttl_seconds,
                promised=job.result_bytes,
                quota=self.quota,
                **self._repeat_arguments(repeatable),
            )
        return Record.of_reply(self.database, "job", reply)

    def repeated(self, repeatable: Repeatable) -> Record | None:
        """The job that this very request made before."""
        reply = self._call("repeated", **self._repeat_arguments(repeatable))
        return Record.of_reply(self.database, "job", reply) if reply else None

    def _repeat_arguments(self, repeatable: Repeatable | None) -> dict[str, str]:
        if repeatable is None:
            return {}
        key = f"covey:idempotency:{self.owner}:{hashlib.sha256(repeatable.key.encode()).hexdigest()}"
        return {"idempotency": key, "fingerprint": repeatable.fingerprint}

    def renew(self, record: Record) -> None:
        """In a burst of uses, most skip the write, which waits for Redis's disk."""
        if expires := record.time("expires"):
            ttl = float(record.text("ttl"))
            if time.time() + ttl - expires.timestamp() > min(0.25, ttl / 10):
                self._call("renew", key=record.key)

    def cancel(self, job: Record) -> None:
        self._call("cancel", id=job.id)

    def delete(self, record: Record) -> None:
        self._call(f"delete_{record.kind}", id=record.id)

    def _call(self, operation: str, **arguments: Any) -> Any:
        return self.database.call(operation, owner=self.owner, **arguments)
