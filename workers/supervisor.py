"""Keeps runners alive, vouches for their jobs, and kills a runner whose job was cancelled or timed out."""

import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait

from redis import RedisError

from store import census
from store.attempts import Attempt, reconcile
from store.database import Database, QueueName
from workers.claims import Claim
from workers.runner import Runner

_BEAT_SECONDS = 0.25
_UPKEEP_SECONDS = 2

log = logging.getLogger(__name__)


class _Child:
    def __init__(self, database: Database, queue: QueueName) -> None:
        self.runner = Runner(database, queue)
        self.process = multiprocessing.get_context("fork").Process(
            target=self.runner.serve, args=[os.getpid()]
        )
        self.process.start()
        self.runner.pid = self.process.pid
        self.was_stopped = False

    @property
    def claims(self) -> tuple[Claim, Claim]:
        """Innermost first."""
        return self.runner.desk.part_claim, self.runner.desk.job_claim

    def stop(self) -> None:
        self.was_stopped = True
        self.process.kill()
        self.process.join()

    @property
    def crashed(self) -> bool:
        return not self.was_stopped and self.process.exitcode not in (0, -signal.SIGTERM)


class Supervisor:
    def __init__(self, database: Database, queues: Sequence[QueueName], memory_bytes: int) -> None:
        """One runner for each entry of `queues`, each offering a job `memory_bytes`."""
        self._database = database
        self._memory_bytes = memory_bytes
        gc.freeze()  # so that no collection in a runner copies the pages that it shares
        self._children = [_Child(database, queue) for queue in queues]
        self._dead: list[_Child] = []  # until Redis has been told
        self._upkeep_due = 0.0
        self._stopping = False

    def run(self) -> None:
        """Until SIGTERM or SIGINT, which put the running jobs back in their queues."""
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: setattr(self, "_stopping", True))
        while not self._stopping:
            self._replace_dead()
            with suppress(RedisError):  # jobs run on through an outage
                self._settle_dead()
                self._beat()
                self._upkeep()
            wait([child.process.sentinel for child in self._children], _BEAT_SECONDS)
        for child in self._children:
            child.stop()
        self._dead += self._children
        with suppress(RedisError):
            self._settle_dead()

    def _replace_dead(self) -> None:
        for position, child in enumerate(self._children):
            if not child.process.is_alive():
                self._dead.append(child)
                self._children[position] = _Child(self._database, child.runner.queue_name)
                self._upkeep_due = 0

    def _settle_dead(self) -> None:
        while self._dead:
            child = self._dead[0]
            held = [attempt for claim in child.claims if (attempt := claim.attempt(self._database))]
            for attempt in held:
                died = child.crashed and attempt is held[0]  # a part's death is not its job's
                if attempt.give_back(died=died):
                    facts = {"job_id": attempt.job_id, "exit_code": child.process.exitcode}
                    log.warning("job's process died" if died else "job requeued", extra=facts)
            census.strike_off(child.runner)
            self._dead.pop(0).process.close()

    def _beat(self) -> None:
        for child in self._children:
            for claim in child.claims:
                attempt = claim.attempt(self._database)
                if attempt and self._must_stop(attempt, claim):
                    log.info("job stopped", extra={"job_id": attempt.job_id})
                    child.stop()

    def _must_stop(self, attempt: Attempt, claim: Claim) -> bool:
        if attempt.beat(claim.stage.decode(), claim.fraction):
            return False
        time.sleep(0.02)  # a runner that has just ended the job itself is about to let go
        return claim.attempt(self._database) == attempt

    def _upkeep(self) -> None:
        if time.monotonic() < self._upkeep_due:
            return
        reconcile(self._database)  # first, since it makes room in a full Redis
        census.forget_dead_workers(self._database)
        for child in self._children:
            census.vouch_for(child.runner, self._memory_bytes)
        self._upkeep_due = time.monotonic() + _UPKEEP_SECONDS
