"""A job or a dataset, as read from its hash in Redis."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, cast

import orjson

from core.arrays import Packed
from core.errors import CoveyError
from core.finished import Finished
from core.table import Profile, Table
from store import blobs
from store.database import Database

Kind = Literal["job", "dataset"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def record_key(kind: Kind, record_id: str) -> str:
    return f"covey:{kind}:{record_id}"


@dataclass(frozen=True)
class Record:
    database: Database
    kind: Kind
    id: str
    fields: Mapping[bytes, bytes]

    @classmethod
    def of_reply(cls, database: Database, kind: Kind, reply: tuple[bytes, list[bytes]]) -> "Record":
        """From a script's reply: the id, and HGETALL as one flat list."""
        record_id, flat = reply
        return cls(database, kind, record_id.decode(), dict(zip(flat[::2], flat[1::2], strict=True)))

    def text(self, field: str) -> str:
        return self.fields.get(field.encode(), b"").decode()

    def time(self, field: Literal["created", "started", "finished", "expires"]) -> datetime | None:
        microseconds = self.text(field)
        return datetime.fromtimestamp(int(microseconds) / 1e6, UTC) if microseconds else None

    @property
    def key(self) -> str:
        return record_key(self.kind, self.id)

    @property
    def status(self) -> Status:
        return cast("Status", self.text("status"))

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def error(self) -> CoveyError | None:
        return CoveyError(**orjson.loads(self.fields[b"error"])) if b"error" in self.fields else None

    @cached_property
    def about(self) -> Any:
        """A job's `spec` (and until it succeeds, the `request` as posted), or a dataset's `warnings`."""
        return orjson.loads(self.fields[b"about"])

    @cached_property
    def blobs(self) -> dict[str, str]:
        """The ids of those that it holds, by name."""
        return cast("dict[str, str]", orjson.loads(self.fields.get(b"blobs", b"{}")))

    def load(self, name: str) -> Packed:
        return blobs.load(self.database, self.blobs[name])

    def profile(self) -> Profile:
        return Profile.model_validate(self.load("profile").meta)

    def table(self, prefix: str = "") -> Table:
        return Table.unpack(self.load(f"{prefix}input"))

    def result_json(self) -> bytes:
        """`core.result.Result` without its labels."""
        return self.load("result").arrays["json"].tobytes()

    def finished(self, prefix: str = "") -> Finished:
        """What this job left; or with a prefix, what another left that this one holds on to."""
        return Finished(lambda name: self.load(prefix + name), lambda: self.table(prefix))

    def lend_input(self) -> dict[str, str]:
        """The blobs of its data, for a job to hold as its own."""
        return {name: self.blobs[name] for name in ("input", "profile")}

    def lend(self, prefix: str) -> dict[str, str]:
        """Its blobs, for a later job to hold under a prefix until it ends."""
        return {prefix + name: blob for name, blob in self.blobs.items()}
