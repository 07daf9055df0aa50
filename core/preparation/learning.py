"""Fits a preparation: each step learns its figures from what the step before left."""

from dataclasses import dataclass, replace

import numpy as np

from core.algorithms.base import Frame
from core.arrays import Floats, Indices, Points
from core.distances.geometry import Geometry
from core.distances.names import Distance, Minkowski
from core.errors import CoveyError
from core.preparation import checks, notices
from core.preparation.features import Feature, Features
from core.preparation.fitted import Batch, Located, Preparation
from core.preparation.pca import principal_axes
from core.preparation.plan import MOST_LEVELS, Plan
from core.preparation.statistics import Spread, quantiles, sampled
from core.run import Run
from core.spec import Scale
from core.table import Table

_FENCE = 3  # interquartile ranges beyond a quartile: Tukey's "far out"
_LEAST_DIVERSITY = 0.25  # or a rare level would lie so far out that it made a cluster of its own
_NORMS = {"manhattan": 1.0, "chebyshev": np.inf}


@dataclass(frozen=True)
class Prepared:
    """A table as points."""

    preparation: Preparation
    located: Located
    n_rows: int
    influence: Floats | None = None
    """For a table of attributes: how much each value varies in the space that is clustered."""
    explained_variance: list[float] | None = None

    @property
    def frame(self) -> Frame:
        preparation = self.preparation
        return Frame(
            to_points=preparation.to_points,
            to_positions=lambda points: preparation.features.as_cells(preparation.to_values(points)),
            to_space_rows=self._to_space_rows,
            to_input_rows=self.located.input_rows,
            by_input_row=lambda values: self.located.by_input_row(values, self.n_rows),
        )

    def _to_space_rows(self, rows: Indices) -> Indices:
        positions = self.located.by_input_row(np.arange(len(self.located.space)), self.n_rows, -1)
        for row in rows:
            if not 0 <= row < self.n_rows or positions[row] < 0:
                detail = (
                    f"Row {row} is not clustered: it was dropped, weighs 0 or does not exist. Name another."
                )
                raise CoveyError("invalid_request", detail, "/algorithm/init")
        return positions[rows]


def prepare(plan: Plan, table: Table, weights: Floats | None, run: Run) -> Prepared:
    """`weights` are by input row. Rows of weight 0 are left out, like those that a step drops."""
    steps, distance = plan.spec.preprocess, plan.distance
    features = replace(plan.features, columns=[_with_levels(each, table, weights) for each in plan.features])
    preparation = Preparation(
        features, plan.missing, Geometry(distance.name), plan.float32, plan.similarities
    )
    if distance.name == "precomputed":
        return _square(preparation, table, weights)
    batch = _cleaned(preparation, plan, table, weights, run)
    if plan.scale != "none":
        _learn_scale(preparation, plan.scale, batch)
        preparation.rescale(batch.values)
    variances = _rough_variances(batch) if plan.is_table or features.categories else np.empty(0)
    if features.categories and distance.name != "gower":
        variances = _learn_levels(preparation, distance, batch, variances, run)
    batch, explained = batch._replace(values=preparation.spread_levels(batch)), None
    if steps.pca:
        explained = _learn_axes(preparation, batch, steps.pca)
        batch = batch._replace(values=preparation.project(batch.values))
    geometry = Geometry.fit(distance, batch.values, batch.weights, features.is_category)
    preparation = replace(preparation, geometry=geometry)
    if distance.name in ("gower", "mahalanobis"):
        variances = np.ones_like(variances)
    influence = variances if plan.is_table and distance.name != "haversine" else None
    return Prepared(preparation, preparation.place(batch), table.n_rows, influence, explained)


def _with_levels(feature: Feature, table: Table, weights: Floats | None) -> Feature:
    if feature.type != "category":
        return feature
    codes, texts = table.column(feature.name).categories()
    totals = np.bincount(codes + 1, weights, len(texts) + 1)[1:].tolist()
    # Ties go by the text, so that neither the rows' order nor the file's format matters.
    ranked = sorted((-total, text) for total, text in zip(totals, texts, strict=True) if total)
    return feature._replace(levels=[text for _, text in ranked])


def _square(preparation: Preparation, table: Table, weights: Floats | None) -> Prepared:
    matrix = preparation.features.read(table, None, np.float64, to_change=False)
    space = preparation.geometry.space(checks.checked_square(matrix, preparation.similarities), weights)
    rows = None if weights is None or weights.all() else np.flatnonzero(weights)
    return Prepared(preparation, Located(space if rows is None else space.take(rows), rows), table.n_rows)


def _cleaned(preparation: Preparation, plan: Plan, table: Table, weights: Floats | None, run: Run) -> Batch:
    """The rows that stay, with their blanks filled and their logarithms taken."""
    features, has_blanks = preparation.features, preparation.features.has_blanks(table.profile)
    to_change = has_blanks or bool(plan.logged) or plan.scale != "none"
    batch = Batch(features.read(table, None, preparation.dtype, to_change), None, weights)
    if weights is not None:
        batch = batch.without(weights == 0)
    if has_blanks:
        why = "a blank feature" if plan.missing == "drop" else "no number to go by"
        batch = _report_dropped(batch, batch.without(preparation.too_blank(batch.values)), why, run)
    if plan.missing == "impute":
        blanks = np.isnan(batch.values).sum(axis=0) if has_blanks else np.zeros(len(features.names), np.int64)
        _learn_fill(preparation, batch, np.flatnonzero(blanks), plan.distance.name == "jaccard")
        if blanks.any():
            notices.imputed(features.names, blanks.tolist(), run)
            preparation.fill_blanks(batch.values)
    if plan.warns_of_skew:
        notices.skewed(features, plan.logged, sampled(batch.values, None)[0], run)
    if plan.logged:
        _learn_logs(preparation, batch.values, plan.logged)
        preparation.take_logs(batch)
    if plan.spec.preprocess.outliers == "drop":
        _learn_fences(preparation, batch)
        batch = _report_dropped(batch, preparation.without_outliers(batch), "an outlying number", run)
    return batch


def _report_dropped(before: Batch, after: Batch, why: str, run: Run) -> Batch:
    if not len(after.values):
        detail = f"Every row has {why}, so none is left. Change the features, or preprocess."
        raise CoveyError("too_few_rows", detail, "/preprocess")
    notices.dropped(len(before.values) - len(after.values), why, run)
    return after


def _learn_fill(preparation: Preparation, batch: Batch, with_blanks: Indices, binary: bool) -> None:
    """Columns with no blanks need a filling only for later rows, and a sample's median does for that."""
    features = preparation.features
    fill = quantiles(*sampled(batch.values, batch.weights), [0.5])[0]
    if len(with_blanks):
        fill[with_blanks] = quantiles(batch.values[:, with_blanks], batch.weights, [0.5])[0]
    fill = np.where(features.mask("boolean") | binary, np.round(fill), fill)
    preparation.learnt["fill"] = np.where(features.is_category, 0, np.nan_to_num(fill))


def _learn_logs(preparation: Preparation, values: Points, logged: frozenset[str]) -> None:
    """A column with zeros is shifted by its least positive value: for counts, that is log(1 + x)."""
    features: Features = preparation.features
    shift, floor = np.full((2, len(features.names)), np.nan)
    for position in np.flatnonzero(features.by_value([feature.name in logged for feature in features])):
        column = values[:, position]
        least = float(column[column > 0].min()) if (column > 0).any() else 1.0
        shift[position], floor[position] = least * (column == 0).any(), least / 2
    preparation.learnt.update(shift=shift, floor=floor)


def _learn_fences(preparation: Preparation, batch: Batch) -> None:
    lower, upper = quantiles(batch.values, batch.weights, [0.25, 0.75])
    # Where half the rows share one value, all the others would be outliers.
    margin = np.where(preparation.features.is_quantity & (upper > lower), _FENCE * (upper - lower), np.inf)
    preparation.learnt["fences"] = np.array([lower - margin, upper + margin])


def _learn_scale(preparation: Preparation, scale: Scale, batch: Batch) -> None:
    spread = Spread.of(batch.values, batch.weights)
    origin, unit = spread.mean, spread.deviation
    if scale == "minmax":
        origin, unit = spread.low, spread.high - spread.low
    elif scale == "robust":
        lower, origin, upper = quantiles(batch.values, batch.weights, [0.25, 0.5, 0.75])
        unit = np.where(upper > lower, upper - lower, spread.deviation)
    is_category = preparation.features.is_category
    preparation.learnt.update(origin=np.where(is_category, 0, origin), unit=np.where(is_category, 1, unit))


def _rough_variances(batch: Batch) -> Floats:
    return Spread.of(*sampled(batch.values, batch.weights)).deviation ** 2


def _learn_levels(
    preparation: Preparation, distance: Distance, batch: Batch, variances: Floats, run: Run
) -> Floats:
    """Gives each category the variance of a typical number column. Returns the variances, with theirs."""
    features = preparation.features
    of_numbers = variances[~features.is_category & (variances > 0)]
    typical = np.median(of_numbers) if len(of_numbers) else 1.0
    # Two levels differ in two columns; this keeps them equally far apart under any norm.
    norm = distance.p if isinstance(distance, Minkowski) else _NORMS.get(distance.name, 2.0)
    counts, heights, variances = [], [], variances.copy()
    for position, feature in features.categories.items():
        totals = np.bincount(batch.values[:, position].astype(np.int64), batch.weights)
        diversity = 1 - np.square(totals / totals.sum()).sum()
        square = typical / max(diversity, _LEAST_DIVERSITY)
        variances[position] = square * diversity
        heights.append(1.0 if distance.name == "jaccard" else np.sqrt(2 * square) / 2 ** (1 / norm))
        # The last level follows from the others, which would make a covariance singular.
        counts.append(min(max(len(feature.levels) - (distance.name == "mahalanobis"), 1), MOST_LEVELS))
        notices.pooled_levels(feature, MOST_LEVELS, run)
    preparation.learnt.update(level_columns=np.array(counts), level_heights=np.array(heights))
    return variances


def _learn_axes(preparation: Preparation, batch: Batch, count: int) -> list[float]:
    if count > (most := min(batch.values.shape)):
        detail = f"pca is {count}, but the rows that are left have only {most} dimensions. Lower it."
        raise CoveyError("unsupported_combination", detail, "/preprocess/pca")
    mean, axes, shares = principal_axes(batch.values, batch.weights, count)
    preparation.learnt.update(mean=mean, axes=axes)
    return [float(share) for share in shares]
