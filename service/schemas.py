"""The requests and replies that the gateway adds to the core's."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import Field, SkipValidation, model_validator

from core.result import Result
from core.schema import Notice, Options, Output
from core.spec import JobSpec
from core.table import ColumnType
from service.problems import Problem
from store.records import Status

# The readers check the rows, faster than pydantic and naming the row and the column.
Rows = Annotated[list[list[float | None] | dict[str, Any] | float], SkipValidation]
Cursor = Annotated[str | None, Field(pattern=r"^[0-9]{1,18}$")]


class JobRequest(JobSpec):
    """A job: its data, and how to cluster it."""

    data: Rows | None = None
    """The rows: arrays of numbers, or objects keyed by column."""
    dataset: str | None = None
    """Instead of `data`: the id of an uploaded dataset."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.data is None) == (self.dataset is None):
            raise ValueError("Give exactly one of `data` (the rows) and `dataset` (an uploaded one's id).")
        return self


class PredictRequest(Options):
    data: Rows
    """New rows, in the form of the job's own."""


class Progress(Output):
    stage: str
    fraction: float
    """Of the whole job, from 0 to 1."""


class Job(Output):
    id: str
    status: Status
    progress: Progress
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    expires_at: datetime | None
    """Null until the job ends, and for one that is kept until deleted."""
    spec: JobSpec
    """As run, with the defaults and the chosen values. With the data added, a valid request."""
    error: Problem | None
    """Why it failed."""
    result: Result | None
    """Null until it has succeeded, and in lists."""


class DatasetColumn(Output):
    name: str
    type: ColumnType
    n_missing: int


class Dataset(Output):
    id: str
    n_rows: int
    columns: list[DatasetColumn]
    warnings: list[Notice]
    created_at: datetime
    expires_at: datetime | None


class Page(Output):
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class JobPage(Page):
    items: list[Job]


class DatasetPage(Page):
    items: list[Dataset]


class RowPage(Page):
    items: list[dict[str, Any]]
    """`row`, the id column and `cluster`; maybe `distance`, `silhouette`, `probability` and `role`."""


class PageQuery(Options):
    limit: int = Field(50, ge=1, le=1000)
    cursor: Cursor = None
    """The `next_cursor` of the page before."""
