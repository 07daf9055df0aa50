"""Real Covey processes, and a client for them."""

import io
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
from redis import Redis

PROJECT = Path(__file__).parent.parent
WAIT = {"Prefer": "wait=60"}


def eventually(condition, seconds=20.0):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def expect(response, *statuses):
    """The reply's JSON, which must have one of these statuses."""
    assert response.status_code in statuses, f"{response.status_code}: {response.text[:2000]}"
    return response.json()


class Api(httpx.Client):
    """An httpx client, with shorthand for the usual calls. Keywords are fields of the job spec."""

    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=90, trust_env=False)

    def post_job(self, headers=None, **spec):
        """The raw response. Arrays are sent as lists, and NaN as Python writes it."""
        body = json.dumps(spec, default=lambda array: array.tolist())
        return self.post(
            "/v1/jobs", content=body, headers={"Content-Type": "application/json"} | (headers or {})
        )

    def submit(self, **spec):
        """The job's id, without waiting."""
        return expect(self.post_job(**spec), 202)["id"]

    def wait(self, job_id):
        """The job, once it has ended."""
        for _ in range(5):
            job = expect(self.get(f"/v1/jobs/{job_id}", headers=WAIT), 200)
            if job["finished_at"]:
                return job
        raise AssertionError(f"the job is stuck: {job}")

    def job(self, **spec):
        """The job, once it has ended, however it did."""
        job = expect(self.post_job(WAIT, **spec), 201, 202)
        return job if job["finished_at"] else self.wait(job["id"])

    def result(self, **spec):
        """The result of a job that must succeed."""
        job = self.job(**spec)
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    def refusal(self, **spec):
        """The problem of a job that must be refused at submission."""
        return expect(self.post_job(**spec), 422)

    def post_file(self, content, media_type="text/csv", **options):
        """The raw response. `content` is text, bytes, a path, or an array (sent as npy)."""
        if isinstance(content, np.ndarray):
            np.save(file := io.BytesIO(), content)
            content, media_type = file.getvalue(), "application/x-npy"
        content = content.read_bytes() if isinstance(content, Path) else content
        content = (
            io.BytesIO(content) if isinstance(content, bytes) else content
        )  # httpx is slow with long bytes
        return self.post(
            "/v1/datasets", content=content, headers={"Content-Type": media_type}, params=options
        )

    def upload(self, content, media_type="text/csv", **options):
        """The dataset."""
        return expect(self.post_file(content, media_type, **options), 201)

    def status(self, job_id):
        return expect(self.get(f"/v1/jobs/{job_id}", params={"labels": False}), 200)["status"]

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.get("/readyz").status_code == 200
        return False


class Server:
    """`covey serve`, or another command, in a folder of its own. Keywords are settings: `max_rows=5`.

    Kernels load when first used, unless `warm_up=True`.
    """

    def __init__(self, folder, command="serve", **settings):
        self.folder, self.command = Path(folder), command
        self.folder.mkdir(parents=True, exist_ok=True)
        self.settings = {"port": free_port(), "data_dir": self.folder / "data", "warm_up": False} | settings
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        self.api = Api(self.url)

    def launch(self):
        """Start it, without waiting until it is ready."""
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith("COVEY_") or k == "COVEY_CACHE_DIR"
        }
        settings = {f"COVEY_{name.upper()}": str(value) for name, value in self.settings.items()}
        with (self.folder / "log").open("ab") as log:
            self.process = psutil.Popen(
                [sys.executable, "-m", "service", self.command],
                cwd=PROJECT,
                env=inherited | settings,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        return self

    def wait_until_ready(self):
        eventually(lambda: self.process.poll() is not None or self.api.is_ready(), 300)
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
        self.process.wait(30)

    def __enter__(self):
        try:
            return self.launch().wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()
        self.api.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def part(self, name):
        """The live process of `redis`, `gateway` or `worker` under `covey serve`."""

        def find():
            for child in self.process.children():
                with suppress(psutil.Error):
                    if name in child.cmdline() or (name == "redis" and "-server" in child.name()):
                        return child
            return None

        return eventually(find)

    def runners(self):
        """The processes that run jobs."""
        return (self.process if self.command == "worker" else self.part("worker")).children()

    @property
    def redis_url(self):
        return self.settings.get("redis_url") or self.part("gateway").environ()["COVEY_REDIS_URL"]

    def redis(self):
        return Redis.from_url(self.redis_url)
