"""A running Covey, as the benchmarks use it."""

import io
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import orjson
import psutil

from tests.servers import free_port


def as_npy(data: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, data)
    return file.getvalue()


def best_time(action: Callable[[], Any], budget: float = 1.5, most: int = 25) -> tuple[float, Any]:
    """The least time of as many calls as begin within the budget, and the last one's value."""
    times: list[float] = []
    while sum(times) < budget and len(times) < most:
        start = time.perf_counter()
        value = action()
        times.append(time.perf_counter() - start)
    return min(times), value


def wait_until_served(http: httpx.Client, path: str, process: subprocess.Popen) -> None:
    while process.poll() is None:
        with suppress(httpx.TransportError):
            if http.get(path).is_success:
                return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args} ended before it was ready")


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


class Covey:
    def __init__(self, http: httpx.Client, process: subprocess.Popen, data_folder: Path | None) -> None:
        self.http, self.process, self.data_folder = http, process, data_folder
        self._made: list[str] = []

    def labelled(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows of an outside set, and their classes. Noise is -1."""
        table = np.loadtxt(self.data_folder / "labelled" / f"{name}.csv", delimiter=",", skiprows=1)
        return table[:, :-1], table[:, -1].astype(int) - 1

    def upload(self, data: np.ndarray | bytes, media_type: str = "application/x-npy") -> str:
        """Returns the dataset's id."""
        # As a file: httpx copies all that is left of a bytes body after each write to the socket.
        body = io.BytesIO(data if isinstance(data, bytes) else as_npy(data))
        dataset = _json(self.http.post("/v1/datasets", content=body, headers={"Content-Type": media_type}))
        self._made.append(f"/v1/datasets/{dataset['id']}")
        return dataset["id"]

    def run(self, spec: dict) -> dict:
        """The job, once it has succeeded. `spec` may hold arrays."""
        wait = {"Prefer": "wait=60", "Content-Type": "application/json"}
        body = orjson.dumps(spec, option=orjson.OPT_SERIALIZE_NUMPY)
        job = _json(self.http.post("/v1/jobs", content=io.BytesIO(body), headers=wait))
        self._made.append(f"/v1/jobs/{job['id']}")
        while job["status"] in ("queued", "running"):
            job = _json(self.http.get(f"/v1/jobs/{job['id']}", headers=wait))
        if job["status"] != "succeeded":
            raise RuntimeError(f"The job ended as {job['status']}: {job['error']}")
        return job

    def cluster(self, data: np.ndarray, algorithm: dict, **spec: Any) -> dict:
        """Upload and run, without metrics unless asked. Returns the `result`."""
        job = self.run({"dataset": self.upload(data), "algorithm": algorithm, "metrics": [], **spec})
        return job["result"]

    def peak_memory(self, spec: dict) -> int:
        """Run a job. Returns the most bytes resident in any one of Covey's processes, Redis aside."""
        peak, done = 0, threading.Event()

        def watch() -> None:
            nonlocal peak
            while not done.wait(0.005):
                for process in psutil.Process(self.process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        if not process.name().startswith(("redis", "valkey")):
                            peak = max(peak, process.memory_info().rss)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            self.run(spec)
        finally:
            done.set()
            watcher.join()
        return peak

    def forget(self) -> None:
        while self._made:
            self.http.delete(self._made.pop())


def _json(reply: httpx.Response) -> Any:
    if reply.is_error:
        raise RuntimeError(reply.text)
    return orjson.loads(reply.content)


@contextmanager
def serving(data_folder: Path | None = None, environment: dict[str, str] | None = None) -> Iterator[Covey]:
    """`covey serve` with its default settings, on a fresh store."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "service", "serve", "--port", str(port), "--data-dir", folder]
        with (
            running(command, env=environment) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
        ):
            wait_until_served(http, "/readyz", process)
            yield Covey(http, process, data_folder)
