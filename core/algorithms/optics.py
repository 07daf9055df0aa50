"""OPTICS: order the rows so that clusters of every density show as valleys in one plot."""

from typing import Literal

import numpy as np
from pydantic import Field

from core.algorithms.base import IDENTITY, About, Algorithm, Count, Fit, Frame, Length, Shape
from core.arrays import Floats, Labels
from core.density.common import (
    default_cluster_size,
    index_memory,
    require_rows,
    scan_seconds,
    search_seconds,
    warn_if_all_noise,
)
from core.density.steep import valleys
from core.distances.space import Space
from core.distances.tiles import expanded
from core.labels import NOISE, canonical
from core.neighbours.index import Index
from core.neighbours.nearest import core_distances
from core.neighbours.prim import Tour, tour
from core.neighbours.radius import radius_including
from core.run import Run


class Optics(Algorithm):
    """A reachability plot, and the clusters that are its valleys."""

    about = About(
        use_when="You want to see the density structure, nested clusters included, before cutting it.",
        cost="About n^1.5 time with few features, n^2 with many; less with max_eps. Memory linear in n.",
        paper="Ankerst, Breunig, Kriegel and Sander, OPTICS: ordering points to identify the clustering "
        "structure, SIGMOD 1999",
        lengths=("eps", "max_eps"),
        examples=({}, {"eps": 0.4, "max_eps": 2.0}),
    )

    name: Literal["optics"] = "optics"
    min_samples: Count = 5
    """A row's core distance is the radius that holds so many rows, itself counted."""
    max_eps: Length | None = None
    """Rows farther apart are never neighbours. Omitted: no limit."""
    xi: float | None = Field(None, gt=0, lt=1)
    """The least relative step in the plot that is the wall of a valley. Omitted: 0.05."""
    min_cluster_size: Count | None = Field(None, ge=2)
    """The fewest rows in a valley. Omitted: 1.5 times the square root of the row count."""
    eps: Length | None = None
    """Cut the plot at this height, as DBSCAN would, instead of looking for valleys."""

    def check(self, shape: Shape) -> None:
        super().check(shape)
        require_rows(shape.n_rows, self.min_samples, "min_samples")
        if self.eps is not None:
            self.refuse_unused(dict.fromkeys(("xi", "min_cluster_size"), "eps cuts the plot at one height"))
            if self.max_eps is not None and self.eps > self.max_eps:
                self.refuse("eps is above max_eps, where the plot ends. Lower it, or raise max_eps.", "eps")

    def memory(self, shape: Shape) -> float:
        return index_memory(shape, 250 + 2 * shape.n_features)

    def seconds(self, shape: Shape) -> float:
        return 3 * search_seconds(shape, self.min_samples) + scan_seconds(shape, 60 * shape.n_rows**0.5)

    def fit(self, space: Space, run: Run, frame: Frame = IDENTITY) -> Fit:
        index = Index(space)
        radius = radius_including(index, self.max_eps or np.inf)
        reduced = core_distances(index, self.min_samples, run.part(0, 0.2))[0]
        reduced[reduced >= radius] = np.inf
        visits = tour(index, reduced, run.part(0.2, 1), radius)
        cores = index.by_row(expanded(space.measure, reduced))
        if self.eps is None:
            xi, size = (
                self.xi or 0.05,
                self.min_cluster_size or max(default_cluster_size(space, 1.5), self.min_samples),
            )
            algorithm, is_core = self.having(xi=xi, min_cluster_size=size), None
            labels = valleys(visits, xi, self.min_samples, size)
            # A member beyond max_eps of being core claims only its own copies.
            model = {"reach": np.where(cores < np.inf, cores, 0.0), "claims": labels >= 0}
            warn_if_all_noise(labels, run, "Lower xi, min_cluster_size or min_samples, or raise max_eps.")
        else:
            algorithm, is_core = self, cores <= self.eps
            labels, model = _cut(visits, cores, self.eps), {"reach": np.array([self.eps]), "claims": is_core}
            warn_if_all_noise(labels, run, "Raise eps (see the reachability artifact), or lower min_samples.")
        plot = {
            "order": frame.to_input_rows(visits.order),
            "reachability": frame.by_input_row(visits.reachability),
            "core_distance": frame.by_input_row(cores),
        }
        return Fit(
            algorithm,
            canonical(labels)[0],
            artifacts={"reachability": plot},
            is_core=is_core,
            rule="core",
            model=model,
        )


def _cut(visits: Tour, cores: Floats, eps: float) -> Labels:
    """A row out of reach starts the next cluster if it is core, and is noise if not."""
    is_far, is_core = visits.reachability[visits.order] > eps, cores[visits.order] <= eps
    labels = np.empty(len(cores), np.int32)
    labels[visits.order] = np.where(is_far & ~is_core, NOISE, np.cumsum(is_far & is_core) - 1)
    return labels
