"""A job from start to end: a table and a spec in; a result, and what to store, out."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from core import selection
from core.algorithms.base import Fit, Shape
from core.algorithms.given import Given
from core.algorithms.predict import Predict
from core.algorithms.trees import TreeAlgorithm
from core.alignment import align, spans_of
from core.arrays import Floats, Labels, Packed
from core.assessment import plan_job
from core.clustering import Clustering, apply_model, conclude
from core.explain import find_exemplars, find_traits
from core.finished import Finished, locate_new_rows
from core.labels import NOISE, canonical
from core.metrics.evaluation import Evaluation, evaluate
from core.metrics.external import Truth
from core.packing import pack_artifact
from core.preparation import notices, roles
from core.preparation.learning import Prepared, prepare
from core.preparation.plan import Plan, plan_fit
from core.result import Alignment, Result, Timings
from core.rows import pack_rows
from core.run import Run
from core.spec import JobSpec
from core.table import Table

Progress = Callable[[str, float], None]
"""Takes the stage, and the share of the whole job that is done."""

_STAGES = {"prepare": (0.0, 0.05), "fit": (0.05, 0.85), "explain": (0.85, 0.88), "metrics": (0.88, 1.0)}


class Outcome(NamedTuple):
    spec: dict[str, Any]
    """As run."""
    result: Result
    """Without its labels."""
    labels: Labels
    stored: dict[str, Packed]
    """What `Finished` loads, by name."""


def run(
    spec: JobSpec,
    table: Table,
    *,
    progress: Progress = lambda stage, fraction: None,
    earlier: Finished | None = None,
    cut_from: Finished | None = None,
    parts: Sequence[Packed | None] | None = None,
    load_seconds: float = 0.0,
) -> Outcome:
    """`earlier` is the job that the spec names; `cut_from` has the tree to cut; `parts` are `run_part`'s."""
    job = _Job(spec, plan_job(spec, table.profile, earlier), table, progress, load_seconds)
    if isinstance(spec.algorithm, Predict):
        assert earlier
        return job.describe(job.predict(earlier), None)
    return job.describe(job.cluster(cut_from, parts), earlier)


def run_part(
    spec: JobSpec, table: Table, index: int, progress: Progress = lambda stage, fraction: None
) -> Packed:
    """One of the parts that the assessment counted."""
    job = _Job(spec, plan_fit(spec, table.profile), table, progress, 0.0)
    prepared = job.prepare()
    with job.stage("fit") as fitting:
        return selection.try_part(spec.algorithm, prepared.located.space, fitting, prepared.frame, index)


class _Job:
    def __init__(
        self, spec: JobSpec, plan: Plan, table: Table, progress: Progress, load_seconds: float
    ) -> None:
        self.spec, self.plan, self.table, self.progress = spec, plan, table, progress
        self.run, self.timings = Run(spec.seed), {"load": load_seconds}
        self.weights, self.ids = roles.weights_of(spec, table), roles.ids_of(spec, table)
        self.predicted_by = spec.algorithm.job if isinstance(spec.algorithm, Predict) else None

    @contextmanager
    def stage(self, name: str) -> Iterator[Run]:
        staged = replace(self.run, progress=lambda fraction: self.progress(name, fraction)).part(
            *_STAGES[name]
        )
        staged.progress(0.0)
        started = time.perf_counter()
        yield staged
        self.timings[name] = time.perf_counter() - started

    def prepare(self) -> Prepared:
        with self.stage("prepare") as run:
            has_numbers = not self.plan.features.is_category.all()
            if self.spec.preprocess.scale is None and self.plan.scale != "none" and has_numbers:
                notices.scaled(run)
            prepared = prepare(self.plan, self.table, self.weights, run)
            if prepared.located.rows is not None:
                selection.check(self.spec.algorithm, Shape.of(prepared.located.space))
            return prepared

    def cluster(self, cut_from: Finished | None, parts: Sequence[Packed | None] | None) -> Clustering:
        prepared, algorithm, given = self.prepare(), self.spec.algorithm, None
        space = prepared.located.space
        with self.stage("fit") as run:
            if isinstance(algorithm, Given):
                given = self._given(algorithm, prepared)
                fit = Fit(algorithm, prepared.located.by_point(given[0]))
            elif cut_from:
                assert isinstance(algorithm, TreeAlgorithm)
                if isinstance(algorithm.k, int):
                    space.require_distinct(algorithm.k)
                fit = algorithm.fit_from(cut_from.artifact_value("linkage"), space, run)
            else:
                fit = selection.fit(algorithm, space, run, prepared.frame, parts)
            return conclude(prepared, self.table, fit, self.spec.postprocess, self.weights, run, given)

    def _given(self, algorithm: Given, prepared: Prepared) -> tuple[Labels, list[Any]]:
        """Numbered by the rows that have a point: a label that only other rows bear is no cluster."""
        classes, names = roles.given_labels(algorithm, self.table)
        order = canonical(prepared.located.by_point(classes))[1]
        positions = np.full(len(names) + 1, NOISE, np.int32)
        positions[order] = np.arange(len(order))
        return positions[classes], [names[old] for old in order]

    def predict(self, earlier: Finished) -> Clustering:
        model, n_rows = earlier.model, self.table.n_rows
        with self.stage("prepare") as run:
            located = locate_new_rows(model, self.table, self.plan.features, run)
        with self.stage("fit") as run:
            algorithm, weights = self.spec.algorithm, self.weights
            return apply_model(algorithm, model, lambda: earlier.fitted_rows, located, n_rows, weights, run)

    def describe(self, clustering: Clustering, align_to: Finished | None) -> Outcome:
        alignment = None
        with self.stage("explain") as run:
            if align_to:
                model, alignment = align(
                    clustering.model, clustering.labels, self.table, self.ids, align_to, run
                )
                clustering = replace(clustering, model=model)
            model, space = clustering.model, clustering.prepared.located.space
            distances = model.distances(space, clustering.fit.labels)
            portraits = self._portraits(clustering, distances, run)
        labels = model.numbered(clustering.labels)
        with self.stage("metrics") as run:
            evaluation = self._evaluate(clustering, labels, distances, run)
            run.progress(1.0)
        if not self.predicted_by:
            clustering = replace(clustering, model=replace(model, spans=spans_of(evaluation.clusters)))
        artifacts = clustering.fit.artifacts | evaluation.artifacts
        spec = self.plan.spec.model_copy(update={"algorithm": clustering.fit.algorithm}).as_json()
        result = self._result(clustering, evaluation, portraits, alignment, list(artifacts))
        stored = {f"artifact:{name}": pack_artifact(artifact) for name, artifact in artifacts.items()}
        return Outcome(spec, result, labels, stored | self._stored(clustering, labels, evaluation))

    def _portraits(self, clustering: Clustering, distances: Floats, run: Run) -> list[dict[str, Any]]:
        model = clustering.model
        features = self.plan.features if self.predicted_by else model.preparation.features
        traits = find_traits(clustering, self.table, features, run)
        parts = zip(
            model.names or [None] * len(traits),
            traits,
            find_exemplars(clustering, distances, self.ids),
            strict=True,
        )
        return [{"name": name, "traits": traits, "exemplars": exemplars} for name, traits, exemplars in parts]

    def _evaluate(self, clustering: Clustering, labels: Labels, distances: Floats, run: Run) -> Evaluation:
        model, truth = clustering.model, None
        if self.spec.truth is not None:
            truth = Truth(*roles.classes_of(self.spec.truth, self.table), labels, self.weights)
        lacks_distances = model.preparation.similarities or (model.is_precomputed and self.predicted_by)
        return evaluate(
            clustering.prepared.located.space,
            clustering.fit.labels,
            self.plan.metrics,
            run,
            sample=self.spec.metrics_sample,
            centers=None if lacks_distances else model.centers,
            distances=distances,
            ids=model.ids.tolist(),
            truth=truth,
        )

    def _result(
        self,
        clustering: Clustering,
        evaluation: Evaluation,
        portraits: list[dict[str, Any]],
        alignment: Alignment | None,
        artifacts: list[str],
    ) -> Result:
        model, fit, n_rows = clustering.model, clustering.fit, self.table.n_rows
        features, sizes = model.preparation.features, [cluster.size for cluster in evaluation.clusters]
        if clustering.weightless is not None:
            sizes = np.bincount(clustering.labels + 1, minlength=len(sizes) + 1)[1:].tolist()
        clusters = zip(evaluation.clusters, sizes, portraits, strict=True)
        has_every_row = clustering.prepared.located.rows is None
        fields = {
            "n_rows": n_rows,
            "n_clusters": len(sizes),
            "n_noise": n_rows - sum(sizes),
            "n_dropped": 0 if has_every_row else int(clustering.is_dropped.sum()),
            "sizes": sizes,
            "cluster_ids": model.ids.tolist(),
            "features": features.names,
            "centers": None if model.is_precomputed else features.as_cells(model.positions) if sizes else [],
            "explained_variance": clustering.prepared.explained_variance,
            "metrics": evaluation.metrics,
            "metric_notes": evaluation.notes,
            "details": {} if fit.details is None else vars(fit.details),
            "clusters": [vars(figures) | {"size": size} | portrait for figures, size, portrait in clusters],
            "columns": self.plan.columns,
            "selection": fit.selection,
            "alignment": alignment,
            "artifacts": artifacts,
            "warnings": self.run.warnings,
            "timings": Timings(**self.timings),
        }
        return Result.model_validate(fields)

    def _stored(self, clustering: Clustering, labels: Labels, evaluation: Evaluation) -> dict[str, Packed]:
        model = clustering.model.pack()
        model.meta.update(
            has_ids=self.ids is not None,
            id_column=self.spec.id_column,
            n_points=len(clustering.fit.labels),
            predicted_by=self.predicted_by,
        )
        rows = pack_rows(clustering, evaluation.silhouettes)
        stored = {"labels": Packed({}, {"labels": labels}), "model": model, "rows": rows}
        if self.ids is not None and self.spec.id_column is None:
            stored["ids"] = Table.of_columns([self.ids]).pack()
        return stored
