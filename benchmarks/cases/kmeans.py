"""k-means: speed, quality on sets with a known optimum, memory and start-up."""

import os
import tempfile
import time
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.preprocessing import normalize

from benchmarks import peers
from benchmarks.client import serving
from benchmarks.harness import Check, Finding, Race, no_higher
from benchmarks.workloads import blobs, label

SHAPES = [(1_000_000, 2, 100), (500_000, 16, 50), (100_000, 128, 100)]
BEST_KNOWN_SSE = {
    "labelled/sipu_s1.csv": (15, 8.917616e12),
    "labelled/sipu_a3.csv": (50, 2.893742e10),
    "labelled/sipu_d31.csv": (31, 3393.316),
    "labelled/sipu_unbalance.csv": (8, 2.144921e11),
    "sipu_birch1.csv": (100, 9.277277e13),
}


def sse(data, labels):
    order = np.argsort(labels)
    clusters = (data[rows] for rows in np.split(order, np.flatnonzero(np.diff(np.take(labels, order))) + 1))
    return sum(len(rows) * rows.var(axis=0, dtype=np.float64).sum() for rows in clusters)


def sse_no_higher(data, result, labels):
    return no_higher("SSE", sse(data, result["labels"]), sse(data, labels))


def cosine_sse_no_higher(data, result, labels):
    return sse_no_higher(normalize(data), result, labels)


def kmeans_peers(k):
    return {
        "SuperKMeans": partial(peers.super_kmeans, k),
        "faiss": partial(peers.faiss_kmeans, k),
        "SuperKMeans on all rows": partial(peers.super_kmeans, k, sampled=False),
        "faiss on all rows": partial(peers.faiss_kmeans, k, sampled=False),
        "scikit-learn": partial(peers.scikit_learn_kmeans, k),
        "sklearnex": partial(peers.sklearnex_kmeans, k),
    }


def on_directions(rivals):
    return {name: lambda data, rival=rival: rival(normalize(data)) for name, rival in rivals.items()}


def same_sse(data, result, labels):
    change = sse(data, result["labels"]) / sse(data, labels) - 1
    return Finding(f"SSE {change:+.0e}", abs(change) < 1e-6)


def default_race(rows, features, k):
    return Race(
        f"default, {label(rows, features)}, k {k}",
        partial(blobs, rows, features, k),
        {"algorithm": {"name": "kmeans", "k": k}},
        kmeans_peers(k),
        sse_no_higher,
    )


def lloyd_race(rows, features, k):
    def peer(method, data):
        return KMeans(k, init=data[:k], tol=0, max_iter=1000, algorithm=method).fit(data).labels_

    return Race(
        f"Lloyd from given centers, {label(rows, features)}, k {k}",
        partial(blobs, rows, features, k),
        lambda data: {"algorithm": {"name": "kmeans", "init": data[:k], "tol": 0}},
        {f"scikit-learn {method}": partial(peer, method) for method in ("lloyd", "elkan")},
        same_sse,
        peer_seconds=30,
    )


def finds_the_optimum(file, covey):
    k, best = BEST_KNOWN_SSE[file]
    data = np.loadtxt(covey.data_folder / file, delimiter=",", skiprows=1, usecols=(0, 1))
    job = {"dataset": covey.upload(data), "algorithm": {"name": "kmeans", "k": k}, "metrics": []}
    errors = [sse(data, covey.run(job | {"seed": seed})["result"]["labels"]) for seed in range(20)]
    hits = sum(error <= best * 1.001 for error in errors)
    return Finding(f"{hits} of 20 seeds within 0.1% of the best known SSE (target 19)", hits >= 19)


def peak_memory(covey):
    data = blobs(10_000_000, 8, 20)
    peak = covey.peak_memory({"dataset": covey.upload(data), "algorithm": {"name": "kmeans", "k": 20}})
    limit = 3 * data.nbytes + 400e6
    return Finding(f"{peak / 1e6:.0f} MB (target {limit / 1e6:.0f})", peak <= limit)


def start_time(limit, first_ever, covey):
    with tempfile.TemporaryDirectory() as empty_cache:
        start = time.perf_counter()
        with serving(environment=os.environ | ({"COVEY_CACHE_DIR": empty_cache} if first_ever else {})):
            seconds = time.perf_counter() - start
    return Finding(f"{seconds:.1f} s (target {limit})", seconds <= limit)


CASES = [
    *(default_race(*shape) for shape in SHAPES),
    *(lloyd_race(*shape) for shape in SHAPES),
    Race(
        "cosine, 200k x 384 float32, k 100",
        lambda: blobs(200_000, 384, 100).astype(np.float32),
        {"algorithm": {"name": "kmeans", "k": 100}, "distance": "cosine"},
        on_directions(kmeans_peers(100)),
        cosine_sse_no_higher,
    ),
    Race(
        "iris inline, default metrics",
        lambda: load_iris().data,
        {"algorithm": {"name": "kmeans", "k": 3}, "metrics": None},
        {"scikit-learn": partial(peers.with_default_metrics, partial(peers.scikit_learn_kmeans, 3))},
        sse_no_higher,
        inline=True,
    ),
    *(
        Check(f"optimum of {file}", partial(finds_the_optimum, file), needs_data=True)
        for file in BEST_KNOWN_SSE
    ),
    Check("peak memory, 10M x 8", peak_memory),
    Check("start to ready, compiled", partial(start_time, 5, False)),
    Check("start to ready, first ever", partial(start_time, 120, True)),
]
