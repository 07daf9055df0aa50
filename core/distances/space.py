"""Points with a distance: what algorithms and indices work on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.arrays import Array, Floats, Points, kernel_ready
from core.distances.names import SPHERICAL_DISTANCES, WITHOUT_COORDINATES, DistanceName
from core.distances.tiles import EUCLIDEAN, Measure, to_tiles
from core.errors import CoveyError


def row_keys(rows: Array) -> Array:
    """One sortable value for each row, the same for equal rows. Adding 0.0 turns -0.0 into 0.0."""
    return np.asarray((rows + 0.0).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0])


@dataclass(frozen=True, eq=False)
class Space:
    """`Space(points)` is Euclidean; `Geometry.space` makes the others. Nothing may write to its arrays."""

    points: Points
    """In search coordinates: whitened for Mahalanobis, on a sphere for cosine and its kin."""
    distance: DistanceName = "euclidean"
    measure: Measure = EUCLIDEAN
    weights: Floats | None = None
    """All positive. A weight of 2 acts as two copies of the row."""

    def __len__(self) -> int:
        return len(self.points)

    @property
    def n_features(self) -> int:
        return int(self.points.shape[1])

    @property
    def has_coordinates(self) -> bool:
        return self.distance not in WITHOUT_COORDINATES

    @property
    def is_spherical(self) -> bool:
        return self.distance in SPHERICAL_DISTANCES

    @cached_property
    def tiles(self) -> Array:
        return to_tiles(self.points)

    @cached_property
    def row_weights(self) -> Floats:
        """The weights, or ones: kernels then need a single signature."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, rows: Array) -> "Space":
        """The space of these row numbers."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, points=self.points.take(rows, axis=0), weights=weights)

    def with_points(self, points: Points) -> "Space":
        """Other unweighted points, such as centers, under the same distance and dtype."""
        return replace(self, points=kernel_ready(points, self.points.dtype), weights=None)

    def with_weights(self, weights: Floats | None) -> "Space":
        return replace(self, weights=weights)

    def as_float64(self) -> "Space":
        if self.points.dtype == np.float64:
            return self
        return replace(self, points=self.points.astype(np.float64))

    def distinct_rows(self, enough: int) -> int:
        """How many rows differ, counted no further than `enough`."""
        size = 4 * enough
        while True:
            head = self.points[:size]
            if self.distance == "precomputed":
                numbers = head[:, 0].astype(np.int64)
                head = self.measure.matrix[np.ix_(numbers, numbers)]
            elif self.distance in ("cosine", "correlation"):  # one direction can round in several ways
                head = head.round(np.finfo(head.dtype).precision - 2)
            found = len(np.unique(row_keys(head)))
            if found >= enough or size >= len(self):
                return min(found, enough)
            size *= 8

    def require_distinct(self, k: int) -> None:
        if (found := self.distinct_rows(k)) < k:
            raise CoveyError(
                "too_few_distinct_rows",
                f"k is {k}, but the number of distinct rows is {found}. Use a k of at most {found}.",
                "/algorithm/k",
            )
