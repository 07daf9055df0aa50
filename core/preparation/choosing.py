"""Which columns are features, and why each of the others is not. It needs only the profile."""

from typing import NoReturn

from core.algorithms.given import Given
from core.distances.names import Distance, Haversine
from core.errors import CoveyError
from core.preparation.features import Feature, Features
from core.result import ColumnUse
from core.spec import JobSpec
from core.table import ColumnProfile, ColumnType, Profile

_BY_TYPE = {"date": "a date", "text": "free text"}
_BY_LOOKS = {"id": "looks like an id", "counter": "looks like a row counter", "constant": "constant"}
_FEW_VALUES = 8
_COORDINATE_NAMES = {"latitude": ("latitude", "lat"), "longitude": ("longitude", "lon", "lng", "long")}


class Choice:
    """The use that a spec makes of each column."""

    def __init__(self, spec: JobSpec, profile: Profile) -> None:
        self.spec, self.profile = spec, profile
        self.types = _stated_types(spec, profile)
        self.left_out = _roles(spec, profile)
        """Why, by column."""

    def features(self, distance: Distance) -> Features:
        spec, profile = self.spec, self.profile
        if spec.exclude and (spec.features or isinstance(distance, Haversine)):
            _refuse("exclude has no effect when the features are named. Leave it out.", "/exclude")
        for position, name in enumerate(spec.exclude or ()):
            self.left_out.setdefault(profile.column(name, f"/exclude/{position}").name, "listed in exclude")
        if isinstance(distance, Haversine):
            columns = self._coordinates(distance)
        else:
            columns = self._listed() if spec.features else self._default(distance)
        matrix_width = len(profile.columns) if profile.is_matrix else None
        return Features([self._feature(column) for column in columns], matrix_width)

    def uses(self, features: Features, reason: str, notes: dict[str, str]) -> list[ColumnUse]:
        """`reason` is why the features were chosen; `notes` says what is done to some of them."""
        used = {feature.name: reason + notes.get(feature.name, "") for feature in features}
        for feature in features if not self.profile.is_matrix else ():
            if feature.name not in self.types and _may_be_codes(self.profile.column(feature.name)):
                used[feature.name] += ". It has few values: if they are codes, make it a category in types"
        return [
            ColumnUse(
                name=column.name,
                type=self.types.get(column.name, column.type),
                used=column.name in used,
                reason=used.get(column.name) or self.left_out.get(column.name, "not among the features"),
                n_missing=column.n_missing,
            )
            for column in self.profile.columns
        ]

    def _listed(self) -> list[ColumnProfile]:
        columns: dict[str, ColumnProfile] = {}
        for position, name in enumerate(self.spec.features or ()):
            column = self.profile.column(name, f"/features/{position}")
            if column.name in columns:
                _refuse(f"features names '{column.name}' twice. Remove one.", f"/features/{position}")
            columns[column.name] = column
        return list(columns.values())

    def _default(self, distance: Distance) -> list[ColumnProfile]:
        columns = [column for column in self.profile.columns if column.name not in self.left_out]
        if not self.profile.is_matrix:
            lists = [column for column in columns if column.type == "list" and not self._unfit(column)]
            if len(lists) > 1:
                names = " and ".join(f"'{column.name}'" for column in lists)
                _refuse(f"{names} hold lists. Say in features which to cluster on.", "/features")
            for column in columns:
                if lists and column is not lists[0]:
                    self.left_out[column.name] = f"the list column '{lists[0].name}' is clustered instead"
                elif distance.name == "precomputed":
                    if column.type not in ("number", "list"):
                        self.left_out[column.name] = "holds no distances"
                elif reason := self._unfit(column):
                    self.left_out[column.name] = reason
            columns = [column for column in columns if column.name not in self.left_out]
        if not columns:
            reasons = "; ".join(f"'{name}': {why}" for name, why in list(self.left_out.items())[:10])
            detail = f"No column is left to cluster on ({reasons}). Name some in features."
            raise CoveyError("no_features", detail, "/features")
        return columns

    def _unfit(self, column: ColumnProfile) -> str | None:
        """A stated type overrules what the column looks like, though not what it lacks."""
        if column.n_missing > self.profile.n_rows / 2:
            return "over half blank"
        if column.name in self.types and column.looks_like != "constant":
            return None
        return _BY_TYPE.get(column.type) or _BY_LOOKS.get(column.looks_like or "")

    def _coordinates(self, distance: Haversine) -> list[ColumnProfile]:
        listed = self._listed()
        if not listed and self.profile.is_matrix:
            listed = [column for column in self.profile.columns if column.name not in self.left_out]
        pair = [
            self._coordinate(field, getattr(distance, field), listed[position] if len(listed) == 2 else None)
            for position, field in enumerate(_COORDINATE_NAMES)
        ]
        if pair[0] is pair[1]:
            _refuse("latitude and longitude must be two different columns.", "/distance")
        if self.spec.features and {column.name for column in listed} != {column.name for column in pair}:
            _refuse("haversine clusters on latitude and longitude alone. Leave features out.", "/features")
        return pair

    def _coordinate(self, field: str, name: str | None, in_place: ColumnProfile | None) -> ColumnProfile:
        if name is not None:
            column = self.profile.column(name, f"/distance/{field}")
        elif found := next(filter(None, map(self.profile.find, _COORDINATE_NAMES[field])), in_place):
            column = found
        else:
            detail = f"haversine needs a {field}. Name its column, or send rows of [latitude, longitude]."
            _refuse(detail, f"/distance/{field}")
        if self.types.get(column.name, column.type) != "number":
            _refuse(
                f"The {field} column '{column.name}' must hold degrees, as numbers.", f"/distance/{field}"
            )
        return column

    def _feature(self, column: ColumnProfile) -> Feature:
        kind = self.types.get(column.name, column.type)
        if kind == "text" or kind == "date":
            detail = (
                f"Column '{column.name}' holds {_BY_TYPE[kind]}, which has no distance. Leave it out, turn "
                f'it into numbers, or set "types": {{"{column.name}": "category"}}.'
            )
            _refuse(detail, "/features")
        return Feature(column.name, kind, column.width)


def _may_be_codes(column: ColumnProfile) -> bool:
    """Such as a region numbered 1 to 3. Nothing tells that from a count, so it is only pointed out."""
    if column.type != "number" or not 2 < (column.n_distinct or 0) <= _FEW_VALUES:
        return False
    return column.min in (0, 1) and column.max == column.min + (column.n_distinct or 0) - 1


def _roles(spec: JobSpec, profile: Profile) -> dict[str, str]:
    labels = spec.algorithm.labels if isinstance(spec.algorithm, Given) else None
    roles = {
        "/id_column": (spec.id_column, "the id column"),
        "/weight_column": (spec.weight_column, "the weight column"),
        "/truth": (spec.truth, "the reference labels"),
        "/algorithm/labels": (labels, "the given labels"),
    }
    reasons = {}
    for pointer, (name, role) in roles.items():
        if isinstance(name, str):
            column = profile.column(name, pointer)
            if column.type == "list":
                _refuse(f"Column '{column.name}' holds lists, so it cannot be {role}.", pointer)
            reasons[column.name] = role
    return reasons


def _stated_types(spec: JobSpec, profile: Profile) -> dict[str, ColumnType]:
    types: dict[str, ColumnType] = {}
    for name, kind in (spec.types or {}).items():
        column = profile.column(name, "/types")
        if column.type == "list" or (kind == "number" and column.type not in ("number", "boolean")):
            detail = f"Column '{column.name}' holds {column.type} values, which cannot be read as a {kind}."
            raise CoveyError("invalid_data", f"{detail} Mend the column, or take it out of types.", "/types")
        types[column.name] = kind
    return types


def _refuse(detail: str, pointer: str) -> NoReturn:
    raise CoveyError("unsupported_combination", detail, pointer)
