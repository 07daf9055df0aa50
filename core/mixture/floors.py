"""The least variance that a component may have in each feature."""

import numpy as np

from core.arrays import Floats, Mask, Points

_SAMPLE_ROWS = 512
_SHARE = 1e-7


def default_floors(points: Points) -> tuple[Floats, Mask]:
    """The floors, and which features vary at all.

    A feature's scale is the range that its values would span at their closer spacings. Unlike its
    variance, that does not grow when tight groups lie far apart.
    """
    ordered = np.sort(points[:: -(-len(points) // _SAMPLE_ROWS)].T)
    gaps = np.diff(ordered, append=ordered[:, -1:])
    is_step = gaps > 1e-14 * np.abs(ordered)
    steps = is_step.sum(axis=1)
    gaps[~is_step] = np.inf
    scales = np.sort(gaps)[np.arange(len(gaps)), steps // 10] * (steps + 1)
    if not steps.all():
        scales[steps == 0] = np.ptp(points[:, steps == 0], axis=0)
    varies = scales > 0
    scales[~varies] = scales[varies].min() if varies.any() else 1.0
    return np.maximum(_SHARE * scales**2, 1e-290), varies
