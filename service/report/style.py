"""How the page and its pictures write numbers and colour clusters."""

import math
from typing import Any

MOST_LISTED = 50  # clusters or columns, in a table or a bar chart
MOST_FEATURES = 12
INK, MUTED, RULE, NOISE = "#1f2933", "#66727f", "#dfe3e8", "#b4bcc5"
_PALETTE = (
    *("#2f6fb7", "#e8862a", "#2f9e73", "#d1495b", "#8661c1", "#8c6239"),
    *("#e077b4", "#1fb1c4", "#a8b030", "#1d3f72", "#f2c14e", "#7a1f4d"),
)
ACCENT, HIGHLIGHT = _PALETTE[0], _PALETTE[3]


def colour_of(cluster: int) -> str:
    return NOISE if cluster < 0 else _PALETTE[cluster % len(_PALETTE)]


def figure_text(value: Any) -> str:
    """Four significant digits, but never an exponent for everyday sizes."""
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if math.isfinite(value) and 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def describe(algorithm: dict[str, Any]) -> str:
    """A spec in brief, such as `dbscan (eps 0.5, min_samples 5)`. Lists are left out."""
    settings = [
        f"{name} {figure_text(value)}"
        for name, value in algorithm.items()
        if name != "name" and isinstance(value, str | int | float) and not isinstance(value, bool)
    ]
    return str(algorithm["name"]) + (f" ({', '.join(settings)})" if settings else "")
