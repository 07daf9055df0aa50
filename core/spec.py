"""What a caller asks of a job: everything in the request but its data."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, StrictBool, StrictFloat, StrictInt, field_validator, model_validator

from core.algorithms.auto import Auto
from core.algorithms.base import Algorithm, Count, Length
from core.algorithms.given import Given, Int64, LabelList
from core.algorithms.predict import Predict
from core.algorithms.registry import ALGORITHMS
from core.distances.names import Distance, DistanceName
from core.metrics.names import MetricName
from core.schema import Options

JOB_ALGORITHMS: tuple[type[Algorithm], ...] = (Auto, *ALGORITHMS, Given, Predict)
"""All that `algorithm.name` may name."""

if TYPE_CHECKING:
    AnyAlgorithm: TypeAlias = Algorithm
else:
    AnyAlgorithm = Annotated[reduce(or_, JOB_ALGORITHMS), Field(discriminator="name")]

Scale = Literal["none", "standard", "minmax", "robust"]
Missing = Literal["impute", "drop", "error", "keep"]
ColumnNames = Annotated[list[str], Field(min_length=1, fail_fast=True)]

_DAY = 24 * 3600
_NULL_IS_A_VALUE = ("metrics_sample", "ttl_seconds")


class Preprocess(Options):
    """What is done to the features first, in this order: missing, log, outliers, scale, pca."""

    scale: Scale | None = None
    """Omitted: `standard` for a table under the Minkowski family of distances, else `none`."""
    missing: Missing | None = None
    """`impute` takes the median, or the commonest level; `keep` needs Gower. Omitted: `error` for a matrix;
    for a table `impute`, but `keep` under Gower and `drop` under haversine."""
    log: StrictBool | ColumnNames | None = None
    """The columns to replace by their logarithm, or true for every number column."""
    outliers: Literal["keep", "drop"] | None = None
    """`drop` leaves out rows that lie far beyond the quartiles of a number column. Omitted: `keep`."""
    pca: Count | None = None
    """Cluster on this many principal components."""


class Postprocess(Options):
    """What is done to the clusters afterwards, in the order of these fields."""

    split_above: Length | None = None
    """Split each cluster whose root mean square radius is larger."""
    merge_below: Length | None = None
    """Merge clusters whose centers are closer than this."""
    min_size: Count | None = None
    """Clusters with fewer rows (or less weight) become noise."""
    assign_noise: StrictBool | None = None
    """Give each noise row the cluster of its nearest clustered row."""


class JobSpec(Options):
    """How to cluster the data."""

    algorithm: AnyAlgorithm = Field(default_factory=Auto)
    """Omitted: `auto`."""
    distance: Distance | None = None
    """A name, or an object with a name and parameters. Omitted: `euclidean`."""
    features: ColumnNames | None = None
    """The columns to cluster on. Omitted: those that look like attributes; `result.columns` says which."""
    exclude: list[str] | None = Field(None, fail_fast=True)
    """Columns to leave out of the default features."""
    types: dict[str, Literal["category", "number"]] | None = None
    """Columns to treat as another type than they were read as."""
    id_column: str | None = None
    """The column that names each row."""
    weight_column: str | None = None
    """The column of row weights. A weight of 2 acts as two copies of the row."""
    ids: Annotated[list[Int64 | str], Field(fail_fast=True)] | None = None
    """A name for each row, instead of `id_column`."""
    weights: Annotated[list[Annotated[StrictFloat, Field(ge=0)]], Field(fail_fast=True)] | None = None
    """A weight for each row, instead of `weight_column`."""
    truth: str | LabelList | None = None
    """Reference labels, as a column's name or a list. Adds the external metrics."""
    preprocess: Preprocess = Preprocess()
    postprocess: Postprocess = Postprocess()
    metrics: Literal["all"] | Annotated[list[MetricName], Field(fail_fast=True)] | None = None
    """Omitted: `sse`, `silhouette`, `calinski_harabasz` and `davies_bouldin`, where they apply."""
    metrics_sample: Annotated[Count, Field(ge=2)] | None = 10_000
    """Above this many rows, indices over all pairs use a sample. Null: exact."""
    align_to: str | None = None
    """An earlier job's id: clusters that continue keep its labels."""
    seed: StrictInt = Field(0, ge=0, le=2**63 - 1)
    timeout_seconds: float = Field(3600, gt=0, le=30 * _DAY)
    """The longest that the job may run."""
    ttl_seconds: float | None = Field(7 * _DAY, gt=0, le=36500 * _DAY)
    """How long the finished job is kept after its last use. Null: until it is deleted."""

    @field_validator("distance", mode="before", json_schema_input_type=DistanceName | Distance | None)
    @classmethod
    def _name_as_object(cls, distance: Any) -> Any:
        return {"name": distance} if isinstance(distance, str) else distance

    @field_validator("preprocess", "postprocess", mode="before")
    @classmethod
    def _null_as_empty(cls, steps: Any) -> Any:
        return {} if steps is None else steps

    @property
    def earlier_job(self) -> str | None:
        """The id of the finished job that this one reads: the model to predict with, or `align_to`."""
        return self.algorithm.job if isinstance(self.algorithm, Predict) else self.align_to

    def as_json(self) -> dict[str, Any]:
        """As it may be posted again. Fields of a subclass, such as the data, are left out."""
        fields = self.model_dump(mode="json", exclude_none=True, include=set(JobSpec.model_fields))
        if list(fields.get("distance", ())) == ["name"]:
            fields["distance"] = fields["distance"]["name"]
        filled = {name: value for name, value in fields.items() if value != {}}
        return filled | {name: getattr(self, name) for name in _NULL_IS_A_VALUE}


class Cut(Options):
    """Where to cut a finished job's tree."""

    k: Count | None = None
    """Into this many clusters."""
    height: float | None = Field(None, ge=0)
    """At this height, in the units of the job's `linkage`."""

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.k is None) == (self.height is None):
            raise ValueError("Give exactly one of k and height.")
        return self
