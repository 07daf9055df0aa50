"""What can be asked of a job that has succeeded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import Field

from core.errors import CoveyError
from core.result import Prediction, Result
from core.schema import Options
from core.table import Column
from service import exports
from service.bodies import validated, with_json
from service.context import Caller
from service.openapi import PREDICT_BODY, ROW_FILES
from service.readers import read_inline
from service.replies import json_reply
from service.report import REPORT_HEADERS, render_report
from service.schemas import Cursor, PredictRequest, RowPage
from service.submission import succeeded_job

router = APIRouter(prefix="/v1/jobs/{id}", tags=["Results"])

_FILES = {
    "csv": (exports.stream_csv, "text/csv"),
    "parquet": (exports.stream_parquet, "application/vnd.apache.parquet"),
}


class RowsQuery(Options):
    limit: int | None = Field(None, ge=1, le=100_000)
    """Rows in a JSON page. Omitted: 1,000. A page that would be very large holds fewer."""
    cursor: Cursor = None
    """The `next_cursor` of the page before."""
    format: Literal["json", "csv", "parquet"] = "json"
    """JSON comes in pages; the others whole."""
    memberships: bool = False
    """Add a mixture's `p_0`, `p_1`..."""
    input: bool = False
    """Add the input columns."""


def _page(
    rows: Callable[[int, int], Sequence[Column]], start: int, limit: int, n_rows: int
) -> dict[str, Any]:
    if start >= n_rows:
        return {"items": [], "next_cursor": None}
    batches = exports.batches_of(
        lambda first, last: rows(start + first, start + last), min(limit, n_rows - start)
    )
    items = exports.json_rows(next(batches))
    stop = start + len(items)
    return {"items": items, "next_cursor": str(stop) if stop < n_rows else None}


@router.get("/rows", response_model=RowPage, responses=ROW_FILES)
def get_rows(call: Caller, id: str, query: Annotated[RowsQuery, Query()]) -> Response:
    """One row per input row, in input order, with its cluster."""
    job = succeeded_job(call, id)
    with call.gateway.models.open(job) as finished:
        n_rows = len(finished.labels)
        rows = partial(finished.rows, memberships=query.memberships, input=query.input)
        if query.format == "json":
            return json_reply(_page(rows, int(query.cursor or 0), query.limit or 1000, n_rows))
        if query.limit or query.cursor:
            raise CoveyError(
                "invalid_request", f"{query.format} comes whole: leave out limit and cursor.", "/query"
            )
        batches = exports.batches_of(rows, n_rows)
    stream, media_type = _FILES[query.format]
    headers = {"Content-Disposition": f'attachment; filename="{job.id}.{query.format}"'}
    return StreamingResponse(stream(batches), headers=headers, media_type=media_type)


@router.get("/artifacts/{name}", response_model=Any)
def get_artifact(call: Caller, id: str, name: str) -> Response:
    """An output that grows with the rows. `result.artifacts` lists the names."""
    job = succeeded_job(call, id)
    names = orjson.loads(job.result_json())["artifacts"]
    if name not in names:
        raise CoveyError("not_found", f"This job has no such artifact. It has: {', '.join(names) or 'none'}.")
    return Response(job.finished().artifact(name), media_type="application/json")


@router.get("/report", response_class=HTMLResponse)
def get_report(call: Caller, id: str) -> Response:
    """The result in pictures and tables, as one page that opens offline."""
    job = succeeded_job(call, id)
    result = Result.model_validate_json(job.result_json())
    with call.gateway.models.open(job) as finished:
        return HTMLResponse(
            render_report(job.id, job.about["spec"], result, finished), headers=REPORT_HEADERS
        )


@router.post("/predict", response_model=Prediction, openapi_extra=PREDICT_BODY)
async def predict(call: Caller, id: str) -> Response:
    """Label up to 10,000 new rows, at once. For more, submit a job with the algorithm `predict`."""

    def answer(body: dict[str, Any]) -> Response:
        job = succeeded_job(call, id)
        table, warnings = read_inline(validated(PredictRequest, body).data, call.gateway.limits)
        with call.gateway.models.open(job) as finished:
            prediction = finished.predict(table)
        prediction.warnings[:0] = warnings
        call.account.renew(job)
        return Response(prediction.model_dump_json(), media_type="application/json")

    return await with_json(call, answer)
