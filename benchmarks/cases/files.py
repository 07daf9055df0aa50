"""Getting data in and answers out."""

import io
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.client import as_npy, best_time
from benchmarks.harness import Check, Finding
from benchmarks.workloads import blobs

PROMPT_SECONDS = 0.1
QUICK_FIT = {"name": "kmeans", "k": 10}


def timed_upload(covey, body, media_type):
    """The best of three uploads, and the longest that /healthz took during one more."""

    def upload():
        start = time.perf_counter()
        dataset = covey.upload(body, media_type)
        seconds = time.perf_counter() - start
        covey.http.delete(f"/v1/datasets/{dataset}")
        return seconds

    seconds, slowest = min(upload() for _ in range(3)), 0.0
    with ThreadPoolExecutor(1) as pool:
        uploading = pool.submit(upload)
        while not uploading.done():
            slowest = max(slowest, covey.http.get("/healthz").raise_for_status().elapsed.total_seconds())
            time.sleep(0.01)
        uploading.result()
    return seconds, slowest


def csv_upload(covey):
    points = blobs(1_000_000, 16, 50).round(6)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pyarrow.csv.write_csv(pa.table({f"f{at}": column for at, column in enumerate(points.T)}), file.name)
        theirs, _ = best_time(lambda: duckdb.read_csv(file.name).fetchnumpy(), budget=10, most=3)
        ours, slowest = timed_upload(covey, file.read(), "text/csv")
    text = (
        f"{ours:.2f} s, {ours / theirs:.2f}x DuckDB's {theirs:.2f} s (2x at most); "
        f"/healthz {slowest * 1e3:.0f} ms"
    )
    return Finding(text, ours <= 2 * theirs and slowest <= PROMPT_SECONDS)


def write_to_disk(body):
    with tempfile.TemporaryFile() as file:
        file.write(body)
        file.flush()
        os.fsync(file.fileno())


def npy_upload(covey):
    """An upload is on disk before it is answered, so the disk's own rate is shown beside it."""
    body = as_npy(blobs(1_000_000, 16, 50))
    seconds, slowest = timed_upload(covey, body, "application/x-npy")
    rate = len(body) / seconds / 1e6
    disk = len(body) / best_time(lambda: write_to_disk(body), most=3)[0] / 1e6
    text = f"{rate:.0f} MB/s (200 at least; the disk alone, {disk:.0f}); /healthz {slowest * 1e3:.0f} ms"
    return Finding(text, rate >= 200 and slowest <= PROMPT_SECONDS)


def csv_export(covey):
    job = covey.run({"dataset": covey.upload(blobs(1_000_000, 16, 10)), "algorithm": QUICK_FIT})
    seconds, reply = best_time(lambda: covey.http.get(f"/v1/jobs/{job['id']}/rows?format=csv"), budget=3)
    clusters = pyarrow.csv.read_csv(io.BytesIO(reply.content))["cluster"]
    agrees = np.array_equal(clusters, job["result"]["labels"])
    return Finding(
        f"{seconds:.2f} s (about 1 s); labels {'agree' if agrees else 'differ'}", agrees and seconds <= 1.25
    )


def one_row_predict(covey, as_objects):
    points = blobs(2000, 8, 10).tolist()
    objects = [
        dict(zip("abcdefgh", row, strict=True), side="left" if row[0] < 0 else "right") for row in points
    ]
    rows = objects if as_objects else points
    job = covey.run({"data": rows, "algorithm": QUICK_FIT})
    path = f"/v1/jobs/{job['id']}"
    poll, _ = best_time(lambda: covey.http.get(f"{path}?labels=false"), most=300)
    predict, reply = best_time(lambda: covey.http.post(f"{path}/predict", json={"data": rows[:1]}), most=300)
    agrees = reply.json()["labels"] == job["result"]["labels"][:1]
    text = f"{predict * 1e3:.2f} ms, {predict / poll:.2f}x a poll's {poll * 1e3:.2f} ms (2x at most)"
    return Finding(text, agrees and predict <= 2 * poll)


def every_route(covey):
    """The routes that have no peer, on a job of 500,000 rows."""
    rows = blobs(500_000, 2, 10)
    job = covey.run({"dataset": covey.upload(rows), "algorithm": {"name": "agglomerative", "k": 10}})
    path, http = f"/v1/jobs/{job['id']}", covey.http
    calls = {
        "poll": partial(http.get, f"{path}?labels=false"),
        "labels": partial(http.get, path),
        "list": partial(http.get, "/v1/jobs"),
        "rows as Parquet": partial(http.get, f"{path}/rows?format=parquet"),
        "a page of rows": partial(http.get, f"{path}/rows?limit=1000"),
        "linkage": partial(http.get, f"{path}/artifacts/linkage"),
        "cut": partial(http.post, f"{path}/cut", json={"k": 5}, headers={"Prefer": "wait=60"}),
        "predict 10k rows": partial(http.post, f"{path}/predict", json={"data": rows[:10_000].tolist()}),
        "report": partial(http.get, f"{path}/report"),
    }
    times = {
        name: best_time(lambda call=call: call().raise_for_status(), most=5)[0]
        for name, call in calls.items()
    }
    text = ", ".join(f"{name} {seconds * 1e3:.0f}" for name, seconds in times.items())
    return Finding(f"in ms: {text} (2 s at most)", max(times.values()) <= 2)


CASES = [
    Check("upload CSV, 1M x 16", csv_upload),
    Check("upload npy, 1M x 16", npy_upload),
    Check("other routes, 500k rows", every_route),
    Check("export 1M rows as CSV", csv_export),
    Check("predict one row of a matrix", lambda covey: one_row_predict(covey, as_objects=False)),
    Check("predict one row of a table", lambda covey: one_row_predict(covey, as_objects=True)),
]
