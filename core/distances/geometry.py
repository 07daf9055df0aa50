"""The change of coordinates that lets one primitive serve each distance."""

from dataclasses import dataclass, field

import numpy as np

from core.arrays import Array, Floats, Mask, Packed, Points, kernel_ready
from core.distances import tiles
from core.distances.names import Distance, DistanceName, Mahalanobis, Minkowski
from core.distances.space import Space
from core.distances.tiles import EARTH_RADIUS, Measure
from core.errors import CoveyError
from core.jit import summing_kernel
from core.threads import map_ranges, step_for

_MEASURES: dict[DistanceName, Measure] = {
    "euclidean": tiles.EUCLIDEAN,
    "sqeuclidean": Measure(tiles.SQUARED),
    "manhattan": Measure(tiles.MANHATTAN),
    "chebyshev": Measure(tiles.CHEBYSHEV),
    "mahalanobis": tiles.EUCLIDEAN,
    "cosine": Measure(tiles.SQUARED, tiles.HALF),
    "correlation": Measure(tiles.SQUARED, tiles.HALF),
    "jaccard": Measure(tiles.JACCARD),
    "gower": Measure(tiles.GOWER),
    "haversine": Measure(tiles.SQUARED, tiles.ARC),
}


@dataclass(frozen=True)
class Geometry:
    """A distance fitted to prepared rows. It maps them, and later ones, to search coordinates and back."""

    name: DistanceName
    p: float = 2.0
    arrays: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, distance: Distance, rows: Points, weights: Floats | None = None, is_category: Mask | None = None
    ) -> "Geometry":
        """For Gower, `is_category` marks the columns that hold level numbers, and NaN is a blank."""
        if isinstance(distance, Minkowski):
            return cls(distance.name, distance.p)
        if isinstance(distance, Mahalanobis):
            return cls(distance.name, arrays=_whitening(distance, rows, weights))
        if distance.name == "gower":
            low, high = (np.float64(extreme.reduce(rows, axis=0)) for extreme in (np.fmin, np.fmax))
            is_number = high > low if is_category is None else (high > low) & ~is_category
            span = np.where(is_number, high - low, 1.0)
            return cls("gower", arrays={"origin": np.where(is_number, low, 0.0), "span": span})
        return cls(distance.name)

    def space(self, rows: Points, weights: Floats | None = None) -> Space:
        """With `precomputed`, `rows` are the distances to each fitted row; with haversine, degrees."""
        if self.name == "precomputed":
            measure = Measure(tiles.PRECOMPUTED, matrix=kernel_ready(rows, np.float64))
            return Space(np.arange(len(rows), dtype=np.float64).reshape(-1, 1), self.name, measure, weights)
        if self.name == "minkowski":
            same_as = {1.0: _MEASURES["manhattan"], 2.0: tiles.EUCLIDEAN}
            measure = same_as.get(self.p, Measure(tiles.MINKOWSKI, p=float(self.p)))
        else:
            measure = _MEASURES[self.name]
        return Space(kernel_ready(self._to_search_coordinates(rows)), self.name, measure, weights)

    def _to_search_coordinates(self, rows: Points) -> Points:
        match self.name:
            case "mahalanobis":
                return np.asarray((rows - self.arrays["origin"]) @ self.arrays["whiten"])
            case "gower":
                return np.asarray((rows - self.arrays["origin"]) / self.arrays["span"])
            case "cosine" | "correlation":
                return _unit_rows(kernel_ready(rows), centre=self.name == "correlation")
            case "haversine":
                latitude, longitude = np.radians(rows, dtype=np.float64).T
                ring = EARTH_RADIUS * np.cos(latitude)
                height = EARTH_RADIUS * np.sin(latitude)
                return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), height])
        return rows

    def restore(self, points: Points) -> Floats:
        """Search coordinates as prepared ones. A direction (cosine, correlation) keeps its length of 1."""
        match self.name:
            case "mahalanobis":
                return np.asarray(points @ self.arrays["colour"] + self.arrays["origin"])
            case "gower":
                return np.asarray(points * self.arrays["span"] + self.arrays["origin"])
            case "haversine":
                x, y, z = points.T
                radians = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
                return np.asarray(np.degrees(radians))
        return np.asarray(points, np.float64)

    def pack(self) -> Packed:
        return Packed({"name": self.name, "p": self.p}, self.arrays)

    @classmethod
    def unpack(cls, packed: Packed) -> "Geometry":
        return cls(packed.meta["name"], packed.meta["p"], packed.arrays)


def _whitening(distance: Mahalanobis, rows: Points, weights: Floats | None) -> dict[str, Array]:
    features = rows.shape[1]
    origin = np.average(rows.astype(np.float64, copy=False), axis=0, weights=weights)
    if distance.covariance is None:
        centred = rows - origin
        total = len(rows) if weights is None else weights.sum()
        weighted = centred if weights is None else centred * weights[:, None]
        covariance = weighted.T @ centred / (total - 1 if total > 1 else total)
        fault = (
            "The features' covariance is singular: one is constant or follows from the others, or there are "
            "too few rows. Leave that feature out, or set preprocess.pca."
        )
    else:
        fault = f"covariance must be a symmetric, positive definite {features} by {features} matrix."
        if [len(row) for row in distance.covariance] != [features] * features:
            raise CoveyError("invalid_request", fault, "/distance/covariance")
        covariance = np.array(distance.covariance)
    if (np.diag(covariance) > 0).all():
        # Judged on the correlations, which do not depend on the columns' units.
        spread = np.sqrt(np.diag(covariance))
        correlation = covariance / spread / spread[:, None]
        if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-12:
            colour = np.linalg.cholesky(correlation).T
            whiten = np.linalg.inv(colour) / spread[:, None]
            return {"origin": origin, "whiten": whiten, "colour": colour * spread}
    raise CoveyError("invalid_data", fault, "/distance")


class RowWithoutDirection(CoveyError):
    """Raised with the row's position among the prepared rows; callers that dropped rows renumber it."""

    def __init__(self, row: int, constant: bool) -> None:
        kind, distance = ("constant", "correlation") if constant else ("all zeros", "cosine")
        detail = (
            f"Row {row} is {kind}, as it stands or after preprocess, so its {distance} distance is "
            "undefined. Remove it, or use euclidean."
        )
        super().__init__("invalid_data", detail)
        self.row, self.constant = row, constant


def _unit_rows(rows: Points, centre: bool) -> Points:
    units = np.empty_like(rows)

    def normalise(start: int, stop: int) -> None:
        if (row := _normalise(rows[start:stop], centre, units[start:stop])) >= 0:
            raise RowWithoutDirection(start + row, centre)

    map_ranges(normalise, len(rows), step_for(len(rows), rows.shape[1]))
    return units


@summing_kernel
def _normalise(rows: Points, centre: bool, units: Points) -> int:
    """Returns the first row that has no direction, or -1."""
    features = rows.shape[1]
    for row in range(len(rows)):
        values, mean = rows[row], 0.0
        if centre:
            varies = False
            for f in range(features):
                mean += values[f]
                varies |= values[f] != values[0]
            if not varies:
                return row
            mean /= features
        square = 0.0
        for f in range(features):
            square += (values[f] - mean) ** 2
        if square == 0:
            return row
        scale = 1 / np.sqrt(square)
        for f in range(features):
            units[row, f] = (values[f] - mean) * scale
    return -1
