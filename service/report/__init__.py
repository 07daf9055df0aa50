"""A finished job as one HTML page that needs no network and runs no script."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from core.finished import Finished
from core.result import Result
from service.report.style import MOST_FEATURES, MOST_LISTED, colour_of, describe, figure_text

REPORT_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
}

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"figure": figure_text, "colour": colour_of, "describe": describe}


def render_report(job_id: str, spec: dict[str, Any], result: Result, finished: Finished) -> str:
    """`spec` is the job's as it ran. Blocks: call it in a thread."""
    from service.report.drawing import draw_all  # matplotlib would double the gateway's starting time

    return _TEMPLATES.get_template("page.html").render(
        job_id=job_id,
        spec=spec,
        result=result,
        pictures=draw_all(spec, result, finished),
        most_listed=MOST_LISTED,
        most_features=MOST_FEATURES,
    )
