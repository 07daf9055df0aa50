"""What every picture starts from and ends as."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from core.arrays import Array, Indices, Labels
from core.finished import Finished
from core.result import Result
from service.report.style import colour_of

MOST_POINTS = 5000
HALF_WIDTH, FULL_WIDTH = 5.6, 11.6  # inches


@dataclass
class Subject:
    """The job that is drawn."""

    spec: dict[str, Any]
    result: Result
    finished: Finished

    @cached_property
    def labels(self) -> Labels:
        return self.finished.labels

    def artifact(self, name: str) -> Any:
        return self.finished.artifact_value(name) if name in self.result.artifacts else None

    def parameter(self, name: str) -> Any:
        return self.spec["algorithm"].get(name)


class Picture(NamedTuple):
    title: str
    caption: str
    source: str  # an SVG file as a data address: inside <img>, nothing in it can run
    wide: bool

    @classmethod
    def of(cls, axes: Axes, title: str, caption: str) -> "Picture":
        figure, file = axes.get_figure(root=True), io.BytesIO()
        assert figure
        figure.savefig(file, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
        return cls(title, caption, source, figure.get_figwidth() > HALF_WIDTH)


def new_axes(x_label: str, y_label: str, width: float = HALF_WIDTH, height: float = 3.9) -> Axes:
    return Figure((width, height), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def label(text: str, most: int = 34) -> str:
    """A caller's text, short enough for an axis, and without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def colours(labels: Array) -> list[str]:
    return [colour_of(cluster) for cluster in labels.tolist()]


def thinned(count: int, most: int = MOST_POINTS) -> Indices:
    """Evenly spaced positions, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
