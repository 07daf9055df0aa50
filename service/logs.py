"""One line per event: text on a terminal, JSON anywhere else."""

import json
import logging
import sys
from datetime import UTC, datetime

from service.settings import Settings

_FACTS = ("job_id", "dataset_id", "owner", "queue", "seconds", "exit_code")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        facts = {name: getattr(record, name) for name in _FACTS if hasattr(record, name)}
        if record.exc_info:
            facts["traceback"] = self.formatException(record.exc_info)
        level, message = record.levelname.lower(), record.getMessage()
        if self._as_json:
            return json.dumps(
                {"time": time, "level": level, "pid": record.process, "message": message} | facts
            )
        return " ".join(
            [time[11:19], f"{level:7}", message, *(f"{name}={fact}" for name, fact in facts.items())]
        )


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    as_json = settings.log_format == "json" if settings.log_format else not sys.stderr.isatty()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("rq.worker").setLevel(logging.WARNING)
    for package in ("service", "store", "workers"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
