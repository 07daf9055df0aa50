"""The xi method: clusters are the valleys of a reachability plot, between steep falls and steep rises.

As in scikit-learn, it has Schubert and Gertz's predecessor correction, and keeps the innermost valleys.
"""

import numpy as np

from core.arrays import Floats, Indices, Labels
from core.jit import inlined, lean_kernel
from core.labels import NOISE
from core.neighbours.prim import Tour


def valleys(visits: Tour, xi: float, min_samples: int, min_cluster_size: int) -> Labels:
    """A label for each row."""
    size = len(visits.order)
    plot = np.append(visits.reachability[visits.order], np.inf)
    places = np.full(size + 1, -1)  # the spare one answers for a missing predecessor
    places[visits.order] = np.arange(size)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = plot[:-1] / plot[1:]
    # 2 and -2 for a steep rise and fall, 1 and -1 for gentle ones.
    slopes = (ratios < 1).astype(np.int64) + (ratios <= 1 - xi) - (ratios > 1) - (ratios >= 1 / (1 - xi))
    labels, falls = np.full(size, NOISE, np.int32), np.empty((size, 2), np.int64)
    sources = places[visits.predecessors[visits.order]]
    _label_valleys(
        plot, slopes, sources, 1 - xi, min_samples, min_cluster_size, falls, np.empty(size), labels
    )
    return labels.take(places[:-1])


@lean_kernel
def _label_valleys(
    plot: Floats,
    slopes: Indices,
    sources: Indices,
    share: float,
    min_samples: int,
    min_size: int,
    falls: Indices,
    highest_since: Floats,
    labels: Labels,
) -> None:
    """`falls` holds the first and last place of each steep fall that may yet open a valley."""
    open_falls, place, highest, count, last_labelled = 0, 0, 0.0, 0, -1
    while place < len(slopes):
        highest = max(highest, plot[place])
        if abs(slopes[place]) < 2:
            place += 1
            continue
        kept = 0
        for fall in range(open_falls):
            if (
                highest < np.inf
                and highest <= plot[falls[fall, 0]] * share
                and falls[fall, 1] > last_labelled
            ):
                falls[kept, 0], falls[kept, 1] = falls[fall, 0], falls[fall, 1]
                highest_since[kept] = max(highest_since[fall], highest)
                kept += 1
        open_falls, end = kept, _end_of_steep_area(slopes, place, min_samples)
        if slopes[place] < 0:
            falls[open_falls, 0], falls[open_falls, 1], highest_since[open_falls] = place, end, 0.0
            open_falls += 1
        else:
            for fall in range(open_falls - 1, -1, -1):
                if plot[end + 1] * share < highest_since[fall]:
                    continue
                first, last = _trim(plot, sources, share, falls[fall, 0], falls[fall, 1], place, end)
                if first > last_labelled and last >= place and last - first + 1 >= min_size:
                    for member in range(first, last + 1):
                        labels[member] = count
                    count, last_labelled = count + 1, last
                    break
        place, highest = end + 1, 0.0


@inlined
def _end_of_steep_area(slopes: Indices, start: int, min_samples: int) -> int:
    """It never turns back, and pauses for at most `min_samples` places at a time."""
    end = start
    for place in range(start + 1, len(slopes)):
        if slopes[place] == slopes[start]:
            end = place
        elif slopes[place] * slopes[start] < 0 or place - end > min_samples:
            break
    return end


@inlined
def _trim(
    plot: Floats, sources: Indices, share: float, first: int, fall_end: int, rise_start: int, last: int
) -> tuple[int, int]:
    """Cut the higher wall down to the lower, then drop last rows that were reached from outside."""
    left, right = plot[first], plot[last + 1]
    if left * share >= right:
        while first < fall_end and plot[first + 1] > right:
            first += 1
    elif right * share >= left:
        while last > rise_start and plot[last - 1] > left:
            last -= 1
    while last >= rise_start and plot[first] <= plot[last] and sources[last] < first:
        last -= 1
    return first, last
