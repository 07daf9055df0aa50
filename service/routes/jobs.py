"""Submit, read, list, cancel and delete jobs."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Header, Query, Response
from redis import RedisError

from core.schema import Options
from service import submission
from service.bodies import with_json
from service.context import Call, Caller
from service.openapi import CUT_BODY, JOB_BODY
from service.replies import job_json, json_reply, whole_job_json
from service.schemas import Job, JobPage, PageQuery
from service.waiting import Prefer, reply_when_ended, wait_seconds
from store.records import Record, Status

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Makes a retry safe: the same key and body give the same job, for as long as it is kept.",
    ),
]
_SUBMITTED: dict[str, Any] = {
    "status_code": 202,
    "response_model": Job,
    "response_description": "The job is stored, and has not ended yet",
    "responses": {201: {"model": Job, "description": "The job ended within the wait: see its `status`"}},
}


class JobQuery(Options):
    labels: bool = True
    """False leaves `result.labels` out."""


class JobsQuery(PageQuery):
    status: Status | None = None


async def _submit(
    call: Call, submit: Callable[[dict[str, Any]], Record], prefer: str | None, query: JobQuery
) -> Response:
    def reply(job: Record) -> Response:
        headers = {"Location": f"/v1/jobs/{job.id}"} | _retry_after(job)
        return json_reply(whole_job_json(job, query.labels), 201 if job.has_ended else 202, headers)

    seconds = wait_seconds(prefer)
    job = await with_json(call, submit)
    if seconds:
        with suppress(RedisError):  # the job is stored, so the caller must learn its id
            return await reply_when_ended(call, job.id, seconds, reply)
    return await to_thread.run_sync(reply, job)


def _retry_after(job: Record) -> dict[str, str]:
    return {} if job.has_ended else {"Retry-After": "1"}


@router.post("", openapi_extra=JOB_BODY, **_SUBMITTED)
async def submit_job(
    call: Caller, query: Annotated[JobQuery, Query()], prefer: Prefer = None, key: IdempotencyKey = None
) -> Response:
    """Cluster inline rows or an uploaded dataset. Only the data is required."""
    return await _submit(call, partial(submission.submit_job, call, key), prefer, query)


@router.get("", response_model=JobPage)
def list_jobs(call: Caller, query: Annotated[JobsQuery, Query()]) -> Response:
    """Newest first, without their results."""
    jobs, next_cursor = call.account.page("job", query.limit, query.cursor, query.status)
    return json_reply({"items": [job_json(job) for job in jobs], "next_cursor": next_cursor})


@router.get("/{id}", response_model=Job)
async def get_job(
    call: Caller, id: str, query: Annotated[JobQuery, Query()], prefer: Prefer = None
) -> Response:
    """The job, with its result once it has succeeded."""

    def reply(job: Record) -> Response:
        return json_reply(whole_job_json(job, query.labels), headers=_retry_after(job))

    return await reply_when_ended(call, id, wait_seconds(prefer), reply)


@router.delete("/{id}", status_code=204)
def delete_job(call: Caller, id: str) -> None:
    """Cancel the job, and remove all that it stored."""
    job = call.account.get("job", id)
    call.account.delete(job)
    call.gateway.models.forget(job)


@router.post("/{id}/cancel", response_model=Job)
def cancel_job(call: Caller, id: str) -> Response:
    """Stop a queued or running job. One that has ended stays as it is."""
    call.account.cancel(call.account.get("job", id))
    return json_reply(whole_job_json(call.account.get("job", id)))


@router.post("/{id}/cut", openapi_extra=CUT_BODY, **_SUBMITTED)
async def cut_tree(
    call: Caller,
    id: str,
    query: Annotated[JobQuery, Query()],
    prefer: Prefer = None,
    key: IdempotencyKey = None,
) -> Response:
    """A new job that cuts this one's stored tree elsewhere, with no refit."""
    return await _submit(call, partial(submission.submit_cut, call, id, key), prefer, query)
