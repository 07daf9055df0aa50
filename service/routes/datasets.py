"""Upload, read, list and delete datasets."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, Query, Response
from pydantic import Field

from core.spec import JobSpec
from service.bodies import uploaded_file
from service.context import Call, Caller
from service.openapi import FILE_BODY
from service.readers import ReadOptions, read_file
from service.replies import json_reply
from service.schemas import Dataset, DatasetColumn, DatasetPage, PageQuery
from store.records import Record

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])
log = logging.getLogger(__name__)

_JOB_TTL = JobSpec.model_fields["ttl_seconds"]


class UploadQuery(ReadOptions):
    ttl_seconds: Annotated[float, *_JOB_TTL.metadata] | Literal["null"] = Field(_JOB_TTL.default)
    """How long the dataset is kept after its last use. `null`: until it is deleted."""


def _dataset_json(dataset: Record) -> dict[str, Any]:
    times = {"created_at": dataset.time("created"), "expires_at": dataset.time("expires")}
    return {"id": dataset.id, **dataset.about, **times}


def _store(call: Call, path: Path, media_type: str | None, query: UploadQuery) -> Record:
    options = ReadOptions(**query.model_dump(exclude={"ttl_seconds"}))
    table, warnings = read_file(path, media_type, options, call.gateway.limits)
    about = {
        "n_rows": table.n_rows,
        "columns": [
            column.model_dump(include=set(DatasetColumn.model_fields)) for column in table.profile.columns
        ],
        "warnings": [warning.model_dump() for warning in warnings],
    }
    return call.account.create_dataset(
        table, about, None if query.ttl_seconds == "null" else query.ttl_seconds
    )


@router.post("", status_code=201, response_model=Dataset, openapi_extra=FILE_BODY)
async def upload_dataset(call: Caller, query: Annotated[UploadQuery, Query()]) -> Response:
    """Store a file once, to use in any number of jobs."""
    await to_thread.run_sync(call.account.require_room)
    async with uploaded_file(call) as (path, media_type):
        limiter = call.gateway.limiter_for(path.stat().st_size)
        dataset = await to_thread.run_sync(_store, call, path, media_type, query, limiter=limiter)
    log.info("dataset stored", extra={"dataset_id": dataset.id, "owner": call.account.owner})
    return json_reply(_dataset_json(dataset), 201, {"Location": f"/v1/datasets/{dataset.id}"})


@router.get("", response_model=DatasetPage)
def list_datasets(call: Caller, query: Annotated[PageQuery, Query()]) -> Response:
    """Newest first."""
    datasets, next_cursor = call.account.page("dataset", query.limit, query.cursor)
    return json_reply({"items": [_dataset_json(dataset) for dataset in datasets], "next_cursor": next_cursor})


@router.get("/{id}", response_model=Dataset)
def get_dataset(call: Caller, id: str) -> Response:
    """What was read from the file."""
    return json_reply(_dataset_json(call.account.get("dataset", id)))


@router.delete("/{id}", status_code=204)
def delete_dataset(call: Caller, id: str) -> None:
    """Its jobs keep working: the bytes go with the last of them."""
    call.account.delete(call.account.get("dataset", id))
