"""Judges a job at submission, from its data's profile alone."""

from dataclasses import dataclass

from core import selection
from core.algorithms.predict import Predict
from core.alignment import check_alignment
from core.finished import Finished
from core.metrics.names import metrics_memory, metrics_seconds
from core.preparation.learning import prepare
from core.preparation.plan import Plan, encoded_width, plan_fit, plan_prediction
from core.preparation.roles import weights_of
from core.run import Run
from core.spec import JobSpec
from core.table import Profile, Table

_BYTES_PER_ROW = 24  # labels, distances to the centers, and what is stored


@dataclass(frozen=True)
class Assessment:
    spec: JobSpec
    """With the defaults that are known by now, to be shown. The job runs on the spec as it was posted."""
    seconds: float
    memory: float
    """Peak bytes, the table included."""
    leaner: str
    """What to do instead, if that is too much."""
    parts: int
    """Into how many parts the fit may be spread over the workers. 0: it runs whole."""


def plan_job(spec: JobSpec, profile: Profile, earlier: Finished | None) -> Plan:
    """`earlier` is the job that `spec.earlier_job` names."""
    if isinstance(spec.algorithm, Predict):
        assert earlier
        plan = plan_prediction(spec, profile, earlier.model.preparation, earlier.model.centers.shape[1])
        earlier.check_prediction(profile)
        return plan
    plan = plan_fit(spec, profile)
    selection.check(spec.algorithm, plan.shape)
    if earlier:
        check_alignment(profile, spec.id_column is not None or spec.ids is not None, earlier)
    return plan


def assess(
    spec: JobSpec, profile: Profile, earlier: Finished | None = None, table: Table | None = None
) -> Assessment:
    """Raises `CoveyError` for all that can be known without the data; with `table`, a little more."""
    plan = plan_job(spec, profile, earlier)
    algorithm, shape = spec.algorithm, plan.shape
    if table is not None and _has_unseen_faults(plan):
        prepare(plan, table, weights_of(spec, table), Run())
    held, preparing = _preparation_memory(plan, profile)
    fitting = selection.memory(algorithm, shape)
    measuring = metrics_memory(plan.metrics, shape, spec.metrics_sample) + _BYTES_PER_ROW * shape.n_rows
    seconds = _preparation_seconds(plan, profile) + selection.seconds(algorithm, shape)
    seconds += metrics_seconds(plan.metrics, shape, spec.metrics_sample)
    if earlier:
        # An index spares most of the earlier job's rows, but only in few features.
        n_targets = earlier.n_points if earlier.model.needs_rows else len(earlier.model.ids)
        n_searched = min(n_targets, 1000) if shape.n_features < 10 else n_targets
        seconds += shape.n_rows * (1e-7 + 1e-10 * n_searched * shape.n_features)
        held += 32 * (shape.n_rows + n_targets) * shape.n_features * earlier.model.needs_rows
    leaner = algorithm.leaner(shape) if fitting > max(held, measuring) else "fewer rows, or fewer features"
    if measuring > max(held, fitting):
        leaner = "a smaller metrics_sample, or fewer metrics"
    memory = held + max(preparing, fitting, measuring)
    return Assessment(plan.spec, seconds, memory, leaner, selection.parts(algorithm, shape))


def _has_unseen_faults(plan: Plan) -> bool:
    """Whether a row or a pair may be at fault where the profile cannot show it, and a look is cheap."""
    if isinstance(plan.spec.algorithm, Predict) or plan.spec.preprocess.pca:
        return False
    distance = plan.shape.distance
    return distance in ("precomputed", "jaccard", "correlation") or (distance == "cosine" and plan.is_table)


def _preparation_memory(plan: Plan, profile: Profile) -> tuple[float, float]:
    """The bytes held throughout (the table and its points), and those needed only on the way."""
    shape, steps = plan.shape, plan.spec.preprocess
    table = shape.n_rows * sum(
        column.width * (4 if column.float32 else 8 if column.min is not None else 24)
        for column in profile.columns
    )
    values = shape.n_rows * len(plan.features.names) * shape.itemsize
    if shape.distance == "precomputed":
        return table + values * (not profile.is_matrix or profile.columns[0].float32), 0
    width = encoded_width(plan.features, profile, shape.distance)
    is_copied = (
        plan.is_table or plan.scale != "none" or bool(plan.logged) or plan.features.has_blanks(profile)
    )
    is_copied |= profile.is_matrix and len(plan.features.columns) < len(profile.columns)
    may_lose_rows = shape.weighted or steps.outliers == "drop" or plan.features.has_blanks(profile)
    moved = shape.distance in ("cosine", "correlation", "gower", "mahalanobis", "haversine")
    stages = [values] * (is_copied + may_lose_rows)
    stages += [8 * shape.n_rows * width] * bool(plan.features.categories)
    stages += [shape.data_bytes] * (bool(steps.pca) + moved + (shape.distance in ("gower", "mahalanobis")))
    axes = 100 * width * min(width, shape.n_rows) * bool(steps.pca or shape.distance == "mahalanobis")
    return table + shape.data_bytes * bool(stages), sum(stages[-3:-1]) + axes


def _preparation_seconds(plan: Plan, profile: Profile) -> float:
    n_rows, width = profile.n_rows, encoded_width(plan.features, profile, plan.shape.distance)
    passes = 1 + 3 * (plan.is_table or plan.scale != "none") + 5 * plan.spec.postprocess.given("split_above")
    has_axes = plan.spec.preprocess.pca or plan.shape.distance == "mahalanobis"
    axes = width * min(width, n_rows) * (2e-11 * n_rows + 1e-10 * width) if has_axes else 0
    return 3e-9 * passes * n_rows * width + axes
