"""`covey serve`: starts each part, restarts any that dies, and ends them all."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from service.cli.private_redis import MAX_SOCKET_PATH, lock_folder, redis_command
from service.settings import Settings
from workers.machine import die_with_parent

_STOP_SECONDS = 8

log = logging.getLogger(__name__)


@dataclass
class _Part:
    name: str
    command: list[str]
    environment: dict[str, str]
    inherits: tuple[int, ...] = ()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self.command,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            pass_fds=self.inherits,
            start_new_session=True,  # Ctrl-C reaches this process alone, which ends the parts in order
            preexec_fn=partial(die_with_parent, os.getpid(), signal.SIGKILL),
        )

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_SECONDS)
        self.process.kill()
        self.process.wait()


def run_everything(settings: Settings) -> None:
    _require_free_port(settings)
    for stop_signal in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if stop_signal != signal.SIGHUP or signal.getsignal(stop_signal) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop_signal, _stop)
    with ExitStack() as cleanup:
        parts = _parts(settings, cleanup)
        for part in parts:
            part.start()
            cleanup.callback(part.stop)
        _wait_until_ready(settings, parts)
        while True:
            time.sleep(0.5)
            _restart_dead(parts)


def _stop(*_: object) -> None:
    log.info("stopping")
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, signal.SIG_IGN)
    raise SystemExit(0)


def _parts(settings: Settings, cleanup: ExitStack) -> list[_Part]:
    covey = [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]  # as this was run
    environment: dict[str, str] = {}
    parts = [
        _Part("worker", [*covey, "worker", *_options(settings, "workers", "quick_workers")], environment),
        _Part("gateway", [*covey, "gateway", *_options(settings, "host", "port")], environment),
    ]
    if settings.redis_url:
        return parts
    folder = settings.data_dir.expanduser().resolve()
    lock = lock_folder(folder)
    redis_socket = folder / "redis.sock"
    if len(bytes(redis_socket)) > MAX_SOCKET_PATH:
        redis_socket = Path(cleanup.enter_context(TemporaryDirectory(prefix="covey-")), "redis.sock")
    uploads = folder / "covey-uploads"
    shutil.rmtree(uploads, ignore_errors=True)  # what a killed gateway left
    uploads.mkdir()
    environment |= {"COVEY_REDIS_URL": f"unix://{quote(str(redis_socket))}", "TMPDIR": str(uploads)}
    log.info(f"data folder: {folder}")
    return [_Part("redis", redis_command(folder, redis_socket), {}, (lock,)), *parts]


def _options(settings: Settings, *names: str) -> list[str]:
    return [f"--{name.replace('_', '-')}={getattr(settings, name)}" for name in names]


def _require_free_port(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise SystemExit(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from None


def _wait_until_ready(settings: Settings, parts: list[_Part]) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    while not _is_ready(host, settings.port):
        for part in parts:
            if (part.process.poll() or 0) > 0:  # it refused to start, and would again
                where = "redis.log in the data folder" if part.name == "redis" else "the lines above"
                raise SystemExit(f"The {part.name} could not start: see {where}.")
        _restart_dead(parts)
        time.sleep(0.2)
    log.info(f"Covey is ready at http://{f'[{host}]' if ':' in host else host}:{settings.port}")


def _is_ready(host: str, port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(host, port, timeout=2)) as connection:
        connection.request("GET", "/readyz", headers={"Host": "localhost"})
        return connection.getresponse().status == 200
    return False


def _restart_dead(parts: list[_Part]) -> None:
    for part in parts:
        if part.process.poll() is not None:
            log.warning(f"restarting the {part.name}", extra={"exit_code": part.process.returncode})
            part.start()
