"""Draws every picture that applies to a job."""

import threading
import warnings
from typing import Any

import matplotlib

from core.finished import Finished
from core.result import Result
from service.report import general, particular
from service.report.canvas import Picture, Subject
from service.report.style import INK, MUTED, RULE

_PICTURES = (
    general.scatter,
    general.silhouettes,
    general.profiles,
    general.sizes,
    general.selection,
    particular.dendrogram,
    particular.reachability,
    particular.decision_graph,
    particular.k_distance,
    particular.eigenvalues,
)
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a column's name is a dollar
    "svg.fonttype": "none",  # the browser sets the text, so any script that it has a font for will show
    "svg.hashsalt": "covey",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}
_DRAWING = threading.Lock()  # matplotlib's settings and font caches belong to the whole process

warnings.filterwarnings("ignore", "Glyph .* missing from font", UserWarning)


def draw_all(spec: dict[str, Any], result: Result, finished: Finished) -> list[Picture]:
    subject = Subject(spec, result, finished)
    with _DRAWING, matplotlib.rc_context(_STYLE):
        return [picture for draw in _PICTURES if (picture := draw(subject))]
