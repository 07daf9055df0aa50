"""At ten times the rows, time and memory grow as the stated cost says. It covers what has no peer, too."""

from functools import partial

import numpy as np

from benchmarks.client import best_time
from benchmarks.harness import Check, Finding
from benchmarks.workloads import blobs, label

K = 20
# Caches, logarithms and more iterations on more rows all lie within this factor.
LEEWAY = 2.5


def grows_as_stated(spec, rows, features, time_power, memory_power, covey):
    figures = []
    for count in (rows // 10, rows):
        data = blobs(count, features, K, seed=7)
        job = {"dataset": covey.upload(data), "metrics": []} | (spec(data) if callable(spec) else spec)
        peak = covey.peak_memory(job)
        figures.append((best_time(partial(covey.run, job), most=3)[0], peak))
    (seconds, peak), (slower, larger) = figures[1], np.divide(figures[1], figures[0])
    text = (
        f"{seconds:.2f} s and {peak / 1e6:.0f} MB: {slower:.0f}x the time (stated {10**time_power:.0f}x) and "
        f"{larger:.1f}x the memory of a tenth of the rows"
    )
    return Finding(text, slower <= LEEWAY * 10**time_power and larger <= 10**memory_power)


def case(title, spec, rows, features, time_power=1.0, memory_power=1.0):
    check = partial(grows_as_stated, spec, rows, features, time_power, memory_power)
    return Check(f"{title}, {label(rows, features)}", check)


def fitting(name, distance="euclidean", **parameters):
    return {"algorithm": {"name": name, **parameters}, "distance": distance}


def all_indices(data):
    labels = (data @ data[:K].T).argmax(axis=1)
    return fitting("given", labels=labels) | {"metrics": "all", "truth": np.roll(labels, 1)}


CASES = [
    case("k-means", fitting("kmeans", k=K), 500_000, 20),
    case("k-medians", fitting("kmeans", "manhattan", k=K), 500_000, 20),
    case("FasterPAM", fitting("kmedoids", k=K), 30_000, 20, 2),
    case("CLARA", fitting("kmedoids", k=K, method="clara"), 500_000, 20),
    case("mixture", fitting("gmm", k=K), 500_000, 20),
    case("ISODATA", fitting("isodata", k=K), 500_000, 20),
    case("G-means", fitting("gmeans"), 500_000, 20),
    case("kernel k-means", fitting("kernel_kmeans", k=K), 500_000, 20),
    case("max-margin", fitting("max_margin", k=4), 500_000, 20),
    case("Ward", fitting("agglomerative", k=K), 500_000, 2),
    case("Ward", fitting("agglomerative", k=K), 50_000, 20, 2),
    case("Genie", fitting("agglomerative", k=K, linkage="genie"), 500_000, 2),
    case("average", fitting("agglomerative", k=K, linkage="average"), 20_000, 20, 2, 2),
    case("DIANA", fitting("diana", k=K), 20_000, 20, 2),
    case("DBSCAN", fitting("dbscan"), 500_000, 2),
    case("HDBSCAN", fitting("hdbscan"), 500_000, 2),
    case("HDBSCAN", fitting("hdbscan"), 50_000, 20, 2),
    case("OPTICS", fitting("optics"), 200_000, 2, 1.5),
    case("density peaks", fitting("density_peaks", k=K), 200_000, 2, 2),
    case("spectral", fitting("spectral", k=K), 200_000, 2),
    case("auto", fitting("auto"), 500_000, 20),
    case("every index", all_indices, 500_000, 20),
]
