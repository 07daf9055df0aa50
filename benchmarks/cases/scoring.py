"""Every index that scikit-learn also has, on labels made elsewhere."""

from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from benchmarks.harness import Finding, Race
from benchmarks.workloads import label, overlapping

EXTERNAL = {
    "rand": metrics.rand_score,
    "adjusted_rand": metrics.adjusted_rand_score,
    "fowlkes_mallows": metrics.fowlkes_mallows_score,
    "nmi": metrics.normalized_mutual_info_score,
    "ami": metrics.adjusted_mutual_info_score,
}
INTERNAL = {
    "calinski_harabasz": metrics.calinski_harabasz_score,
    "davies_bouldin": metrics.davies_bouldin_score,
}


def slabs(data, k, column=0):
    """Labels that cost the peer next to nothing to make."""
    return (np.abs(data[:, column]) * k / 2).astype(int) % k


def same_values(data, result, values):
    gap = max(abs(result["metrics"][name] / value - 1) for name, value in values.items())
    return Finding(f"values within {gap:.0e}", gap < 1e-6)


def scoring_race(title, shape, names, score, with_truth=False, **fields):
    rows, features, k = shape

    def spec(data):
        truth = {"truth": slabs(data, k, 1)} if with_truth else {}
        return {"algorithm": {"name": "given", "labels": slabs(data, k)}, "metrics": names, **truth, **fields}

    name, data = f"{title}, {label(rows, features)}, k {k}", partial(overlapping, *shape, 7)
    target = 2 if rows > 5000 else 1
    return Race(
        name, data, spec, {"scikit-learn": partial(score, k)}, same_values, target, inline=rows == 150
    )


def about_means(k, data):
    labels = slabs(data, k)
    return {name: index(data, labels) for name, index in INTERNAL.items()}


def external(k, data):
    truth, labels = slabs(data, k, 1), slabs(data, k)
    counts = metrics.cluster.contingency_matrix(truth, labels)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    by_counts = {"purity": counts.max(axis=0).sum() / len(data), "accuracy": matched / len(data)}
    return {name: index(truth, labels) for name, index in EXTERNAL.items()} | by_counts


def silhouette(distance, k, data):
    return {"silhouette": metrics.silhouette_score(data, slabs(data, k), metric=distance)}


SHAPES = [(150, 2, 3), (5000, 400, 20), (500_000, 2, 1000), (500_000, 20, 20)]
SILHOUETTES = [
    ("euclidean", (150, 20, 3)),
    ("euclidean", (5000, 2, 1000)),
    ("euclidean", (5000, 400, 20)),
    ("manhattan", (5000, 20, 20)),
    ("cosine", (5000, 20, 2)),
]
CASES = [
    *(
        scoring_race("Calinski-Harabasz and Davies-Bouldin", each, list(INTERNAL), about_means)
        for each in SHAPES
    ),
    *(
        scoring_race("external indices", shape, [*EXTERNAL, "purity", "accuracy"], external, with_truth=True)
        for shape in SHAPES
    ),
    *(
        scoring_race(f"silhouette, {way}", shape, ["silhouette"], partial(silhouette, way), distance=way)
        for way, shape in SILHOUETTES
    ),
]
