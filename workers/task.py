"""One job: load its input, run the pipeline, save the outcome."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from redis import ConnectionError as RedisAway
from redis import OutOfMemoryError, RedisError
from redis import TimeoutError as RedisSilent

from core import pipeline
from core.arrays import Packed
from core.errors import CoveyError
from core.schema import Notice
from core.spec import JobSpec
from core.table import Table
from store.attempts import Attempt, read_job
from store.database import Database
from store.records import Record
from workers.claims import Claim

Value = TypeVar("Value")
Saved = tuple[dict[str, Any], dict[str, Packed]]  # a record's `about`, and its new blobs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Desk:
    """What a runner works with."""

    database: Database
    job_claim: Claim
    part_claim: Claim


def run_job(desk: Desk, job_id: str, table: Table | None = None) -> None:
    """Attempt a job, or a part of one, if it is still queued. `table` is a part's input, if loaded."""
    started = Attempt.start(desk.database, job_id)
    if started is None:
        return
    attempt, record = started
    is_part = bool(record.text("parent"))
    claim = desk.part_claim if is_part else desk.job_claim
    began = time.perf_counter()
    with claim.holding(attempt):
        try:
            about, packs = _compute_part(desk, record, table) if is_part else _compute(desk, attempt, record)
            claim.report("save", 1)
            status, save = "succeeded", partial(attempt.succeed, record.text("owner"), about, packs)
        except RedisError:
            raise  # an outage is not the job's fault: it will be queued again
        except Exception as error:
            status, save = "failed", partial(attempt.fail, _explained(error, job_id))
        saved = _patiently(save)
    facts = {"job_id": job_id, "seconds": round(time.perf_counter() - began, 4)}
    log.info(f"job {status}" if saved else "job was no longer wanted", extra=facts)


def _compute(desk: Desk, attempt: Attempt, job: Record) -> Saved:
    began = time.perf_counter()
    spec = JobSpec.model_validate(job.about["request"])
    table = job.table()
    load_seconds = time.perf_counter() - began
    n_parts = job.about["parts"]
    outcome = pipeline.run(
        spec,
        table,
        progress=desk.job_claim.report,
        earlier=job.finished("earlier/") if spec.earlier_job else None,
        cut_from=job.finished("tree/") if "tree/result" in job.blobs else None,
        parts=_gather_parts(desk, attempt.split(n_parts), table) if n_parts else None,
        load_seconds=load_seconds,
    )
    outcome.result.warnings[:0] = map(Notice.model_validate, job.about["warnings"])  # from reading the data
    result = Packed({}, {"json": np.frombuffer(outcome.result.model_dump_json().encode(), np.uint8)})
    return {"spec": outcome.spec}, outcome.stored | {"result": result}


def _compute_part(desk: Desk, part: Record, table: Table | None) -> Saved:
    job = read_job(desk.database, part.text("parent"))
    if job.has_ended:
        raise CoveyError("not_found", "The job that this is a part of has ended.")
    spec = JobSpec.model_validate(job.about["request"])
    table = job.table() if table is None else table
    return {}, {"part": pipeline.run_part(spec, table, int(part.text("part")), desk.part_claim.report)}


def _gather_parts(desk: Desk, part_ids: list[str], table: Table) -> list[Packed | None]:
    """Work through every part that no other runner has, so that one runner alone is enough."""
    desk.job_claim.report("candidates", 0)
    while True:
        parts = [read_job(desk.database, part_id) for part_id in part_ids]
        if all(part.has_ended for part in parts):
            return [part.load("part") if part.status == "succeeded" else None for part in parts]
        if waiting := [part.id for part in parts if part.status == "queued"]:
            run_job(desk, waiting[0], table)
        else:
            time.sleep(0.05)


def _explained(error: Exception, job_id: str) -> CoveyError:
    if isinstance(error, CoveyError):
        return error
    if isinstance(error, MemoryError):
        return CoveyError("not_enough_memory", "The worker ran out of memory. Use fewer rows or features.")
    log.error("job raised an unexpected error", exc_info=error, extra={"job_id": job_id})
    return CoveyError("internal_error", "The job hit a fault in Covey. The worker's log has it, by job id.")


def _patiently(save: Callable[[], Value]) -> Value:
    """Finished work is worth keeping until Redis is back, or has room."""
    while True:
        try:
            return save()
        except (RedisAway, RedisSilent, OutOfMemoryError, CoveyError):  # the last: its chunks had lapsed
            time.sleep(0.5)
