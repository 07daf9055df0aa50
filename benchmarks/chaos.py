"""Mixed jobs under random `kill -9` of every part, checked against an undisturbed run.

python -m benchmarks.chaos [--jobs 300] [--seed 0]
"""

import argparse
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

from tests.servers import Server, expect

VICTIMS = ("job", "worker", "gateway", "redis", "everything")
_BRIEF_RESTARTS = {"name": "kmeans", "n_init": 60, "max_iter": 3, "refine": False}
ALGORITHMS = (
    {"name": "kmeans", "k": 8},
    {"name": "kmeans", "k": 30, "n_init": 8, "tol": 0},
    {"name": "gmm", "k": 5},
    {"name": "dbscan", "eps": 0.5, "min_samples": 5},
    {"name": "hdbscan"},
    {"name": "agglomerative", "k": 6},
    {"name": "auto", "candidates": [_BRIEF_RESTARTS | {"k": k} for k in (10, 20, 30)]},
)
STUCK_AFTER_SECONDS = 120


def mixed_jobs(api, count, seed):
    rng = np.random.default_rng(seed)

    def blobs(n_rows):
        return rng.normal(size=(n_rows, 4)) + 6 * rng.normal(size=(8, 4))[rng.integers(8, size=n_rows)]

    sources = [{"dataset": api.upload(blobs(n_rows))["id"]} for n_rows in (3000, 12_000, 20_000)]
    sources += [{"data": blobs(n_rows).tolist()} for n_rows in (200, 9000)]
    return [
        {
            **sources[rng.integers(len(sources))],
            "algorithm": ALGORITHMS[number % len(ALGORITHMS)],
            "seed": number,
        }
        for number in range(count)
    ]


def persist(request):
    """The reply's JSON, asking again through outages as a careful client does."""
    deadline = time.monotonic() + STUCK_AFTER_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if (response := request()).status_code != 503:
                return expect(response, 200, 201, 202, 404)
        time.sleep(0.1)
    raise AssertionError("the service did not come back")


def see_through(api, spec):
    """Submit a job and wait. Returns its id, and the job as it was first seen ended (or last seen)."""
    job_id = persist(lambda: api.post_job({"Idempotency-Key": str(spec["seed"])}, **spec))["id"]
    deadline = time.monotonic() + STUCK_AFTER_SECONDS
    while True:
        job = persist(lambda: api.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=5"}))
        if job["status"] not in ("queued", "running") or time.monotonic() > deadline:
            return job_id, job


def kill(server, victim):
    if victim == "job":
        # A third death rightly fails a job, so one that has died already is spared.
        redis = server.redis()
        if any(redis.hget(b"covey:job:" + job, "deaths") for job in redis.zrange("covey:leases", 0, -1)):
            return False
        processes = server.runners()
    elif victim == "everything":
        processes = [server.process, *server.process.children(recursive=True)]
    else:
        processes = [server.part(victim)]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    if victim == "everything":
        server.process.wait()
        server.launch()
    time.sleep(0.1)
    server.wait_until_ready()
    while not server.runners():
        time.sleep(0.05)
    return True


def run(server, n_jobs, seed, max_kills=10**9, longest_calm=2.0):
    """Counts of kills, and of each way in which the promise could break."""
    api, chance, kills = server.api, random.Random(seed), Counter()
    specs = mixed_jobs(api, n_jobs, seed)
    calm = [api.result(**spec)["labels"] for spec in specs]
    with ThreadPoolExecutor(4) as clients:
        futures = [clients.submit(see_through, api, spec) for spec in specs]
        victims = []
        while not all(future.done() for future in futures) and kills.total() < max_kills:
            victims = victims or chance.sample(VICTIMS, len(VICTIMS))
            time.sleep(chance.uniform(0.05, longest_calm))
            victim = victims.pop()
            kills[victim] += kill(server, victim)
    faults = Counter(lost=0, stuck=0, failed=0, changed=0, other_labels=0)
    for future, labels in zip(futures, calm, strict=True):
        job_id, seen = future.result()
        job = persist(lambda job_id=job_id: api.get(f"/v1/jobs/{job_id}"))
        if job["status"] != "succeeded":
            faults[{404: "lost", "queued": "stuck", "running": "stuck"}.get(job["status"], "failed")] += 1
            continue
        faults["changed"] += job != seen
        faults["other_labels"] += job["result"]["labels"] != labels
    totals = server.redis().hgetall("covey:stats")
    faults["ended_twice"] = max(int(totals[b"succeeded"]) - 2 * n_jobs, 0)
    return {"kills": dict(kills), "requeued": int(totals.get(b"requeued", 0)), "faults": dict(faults)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, Server(folder, workers=2, quick_seconds=0.1, warm_up=True) as covey:
        report = run(covey, arguments.jobs, arguments.seed)
    print(f"{arguments.jobs} jobs: {report}")
    raise SystemExit(any(report["faults"].values()))
