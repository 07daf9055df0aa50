"""The pictures of any clustering. Each gives None where it does not apply."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from core.algorithms.base import Selection
from core.arrays import Array, Floats
from core.result import Cluster, Trait
from service.report.canvas import FULL_WIDTH, MOST_POINTS, Picture, Subject, colours, label, new_axes, thinned
from service.report.style import (
    ACCENT,
    HIGHLIGHT,
    MOST_LISTED,
    MUTED,
    NOISE,
    colour_of,
    describe,
    figure_text,
)

_MOST_NUMBERED = 12  # as many as there are colours
_MOST_PROFILED = 9
_TRAITS_DRAWN = 4
_TELLING_PARAMETERS = ("name", "linkage", "gini", "covariance", "eps", "min_cluster_size", "n_neighbors")


def scatter(subject: Subject) -> Picture | None:
    if (sample := subject.finished.scatter(MOST_POINTS)) is None:
        return None
    rows, points, names = sample
    if subject.finished.model.preparation.geometry.name == "haversine":
        points, names = points[:, ::-1], names[::-1]  # as on a map
    labels = subject.labels[rows]
    plane, axis_names, caption = _flattened(np.asarray(points, np.float64), names)
    axes = new_axes(*axis_names)
    order = np.argsort(labels >= 0, kind="stable")  # noise goes underneath
    size = float(np.clip(7000 / len(rows), 4, 30))
    axes.scatter(
        plane[order, 0],
        plane[order, 1],
        s=size,
        c=colours(labels[order]),
        alpha=0.8,
        linewidths=0,
        rasterized=True,
    )
    if points.shape[1] == 1:
        axes.set_yticks([])
    _legend(axes, _largest(subject, _MOST_NUMBERED))
    if len(rows) < subject.result.n_rows - subject.result.n_dropped:
        caption += f" A sample of {len(rows):,} rows."
    return Picture.of(axes, "The clusters", caption + " Noise is grey." * bool((labels < 0).any()))


def _flattened(points: Floats, names: list[str]) -> tuple[Floats, tuple[str, str], str]:
    if points.shape[1] == 1:
        spread = np.random.default_rng(0).random(len(points))
        return np.column_stack([points, spread]), (label(names[0]), ""), "Rows are spread upwards at random."
    if points.shape[1] == 2:
        return points, (label(names[0]), label(names[1])), "Each point is a row."
    centered = np.nan_to_num(points - np.nanmean(points, axis=0))
    size = np.abs(centered).max() or 1
    centered /= size  # squares of very large numbers would overflow
    plane = centered @ _main_directions(centered)
    shares = (plane**2).sum(axis=0) / ((centered**2).sum() or 1)
    first, second = (f"Principal component {at + 1} ({share:.0%})" for at, share in enumerate(shares))
    caption = (
        f"{points.shape[1]:,} dimensions flattened to two by PCA: "
        "clusters may overlap here and still be apart."
    )
    return plane * size, (first, second), caption


def _main_directions(centered: Floats) -> Floats:
    """Subspace iteration: a full decomposition of a wide sample would take seconds."""
    basis = np.random.default_rng(0).normal(size=(centered.shape[1], min(centered.shape[1], 12)))
    for _ in range(6):
        basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
    projected = centered @ basis
    return np.asarray(basis @ np.linalg.eigh(projected.T @ projected).eigenvectors[:, [-1, -2]])


def _legend(axes: Axes, clusters: list[Cluster]) -> None:
    dots = [Line2D([], [], color=colour_of(each.id), marker="o", linestyle="") for each in clusters]
    names = [str(each.id) for each in clusters]
    axes.legend(dots, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handletextpad=0)


def _largest(subject: Subject, most: int) -> list[Cluster]:
    return sorted(subject.result.clusters, key=lambda cluster: -cluster.size)[:most]


def _of_how_many(shown: int, subject: Subject) -> str:
    total = subject.result.n_clusters
    return f" The {shown} largest of {total:,} clusters." if shown < total else ""


def sizes(subject: Subject) -> Picture:
    clusters = _largest(subject, MOST_LISTED)
    bars = {str(cluster.id): (cluster.size, colour_of(cluster.id)) for cluster in clusters}
    if noise := subject.result.n_noise - subject.result.n_dropped:
        bars["noise"] = (noise, NOISE)
    counts = [count for count, _ in bars.values()]
    axes = new_axes("Cluster", "Rows")
    drawn = axes.bar(list(bars), counts, color=[colour for _, colour in bars.values()], width=0.7)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    if len(bars) <= 12:
        axes.bar_label(drawn, [f"{count:,}" for count in counts], padding=2, size=8)
    else:
        axes.set_xticks(thinned(len(bars), 12))
    return Picture.of(axes, "Sizes", "The rows in each cluster." + _of_how_many(len(clusters), subject))


def silhouettes(subject: Subject) -> Picture | None:
    values = subject.finished.silhouettes
    if values is None or not (known := np.isfinite(values)).any():
        return None
    values, labels = values[known], subject.labels[known]
    axes = new_axes("Silhouette", "Cluster")
    clusters, top, middles = _largest(subject, _MOST_NUMBERED), 0.0, {}
    groups = {cluster.id: np.sort(values[labels == cluster.id])[::-1] for cluster in clusters}
    gap = 0.015 * sum(map(len, groups.values()))
    for cluster, ordered in groups.items():
        if len(ordered):
            _blade(axes, ordered, top, colour_of(cluster))
            middles[top + len(ordered) / 2] = str(cluster) if len(ordered) > gap else ""
            top += len(ordered) + gap
    axes.set_yticks(list(middles), list(middles.values()))
    axes.set(ylim=(top, -gap), xlim=(min(-0.1, values.min() - 0.02), 1))
    caption = "Near 1, a row sits well inside its cluster; below 0, it is nearer to another."
    if (mean := subject.result.metrics.get("silhouette")) is not None:
        axes.axvline(mean, color=MUTED, linestyle="--", linewidth=1)
        caption += f" The dashed line is the mean, {mean:.2f}."
    return Picture.of(axes, "Silhouettes", caption + _of_how_many(len(clusters), subject))


def _blade(axes: Axes, ordered: Array, top: float, colour: str) -> None:
    shown = thinned(len(ordered), 300)
    heights, widths = np.append(shown, len(ordered)), np.append(ordered[shown], ordered[-1])
    axes.fill_betweenx(top + heights, widths, step="post", color=colour, linewidth=0)


def profiles(subject: Subject) -> Picture | None:
    clusters = [cluster for cluster in _largest(subject, _MOST_PROFILED) if cluster.traits]
    if not clusters:
        return None
    across = 2 if len(clusters) in (2, 4) else 3
    down = math.ceil(len(clusters) / across)
    depth = min(_TRAITS_DRAWN, max(len(cluster.traits) for cluster in clusters))
    reach = 1.05 * max(abs(trait.effect) for cluster in clusters for trait in cluster.traits) or 1
    figure = Figure((FULL_WIDTH, down * (0.65 + 0.42 * depth)), layout=ConstrainedLayoutEngine(wspace=0.08))
    for position, cluster in enumerate(clusters, 1):
        axes = figure.add_subplot(down, across, position, xlim=(-reach, reach), ylim=(depth - 0.5, -0.5))
        traits = cluster.traits[:depth]
        places = range(len(traits))
        axes.barh(places, [trait.effect for trait in traits], color=colour_of(cluster.id), height=0.55)
        axes.set_yticks(places, list(map(_trait_label, traits)), size=8)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.axvline(0, color=MUTED, linewidth=0.8)
        axes.set_title(f"Cluster {cluster.id}", size=9, weight="bold")
    caption = "How far each cluster lies from the overall value, in standard deviations."
    return Picture.of(axes, "Profiles", caption + _of_how_many(len(clusters), subject))


def _trait_label(trait: Trait) -> str:
    if trait.level is None:
        return f"{label(trait.feature, 28)}\n{figure_text(trait.value)} against {figure_text(trait.overall)}"
    return f"{label(f'{trait.feature}: {trait.level}', 28)}\n{trait.value:.0%} against {trait.overall:.0%}"


def selection(subject: Subject) -> Picture | None:
    chosen = subject.result.selection
    if chosen is None or all(candidate.score is None for candidate in chosen.candidates):
        return None
    specs = [candidate.algorithm for candidate in chosen.candidates]
    ks = [spec.get("k") for spec in specs]
    is_sweep = len({spec["name"] for spec in specs}) == 1 and all(isinstance(k, int) for k in ks)
    if is_sweep and len(set(ks)) == len(ks):
        return Picture.of(_curve(chosen, np.array(ks)), "Choosing k", chosen.reason)
    return Picture.of(_ranking(chosen), "Choosing the algorithm", chosen.reason)


def _curve(chosen: Selection, ks: Array) -> Axes:
    scores = np.array([candidate.score for candidate in chosen.candidates], np.float64)
    axes, order = new_axes("k", chosen.by), np.argsort(ks)
    axes.plot(ks[order], scores[order], color=ACCENT, marker="o", markersize=4)
    axes.axvline(ks[chosen.chosen], color=HIGHLIGHT, linestyle="--", linewidth=1)
    axes.plot(ks[chosen.chosen], scores[chosen.chosen], color=HIGHLIGHT, marker="o", markersize=8)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    return axes


def _ranking(chosen: Selection) -> Axes:
    """The winner, and the candidates whose scores come nearest to it."""
    scores = {at: each.score for at, each in enumerate(chosen.candidates) if each.score is not None}
    best = scores.get(chosen.chosen, max(scores.values()))
    shown = sorted(scores, key=lambda at: (at != chosen.chosen, abs(scores[at] - best)))[:10]
    axes, places = new_axes(chosen.by, ""), range(len(shown))
    tints = [HIGHLIGHT if at == chosen.chosen else ACCENT for at in shown]
    axes.scatter([scores[at] for at in shown], places, c=tints, s=45, zorder=2)
    names = [_candidate_label(chosen, at) for at in shown]
    axes.set_yticks(places, names, size=8)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.grid(axis="y", color=NOISE, linewidth=0.4)
    return axes


def _candidate_label(chosen: Selection, position: int) -> str:
    candidate = chosen.candidates[position]
    telling = {key: value for key, value in candidate.algorithm.items() if key in _TELLING_PARAMETERS}
    return f"{label(describe(telling), 40)}\n{figure_text(candidate.n_clusters)} clusters"
