"""A fitted preparation: it turns any table with the right columns into points, and points back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from core.arrays import Array, Floats, Indices, Mask, Packed, Points, kernel_ready
from core.distances.geometry import Geometry, RowWithoutDirection
from core.distances.space import Space
from core.errors import CoveyError
from core.jit import lean_kernel
from core.packing import with_prefix, without_prefix
from core.preparation import checks
from core.preparation.features import Feature, Features
from core.preparation.pca import project
from core.spec import Missing
from core.table import Profile, Table
from core.threads import map_ranges, step_for


class Batch(NamedTuple):
    """Rows on their way through the steps."""

    values: Points
    rows: Indices | None = None
    """Their numbers in the input. None: they are all there."""
    weights: Floats | None = None

    def without(self, unwanted: Mask) -> "Batch":
        if not unwanted.any():
            return self
        kept = np.flatnonzero(~unwanted)
        weights = None if self.weights is None else self.weights[kept]
        return Batch(self.values.take(kept, axis=0), kept if self.rows is None else self.rows[kept], weights)

    def input_row(self, position: int) -> int:
        return position if self.rows is None else int(self.rows[position])


class Located(NamedTuple):
    """The points of the rows that preparation kept."""

    space: Space
    rows: Indices | None
    """Their numbers in the input. None: they are all there."""

    def input_rows(self, positions: Indices) -> Indices:
        return positions if self.rows is None else self.rows[positions]

    def by_point(self, by_input_row: Array) -> Array:
        return by_input_row if self.rows is None else by_input_row[self.rows]

    def by_input_row(self, values: Array, n_rows: int, blank: float = np.nan) -> Array:
        if self.rows is None:
            return values
        spread = np.full((n_rows, *values.shape[1:]), blank, np.result_type(values, blank))
        spread[self.rows] = values
        return spread


@dataclass(frozen=True, eq=False)
class Preparation:
    """A step runs if its figures are in `learnt`. Steps that return nothing work in place."""

    features: Features
    missing: Missing
    geometry: Geometry
    float32: bool = False
    similarities: bool = False
    learnt: dict[str, Array] = field(default_factory=dict)

    @property
    def dtype(self) -> type:
        return np.float32 if self.float32 else np.float64

    def check(self, profile: Profile) -> Features:
        """Refuse other data that this cannot prepare; give the names that the features have there."""
        features, logged = self.features.found_in(profile), set()
        if "shift" in self.learnt:
            starts = np.cumsum([0, *features.widths[:-1]])
            is_logged = ~np.isnan(self.learnt["shift"][starts])
            logged = {feature.name for feature, log in zip(features, is_logged, strict=True) if log}
        largest = 100 * checks.LARGEST_FLOAT32 if self.float32 else checks.LARGEST
        checks.check_cells(features, profile, self.geometry.name, self.missing, logged, largest)
        return features

    def locate(self, table: Table, features: Features, rows: Indices | None = None) -> Located:
        """These rows of the table, or all. `features` are as `check` found them there."""
        has_blanks = features.has_blanks(table.profile)
        to_change = has_blanks or "shift" in self.learnt or "origin" in self.learnt
        batch = Batch(features.read(table, rows, self.dtype, to_change), rows)
        if self.geometry.name == "precomputed" and not self.similarities:
            checks.check_distances(batch.values)
        if has_blanks:
            batch = batch.without(self.too_blank(batch.values))
            self.fill_blanks(batch.values)
        self.take_logs(batch)
        batch = self.without_outliers(batch)
        self.rescale(batch.values)
        return self.place(batch._replace(values=self.project(self.spread_levels(batch))))

    def too_blank(self, values: Points) -> Mask:
        blanks, is_quantity = np.isnan(values), self.features.is_quantity
        if self.missing == "drop":
            return np.asarray(blanks.any(axis=1))
        return np.asarray((blanks[:, is_quantity] if is_quantity.any() else blanks).all(axis=1))

    def fill_blanks(self, values: Points) -> None:
        if "fill" in self.learnt:
            np.copyto(values, self.learnt["fill"], where=np.isnan(values))

    def take_logs(self, batch: Batch) -> None:
        for position in self._logged():
            column = batch.values[:, position]
            if (column < 0).any():
                row, name = batch.input_row(int((column < 0).argmax())), self.features.names[position]
                checks.refuse(f"Row {row}, column '{name}' is negative, so it has no logarithm. Mend it.")
            shifted = column + self.learnt["shift"][position]
            column[:] = np.log(np.where(shifted == 0, self.learnt["floor"][position], shifted))

    def without_outliers(self, batch: Batch) -> Batch:
        if "fences" not in self.learnt:
            return batch
        low, high = self.learnt["fences"]
        return batch.without(np.asarray(((batch.values < low) | (batch.values > high)).any(axis=1)))

    def rescale(self, values: Points) -> None:
        if "origin" in self.learnt:
            origin, unit = kernel_ready(self.learnt["origin"]), self.learnt["unit"]
            # A column that was constant has no unit, and adds nothing.
            factor = 1 / np.where(unit > 0, unit, np.inf)
            step = step_for(len(values), len(unit))
            map_ranges(lambda start, stop: _rescale(values[start:stop], origin, factor), len(values), step)

    def spread_levels(self, batch: Batch) -> Points:
        """The numbers, then a column for each level. An unseen level is equally far from all the others."""
        values = batch.values
        if self.geometry.name == "jaccard":
            checks.check_binary(values, self.features, batch.rows)
        if "level_columns" not in self.learnt:
            return values
        counts, is_plain = self.learnt["level_columns"], ~self.features.is_category
        start = int(is_plain.sum())
        rows = np.zeros((len(values), start + counts.sum()))
        rows[:, :start] = values[:, is_plain]
        for position, count, height in zip(
            self.features.categories, counts, self.learnt["level_heights"], strict=True
        ):
            marked = np.flatnonzero(values[:, position] < count)
            rows[marked, start + values[marked, position].astype(np.int64)] = height
            start += count
        return rows

    def project(self, rows: Points) -> Points:
        return project(rows, self.learnt["mean"], self.learnt["axes"]) if "axes" in self.learnt else rows

    def place(self, batch: Batch) -> Located:
        try:
            return Located(self.geometry.space(batch.values, batch.weights), batch.rows)
        except RowWithoutDirection as fault:
            raise RowWithoutDirection(batch.input_row(fault.row), fault.constant) from None

    def to_points(self, positions: Floats) -> Floats:
        """Positions in the caller's units, such as starting centers, in search coordinates."""
        check_positions(self.features, positions.shape[1])
        batch = Batch(np.array(positions, np.float64))
        try:
            self.take_logs(batch)
            self.rescale(batch.values)
            return self.geometry.space(self.project(batch.values)).points
        except CoveyError as fault:
            raise CoveyError("invalid_request", f"In init: {fault.detail}", "/algorithm/init") from None

    def to_values(self, points: Points) -> Floats:
        """Undoes every step that can be undone."""
        values = np.array(self.geometry.restore(points))
        if "axes" in self.learnt:
            values = values @ self.learnt["axes"].T + self.learnt["mean"]
        if "level_columns" in self.learnt:
            values = self._gather_levels(values)
        if "origin" in self.learnt:
            values = values * self.learnt["unit"] + self.learnt["origin"]
        for position in self._logged():
            values[:, position] = np.maximum(np.exp(values[:, position]) - self.learnt["shift"][position], 0)
        return values

    def _gather_levels(self, rows: Floats) -> Floats:
        is_plain = ~self.features.is_category
        values, start = np.empty((len(rows), len(is_plain))), int(is_plain.sum())
        values[:, is_plain] = rows[:, :start]
        for position, count, height in zip(
            self.features.categories, self.learnt["level_columns"], self.learnt["level_heights"], strict=True
        ):
            shares = rows[:, start : start + count] / height
            values[:, position] = np.column_stack([shares, 1 - shares.sum(axis=1)]).argmax(axis=1)
            start += count
        return values

    def _logged(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self.learnt["shift"])).tolist() if "shift" in self.learnt else []

    def pack(self) -> Packed:
        geometry = self.geometry.pack()
        meta: dict[str, Any] = {
            "features": [[*feature[:3], list(feature.levels)] for feature in self.features],
            "matrix_width": self.features.matrix_width,
            "missing": self.missing,
            "geometry": geometry.meta,
            "float32": self.float32,
            "similarities": self.similarities,
        }
        return Packed(meta, with_prefix("learnt", self.learnt) | with_prefix("geometry", geometry.arrays))

    @classmethod
    def unpack(cls, packed: Packed) -> "Preparation":
        meta, arrays = packed
        features = Features([Feature(*fields) for fields in meta["features"]], meta["matrix_width"])
        geometry = Geometry.unpack(Packed(meta["geometry"], without_prefix("geometry", arrays)))
        learnt = without_prefix("learnt", arrays)
        return cls(features, meta["missing"], geometry, meta["float32"], meta["similarities"], learnt)


def check_positions(features: Features, width: int) -> None:
    if features.categories:
        detail = "Starting positions cannot name a category's level. Leave init out, or the categories."
    elif width != len(features.names):
        detail = f"Each position in init needs {len(features.names)} values, one per feature, not {width}."
    else:
        return
    raise CoveyError("unsupported_combination", detail, "/algorithm/init")


@lean_kernel
def _rescale(values: Points, origin: Floats, factor: Floats) -> None:
    for row in range(len(values)):
        point = values[row]
        for column in range(len(point)):
            point[column] = (point[column] - origin[column]) * factor[column]
