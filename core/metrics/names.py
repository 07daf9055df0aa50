"""The indices that a caller may ask for: where each applies, and what it costs."""

from collections.abc import Sequence
from typing import Literal, get_args

from core.algorithms.base import InternalMetric, Shape
from core.distances.names import WITHOUT_COORDINATES, DistanceName
from core.errors import CoveyError

ExternalMetric = Literal[
    "rand", "adjusted_rand", "jaccard", "fowlkes_mallows", "nmi", "ami", "purity", "accuracy"
]
MetricName = Literal[InternalMetric, "cohesion", ExternalMetric]

EXTERNAL: tuple[MetricName, ...] = get_args(ExternalMetric)
DEFAULTS: tuple[MetricName, ...] = ("sse", "silhouette", "calinski_harabasz", "davies_bouldin")
ABOUT_MEANS: tuple[MetricName, ...] = (
    "sse",
    "calinski_harabasz",
    "davies_bouldin",
    "scatter_trace",
    "scatter_log_det",
)
FROM_EXTREMES: tuple[MetricName, ...] = ("dunn", "margin", "cohesion")
FROM_PAIRS: tuple[MetricName, ...] = ("silhouette", *FROM_EXTREMES)
LOWER_IS_BETTER: tuple[MetricName, ...] = ("sse", "davies_bouldin", "scatter_log_det")


class Undefined(Exception):
    """An index has no value for this clustering. The message says why."""


def require_two_clusters(count: int) -> None:
    if count < 2:
        raise Undefined(f"it needs two clusters, and there {'is one' if count else 'are none'}")


def applies(name: MetricName, distance: DistanceName) -> bool:
    if name == "dbcv":
        return distance != "precomputed"
    return name not in ABOUT_MEANS or distance not in WITHOUT_COORDINATES


def resolve_metrics(
    requested: Sequence[MetricName] | Literal["all"] | None, distance: DistanceName, has_truth: bool
) -> list[MetricName]:
    """The indices to compute. Reference labels bring all the external ones, unless some are named."""
    if requested is None or isinstance(requested, str):
        offered = DEFAULTS if requested is None else get_args(MetricName)
        requested = [name for name in offered if name not in EXTERNAL and applies(name, distance)]
    for position, name in enumerate(requested):
        if name in EXTERNAL and not has_truth:
            detail = f"{name} compares the clusters with reference labels. Give truth, or leave it out."
        elif not applies(name, distance):
            detail = f"{name} needs coordinates, which the {distance} distance lacks. Use silhouette or dunn."
        else:
            continue
        raise CoveyError("unsupported_combination", detail, f"/metrics/{position}")
    adds_external = has_truth and not set(requested) & set(EXTERNAL)
    return list(dict.fromkeys([*requested, *(EXTERNAL if adds_external else ())]))


def metrics_seconds(names: Sequence[MetricName], shape: Shape, sample: int | None) -> float:
    """Rough time on two cores."""
    rows, features = min(shape.n_rows, sample or shape.n_rows), shape.n_features
    passes = any(name in FROM_PAIRS for name in names) + 2 * ("dbcv" in names)
    per_pair = 2e-10 + 2.5e-11 * min(features, 24 + features / 3)
    per_cell = 2e-9 * bool(names) + 1e-10 * features * _needs_scatter(names)
    return passes * rows**2 * per_pair + shape.n_rows * features * per_cell


def metrics_memory(names: Sequence[MetricName], shape: Shape, sample: int | None) -> float:
    """Peak bytes, beyond the points themselves."""
    rows = min(shape.n_rows, sample or shape.n_rows)
    all_pairs = any(name in (*FROM_PAIRS, "dbcv") for name in names)
    scatter = 8 * 40 * min(shape.n_features, shape.n_rows) ** 2 * _needs_scatter(names)
    return 24 * shape.n_rows * bool(names) + rows * (24 * shape.n_features + 500) * all_pairs + scatter


def _needs_scatter(names: Sequence[MetricName]) -> bool:
    return "scatter_trace" in names or "scatter_log_det" in names
