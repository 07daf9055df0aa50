"""The other libraries, each called in its usual way. One that may be absent is imported late."""

import subprocess
import warnings

import numpy as np
from scipy.cluster.hierarchy import fcluster
from sklearn import cluster, metrics
from sklearn.mixture import GaussianMixture

MIN_SAMPLES = 10


def scikit_learn_kmeans(k, data):
    return cluster.KMeans(k, random_state=0).fit(data).labels_


def sklearnex_kmeans(k, data):
    from sklearnex.cluster import KMeans

    return KMeans(k, random_state=0).fit(data).labels_


def faiss_kmeans(k, data, sampled=True):
    import faiss

    data = data.astype(np.float32, copy=False)
    rows = {} if sampled else {"max_points_per_centroid": len(data)}
    model = faiss.Kmeans(data.shape[1], k, min_points_per_centroid=1, **rows)
    model.train(data)
    return model.assign(data)[1]


def super_kmeans(k, data, sampled=True):
    from superkmeans import SuperKMeans

    data = data.astype(np.float32, copy=False)
    whole = {
        "hierarchical": False,
        "sampling_fraction": 1.0,
        "max_points_per_cluster": len(data),
        "iters": 25,
    }
    model = SuperKMeans(k, data.shape[1], **({} if sampled else whole))
    return model.assign_training_points(data, model.train(data)).astype(int)


def with_default_metrics(fit, data):
    """The indices that Covey reports unasked, with the silhouette on as large a sample."""
    labels = fit(data)
    metrics.silhouette_score(data, labels, sample_size=10_000 if len(data) > 10_000 else None, random_state=0)
    metrics.calinski_harabasz_score(data, labels)
    metrics.davies_bouldin_score(data, labels)
    return labels


def distance_matrix(distance, data):
    """Under Gower, the columns that hold whole numbers are categories."""
    if distance != "gower":
        return metrics.pairwise_distances(data, metric=distance)
    is_category = (data[:100] % 1 == 0).all(axis=0)
    numbers, categories = data[:, ~is_category], data[:, is_category]
    apart = metrics.pairwise_distances(numbers / np.ptp(numbers, axis=0), metric="manhattan")
    apart += metrics.pairwise_distances(categories, metric="hamming") * categories.shape[1]
    return apart / data.shape[1]


def faster_pam(k, data, distance="euclidean"):
    """The total deviation. The matrix is part of the time."""
    import kmedoids

    return kmedoids.fasterpam(distance_matrix(distance, data), k, random_state=0).loss


def scikit_learn_mixture(k, data, **parameters):
    """The labels, and the fitted mixture."""
    with warnings.catch_warnings(action="ignore"):
        peer = GaussianMixture(k, random_state=0, **parameters)
        return peer.fit_predict(data), peer


def fastcluster_labels(linkage, k, data, distance="euclidean"):
    import fastcluster

    if linkage not in ("average", "complete") and data.shape[1] < 100 and distance == "euclidean":
        tree = fastcluster.linkage_vector(data, linkage)
    else:  # the quicker way with many features, and the only one for these linkages
        tree = fastcluster.linkage(distance_matrix(distance, data)[~np.tri(len(data), dtype=bool)], linkage)
    tree[:, 2] = np.arange(len(tree))  # centroid heights can fall, so cut by the order of merges
    return fcluster(tree, k, "maxclust")


def fastcluster_from_rows(linkage, k, data, distance="euclidean"):
    import fastcluster

    return fcluster(fastcluster.linkage(data, linkage, distance), k, "maxclust")


def genieclust_labels(gini, k, data, distance="euclidean"):
    import genieclust

    return genieclust.Genie(k, gini_threshold=gini, metric=distance).fit_predict(data)


def r_diana_labels(k, data):
    """R's start-up is in the time."""
    script = (
        f'points <- matrix(scan("stdin", quiet = TRUE), ncol = {data.shape[1]}, byrow = TRUE);'
        f"cat(cutree(as.hclust(cluster::diana(points)), {k}))"
    )
    numbers = " ".join(map(repr, data.ravel().tolist()))
    done = subprocess.run(
        ["Rscript", "-e", script], input=numbers, capture_output=True, text=True, check=True
    )
    return np.array(done.stdout.split(), int)


def spectral_labels(solver, k, data):
    model = cluster.SpectralClustering(
        k, affinity="nearest_neighbors", eigen_solver=solver, random_state=0, n_jobs=-1
    )
    return model.fit_predict(data)


def scikit_learn_dbscan(eps, data, distance="euclidean"):
    return cluster.DBSCAN(eps, min_samples=MIN_SAMPLES, metric=distance, n_jobs=-1).fit_predict(data)


def sklearnex_dbscan(eps, data):
    from sklearnex.cluster import DBSCAN

    return DBSCAN(eps, min_samples=MIN_SAMPLES).fit_predict(data)


def package_dbscan(eps, data):
    import dbscan

    return dbscan.DBSCAN(data, eps, MIN_SAMPLES)[0]


def scikit_learn_optics(min_cluster_size, data):
    return cluster.OPTICS(min_cluster_size=min_cluster_size).fit_predict(data)


def scikit_learn_hdbscan(min_cluster_size, data, distance="euclidean"):
    model = cluster.HDBSCAN(min_cluster_size, MIN_SAMPLES, metric=distance, copy=False, n_jobs=-1)
    return model.fit_predict(data)


def fast_hdbscan_labels(min_cluster_size, data):
    import fast_hdbscan

    # Its min_samples leaves the row itself out.
    model = fast_hdbscan.HDBSCAN(min_cluster_size=min_cluster_size, min_samples=MIN_SAMPLES - 1)
    return model.fit_predict(data)


def pydpc_labels(k, data):
    import pydpc

    peaks = pydpc.Cluster(data, autoplot=False)
    labels = np.full(len(data), -1)
    labels[np.argsort(-peaks.density * peaks.delta)[:k]] = np.arange(k)
    for row in peaks.order:
        if labels[row] < 0:
            labels[row] = labels[peaks.neighbour[row]]
    return labels
