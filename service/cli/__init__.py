"""The `covey` command. Each part imports only what it runs, which keeps starts quick and workers small."""

import argparse
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic import ByteSize, ValidationError

from service.logs import start_logging
from service.settings import Settings, is_loopback
from workers.machine import memory_limit

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Run everything on this machine: Redis, the gateway and the workers."""
    from service.cli.serve import run_everything

    _require_safe_address(settings)
    run_everything(settings)


def gateway(settings: Settings) -> None:
    """Run the HTTP gateway against COVEY_REDIS_URL."""
    _require_safe_address(settings)
    url = _redis_url(settings)
    from service.app import run_gateway

    settings.max_stored_bytes = settings.max_stored_bytes or ByteSize(memory_limit() // 3)
    run_gateway(settings, url)


def worker(settings: Settings) -> None:
    """Run workers against COVEY_REDIS_URL."""
    url = _redis_url(settings)
    from core.threads import thread_count, using_threads
    from store.database import Database, QueueName
    from workers.supervisor import Supervisor

    if settings.warm_up:
        compile_kernels(settings)
    database = Database(url)
    while not database.check():
        log.warning("waiting for Redis")
        time.sleep(0.5)
    memory = settings.worker_memory_bytes or int(0.8 * memory_limit() / max(settings.workers, 1))
    counts: dict[QueueName, int] = {"quick": settings.quick_workers, "main": settings.workers}
    with using_threads(settings.threads or thread_count()):
        Supervisor(database, [queue for queue, count in counts.items() for _ in range(count)], memory).run()


def compile_kernels(settings: Settings) -> None:
    """Compile the kernels now, rather than at the first start."""
    from workers.warm import warm

    warm()


_OPTIONS = {
    "--host": "the address to listen on (default 127.0.0.1)",
    "--port": "the port to listen on (default 8000)",
    "--workers": "how many long jobs run at once (default 1)",
    "--quick-workers": "how many small jobs run at once (default 1)",
    "--data-dir": "where the private Redis keeps its files",
}
_COMMANDS: dict[str, tuple[Callable[[Settings], None], list[str]]] = {
    "serve": (serve, list(_OPTIONS)),
    "gateway": (gateway, ["--host", "--port"]),
    "worker": (worker, ["--workers", "--quick-workers"]),
    "compile": (compile_kernels, []),
}


def main() -> None:
    parser = argparse.ArgumentParser("covey", epilog="Every setting is also a COVEY_* variable.")
    commands = parser.add_subparsers(required=True, dest="command")
    for name, (command, options) in _COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        for option in options:
            subparser.add_argument(option, help=_OPTIONS[option], default=argparse.SUPPRESS)
    given = vars(parser.parse_args())
    command = _COMMANDS[given.pop("command")][0]
    try:
        settings = Settings(**given)
    except ValidationError as error:
        faults = [f"COVEY_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()]
        raise SystemExit("\n".join(faults)) from None
    start_logging(settings)
    with suppress(KeyboardInterrupt):
        command(settings)


def _redis_url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise SystemExit("Set COVEY_REDIS_URL, such as redis://localhost:6379, or use `covey serve`.")
    return settings.redis_url.get_secret_value()


def _require_safe_address(settings: Settings) -> None:
    if not (is_loopback(settings.host) or settings.api_keys or settings.allow_keyless):
        raise SystemExit(
            f"On {settings.host}, anyone on the network could read and delete jobs. "
            "Set COVEY_API_KEYS=name:key, or COVEY_ALLOW_KEYLESS=true if something else keeps strangers out."
        )
