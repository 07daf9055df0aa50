"""A peer as one would first serve it: a stock FastAPI route and a stock RQ worker with imports preloaded."""

import io
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from redis import Redis
from rq import Queue, Worker

from benchmarks.client import as_npy, best_time, running, wait_until_served
from benchmarks.harness import all_cases
from tests.servers import free_port

app = FastAPI()


class Request(BaseModel):
    case: str
    peer: str | None
    data: list[list[float]] | None


@cache
def _redis() -> Redis:
    return Redis(unix_socket_path=os.environ["STOCK_SOCKET"], socket_timeout=None)


@app.post("/jobs")
def submit(request: Request) -> Any:
    job = Queue(connection=_redis()).enqueue(
        "benchmarks.stock.task", request.case, request.peer, request.data
    )
    return job.latest_result(timeout=30).return_value  # blocks in Redis: no polling delay


def task(case: str, peer: str | None, rows: list[list[float]] | None) -> list[int]:
    data = np.array(rows) if rows else np.load(io.BytesIO(_redis().get("dataset")))
    if peer:
        all_cases()[case].peers[peer](data)
    return [0] * len(data)  # as many labels as any peer returns


class Stock:
    def __init__(self, http: httpx.Client, redis: Redis) -> None:
        self._http, self._redis = http, redis

    def seconds(self, case: str, peer: str | None, data: np.ndarray, inline: bool) -> float:
        """With no peer, the cost of the stack alone."""
        self._redis.set("dataset", as_npy(data))

        def post() -> None:
            request = {"case": case, "peer": peer, "data": data.tolist() if inline else None}
            assert len(self._http.post("/jobs", json=request).json()) == len(data)

        return min(rested(post) for _ in range(9))


def rested(action: Any) -> float:
    time.sleep(0.02)  # the worker has finished tidying up after the last job
    return best_time(action, most=1)[0]


@contextmanager
def stock_stack() -> Iterator[Stock]:
    port = free_port()
    with ExitStack() as stack:
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "redis"
        stack.enter_context(
            running(["redis-server", "--port", "0", "--unixsocket", str(socket), "--save", ""])
        )
        environment = os.environ | {"STOCK_SOCKET": str(socket)}
        worker = [sys.executable, "-c", "import benchmarks.stock as stock; stock.work()"]
        stack.enter_context(running(worker, env=environment))
        gateway = [sys.executable, "-m", "uvicorn", "benchmarks.stock:app", "--port", str(port)]
        process = stack.enter_context(running(gateway, env=environment))
        http = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        )
        wait_until_served(http, "/openapi.json", process)
        yield Stock(http, Redis(unix_socket_path=str(socket)))


def work() -> None:
    all_cases()
    for peer in (
        "kmedoids",
        "fastcluster",
        "genieclust",
        "dbscan",
        "faiss",
        "sklearnex.cluster",
        "pydpc",
        "superkmeans",
    ):
        __import__(peer)
    Worker(["default"], connection=_redis()).work()
