"""One split in two, with as wide a margin as can be found (Zhang, Tsang and Kwok, 2009)."""

from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, Mask
from core.similarity.features import principal_axes, sample_rows

FITTED_ROWS = 5000  # a larger cluster's boundary is fitted on a sample of this size
_STARTS = 12  # along principal axes, and as many again at random
_MAX_ROUNDS = 30


class Split(NamedTuple):
    side: Mask
    margin: float
    """The width of the band between the two sides' supporting planes."""
    cost: float
    """The support vector machine's objective, per row."""
    is_balanced: bool


def split(features: Array, c: float, balance: float, rng: np.random.Generator) -> Split | None:
    """None if the rows are all equal.

    Under the hinge loss a fit only confirms its labels, so the search uses the square loss, as the paper
    advises. The hinge loss then places the boundary.
    """
    sample = features[sample_rows(len(features), FITTED_ROWS, rng)].astype(np.float64)
    if (sample == sample[0]).all():
        sample[0] = features[(features != sample[0]).any(axis=1).argmax()]
        if (sample == sample[0]).all():
            return None
    origin = sample.mean(axis=0)
    squares, axes = principal_axes(sample - origin)
    points = (sample - origin) @ axes
    side = _search(points, squares, c, balance, rng)
    design, plane = np.column_stack([points, np.ones(len(points))]), np.zeros(len(squares) + 1)
    for _ in range(_MAX_ROUNDS):
        plane, cost = _fit_machine(design * np.where(side, 1.0, -1.0)[:, None], c, plane)
        previous, side = side, _by_sign(design @ plane, balance)
        if (side == previous).all():
            break
    if len(sample) < len(features):
        normal = axes @ plane[:-1]
        side = _by_sign(np.einsum("ij,j->i", features, normal) + (plane[-1] - origin @ normal), balance)
    if side.all() or not side.any():
        return None
    is_balanced = _imbalance(len(side), balance)[np.count_nonzero(side) - 1] == 0
    return Split(side, float(2 / np.linalg.norm(plane[:-1])), cost / len(sample), bool(is_balanced))


def _search(points: Floats, squares: Floats, c: float, balance: float, rng: np.random.Generator) -> Mask:
    """From many starts at once, alternate a ridge fit and the best cut of its scores."""
    n_rows, rank = points.shape
    stiffness = squares + 0.5 / c
    planes = np.vstack([np.eye(min(_STARTS, rank), rank), rng.normal(size=(_STARTS, rank)) / stiffness**0.5])
    counts = np.arange(1, n_rows)
    label_squares = 4 * counts * (n_rows - counts) / n_rows
    losses, best = np.full(len(planes), np.inf), (np.inf, np.zeros(n_rows, bool))
    for _ in range(_MAX_ROUNDS):
        scores = planes @ points.T
        ordered = np.sort(scores, axis=1)
        # The objective of each cut, with the plane's length and offset at their best for it.
        explained = 4 * ordered.cumsum(axis=1)[:, :-1] ** 2 / (planes**2 @ stiffness)[:, None]
        by_cut = label_squares - explained + n_rows * _cut_penalties(ordered, balance)
        each, cuts = np.arange(len(planes)), by_cut.argmin(axis=1)
        sides, new_losses = scores > ordered[each, cuts, None], by_cut[each, cuts]
        if new_losses.min() < best[0]:
            best = new_losses.min(), sides[new_losses.argmin()]
        improving = new_losses < losses - 1e-5 * np.abs(new_losses)
        if not improving.any():
            break
        planes, losses = sides[improving] @ points / stiffness, new_losses[improving]
    return best[1]


def _imbalance(n_rows: int, balance: float) -> Floats:
    """By how many rows a side of 1, 2... n - 1 rows breaks the balance."""
    difference = np.abs(2 * np.arange(1, n_rows) - n_rows)
    return np.asarray(np.maximum(difference - max(int(balance * n_rows + 1e-9), n_rows % 2), 0), np.float64)


def _cut_penalties(ordered: Floats, balance: float) -> Floats:
    """For the cut after each sorted score. Equal rows stay together, even at the cost of the balance."""
    tied = np.diff(ordered) <= 1e-12 * (ordered[..., -1:] - ordered[..., :1])
    return np.where(tied, np.inf, _imbalance(ordered.shape[-1], balance))


def _by_sign(scores: Floats, balance: float) -> Mask:
    """Cut at 0, or as near to it as the balance allows."""
    ordered = np.sort(scores)
    from_zero = np.abs(np.arange(1, len(scores)) - np.count_nonzero(scores <= 0))
    return np.asarray(scores > ordered[(from_zero + len(scores) * _cut_penalties(ordered, balance)).argmin()])


def _fit_machine(signed: Floats, c: float, plane: Floats) -> tuple[Floats, float]:
    """Minimise |w|^2 / 2 + c (summed squared hinge loss) by Newton's method. Rows carry their sign."""
    ridge = np.append(np.ones(len(plane) - 1), 1e-9)

    def cost_of(plane: Floats) -> float:
        slack = np.maximum(1 - signed @ plane, 0)
        return float(ridge @ plane**2 / 2 + c * slack @ slack)

    cost = cost_of(plane)
    for _ in range(100):
        inside = signed[signed @ plane < 1]
        step = np.linalg.solve(np.diag(ridge / (2 * c)) + inside.T @ inside, inside.sum(axis=0)) - plane
        while (lowered := cost_of(plane + step)) > cost:
            step /= 2
        plane, cost, gain = plane + step, lowered, cost - lowered
        if gain <= 1e-9 * cost:
            break
    return plane, cost
