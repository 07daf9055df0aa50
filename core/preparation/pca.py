"""Principal components."""

import numpy as np
from scipy.linalg import eigh

from core.arrays import Floats, Points
from core.preparation.statistics import Spread
from core.threads import map_ranges

_BLOCK_CELLS = 1 << 20


def principal_axes(rows: Points, weights: Floats | None, count: int) -> tuple[Floats, Floats, Floats]:
    """The mean, the axes (features by `count`), and the share of the variance along each."""
    spread, (n_rows, width) = Spread.of(rows, weights), rows.shape
    # In units of the widest column, so that float32 products stay in range.
    mean, unit = spread.mean.astype(rows.dtype), spread.deviation.max() or 1.0
    roots = np.sqrt(np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()) / unit

    def centred(start: int, stop: int) -> Points:
        block: Points = rows[start:stop] - mean
        block *= roots[start:stop, None].astype(rows.dtype)
        return block

    def scatter(start: int, stop: int) -> Floats:
        total, step = np.zeros((width, width)), max(_BLOCK_CELLS // width, 1024)
        for first in range(start, stop, step):
            block = centred(first, min(first + step, stop))
            total += block.T @ block
        return total

    if n_rows < width:
        _, lengths, directions = np.linalg.svd(centred(0, n_rows).astype(np.float64), full_matrices=False)
        variances, axes = lengths[:count] ** 2, directions[:count].T
    else:
        covariance = np.sum(map_ranges(scatter, n_rows, max(-(-n_rows // 8), 4 * width, 4096)), axis=0)
        variances, axes = eigh(covariance, subset_by_index=(width - count, width - 1))
        variances, axes = variances[::-1], axes[:, ::-1]
    # An axis has no sign of its own: its largest loading is made positive.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    shares = np.maximum(variances, 0) / (np.square(spread.deviation / unit).sum() or 1.0)
    return spread.mean, np.ascontiguousarray(axes), shares


def project(rows: Points, mean: Floats, axes: Floats) -> Points:
    origin, directions = mean.astype(rows.dtype), axes.astype(rows.dtype, copy=False)
    scores = np.empty((len(rows), axes.shape[1]), rows.dtype)

    def fill(start: int, stop: int) -> None:
        np.matmul(rows[start:stop] - origin, directions, out=scores[start:stop])

    map_ranges(fill, len(rows), max(_BLOCK_CELLS // 4 // rows.shape[1], 256))
    return scores
