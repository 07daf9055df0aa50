"""A job as JSON. Its stored result is spliced in as it is, and its labels straight from their array."""

from typing import Any

import orjson
from fastapi import Response

from service.problems import as_problem
from store.records import Record


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_UTC_Z)
    return Response(body, status, headers, "application/json")


def job_json(job: Record, result: orjson.Fragment | None = None) -> dict[str, Any]:
    """In the form of `service.schemas.Job`."""
    error = job.error
    fraction = 1.0 if job.status == "succeeded" else round(float(job.text("fraction") or 0), 4)
    return {
        "id": job.id,
        "status": job.status,
        "progress": {"stage": job.text("stage") or job.status, "fraction": fraction},
        "created_at": job.time("created"),
        "started_at": job.time("started"),
        "finished_at": job.time("finished"),
        "expires_at": job.time("expires"),
        "spec": job.about["spec"],
        "error": as_problem(error).model_dump() if error else None,
        "result": result,
    }


def whole_job_json(job: Record, with_labels: bool = True) -> dict[str, Any]:
    if job.status != "succeeded":
        return job_json(job)
    result = job.result_json()
    if with_labels:
        labels = orjson.dumps(job.load("labels").arrays["labels"], option=orjson.OPT_SERIALIZE_NUMPY)
        result = b"".join([result[:-1], b',"labels":', labels, b"}"])
    return job_json(job, orjson.Fragment(result))
