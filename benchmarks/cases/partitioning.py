"""k-medoids, mixtures, G-means and the silhouette."""

import csv
from functools import partial

import numpy as np
from scipy.sparse.csgraph import shortest_path
from sklearn.metrics import silhouette_score

from benchmarks.harness import Check, Finding, Race, no_higher
from benchmarks.peers import faster_pam, scikit_learn_mixture
from benchmarks.workloads import blobs, label

ITERATIONS = 20


def deviation_no_higher(data, result, deviation):
    return no_higher("deviation", result["details"]["total_deviation"], deviation)


def mixture_from_first_rows(k, data):
    start = {"means_init": data[:k], "weights_init": np.full(k, 1 / k)}
    start["precisions_init"] = np.tile(np.eye(data.shape[1]), (k, 1, 1))
    return scikit_learn_mixture(k, data, tol=0, max_iter=ITERATIONS, init_params="random_from_data", **start)


def same_likelihood(data, result, answer):
    change = result["details"]["log_likelihood"] / (answer[1].score(data) * len(data)) - 1
    return Finding(f"log likelihood {change:+.0e}", abs(change) < 1e-6)


def mixture_race(rows, features, k, target=2.0):
    def spec(data):
        init = {"means": data[:k], "covariances": np.tile(np.eye(features), (k, 1, 1))}
        return {"algorithm": {"name": "gmm", "init": init, "tol": 0, "max_iter": ITERATIONS, "reg": 1e-6}}

    return Race(
        f"full mixture, {ITERATIONS} iterations, {label(rows, features)}, k {k}",
        partial(blobs, rows, features, k),
        spec,
        {"scikit-learn": partial(mixture_from_first_rows, k)},
        same_likelihood,
        target,
    )


def labels_to_score(data):
    return (data @ data[:10].T).argmax(axis=1)


def same_silhouette(data, result, score):
    gap = result["metrics"]["silhouette"] - score
    return Finding(f"silhouette {gap:+.0e}", abs(gap) < 1e-6)


def silhouette_race(rows, features, distance, target=2.0):
    return Race(
        f"exact silhouette, {distance}, {label(rows, features)}",
        partial(blobs, rows, features, 10),
        lambda data: {
            "algorithm": {"name": "given", "labels": labels_to_score(data)},
            "distance": distance,
            "metrics": ["silhouette"],
            "metrics_sample": None,
        },
        {"scikit-learn": lambda data: silhouette_score(data, labels_to_score(data), metric=distance)},
        same_silhouette,
        target,
    )


def p_median(path):
    """An OR-Library instance's shortest paths, and its k. An edge's last cost is the one that counts."""
    (size, _, k), *edges = np.array(path.read_text().split(), int).reshape(-1, 3)
    costs = np.zeros((size, size))
    for first, second, cost in edges:
        costs[first - 1, second - 1] = costs[second - 1, first - 1] = cost
    return shortest_path(costs), int(k)


def near_proven_optima(covey):
    folder, gaps = covey.data_folder / "pmed", []
    for instance in csv.DictReader((folder / "optima.csv").read_text().splitlines()):
        matrix, k = p_median(folder / f"{instance['instance']}.txt")
        result = covey.cluster(matrix, {"name": "kmedoids", "k": k}, distance="precomputed")
        gaps.append(matrix[result["details"]["medoids"]].min(axis=0).sum() / int(instance["optimum"]) - 1)
    return Finding(f"{np.mean(gaps):.3%} above them on average (target 0.1%)", np.mean(gaps) <= 0.001)


def medoids_memory(rows, method, covey):
    algorithm = {"name": "kmedoids", "k": 20, "method": method}
    peak = covey.peak_memory({"dataset": covey.upload(blobs(rows, 16, 20)), "algorithm": algorithm})
    return Finding(f"{peak / 1e6:.0f} MB (target 1000)", peak <= 1e9)


def hepta(covey):
    data = covey.labelled("fcps_hepta")[0]
    count = covey.cluster(data, {"name": "gmeans"})["n_clusters"]
    return Finding(f"{count} clusters (target 7)", count == 7)


CASES = [
    Race(
        "FasterPAM, 10k x 16, k 20",
        partial(blobs, 10_000, 16, 20),
        {"algorithm": {"name": "kmedoids", "k": 20}},
        {"kmedoids": partial(faster_pam, 20)},
        deviation_no_higher,
    ),
    mixture_race(200_000, 8, 10, target=5),
    mixture_race(20_000, 64, 10),
    silhouette_race(30_000, 16, "euclidean", target=3),
    silhouette_race(10_000, 384, "cosine"),
    Check("k-medoids against the proven optima of pmed", near_proven_optima, needs_data=True),
    Check("peak memory, FasterPAM, 100k x 16", partial(medoids_memory, 100_000, "fasterpam")),
    Check("peak memory, CLARA, 2M x 16", partial(medoids_memory, 2_000_000, "clara")),
    Check("G-means on hepta", hepta, needs_data=True),
]
