"""From a request to a queued job. All that can be known without the data is refused here."""

import hashlib
import logging
from collections.abc import Callable
from typing import Any

import orjson

from core.algorithms.base import KRange, TakesK
from core.assessment import Assessment, assess
from core.errors import CoveyError
from core.spec import Cut, JobSpec
from core.table import Profile
from service.bodies import validated
from service.context import Call
from service.readers import Reading, read_inline
from service.schemas import JobRequest
from store.account import NewJob, Repeatable
from store.database import QueueName
from store.records import Record

log = logging.getLogger(__name__)


def succeeded_job(call: Call, job_id: str) -> Record:
    job = call.account.get("job", job_id)
    if job.status != "succeeded":
        cure = "Submit it again." if job.has_ended else "Wait for it, with the header `Prefer: wait=60`."
        raise CoveyError("no_result", f"Job {job.id} has no result: its status is {job.status}. {cure}")
    return job


def submit_job(call: Call, key: str | None, body: dict[str, Any]) -> Record:
    def submit(repeatable: Repeatable | None) -> Record:
        request = validated(JobRequest, body)
        if request.dataset is not None:
            return _queue(call, request, call.account.get("dataset", request.dataset), repeatable)
        return _queue(call, request, read_inline(request.data, call.gateway.limits), repeatable)

    return _once(call, key, body, submit)


def submit_cut(call: Call, job_id: str, key: str | None, body: dict[str, Any]) -> Record:
    def submit(repeatable: Repeatable | None) -> Record:
        cut, job = validated(Cut, body), succeeded_job(call, job_id)
        with call.gateway.models.open(job) as finished:
            spec = finished.cut_spec(JobSpec.model_validate(job.about["spec"]), cut)
        return _queue(call, spec, job, repeatable)

    return _once(call, key, body, submit)


def _once(call: Call, key: str | None, body: Any, submit: Callable[[Repeatable | None], Record]) -> Record:
    """A repeat is answered before anything is checked: what the request names may be gone by now."""
    if key is None:
        return submit(None)
    try:
        canonical = orjson.dumps([call.request.scope["path"], body], option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:  # such as an integer past 64 bits
        canonical = repr(body).encode()
    repeatable = Repeatable(key, hashlib.sha256(canonical).hexdigest())
    return call.account.repeated(repeatable) or submit(repeatable)


def _queue(call: Call, spec: JobSpec, source: Reading | Record, repeatable: Repeatable | None) -> Record:
    """`source` has the data: inline rows, a dataset, or the job whose tree is to be cut."""
    _check_k(spec, call.gateway.settings.max_k)
    if isinstance(source, Record):
        table, profile, warnings = None, source.profile(), []
        holds, uses = source.lend_input() | (source.lend("tree/") if source.kind == "job" else {}), [source]
    else:
        table, profile, warnings = source.table, source.table.profile, source.warnings
        holds, uses = {}, []
    if spec.earlier_job is None:
        assessment = assess(spec, profile, None, table)
    else:
        earlier = succeeded_job(call, spec.earlier_job)
        holds, uses = holds | earlier.lend("earlier/"), [*uses, earlier]
        with call.gateway.models.open(earlier) as finished:
            assessment = assess(spec, profile, finished, table)
    queue = _choose_queue(call, assessment)
    about = {
        "spec": assessment.spec.as_json(),
        "request": spec.model_dump(mode="json", exclude_unset=True, include=set(JobSpec.model_fields)),
        "warnings": [warning.model_dump() for warning in warnings],
        "parts": assessment.parts if queue == "main" else 0,
    }
    new = NewJob(
        about, queue, spec.timeout_seconds, spec.ttl_seconds, _result_bytes(profile), table, holds, uses
    )
    job = call.account.submit(new, repeatable)
    log.info("job accepted", extra={"job_id": job.id, "owner": call.account.owner, "queue": queue})
    return job


def _check_k(spec: JobSpec, max_k: int) -> None:
    for algorithm in [spec.algorithm, *(getattr(spec.algorithm, "candidates", None) or [])]:
        if isinstance(algorithm, TakesK) and algorithm.k is not None and algorithm.largest_k > max_k:
            name = "k.max" if isinstance(algorithm.k, KRange) else "k"
            detail = f"{name} is {algorithm.largest_k:,}, and the limit is {max_k:,}. Ask for fewer clusters."
            raise CoveyError("invalid_request", detail, "/algorithm/k")


def _choose_queue(call: Call, assessment: Assessment) -> QueueName:
    queue: QueueName = "quick" if assessment.seconds < call.gateway.settings.quick_seconds else "main"
    offer = call.gateway.worker_memory(queue)
    if offer is not None and assessment.memory > offer:
        raise CoveyError(
            "not_enough_memory",
            f"This job needs about {assessment.memory / 1e6:,.0f} MB, "
            f"and a worker has {offer / 1e6:,.0f} MB. Use {assessment.leaner}.",
            "/algorithm",
        )
    return queue


def _result_bytes(profile: Profile) -> int:
    """Labels, a few values a row, and at worst a tree."""
    return 64 * profile.n_rows + 500 * len(profile.columns) + 8192
