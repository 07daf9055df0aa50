"""What a job that succeeded gives back."""

from dataclasses import dataclass
from functools import partial
from operator import is_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Optional, TypeAlias

from pydantic import Field, create_model, with_config

from core.algorithms.base import Selection
from core.metrics.evaluation import ClusterMetrics
from core.schema import Notice, Output
from core.spec import JOB_ALGORITHMS

Value: TypeAlias = float | str | bool | None
"""A position along one feature, in the caller's units: a number, or a category's level."""
_IS_NONE = partial(is_, None)
# A result may hold many thousands of traits and exemplars, and a dataclass is far quicker to make.
_DOCUMENTED = with_config(Output.model_config)


def _absent(**field: Any) -> Any:
    """A field that is left out of the JSON where it does not apply."""
    return Field(None, exclude_if=_IS_NONE, **field)


def _merged_details() -> type[Output]:
    """One model for all algorithms, since a generated client could not tell a union's members apart."""
    fields: dict[str, Any] = {}
    for algorithm in JOB_ALGORITHMS:
        for name, field in (algorithm.about.details or Output).model_fields.items():
            fields.setdefault(name, (Optional[field.annotation], _absent(description=field.description)))  # noqa: UP045
    doc = "The algorithm's small outputs. Each algorithm gives only its own."
    return create_model("Details", __base__=Output, __doc__=doc, **fields)


if TYPE_CHECKING:
    Details: TypeAlias = Output
else:
    Details = _merged_details()


@_DOCUMENTED
@dataclass(slots=True)
class Trait:
    """A feature that sets a cluster apart."""

    feature: str
    value: float
    """The cluster's mean, in the column's own units, or its share of the level."""
    overall: float
    """The same over all the rows that were clustered."""
    effect: float
    """`value` less `overall`, in overall standard deviations."""
    summary: str
    level: Annotated[str | bool | None, Field(exclude_if=_IS_NONE)] = None
    """For a category: the level whose shares `value` and `overall` are."""


@_DOCUMENTED
@dataclass(slots=True)
class Exemplar:
    """One of a cluster's most typical rows."""

    row: int
    id: Annotated[int | float | str | bool | None, Field(exclude_if=_IS_NONE)] = None


class Cluster(ClusterMetrics):
    """One cluster. Its figures are in the space that was clustered, and null where they were not computed."""

    name: int | float | str | bool | None = _absent()
    """With `given`: the caller's label."""
    traits: list[Trait]
    """The strongest first: up to 5, but 1 beyond the first 200 clusters."""
    exemplars: list[Exemplar]
    """The rows nearest to the center, the nearest first: up to 5, but 1 beyond the first 200 clusters."""


class ColumnUse(Output):
    """What was done with an input column, and why."""

    name: str
    type: str
    used: bool
    reason: str
    n_missing: int


class Split(Output):
    """An earlier cluster whose rows now lie in several."""

    id: int
    into: list[int]


class Merge(Output):
    """A cluster that holds the rows of several earlier ones."""

    id: int
    of: list[int]


class Alignment(Output):
    """How the clusters relate to those of the `align_to` job."""

    matched_on: Literal["ids", "predictions"]
    kept: list[int]
    new: list[int]
    gone: list[int]
    split: list[Split]
    merged: list[Merge]


class Timings(Output):
    """Seconds spent on each stage."""

    load: float = 0.0
    prepare: float = 0.0
    fit: float = 0.0
    metrics: float = 0.0
    explain: float = 0.0


class Result(Output):
    """A clustering. Every per-cluster list follows `cluster_ids`."""

    n_rows: int
    n_clusters: int
    n_noise: int
    """The rows labelled -1."""
    n_dropped: int
    """How many of those were left out by preprocessing."""
    labels: list[int] | None = _absent()
    """One per input row, in input order. -1 is noise, or a row that preprocessing left out."""
    sizes: list[int]
    cluster_ids: list[int]
    features: list[str]
    centers: list[list[Value]] | None
    """One value per feature, in the caller's units. Null for a precomputed matrix."""
    explained_variance: list[float] | None = _absent()
    """With `preprocess.pca`: the share of the variance along each component."""
    metrics: dict[str, float | None]
    """Null where undefined or infinite: `metric_notes` says why."""
    metric_notes: dict[str, str]
    details: Details
    clusters: list[Cluster]
    columns: list[ColumnUse]
    selection: Selection | None
    alignment: Alignment | None
    artifacts: list[str]
    """The names that `/artifacts/{name}` takes."""
    warnings: list[Notice]
    timings: Timings


class Prediction(Output):
    """A finished job's clusters for new rows."""

    labels: list[int]
    distances: list[float | None] | None = _absent()
    """From each row to its cluster's center, or to the fitted row that claimed it. Null for -1."""
    probabilities: list[list[float] | None] | None = _absent()
    """For a mixture: each row's share in each cluster, in the order of `cluster_ids`."""
    warnings: list[Notice]
