"""The process that runs jobs: an RQ worker, forked from a warm supervisor that can kill and replace it.

It serves one job after another, since a fork per job would cost more than a small job does.
"""

import signal
import socket
import time
from typing import Any

import psutil
from redis import RedisError
from rq import Queue, SimpleWorker
from rq.job import Job
from rq.utils import now

from store.database import Database, QueueName
from workers.claims import Claim
from workers.machine import die_with_parent, volunteer_for_oom_killer
from workers.task import Desk, run_job

_GROWTH_BYTES = 200 << 20  # past this, a runner makes way for a fresh one


class Runner(SimpleWorker):
    """Covey's record and reconciler stand in for RQ's registries, locks and heartbeats."""

    max_connection_wait_time = 0.5

    def __init__(self, database: Database, queue: QueueName) -> None:
        # One queue only: RQ's dequeue from several would lose a job if the process were killed.
        super().__init__(
            [database.queues[queue]],
            connection=database.redis,
            serializer="json",
            worker_ttl=17,  # RQ waits 15 s less than this for a job, which must be within the socket timeout
            prepare_for_work=False,
        )
        self.queue_name = queue
        self.desk = Desk(database, Claim.shared(), Claim.shared())
        self.birth_date, self.hostname, self.pid = now(), socket.gethostname(), 0

    def serve(self, supervisor_pid: int) -> None:
        """The life of the forked child."""
        die_with_parent(supervisor_pid, signal.SIGKILL)
        volunteer_for_oom_killer()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        process = psutil.Process()
        memory_ceiling = psutil.Process(supervisor_pid).memory_info().rss + _GROWTH_BYTES
        try:
            while process.memory_info().rss < memory_ceiling:
                if taken := self.dequeue_job_and_maintain_ttl(self.dequeue_timeout):
                    self.execute_job(*taken)
        except RedisError as error:
            self.log.warning("runner gave up on Redis: %s", error)
            time.sleep(0.5)  # its successor should not fail at once in the same way

    def execute_job(self, job: Job, queue: Queue) -> None:
        run_job(self.desk, job.id)

    def heartbeat(self, *arguments: Any, **options: Any) -> None:
        """The supervisor's task."""

    def set_state(self, *arguments: Any, **options: Any) -> None:
        """The supervisor's task."""

    def run_maintenance_tasks(self) -> None:
        """The reconciler's task."""
