"""A spec held against a profile: its defaults filled in, and every refusal that needs no data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from pydantic import TypeAdapter

from core.algorithms.base import Algorithm, Shape
from core.distances.names import MINKOWSKI_FAMILY, Distance, DistanceName, Haversine
from core.errors import CoveyError
from core.metrics.names import EXTERNAL, MetricName, resolve_metrics
from core.preparation import checks
from core.preparation.choosing import Choice
from core.preparation.features import Features
from core.preparation.fitted import Preparation, check_positions
from core.preparation.roles import check_roles
from core.result import ColumnUse
from core.spec import JobSpec, Missing, Scale
from core.table import Profile

MOST_LEVELS = 100
"""Of one category, that get a column each."""

_DISTANCES: TypeAdapter[Distance] = TypeAdapter(Distance)
_DEFAULT_MISSING: dict[DistanceName, Missing] = {"gower": "keep", "haversine": "drop", "precomputed": "error"}
_NO_CHANGE = (None, False, "none", "keep")
_RULED_OUT: dict[DistanceName, tuple[tuple[str, ...], str]] = {
    "gower": (("scale", "pca"), "gower scales each column by its own range"),
    "jaccard": (("scale", "log", "outliers", "pca"), "jaccard needs its zeros and ones as they are"),
    "haversine": (("scale", "log", "outliers", "pca"), "haversine needs its degrees as they are"),
    "precomputed": (("scale", "log", "outliers", "pca"), "a precomputed matrix is used as it is"),
}
_MODEL_FIELDS = ("distance", "features", "exclude", "types", "preprocess", "postprocess", "align_to")


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    """With the defaults that apply."""
    features: Features
    columns: list[ColumnUse]
    shape: Shape
    metrics: list[MetricName]
    similarities: bool = False
    is_table: bool = False
    """Whether the features are attributes, each in its own unit, rather than coordinates."""
    logged: frozenset[str] = frozenset()

    @property
    def distance(self) -> Distance:
        assert self.spec.distance
        return self.spec.distance

    @property
    def scale(self) -> Scale:
        return self.spec.preprocess.scale or "none"

    @property
    def missing(self) -> Missing:
        return self.spec.preprocess.missing or "error"

    @property
    def float32(self) -> bool:
        return self.shape.itemsize == 4

    @property
    def warns_of_skew(self) -> bool:
        return self.is_table and "log" not in _RULED_OUT.get(self.shape.distance, ((), ""))[0]


def plan_fit(spec: JobSpec, profile: Profile) -> Plan:
    distance, similarities = _distance(spec), spec.algorithm.takes_similarities()
    choice = Choice(spec, profile)
    check_roles(spec, profile)
    features = choice.features(distance)
    is_table = not profile.is_matrix and any(feature.type != "list" for feature in features)
    _check_steps(spec, distance.name, features)
    scale = spec.preprocess.scale or _default_scale(spec, distance.name, is_table)
    missing = spec.preprocess.missing or (
        _DEFAULT_MISSING.get(distance.name, "impute") if is_table else "error"
    )
    logged = _logged(spec, features, profile)
    checks.check_cells(features, profile, distance.name, missing, logged)
    _check_features(spec, features, profile, distance.name, scale, logged)
    _check_starts(spec, features, profile.n_rows)
    metrics = _metrics(spec, distance.name, has_distances=not similarities)
    if isinstance(distance, Haversine):
        distance = distance.model_copy(
            update=dict(zip(("latitude", "longitude"), features.names, strict=True))
        )
    is_implied = isinstance(distance, Haversine) or (
        profile.is_matrix and not (spec.features or spec.exclude)
    )
    resolved = {
        "distance": distance,
        "features": None if is_implied else [feature.name for feature in features],
        "exclude": None,
        "preprocess": spec.preprocess.model_copy(update={"scale": scale, "missing": missing}),
        "metrics": metrics,
    }
    columns = choice.uses(features, _why_chosen(spec, is_table), _treatments(features, scale, logged))
    shape = _shape(spec, features, profile, distance.name)
    return Plan(
        spec.model_copy(update=resolved), features, columns, shape, metrics, similarities, is_table, logged
    )


def plan_prediction(spec: JobSpec, profile: Profile, preparation: Preparation, n_features: int) -> Plan:
    """`n_features` is the width of the model's points."""
    for field in _MODEL_FIELDS:
        if getattr(spec, field) != JobSpec.model_fields[field].default:
            _refuse(f"With predict, the earlier job settles {field}. Leave it out.", f"/{field}")
    choice, distance = Choice(spec, profile), preparation.geometry.name
    check_roles(spec, profile)
    features = preparation.check(profile)
    metrics = _metrics(spec, distance, has_distances=distance != "precomputed")
    shape = Shape(profile.n_rows, n_features, distance, _is_weighted(spec), 4 if preparation.float32 else 8)
    columns = choice.uses(features, "a feature of the model", {})
    resolved = spec.model_copy(update={"metrics": metrics})
    return Plan(resolved, features, columns, shape, metrics, preparation.similarities)


def encoded_width(features: Features, profile: Profile, distance: DistanceName) -> int:
    """The width of the rows once each level has a column."""
    width = len(features.names)
    for feature in features.categories.values() if distance != "gower" else ():
        width += min(profile.column(feature.name).n_distinct or MOST_LEVELS, MOST_LEVELS) - 1
    return width


def _refuse(detail: str, pointer: str) -> NoReturn:
    raise CoveyError("unsupported_combination", detail, pointer)


def _distance(spec: JobSpec) -> Distance:
    if not spec.algorithm.takes_similarities():
        return spec.distance or _DISTANCES.validate_python({"name": "euclidean"})
    if spec.distance and spec.distance.name != "precomputed":
        _refuse("The data is a matrix of similarities, so no distance applies. Leave it out.", "/distance")
    for field in ("split_above", "merge_below"):
        if spec.postprocess.given(field):
            _refuse(
                f"{field} is a length, and similarities have none. Leave it out.", f"/postprocess/{field}"
            )
    return _DISTANCES.validate_python({"name": "precomputed"})


def _check_steps(spec: JobSpec, distance: DistanceName, features: Features) -> None:
    steps = spec.preprocess
    ruled_out, why = _RULED_OUT.get(distance, ((), ""))
    for step in ruled_out:
        if getattr(steps, step) not in _NO_CHANGE:
            _refuse(f"preprocess.{step} does not apply: {why}. Leave it out.", f"/preprocess/{step}")
    if distance == "precomputed" and steps.missing not in (None, "error"):
        _refuse(f"preprocess.missing does not apply: {why}. Leave it out.", "/preprocess/missing")
    if steps.missing == "keep" and distance != "gower":
        _refuse("Only the gower distance can keep blanks. Use it, or impute or drop.", "/preprocess/missing")
    if steps.outliers == "drop" and not features.is_quantity.any():
        _refuse(
            "Only number features have outliers, and there are none. Leave it out.", "/preprocess/outliers"
        )


def _algorithms(algorithm: Algorithm) -> Iterator[tuple[str, Any]]:
    """It and its candidates, each with its place in the spec."""
    yield "/algorithm", algorithm
    for position, candidate in enumerate(getattr(algorithm, "candidates", None) or ()):
        yield f"/algorithm/candidates/{position}", candidate


def _default_scale(spec: JobSpec, distance: DistanceName, is_table: bool) -> Scale:
    if not is_table or distance not in MINKOWSKI_FAMILY:
        return "none"
    holders = [(place, each, each.about.lengths) for place, each in _algorithms(spec.algorithm)]
    for place, holder, lengths in [
        *holders,
        ("/postprocess", spec.postprocess, ("split_above", "merge_below")),
    ]:
        for length in filter(holder.given, lengths):
            raise CoveyError(
                "ambiguous_scale",
                f"{length} is a length, and a table is rescaled by default, so its unit is unclear. "
                'Set "preprocess": {"scale": "none"} if it is in the columns\' own units, or '
                '{"scale": "standard"} if it is in standard deviations.',
                f"{place}/{length}",
            )
    return "standard"


def _logged(spec: JobSpec, features: Features, profile: Profile) -> frozenset[str]:
    if not (log := spec.preprocess.log):
        return frozenset()
    numbers = {feature.name for feature in features if feature.is_quantity}
    if log is True:
        if not (names := frozenset(name for name in numbers if (profile.column(name).min or 0) >= 0)):
            _refuse("log needs a number feature with no negative values. Leave it out.", "/preprocess/log")
        return names
    columns = [profile.column(name, f"/preprocess/log/{position}") for position, name in enumerate(log)]
    for column in columns:
        if column.name not in numbers:
            _refuse(f"'{column.name}' is not a number feature. Take it out of log.", "/preprocess/log")
        if (column.min or 0) < 0:
            detail = f"Column '{column.name}' holds {column.min:g}, and a negative number has no logarithm."
            raise CoveyError("invalid_data", f"{detail} Take it out of log.", "/preprocess/log")
    return frozenset(column.name for column in columns)


def _check_features(
    spec: JobSpec,
    features: Features,
    profile: Profile,
    distance: DistanceName,
    scale: Scale,
    logged: frozenset[str],
) -> None:
    columns = [profile.column(feature.name) for feature in features]
    for column in columns:
        if column.n_missing == profile.n_rows:
            checks.refuse(f"Column '{column.name}' is blank in every row. Leave it out of the features.")
    as_they_are = [
        column
        for column, feature in zip(columns, features, strict=True)
        if feature.is_quantity and feature.name not in logged
    ]
    checks.check_spreads(as_they_are, each_counts=scale != "none" or distance == "mahalanobis")
    width = len(features.names)
    if distance == "precomputed" and (width != profile.n_rows or features.categories):
        checks.refuse(
            f"A precomputed matrix must be square, but this has {profile.n_rows} rows of {width} numbers. "
            "If a column names the rows, give it as id_column."
        )
    is_untouched = scale == "none" and not (logged or spec.preprocess.pca or spec.preprocess.outliers)
    if distance == "cosine" and is_untouched and not features.categories:
        checks.check_directions(features, profile)


def _check_starts(spec: JobSpec, features: Features, n_rows: int) -> None:
    """An `init` that lists positions, or row numbers."""
    for place, algorithm in _algorithms(spec.algorithm):
        init = getattr(algorithm, "init", None)
        starts = getattr(init, "means", init)
        if not isinstance(starts, list) or not starts:
            continue
        if isinstance(starts[0], list):
            check_positions(features, len(starts[0]))
        elif max(starts) >= n_rows:
            detail = f"init names row {max(starts)}, but the last row is {n_rows - 1}. Rows count from 0."
            raise CoveyError("invalid_request", detail, f"{place}/init")


def _metrics(spec: JobSpec, distance: DistanceName, has_distances: bool) -> list[MetricName]:
    requested = spec.metrics
    if not has_distances:
        requested = requested if isinstance(requested, list) else []
        for name in requested:
            if name not in EXTERNAL:
                _refuse(f"{name} needs the distances between the rows, which this data lacks.", "/metrics")
    return resolve_metrics(requested, distance, spec.truth is not None)


def _is_weighted(spec: JobSpec) -> bool:
    return spec.weights is not None or spec.weight_column is not None


def _shape(spec: JobSpec, features: Features, profile: Profile, distance: DistanceName) -> Shape:
    width = encoded_width(features, profile, distance)
    if (pca := spec.preprocess.pca) and pca > (most := min(width, profile.n_rows)):
        _refuse(f"pca is {pca}, but the data has only {most} dimensions. Lower it.", "/preprocess/pca")
    columns = [profile.column(feature.name) for feature in features]
    stays_narrow = (
        distance not in ("gower", "haversine", "mahalanobis", "precomputed")
        and not features.categories
        and all(column.float32 for column in columns)
        and max(map(checks.magnitude, columns)) <= checks.LARGEST_FLOAT32
        and max(map(checks.extent, columns)) >= checks.SMALLEST_FLOAT32
    )
    n_features = {"haversine": 3, "precomputed": 1}.get(distance, pca or width)
    return Shape(profile.n_rows, n_features, distance, _is_weighted(spec), 4 if stays_narrow else 8)


def _why_chosen(spec: JobSpec, is_table: bool) -> str:
    if isinstance(spec.distance, Haversine):
        return "a coordinate for haversine"
    if spec.features:
        return "listed in features"
    return "an attribute, so a default feature" if is_table else "holds the points"


def _treatments(features: Features, scale: Scale, logged: frozenset[str]) -> dict[str, str]:
    scaling = "" if scale == "none" else f"; {scale} scale"
    return {
        feature.name: "; logarithm taken" * (feature.name in logged) + scaling
        for feature in features
        if feature.type != "category"
    }
