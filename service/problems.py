"""Every error becomes an RFC 9457 problem here, and nowhere else."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from redis import OutOfMemoryError, RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from core.errors import CoveyError, ErrorCode
from core.schema import Output
from store.database import refusal

MEDIA_TYPE = "application/problem+json"
_MAX_FAULTS = 20
_MAX_DETAIL = 2000
_STATUSES: dict[ErrorCode, int] = {  # any other is 422
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "no_result": 409,
    "idempotency_conflict": 409,
    "too_large": 413,
    "unsupported_media_type": 415,
    "queue_full": 429,
    "internal_error": 500,
    "worker_died": 500,
    "store_full": 503,
    "store_unavailable": 503,
    "not_ready": 503,
    "timeout": 504,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "2"}}


class Fault(Output):
    """One thing wrong with a request."""

    pointer: str
    """A JSON pointer into the body; or `/query/NAME`, `/header/NAME` or `/path/NAME`."""
    detail: str


class Problem(Output):
    """An error, as RFC 9457 lays it out."""

    type: str = "about:blank"
    title: str
    status: int
    code: ErrorCode
    """Stable: branch on this."""
    detail: str
    """The cause and the cure."""
    errors: list[Fault] = Field(default_factory=list)


class InvalidRequest(CoveyError):
    """Pydantic's findings, pointing into the request as the caller wrote it."""

    def __init__(self, findings: Sequence[Any], body: Any = None) -> None:
        by_pointer: dict[str, dict[str, None]] = {}
        for finding in findings[: 5 * _MAX_FAULTS]:
            message = _message(finding)[:_MAX_DETAIL].rstrip(".")
            by_pointer.setdefault(_pointer(finding, body), {})[message] = None
        self.faults = [
            Fault(pointer=pointer, detail=_sentence("; or: ".join(messages)))
            for pointer, messages in by_pointer.items()
            # Of a union's members, the one that got furthest is the one that was meant.
            if not any(other.startswith(f"{pointer}/") for other in by_pointer)
        ][:_MAX_FAULTS]
        first = [f"{fault.pointer}: {fault.detail}".removeprefix(": ") for fault in self.faults[:3]]
        super().__init__("invalid_request", " ".join(first))


def _message(finding: Any) -> str:
    """Pydantic's own words, but for the `name` of an algorithm or a distance, which it calls a tag."""
    if finding["type"] == "union_tag_not_found":
        return 'This needs a "name". /docs lists them'
    if finding["type"] == "union_tag_invalid":
        name, known = finding["ctx"]["tag"][:200], finding["ctx"]["expected_tags"]
        return f"Unknown name '{name}'. Use one of {known}"
    return str(finding["msg"]).removeprefix("Value error, ")


def _sentence(text: str) -> str:
    return text if text.endswith("?") else f"{text}."


def _pointer(finding: Any, body: Any) -> str:
    """Pydantic's location also names each member of a union that it tried: keep what the body has."""
    steps, here = [], body
    for step in finding["loc"]:
        if body is None:
            steps.append(step)
        elif (isinstance(here, dict) and step in here) or (isinstance(here, list) and isinstance(step, int)):
            steps.append(step)
            here = here[step]
    if body is not None and finding["type"] == "missing":
        steps.append(finding["loc"][-1])
    return "".join("/" + str(step)[:200].replace("~", "~0").replace("/", "~1") for step in steps)


def as_problem(error: CoveyError) -> Problem:
    status, detail = _STATUSES.get(error.code, 422), error.detail[:_MAX_DETAIL]
    faults = [Fault(pointer=error.pointer, detail=detail)] if error.pointer else []
    return Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=detail,
        errors=error.faults if isinstance(error, InvalidRequest) else faults,
    )


def problem_reply(error: CoveyError) -> Response:
    problem = as_problem(error)
    return Response(problem.model_dump_json(), problem.status, _HEADERS.get(problem.status), MEDIA_TYPE)


def _explained(request: Request, error: Exception) -> CoveyError:
    match error:
        case CoveyError():
            return error
        case RequestValidationError():
            return InvalidRequest(error.errors())
        case HTTPException(status_code=404):
            return CoveyError("not_found", "There is no such route. /docs lists them.")
        case HTTPException(status_code=405):
            return CoveyError("method_not_allowed", f"This route does not take {request.method}. See /docs.")
        case HTTPException():
            return CoveyError("invalid_request", error.detail)
        case ClientDisconnect():
            return CoveyError("invalid_request", "The connection closed before the body was complete.")
        case OutOfMemoryError():
            return refusal("store_full")
        case RedisError():
            return CoveyError("store_unavailable", "The store is not answering. Try again in a moment.")
        case MemoryError():
            return CoveyError("too_large", "The gateway has too little memory for this. Send less data.")
    return CoveyError("internal_error", "The request hit a fault in Covey. The gateway's log has it.")


def answer_errors(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        reply = problem_reply(_explained(request, error))
        if isinstance(error, HTTPException):
            reply.headers.update(error.headers or {})
        return reply

    expected = (CoveyError, RequestValidationError, HTTPException, ClientDisconnect, RedisError, MemoryError)
    for kind in (*expected, Exception):  # Starlette passes the last on to the log as well
        app.add_exception_handler(kind, handle)
