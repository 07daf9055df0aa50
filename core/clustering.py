"""From a fit to a label for every input row, and the model that gives the same to new rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from core.algorithms.base import Algorithm, Fit
from core.arrays import Array, Floats, Indices, Labels, Mask
from core.labels import NOISE, canonical, cluster_count
from core.model import FittedRows, Model, Rule
from core.postprocess import postprocess
from core.preparation.fitted import Located
from core.preparation.learning import Prepared
from core.preparation.statistics import LevelCounts
from core.representatives import find_centers
from core.run import Run
from core.spec import Postprocess
from core.table import Table

# Outputs with one entry per fitted cluster. They follow the clusters, or go when those are split or merged.
_DETAILS_BY_CLUSTER = ("medoids", "peaks", "weights")
_ARTIFACTS_BY_CLUSTER = ("covariances",)


@dataclass(frozen=True)
class Clustering:
    """Labels here are positions among the model's ids."""

    prepared: Prepared
    fit: Fit
    """Its labels are the final ones, by point."""
    model: Model
    labels: Labels
    """By input row."""
    weightless: Indices | None = None
    """The input rows that have a label but no point, since they weigh 0."""

    @cached_property
    def is_dropped(self) -> Mask:
        is_dropped = np.zeros(len(self.labels), bool)
        if (rows := self.prepared.located.rows) is not None:
            is_dropped[:] = True
            is_dropped[rows] = is_dropped[self.weightless if self.weightless is not None else []] = False
        return is_dropped


def conclude(
    prepared: Prepared,
    table: Table,
    fit: Fit,
    steps: Postprocess,
    weights: Floats | None,
    run: Run,
    given: tuple[Labels, list[Any]] | None = None,
) -> Clustering:
    """`given` holds the caller's own labels by input row, numbered as in `fit`, and their names."""
    located, names = prepared.located, given and given[1]
    point_labels = postprocess(steps, located.space, fit.labels, prepared.preparation, run)
    clustering = _settle(prepared, table, fit, point_labels, names, steps)
    if weights is None or weights.all():
        return clustering
    preparation = prepared.preparation
    extra = preparation.locate(table, preparation.features, np.flatnonzero(weights == 0))
    labels = clustering.labels.copy()
    if given and point_labels is fit.labels:
        labels[extra.rows] = given[0][extra.rows]
    else:
        fitted = FittedRows(located.space, point_labels)
        labels[extra.rows] = clustering.model.assign(extra.space, lambda: fitted, run.quiet()).labels
    # These rows count in the sizes, so they may change the clusters' order.
    labels = canonical(labels)[0]
    if not np.array_equal(labels[located.rows], point_labels):
        clustering = _settle(prepared, table, fit, labels[located.rows], names, steps)
    return replace(clustering, labels=labels, weightless=extra.rows)


def apply_model(
    algorithm: Algorithm,
    model: Model,
    fitted: Callable[[], FittedRows],
    located: Located,
    n_rows: int,
    weights: Floats | None,
    run: Run,
) -> Clustering:
    """The clustering of a `predict` job."""
    labels = located.by_input_row(model.assign(located.space, fitted, run).labels, n_rows, NOISE)
    weightless = None
    if weights is not None:
        rows = np.arange(n_rows) if located.rows is None else located.rows
        counts, space = weights[rows] > 0, located.space.with_weights(weights[rows])
        located, weightless = Located(space.take(np.flatnonzero(counts)), rows[counts]), rows[~counts]
    fit = Fit(algorithm, located.by_point(labels))
    return Clustering(Prepared(model.preparation, located, n_rows), fit, model, labels, weightless)


@dataclass(frozen=True)
class _Descent:
    """How the final clusters come from the fitted ones."""

    successor: Labels | None
    """What each fitted cluster became, or -1. None if one was split."""
    origins: Indices | None
    """The fitted cluster that each final one is. None after a split or a merge."""
    noise_stayed: bool = True

    @classmethod
    def of(cls, before: Labels, after: Labels) -> "_Descent":
        k = cluster_count(before)
        if after is before:
            return cls(np.arange(k, dtype=np.int32), np.arange(k))
        was_clustered, successor = before >= 0, np.empty(k, np.int32)
        successor[before[was_clustered]] = after[was_clustered]
        noise_stayed = not (after[~was_clustered] >= 0).any()
        if (successor[before[was_clustered]] != after[was_clustered]).any():
            return cls(None, None, noise_stayed)
        survivors = np.flatnonzero(successor >= 0)
        is_one_to_one = len(survivors) == cluster_count(after)
        return cls(
            successor, survivors[np.argsort(successor[survivors])] if is_one_to_one else None, noise_stayed
        )


def _settle(
    prepared: Prepared, table: Table, fit: Fit, labels: Labels, names: list[Any] | None, steps: Postprocess
) -> Clustering:
    space, descent, k = prepared.located.space, _Descent.of(fit.labels, labels), cluster_count(labels)
    origins = descent.origins
    own = fit.centers if fit.center_rows is None else space.points[fit.center_rows].astype(np.float64)
    if own is None or origins is None:
        centers, center_rows = find_centers(space, labels, k, prepared.preparation), None
    else:
        centers, center_rows = own[origins], None if fit.center_rows is None else fit.center_rows[origins]
    rule, parameters = _rule(fit, own, descent, steps, prepared.preparation.similarities)
    model = Model(
        prepared.preparation,
        rule,
        parameters,
        centers,
        _positions(prepared, table, labels, centers, center_rows),
        np.arange(k, dtype=np.int32),
        k,
        None if names is None or origins is None else [names[origin] for origin in origins],
    )
    final = fit if labels is fit.labels else _followed(fit, labels, origins)
    return Clustering(prepared, final, model, prepared.located.by_input_row(labels, prepared.n_rows, NOISE))


def _rule(
    fit: Fit, own_centers: Floats | None, descent: _Descent, steps: Postprocess, similarities: bool
) -> tuple[Rule, dict[str, Array]]:
    """The algorithm's own rule, unless it would no longer give the fitted rows their labels."""
    if fit.rule == "core" and not steps.assign_noise:
        return "core", fit.model
    if descent.successor is not None and descent.noise_stayed and not similarities:
        if fit.rule == "posterior":
            return "posterior", fit.model | {"successor": descent.successor}
        if fit.rule == "center" and own_centers is not None:
            return "center", {"prototypes": own_centers, "successor": descent.successor}
    return "neighbours", {}


def _positions(
    prepared: Prepared, table: Table, labels: Labels, centers: Floats, center_rows: Indices | None
) -> Floats:
    preparation, located = prepared.preparation, prepared.located
    features = preparation.features
    if located.space.distance == "precomputed" or not len(centers):
        return np.empty((len(centers), 0))
    if center_rows is not None:
        positions = features.read(table, located.input_rows(center_rows), np.float64, to_change=True)
    else:
        positions = preparation.to_values(centers)
        for position, feature in features.categories.items():
            codes = located.by_point(feature.numbers(table.column(feature.name)))
            positions[:, position] = LevelCounts.of(codes, labels, located.space.weights).commonest(
                len(centers)
            )
    preparation.fill_blanks(positions)
    return positions


def _followed(fit: Fit, labels: Labels, origins: Indices | None) -> Fit:
    """The fit's outputs, made to agree with changed labels."""

    def follow(by_cluster: Any) -> Any:
        if by_cluster is None or origins is None:
            return None
        return (
            by_cluster[origins] if isinstance(by_cluster, np.ndarray) else [by_cluster[at] for at in origins]
        )

    details, artifacts = fit.details, dict(fit.artifacts)
    if details is not None:
        present = [name for name in _DETAILS_BY_CLUSTER if hasattr(details, name)]
        changes = {name: follow(getattr(details, name)) for name in present}
        if collapsed := getattr(details, "collapsed", None):
            changes["collapsed"] = (
                None if origins is None else np.flatnonzero(np.isin(origins, collapsed)).tolist()
            )
        details = details.model_copy(update=changes)
    is_shared = getattr(fit.algorithm, "covariance", None) == "tied"
    for name in () if is_shared else set(_ARTIFACTS_BY_CLUSTER) & set(artifacts):
        artifacts[name] = follow(artifacts[name])
    return replace(
        fit,
        labels=labels,
        details=details,
        artifacts={name: artifact for name, artifact in artifacts.items() if artifact is not None},
        probability=None if fit.probability is None else np.where(labels < 0, 0.0, fit.probability),
    )
