"""The distances as a caller names them, and the families that algorithms support."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from core.schema import Options

PlainName = Literal[
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "correlation",
    "jaccard",
    "gower",
    "precomputed",
]
DistanceName = Literal[PlainName, "minkowski", "mahalanobis", "haversine"]

ALL_DISTANCES: tuple[DistanceName, ...] = get_args(DistanceName)
MINKOWSKI_FAMILY: tuple[DistanceName, ...] = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
)
# Euclidean in their search coordinates, so that means and variances are meaningful there.
FLAT_DISTANCES: tuple[DistanceName, ...] = ("euclidean", "sqeuclidean", "mahalanobis")
# Their search coordinates lie on a sphere.
SPHERICAL_DISTANCES: tuple[DistanceName, ...] = ("cosine", "correlation", "haversine")
WITHOUT_COORDINATES: tuple[DistanceName, ...] = ("gower", "precomputed")


class PlainDistance(Options):
    """A distance with no parameters."""

    name: PlainName


class Minkowski(Options):
    """The p-norm of the difference."""

    name: Literal["minkowski"]
    p: float = Field(2.0, ge=1)


class Mahalanobis(Options):
    """Euclidean distance after undoing a covariance."""

    name: Literal["mahalanobis"]
    covariance: list[list[float]] | None = None
    """Of the prepared features. Omitted: their sample covariance."""


class Haversine(Options):
    """Great-circle distance on the Earth: degrees in, metres out."""

    name: Literal["haversine"]
    latitude: str | None = None
    """The column of latitudes. A matrix has latitude first and longitude second."""
    longitude: str | None = None
    """The column of longitudes."""


Distance = Annotated[PlainDistance | Minkowski | Mahalanobis | Haversine, Field(discriminator="name")]
