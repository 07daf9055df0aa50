"""All that can be asked of a job that succeeded."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from core.algorithms.trees import TreeAlgorithm
from core.arrays import Floats, Indices, Labels, Packed, Points
from core.errors import CoveyError
from core.labels import NOISE
from core.model import FittedRows, Model
from core.packing import to_json, unpack_artifact
from core.preparation import notices
from core.preparation.features import Features
from core.preparation.fitted import Located
from core.result import Prediction
from core.rows import figure_columns, silhouettes_between, without_clashes
from core.run import Run
from core.spec import Cut, JobSpec
from core.table import Column, Profile, Table

MOST_ROWS_AT_ONCE = 10_000


class Finished:
    """Loads each stored part, and the job's input, when it is first needed, and keeps it."""

    def __init__(self, load: Callable[[str], Packed], load_table: Callable[[], Table]) -> None:
        self._load, self._load_table = load, load_table
        self._parts: dict[str, Packed] = {}
        self.nbytes = 0
        """Roughly what it holds by now."""

    def _part(self, name: str) -> Packed:
        if name not in self._parts:
            self._parts[name] = self._counted(self._load(name))
        return self._parts[name]

    def _counted(self, packed: Packed) -> Packed:
        # Python's objects take several times the room of their JSON.
        self.nbytes += sum(array.nbytes for array in packed.arrays.values()) + 8 * len(to_json(packed.meta))
        return packed

    @cached_property
    def model(self) -> Model:
        return Model.unpack(self._part("model"))

    @cached_property
    def table(self) -> Table:
        table = self._load_table()
        self._counted(table.pack())
        return table

    @property
    def labels(self) -> Labels:
        return self._part("labels").arrays["labels"]

    @property
    def positions(self) -> Labels:
        """The labels as positions among the model's ids."""
        return self.model.unnumbered(self.labels)

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def silhouettes(self) -> Floats | None:
        """By input row; NaN outside the sample."""
        return silhouettes_between(self._part("rows"), 0, self.n_rows)

    @property
    def has_ids(self) -> bool:
        return bool(self._part("model").meta["has_ids"])

    @property
    def n_points(self) -> int:
        """How many rows were clustered."""
        return int(self._part("model").meta["n_points"])

    @cached_property
    def ids(self) -> Column | None:
        if (name := self._part("model").meta["id_column"]) is not None:
            return self.table.column(name)
        return Table.unpack(self._part("ids")).columns[0] if self.has_ids else None

    @cached_property
    def _features(self) -> Features:
        """Under their names in the job's own input, which a `predict` job need not share with its model."""
        return self.model.preparation.features.found_in(self.table.profile)

    def point_rows(self) -> Indices | None:
        has_point = self._part("rows").arrays.get("has_point")
        return None if has_point is None else np.flatnonzero(has_point)

    @cached_property
    def fitted_rows(self) -> FittedRows:
        preparation, rows = self.model.preparation, self.point_rows()
        if self.model.is_precomputed:
            space = preparation.locate(self.table, self._features).space
            located = Located(space if rows is None else space.take(rows), rows)
        else:
            located = preparation.locate(self.table, self._features, rows)
        self.nbytes += 16 * (located.space.points.size + len(located.space))  # with their index
        return FittedRows(located.space, located.by_point(self.positions))

    def check_prediction(self, profile: Profile) -> Features:
        """Refuse data that the model cannot label; give the names that its features have there."""
        if (source := self._part("model").meta["predicted_by"]) and self.model.needs_rows:
            detail = f"This job only applied the model of job {source}. Use that job instead."
            raise CoveyError("unsupported_combination", detail)
        return self.model.preparation.check(profile)

    def predict(self, table: Table) -> Prediction:
        if table.n_rows > MOST_ROWS_AT_ONCE:
            raise CoveyError(
                "too_large",
                f"This takes at most {MOST_ROWS_AT_ONCE:,} rows, not {table.n_rows:,}. For more, submit a "
                'job with "algorithm": {"name": "predict", "job": ID}.',
                "/data",
            )
        model, run = self.model, Run()
        located = locate_new_rows(model, table, self.check_prediction(table.profile), run)
        labels, distances = model.assign(located.space, lambda: self.fitted_rows, run)
        figures: dict[str, Any] = {}
        if model.rule == "posterior":
            figures["probabilities"] = _nullable(located, model.memberships(located.space), table.n_rows)
        elif distances is not None:
            figures["distances"] = _nullable(located, distances, table.n_rows)
        by_row = model.numbered(located.by_input_row(labels, table.n_rows, NOISE))
        return Prediction(labels=by_row.tolist(), warnings=run.warnings, **figures)

    def rows(self, start: int, stop: int, memberships: bool = False, input: bool = False) -> list[Column]:
        """The output's columns for just these input rows."""
        if memberships and self.model.rule != "posterior":
            detail = "Only a mixture has memberships. Leave memberships out, or cluster with gmm."
            raise CoveyError("unsupported_combination", detail)
        stop = min(stop, self.n_rows)
        start = min(start, stop)
        part = slice(start, stop)
        labels = self.labels[part]
        outputs = [
            Column("row", "number", np.arange(start, stop), integers=True),
            Column("cluster", "number", labels, integers=True),
            *figure_columns(
                self.model,
                self._part("rows"),
                self.table,
                self._features,
                self.model.unnumbered(labels),
                start,
                memberships,
            ),
        ]
        ids = [] if (column := self.ids) is None else [column]
        others = [each for each in self.table.columns if each is not column] if input else []
        ids = without_clashes([each.take(part) for each in ids], outputs)
        others = without_clashes([each.take(part) for each in others], [*ids, *outputs])
        return [outputs[0], *ids, *outputs[1:], *others]

    def artifact_value(self, name: str) -> Any:
        """A JSON value whose parts may be arrays."""
        return unpack_artifact(self._load(f"artifact:{name}"))

    def artifact(self, name: str) -> bytes:
        return to_json(self.artifact_value(name))

    def cut_spec(self, spec: JobSpec, cut: Cut) -> JobSpec:
        """The spec of a job that cuts this one's tree elsewhere. `spec` is this job's, as it ran."""
        if not isinstance(spec.algorithm, TreeAlgorithm):
            detail = f"{spec.algorithm.name} builds no tree to cut. Cluster with agglomerative or diana."
            raise CoveyError("unsupported_combination", detail)
        fields = spec.as_json()
        fields.pop("align_to", None)
        kept = {name: value for name, value in fields["algorithm"].items() if name not in Cut.model_fields}
        return JobSpec.model_validate(fields | {"algorithm": kept | cut.model_dump(exclude_none=True)})

    def scatter(self, limit: int) -> tuple[Indices, Points, list[str]] | None:
        """A sample to draw: input rows, their coordinates, and each axis's name. None without coordinates."""
        preparation, rows = self.model.preparation, self.point_rows()
        rows = np.arange(self.n_rows) if rows is None else rows
        if self.model.is_precomputed or not len(rows):
            return None
        if len(rows) > limit:
            rows = np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))
        features, points = (
            preparation.features,
            preparation.locate(self.table, self._features, rows).space.points,
        )
        if preparation.geometry.name == "haversine" or len(features.names) <= 2:
            if not features.categories:
                return rows, features.read(self.table, rows, np.float64, to_change=False), features.names
        elif preparation.geometry.name == "gower":
            points = _gower_coordinates(points, features)
        return rows, points, [f"axis {axis + 1}" for axis in range(points.shape[1])]


def locate_new_rows(model: Model, table: Table, features: Features, run: Run) -> Located:
    located = model.preparation.locate(table, features)
    if model.preparation.missing == "impute" and features.has_blanks(table.profile):
        names = [feature.name for feature in features]
        notices.imputed(names, [located.by_point(table.column(name).blanks()).sum() for name in names], run)
    notices.unseen_levels(features, table, run)
    notices.dropped(table.n_rows - len(located.space), "a blank or outlying feature", run)
    return located


def _nullable(located: Located, by_point: Floats, n_rows: int) -> list[Any]:
    values = located.by_input_row(by_point, n_rows)
    is_known = np.asarray(np.isfinite(values).reshape(n_rows, -1).all(axis=1))
    return [value if known else None for value, known in zip(values.tolist(), is_known.tolist(), strict=True)]


def _gower_coordinates(points: Points, features: Features) -> Points:
    """Level numbers are no positions, so each common level gets an axis."""
    levels = [points[:, [position]] == np.arange(10) for position in features.categories]
    return np.hstack([points[:, ~features.is_category], *(marks / np.sqrt(2) for marks in levels)])
