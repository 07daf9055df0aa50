"""DBSCAN, OPTICS, HDBSCAN and density peaks."""

import time
from functools import partial

import numpy as np
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Check, Finding, Race, same_labels
from benchmarks.peers import (
    MIN_SAMPLES,
    fast_hdbscan_labels,
    package_dbscan,
    pydpc_labels,
    scikit_learn_dbscan,
    scikit_learn_optics,
    sklearnex_dbscan,
)
from benchmarks.workloads import blobs, label

K = 20


def same_but_for_borders(eps, data, result, labels):
    """A border row near two clusters may go to either. Where the two differ on noise, scipy decides.

    With 8 features, the `dbscan` package misses some core rows.
    """
    ours = np.array(result["labels"])
    index, disputed = adjusted_rand_score(ours, labels), np.flatnonzero((ours < 0) != (labels < 0))
    if not len(disputed):
        return Finding(f"ARI {index:.4f}, the same noise", index > 0.98)
    tree, checked = KDTree(data), disputed[:200]
    near = tree.query_ball_point(data[checked], eps)
    counts = [tree.query_ball_point(data[rows], eps, return_length=True).max() for rows in near]
    right = np.sum((np.array(counts) >= MIN_SAMPLES) == (ours[checked] >= 0))
    text = f"ARI {index:.4f}; {len(disputed)} rows disputed, Covey right in {right} of {len(checked)} checked"
    return Finding(text, right == len(checked) and index > 0.95)


def dbscan_race(rows, features, eps, peers):
    return Race(
        f"DBSCAN, {label(rows, features)}, eps {eps}",
        partial(blobs, rows, features, K),
        {"algorithm": {"name": "dbscan", "eps": eps, "min_samples": MIN_SAMPLES}},
        {name: partial(peer, eps) for name, peer in peers.items()},
        partial(same_but_for_borders, eps),
        peer_seconds=30,
    )


def hdbscan_race(rows, features, size):
    return Race(
        f"HDBSCAN, {label(rows, features)}",
        partial(blobs, rows, features, K),
        {"algorithm": {"name": "hdbscan", "min_cluster_size": size, "min_samples": MIN_SAMPLES}},
        {"fast_hdbscan": partial(fast_hdbscan_labels, size)},
        same_labels(0.99),
    )


def dbscan_memory(covey):
    dataset = covey.upload(blobs(1_000_000, 2, K))
    algorithms = [{"name": "dbscan", "eps": eps} for eps in (0.001, 0.1, 100)]
    peak = max(covey.peak_memory({"dataset": dataset, "algorithm": one, "metrics": []}) for one in algorithms)
    return Finding(f"{peak / 1e6:.0f} MB at most, for eps 0.001 to 100 (target 1000)", peak < 1e9)


def many_peaks(covey):
    data, start = blobs(500_000, 2, K), time.perf_counter()
    result = covey.cluster(data, {"name": "density_peaks", "k": K})
    return Finding(f"{time.perf_counter() - start:.1f} s", result["n_clusters"] == K)


def peaks_find_the_classes(name, covey):
    points, classes = covey.labelled(f"sipu_{name}")
    result = covey.cluster(points, {"name": "density_peaks", "k": len(set(classes))})
    index = adjusted_rand_score(classes, result["labels"])
    return Finding(f"ARI {index:.3f} (target 0.9)", index >= 0.9)


DBSCAN_PEERS = {"scikit-learn": scikit_learn_dbscan, "dbscan": package_dbscan, "sklearnex": sklearnex_dbscan}
CASES = [
    dbscan_race(100_000, 8, 1.5, DBSCAN_PEERS),
    # A radius that leaves some noise, and one so wide that the peer's grid has few cells.
    *(dbscan_race(1_000_000, 2, eps, {"dbscan": package_dbscan}) for eps in (0.01, 0.1)),
    Check("DBSCAN's peak memory, 1M x 2", dbscan_memory),
    Race(
        "OPTICS, 10k x 2",
        partial(blobs, 10_000, 2, K),
        {"algorithm": {"name": "optics", "min_cluster_size": 100}},
        {"scikit-learn": partial(scikit_learn_optics, 100)},
        target=20,
    ),
    hdbscan_race(200_000, 2, 200),
    hdbscan_race(30_000, 16, 50),
    Race(
        "density peaks, 10k x 2",
        partial(blobs, 10_000, 2, K),
        {"algorithm": {"name": "density_peaks", "k": K}},
        {"pydpc": partial(pydpc_labels, K)},
        same_labels(0.95),  # each side estimates dc for itself
        target=10,
    ),
    Check("density peaks, 500k x 2 finishes", many_peaks),
    *(
        Check(f"density peaks on {name}", partial(peaks_find_the_classes, name), needs_data=True)
        for name in ("aggregation", "d31")
    ),
]
