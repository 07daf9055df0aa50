"""Promptness under load, many waiting clients, and memory over many jobs.

python -m benchmarks.load [--waiters 500] [--jobs 5000]
"""

import argparse
import asyncio
import json
import time
from tempfile import TemporaryDirectory

import numpy as np

from tests.jobs import SMALL, start_endless
from tests.servers import Server


def small_job_milliseconds(api):
    times = []
    for _ in range(100):
        began = time.perf_counter()
        api.result(**SMALL)
        times.append(1000 * (time.perf_counter() - began))
    return f"median {np.median(times):.1f} ms, slowest {max(times):.1f} ms"


def promptness(api):
    print("small jobs, idle:", small_job_milliseconds(api))
    endless = start_endless(api)
    print("small jobs, main workers full:", small_job_milliseconds(api))
    api.delete(f"/v1/jobs/{endless}")


async def submit_and_wait(port):
    """On a connection of its own. An HTTP client library would be the bottleneck here."""
    body = json.dumps(SMALL)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"Host: localhost\r\nPrefer: wait=60\r\nConnection: close\r\nContent-Length: {len(body)}"
    writer.write(f"POST /v1/jobs HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    job = json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
    writer.close()
    return job["status"] == "succeeded" and job["result"]["labels"] == [0, 0, 0, 1, 1]


async def count_answered(port, n_clients):
    return sum(await asyncio.gather(*(submit_and_wait(port) for _ in range(n_clients))))


def megabytes(server):
    parts = {
        "gateway": [server.part("gateway")],
        "worker": [server.part("worker")],
        "runners": server.runners(),
    }
    sizes = {name: sum(process.memory_info().rss for process in group) for name, group in parts.items()}
    sizes["redis"] = server.redis().info("memory")["used_memory"]
    return ", ".join(f"{name} {size / 1e6:.1f} MB" for name, size in sizes.items())


def memory_over_jobs(server, n_jobs):
    """Each job is used and deleted, so nothing should grow."""
    rng = np.random.default_rng(0)
    for number in range(1, n_jobs + 1):
        job = server.api.job(data=rng.normal(size=(150, 4)), algorithm={"name": "kmeans", "k": 3})
        server.api.post(f"/v1/jobs/{job['id']}/predict", json={"data": [[0, 0, 0, 0]]}).raise_for_status()
        server.api.delete(f"/v1/jobs/{job['id']}").raise_for_status()
        if number % (n_jobs // 5) == 0:
            print(f"after {number} jobs: {megabytes(server)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiters", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=5000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, Server(folder, warm_up=True) as covey:
        promptness(covey.api)
        started = time.perf_counter()
        answered = asyncio.run(count_answered(covey.settings["port"], arguments.waiters))
        print(f"{answered} of {arguments.waiters} waiters answered in {time.perf_counter() - started:.1f} s")
        memory_over_jobs(covey, arguments.jobs)
    raise SystemExit(answered < arguments.waiters)
