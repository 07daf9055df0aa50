"""What the density methods share: size thresholds, their costs, and the warning when nothing is found."""

from core.algorithms.base import Shape
from core.arrays import Labels
from core.distances.space import Space
from core.errors import CoveyError
from core.neighbours.nearest import WEIGHT_ROUNDING
from core.run import Run

_COST_BY_DISTANCE = {"minkowski": 40, "gower": 5, "jaccard": 5, "precomputed": 20}


def total_weight(space: Space) -> float:
    return len(space) if space.weights is None else float(space.weights.sum()) / WEIGHT_ROUNDING


def require_rows(total: float, needed: int, parameter: str) -> None:
    if total < needed:
        detail = f"{parameter} is {needed}, but the rows count for only {total:g}. Lower it, or add rows."
        raise CoveyError("too_few_rows", detail, f"/algorithm/{parameter}")


def default_cluster_size(space: Space, share_of_root: float) -> int:
    """A fixed size would break a large input into the chance clumps that any sample has."""
    total = total_weight(space)
    return int(max(min(5, total // 3), share_of_root * total**0.5, 2))


def warn_if_all_noise(labels: Labels, run: Run, cure: str) -> None:
    if labels.max() < 0:
        run.warn("all_noise", f"Every row is noise. {cure}")


def scan_seconds(shape: Shape, rows_each: float) -> float:
    """Of measuring every row against so many others."""
    per_pair = (2e-10 + 3e-11 * shape.n_features) * _COST_BY_DISTANCE.get(shape.distance, 1)
    return shape.n_rows * min(rows_each, shape.n_rows) * per_pair


def search_seconds(shape: Shape, neighbours: int) -> float:
    """Of finding each row's nearest. With each further feature, boxes rule out less."""
    features = 30 if shape.distance in ("precomputed", "jaccard") else min(shape.n_features, 30)
    return shape.n_rows * (1e-7 + 3e-8 * neighbours) + scan_seconds(shape, (30 + neighbours) * 1.8**features)


def index_memory(shape: Shape, bytes_per_row: int) -> float:
    """The index holds the points again, in float64, and its boxes."""
    return shape.n_rows * (11.0 * shape.n_features + bytes_per_row) + 5e7
