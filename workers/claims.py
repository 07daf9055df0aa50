"""What a runner is working on, in memory that it shares with its supervisor.

The supervisor talks to Redis on the runner's behalf, so no kernel can delay a lease, a cancel or a timeout.
"""

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager

from store.attempts import Attempt
from store.database import Database


class Claim(ctypes.Structure):
    _fields_ = (
        ("job_id", ctypes.c_char * 64),
        ("token", ctypes.c_char * 64),
        ("stage", ctypes.c_char * 32),
        ("fraction", ctypes.c_double),
    )

    @classmethod
    def shared(cls) -> "Claim":
        """One that survives a fork as the same memory."""
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    @contextmanager
    def holding(self, attempt: Attempt) -> Iterator[None]:
        self.report("load", 0)
        self.job_id, self.token = attempt.job_id.encode(), attempt.token.encode()
        yield  # an error ends the runner, and the supervisor needs to see what it held
        self.token = b""

    def report(self, stage: str, fraction: float) -> None:
        self.stage, self.fraction = stage.encode(), fraction

    def attempt(self, database: Database) -> Attempt | None:
        token = self.token
        return Attempt(database, self.job_id.decode(), token.decode()) if token else None
