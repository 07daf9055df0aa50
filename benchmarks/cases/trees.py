"""Hierarchies and spectral clustering."""

import shutil
import time
from functools import partial

from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Check, Finding, Race
from benchmarks.peers import (
    fastcluster_from_rows,
    fastcluster_labels,
    genieclust_labels,
    r_diana_labels,
    spectral_labels,
)
from benchmarks.workloads import blobs, blobs_with_labels, label

K = 10
SHAPED_SETS = {"sipu_spiral": 3, "sipu_jain": 2, "graves_ring": 2, "fcps_atom": 2}


def as_true_to_the_blobs(data, result, labels, k=K, seed=0):
    truth = blobs_with_labels(*data.shape, k, seed)[1]
    ours, theirs = (adjusted_rand_score(truth, found) for found in (result["labels"], labels))
    return Finding(f"ARI with the truth {ours:.3f}, the peer's {theirs:.3f}", ours >= theirs - 0.005)


def linkage_race(linkage, rows, features, peers, target):
    spec = {"algorithm": {"name": "agglomerative", "linkage": linkage, "k": K}}
    return Race(
        f"{linkage}, {label(rows, features)}", partial(blobs, rows, features, K), spec, peers, target=target
    )


def finishes(name, rows, features, covey):
    job = {
        "dataset": covey.upload(blobs(rows, features, K)),
        "algorithm": {"name": name, "k": K},
        "metrics": [],
    }
    start = time.perf_counter()
    found = covey.run(job)["result"]["n_clusters"]
    return Finding(f"{time.perf_counter() - start:.1f} s", found == K)


def parts_the_shapes(name, covey):
    points, classes = covey.labelled(name)
    result = covey.cluster(points, {"name": "spectral", "k": SHAPED_SETS[name]})
    index = adjusted_rand_score(classes, result["labels"])
    return Finding(f"ARI {index:.3f} (target 0.9)", index >= 0.9)


DIANA = Race(
    "DIANA, 3k x 8",
    partial(blobs, 3000, 8, K),
    {"algorithm": {"name": "diana", "k": K}},
    {"R cluster": partial(r_diana_labels, K)},
    target=10,
)
CASES = [
    linkage_race("ward", 50_000, 2, {"fastcluster": partial(fastcluster_labels, "ward", K)}, 3),
    linkage_race("ward", 20_000, 16, {"fastcluster": partial(fastcluster_labels, "ward", K)}, 3),
    linkage_race("average", 15_000, 16, {"fastcluster": partial(fastcluster_from_rows, "average", K)}, 2),
    linkage_race("single", 500_000, 2, {"genieclust": partial(genieclust_labels, 1.0, K)}, 2),
    *([DIANA] if shutil.which("Rscript") else []),
    Race(
        "spectral, 20k x 8",
        partial(blobs, 20_000, 8, K),
        {"algorithm": {"name": "spectral", "k": K}},
        {
            f"scikit-learn {solver}": partial(spectral_labels, solver, K)
            for solver in ("lobpcg", "amg", "arpack")
        },
        as_true_to_the_blobs,
        peer_seconds=15,
    ),
    Check("ward finishes, 1M x 2", partial(finishes, "agglomerative", 1_000_000, 2)),
    Check("DIANA finishes, 20k x 8", partial(finishes, "diana", 20_000, 8)),
    *(Check(f"spectral on {name}", partial(parts_the_shapes, name), needs_data=True) for name in SHAPED_SETS),
]
