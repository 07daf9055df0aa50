"""Each algorithm's own picture, drawn from its artifacts and details."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from core.arrays import Floats
from service.report.canvas import MOST_POINTS, Picture, Subject, colours, new_axes, thinned
from service.report.style import ACCENT, HIGHLIGHT, INK, MUTED, colour_of, figure_text

_MOST_MERGES = 60
_MOST_BARS = 1200


def dendrogram(subject: Subject) -> Picture | None:
    """Only the last merges are drawn, by a loop: a tree may be as deep as it has rows."""
    if (tree := subject.artifact("linkage")) is None or not len(tree):
        return None
    linkage = np.asarray(tree, np.float64)
    n_leaves, merges = len(linkage) + 1, range(max(0, len(linkage) - _MOST_MERGES), len(linkage))
    rows = subject.finished.point_rows()
    labels = subject.labels if rows is None else subject.labels[rows]
    axes = new_axes("", "Height")
    # Each node's place, height and cluster.
    nodes = {
        tip: (float(place), 0.0, int(labels[_a_leaf_under(tip, linkage)]))
        for place, tip in enumerate(_tips(linkage, n_leaves + merges.start))
    }
    for merge in merges:
        (left, left_height, cluster), (right, right_height, other) = (
            nodes[int(n)] for n in linkage[merge, :2]
        )
        height, alike = linkage[merge, 2], cluster == other and cluster >= -1
        bracket = [left, left, right, right], [left_height, height, height, right_height]
        axes.plot(*bracket, color=colour_of(cluster) if alike else MUTED, linewidth=1.2)
        nodes[n_leaves + merge] = ((left + right) / 2, height, cluster if alike else -2)
    axes.set_xticks([])
    axes.set_ylim(bottom=0)
    caption = f"The last {len(merges)} of {len(linkage):,} merges." if merges.start else "Every merge."
    cut, k = subject.parameter("height"), subject.parameter("k")
    if cut is None and isinstance(k, int) and 1 < k <= len(merges):
        cut = linkage[[-k, 1 - k], 2].mean()
    return Picture.of(axes, "Dendrogram", caption + _threshold(axes, cut, "the cut"))


def _tips(linkage: Floats, first_drawn: int) -> list[int]:
    """The nodes at which the drawing stops, from left to right."""
    tips, waiting = [], [2 * len(linkage)]
    while waiting:
        if (node := waiting.pop()) < first_drawn:
            tips.append(node)
        else:
            waiting += map(int, linkage[node - len(linkage) - 1, 1::-1])
    return tips


def _a_leaf_under(node: int, linkage: Floats) -> int:
    """By way of the smaller branch each time, which at least halves the rows."""
    n_leaves = len(linkage) + 1
    while node >= n_leaves:
        branches = map(int, linkage[node - n_leaves, :2])
        node = min(branches, key=lambda branch: linkage[branch - n_leaves, 3] if branch >= n_leaves else 1)
    return node


def _threshold(axes: Axes, height: float | None, meaning: str) -> str:
    if height is None:
        return ""
    axes.axhline(height, color=INK, linestyle="--", linewidth=1)
    return f" The dashed line is {meaning}, at {figure_text(height)}."


def reachability(subject: Subject) -> Picture | None:
    if (ordering := subject.artifact("reachability")) is None:
        return None
    order = np.asarray(ordering["order"])
    heights = np.asarray(ordering["reachability"], np.float64)[order]
    finite = np.isfinite(heights)
    heights = np.where(finite, heights, 1.1 * heights[finite].max(initial=0) or 1)
    # A bar stands for the highest of its rows, so that no wall between two valleys goes missing.
    starts = thinned(len(order), _MOST_BARS)
    axes = new_axes("Rows, in the order visited", "Reachability")
    tints, width = colours(subject.labels[order[starts]]), max(0.4, 330 / len(starts))
    axes.vlines(
        starts, 0, np.maximum.reduceat(heights, starts), colors=tints, linewidth=width, rasterized=True
    )
    axes.set(ylim=(0, None), xlim=(-0.5, len(order) - 0.5))
    caption = "Each valley is a cluster. The tallest bars are rows that no other could reach."
    return Picture.of(axes, "Reachability", caption + _threshold(axes, subject.parameter("eps"), "eps"))


def decision_graph(subject: Subject) -> Picture | None:
    if (graph := subject.artifact("decision_graph")) is None:
        return None
    density, gap = (np.asarray(graph[name], np.float64) for name in ("rho", "delta"))
    peaks = np.asarray(subject.result.details.model_dump()["peaks"], np.int64)
    farthest = np.argsort(np.nan_to_num(-gap))[: MOST_POINTS // 10]
    rows = np.union1d(thinned(len(gap)), farthest)
    axes = new_axes("Density (rho)", "Distance to a denser row (delta)")
    axes.scatter(
        density[rows], gap[rows], s=8, c=colours(subject.labels[rows]), linewidths=0, rasterized=True
    )
    axes.scatter(density[peaks], gap[peaks], s=70, c=colours(subject.labels[peaks]), edgecolors=INK)
    return Picture.of(
        axes, "Decision graph", "The peaks, ringed, are both dense and far from any denser row."
    )


def k_distance(subject: Subject) -> Picture | None:
    if (distances := subject.artifact("k_distance")) is None:
        return None
    ordered = np.sort(np.asarray(distances, np.float64))
    shown = thinned(len(ordered), 1000)
    axes = new_axes("Share of the rows (%)", "Distance to the k-th nearest row")
    axes.plot(100 * (shown + 1) / len(ordered), ordered[shown], color=ACCENT)
    caption = "Rows past the knee lie in thin places." + _threshold(axes, subject.parameter("eps"), "eps")
    return Picture.of(axes, "k-distance", caption)


def eigenvalues(subject: Subject) -> Picture | None:
    if not (values := subject.result.details.model_dump().get("eigenvalues")):
        return None
    ranks, k = np.arange(1, len(values) + 1), subject.result.n_clusters
    axes = new_axes("Rank", "Eigenvalue")
    axes.scatter(ranks, values, c=[HIGHLIGHT if rank <= k else ACCENT for rank in ranks], s=30)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    caption = f"The graph's smallest eigenvalues. A jump after the first {k} speaks for {k} clusters."
    return Picture.of(axes, "Eigenvalues", caption)
