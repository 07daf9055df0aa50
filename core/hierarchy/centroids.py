"""The linkages that need only each cluster's centroid, and so only memory linear in the rows."""

import numpy as np

from core.arrays import Floats
from core.distances.space import Space
from core.hierarchy.closest import merge_closest
from core.hierarchy.linkage import linkage_in_order
from core.hierarchy.rounds import ward_in_rounds
from core.run import Run


def boxes_prune(n_rows: int, n_features: int) -> bool:
    """Whether Ward is quicker on the index than by matrix products."""
    return n_features <= 3 or n_rows >= 16 << min(n_features, 60)


def centroid_linkage(space: Space, ward: bool, run: Run) -> Floats:
    """Ward's linkage, or else centroid linkage, of Euclidean search coordinates."""
    # About a typical row, so that an offset costs no digits; scaled by a power of 2, which costs none.
    centroids = space.points - np.median(space.points[:: len(space) // 1000 + 1], axis=0)
    unit = 2.0 ** np.frexp(max(centroids.max(), -centroids.min()))[1]
    centroids /= unit
    weight_unit = space.row_weights.mean() if ward else 1.0
    weights = space.row_weights / weight_unit
    if ward and not boxes_prune(*centroids.shape):
        merges = ward_in_rounds(centroids, weights, run).by_height()
    else:
        merges = merge_closest(centroids, weights, ward, run)
    # Only rounding can make Ward's costs fall.
    costs = np.maximum.accumulate(merges.heights) if ward else merges.heights
    return linkage_in_order(merges._replace(heights=unit * np.sqrt(2 * weight_unit * costs)))
