"""What every algorithm provides, and the one type that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, NoReturn, Self

from pydantic import ConfigDict, Field

from core.arrays import Array, Floats, Indices, Labels, Mask
from core.distances.names import ALL_DISTANCES, DistanceName
from core.distances.space import Space
from core.errors import CoveyError
from core.run import Run
from core.schema import Options, Output

Count = Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]
Length = Annotated[float, Field(gt=0)]
InternalMetric = Literal[
    "sse",
    "silhouette",
    "calinski_harabasz",
    "davies_bouldin",
    "dunn",
    "dbcv",
    "scatter_trace",
    "scatter_log_det",
    "margin",
]
Criterion = Literal["elbow", "gap", "bic", InternalMetric]


@dataclass(frozen=True)
class Shape:
    """All that is known of a job's points at submission."""

    n_rows: int
    n_features: int
    distance: DistanceName = "euclidean"
    weighted: bool = False
    itemsize: int = 8

    @classmethod
    def of(cls, space: Space) -> "Shape":
        weighted = space.weights is not None
        return cls(len(space), space.n_features, space.distance, weighted, space.points.itemsize)

    @property
    def data_bytes(self) -> int:
        return self.n_rows * self.n_features * self.itemsize


@dataclass(frozen=True)
class About:
    """An algorithm's entry in the catalogue, and what it supports."""

    use_when: str
    cost: str
    paper: str
    details: type[Output] | None = None
    distances: tuple[DistanceName, ...] = ALL_DISTANCES
    weights: bool = False
    float32: bool = False
    """Whether `fit` takes float32 points as they are. If not, it only ever sees float64."""
    lengths: tuple[str, ...] = ()
    """The parameters that are lengths in the scaled space."""
    examples: tuple[dict[str, Any], ...] = ({},)
    """Parameters that between them reach every kernel, for the warm-up and the contract test."""


class Candidate(Output):
    """One clustering that was tried."""

    algorithm: dict[str, Any]
    score: float | None
    """Null if it failed, or if the score is undefined or infinite: see `note`."""
    n_clusters: int | None = None
    note: str | None = None


class Selection(Output):
    """How k, or the algorithm, was chosen."""

    by: str
    candidates: list[Candidate]
    chosen: int
    """The winner's position in `candidates`."""
    reason: str


@dataclass
class Fit:
    """A clustering of a space. Labels are canonical, and every per-cluster value follows them."""

    algorithm: "Algorithm"
    """As run, with each chosen value filled in: fitting it again gives the same labels."""
    labels: Labels
    centers: Floats | None = None
    """The algorithm's own, in search coordinates."""
    center_rows: Indices | None = None
    """Instead of `centers`, where they are rows of the data."""
    details: Output | None = None
    artifacts: dict[str, Any] = field(default_factory=dict)
    """JSON values in which any part may be an array. Infinities reach the caller as null."""
    probability: Floats | None = None
    is_core: Mask | None = None
    rule: Literal["center", "posterior", "core", "neighbours"] = "neighbours"
    """How a new row is labelled. `core` needs `model["claims"]`, the rows that claim new ones, and `reach`,
    how far (by row, or one for all). `posterior` needs the arrays of `core.algorithms.gmm.posterior`."""
    model: dict[str, Array] = field(default_factory=dict)
    selection: Selection | None = None


@dataclass(frozen=True)
class Frame:
    """Translates between the caller's rows and units and those of the space being fitted.

    The default is the identity. Anything that names a row or a position passes through it.
    """

    to_points: Callable[[Floats], Floats] = lambda positions: positions
    to_positions: Callable[[Floats], Any] = lambda points: points
    to_space_rows: Callable[[Indices], Indices] = lambda rows: rows
    to_input_rows: Callable[[Indices], Indices] = lambda rows: rows
    by_input_row: Callable[[Floats], Floats] = lambda values: values
    """Spreads one value (or vector) per point over the input's rows, with NaN where one was left out."""


IDENTITY = Frame()


class Algorithm(Options, ABC):
    """Parameters that know how to fit themselves. A subclass narrows `name` to its own literal."""

    # `name` has a default for Python's sake; a caller must give it.
    model_config = ConfigDict(
        json_schema_extra=lambda schema: schema.update(required=["name", *schema.get("required", [])])
    )

    about: ClassVar[About]
    name: str

    def check(self, shape: Shape) -> None:
        """Raise `CoveyError` for all that can be refused before the data is loaded."""
        if shape.distance not in self.about.distances:
            self.refuse(
                f"{self.name} cannot use the {shape.distance} distance. It takes "
                f"{', '.join(self.about.distances)}; kmedoids, agglomerative and hdbscan take any."
            )
        if shape.weighted and not self.about.weights:
            self.refuse(f"Row weights have no meaning in {self.name}. Leave them out, or use kmeans.")

    def takes_similarities(self) -> bool:
        """Whether the data is a square matrix of similarities, which is then the space's matrix."""
        return False

    def memory(self, shape: Shape) -> float:
        """Peak bytes of `fit`, beyond the points themselves."""
        return 2 * shape.data_bytes + 100 * shape.n_rows

    def leaner(self, shape: Shape) -> str:
        """What to use instead when `memory` is more than a worker has."""
        return "kmeans, or fewer rows"

    @abstractmethod
    def seconds(self, shape: Shape) -> float:
        """Rough time on two cores, good to a factor of three. It picks the queue."""

    @abstractmethod
    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit: ...

    def having(self, **parameters: Any) -> Self:
        return self.model_copy(update=parameters)

    def as_spec(self) -> dict[str, Any]:
        """As JSON that may be posted again. A parameter that does not apply is None, and left out."""
        return self.model_dump(mode="json", exclude_none=True)

    def refuse(self, detail: str, parameter: str | None = None) -> NoReturn:
        pointer = f"/algorithm/{parameter}" if parameter else "/algorithm"
        raise CoveyError("unsupported_combination", detail, pointer)

    def refuse_unused(self, reasons: Mapping[str, str]) -> None:
        """No parameter is accepted and ignored: `reasons` says, for each idle one, what it needs."""
        for parameter, reason in reasons.items():
            if self.given(parameter):
                self.refuse(f"{parameter} has no effect here: {reason}.", parameter)


class KRange(Options):
    """Try each k in a range, and keep the best."""

    min: Count = 2
    max: Count | None = None
    """Omitted: 20, or as many as the rows allow."""
    by: Criterion | None = None
    """Omitted: `bic` for a mixture, else `silhouette`."""
    min_improvement: float | None = Field(None, gt=0, lt=1)
    """With `elbow`: stop where one more cluster gains less than this share."""


class TakesK(Algorithm):
    """An algorithm that can be told how many clusters to find."""

    k: Count | KRange | None = None
    """The number of clusters, or a range to choose it from. Omitted: it is chosen."""

    def finds_k(self) -> bool:
        """Whether `fit` has a rule of its own for an omitted k. If not, it is only called with a number."""
        return False

    @property
    def fixed_k(self) -> int:
        assert isinstance(self.k, int)
        return self.k

    @property
    def largest_k(self) -> int:
        """For estimates of time and memory."""
        if isinstance(self.k, KRange):
            return self.k.max or max(self.k.min, 20)
        return self.k or 20

    def check(self, shape: Shape) -> None:
        super().check(shape)
        least = self.k.min if isinstance(self.k, KRange) else self.k
        if least is not None and least > shape.n_rows:
            count = f"{shape.n_rows}{' (rows of weight 0 do not count)' * shape.weighted}"
            detail = f"k is {least}, but the row count is {count}. Use a k of at most {shape.n_rows}."
            raise CoveyError("too_few_rows", detail, "/algorithm/k")

    def sweep(self, space: Space, run: Run, ks: Sequence[int]) -> Iterator[Fit]:
        """A fit for each of the rising `ks`, to compare. Override it to share work between them.

        Only labels and details are read, and the winner is fitted again, so warm starts are fair.
        """
        for k in ks:
            yield self.having(k=k).fit(space, run.quiet())

    def refit(self, swept: Fit, space: Space, run: Run, frame: Frame) -> Fit:
        """What `fit` gives for the winner of a sweep. Override it if that is what `sweep` gave already."""
        return self.fit(space, run, frame)
