"""Every algorithm that has a peer, over a grid of sizes. The kinds of data take turns."""

import io
from functools import partial
from itertools import cycle, product

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy.spatial.distance import cdist

from benchmarks import peers
from benchmarks.cases.density import same_but_for_borders
from benchmarks.cases.kmeans import cosine_sse_no_higher, kmeans_peers, on_directions, sse_no_higher
from benchmarks.cases.partitioning import deviation_no_higher
from benchmarks.cases.trees import as_true_to_the_blobs
from benchmarks.harness import SAME_LABELS, Race, no_higher, same_labels
from benchmarks.workloads import KINDS, blobs, label

SEED = 7
SMALL, MIDDLE, LARGE = 150, 5000, 500_000
FEATURES = (2, 20, 400)
BOTH = list(product((SMALL, MIDDLE), FEATURES))
_kinds = cycle(KINDS)


def race(title, shape, algorithm, rivals, agree=SAME_LABELS, kind=None, recast=None, upload=None, **spec):
    """The smallest inputs go inline. The largest are float32, as embeddings are."""
    (rows, features, k), kind = shape, kind or next(_kinds)

    def data():
        made = kind(rows, features, k, SEED).astype(np.float32 if rows * features > 1e8 else np.float64)
        return recast(made) if recast else made

    name = f"{title}, {kind.__name__}, {label(rows, features)}, k {k}"
    options = {"inline": rows == SMALL, "peer_seconds": 30, "upload": upload}
    return Race(
        name, data, {"algorithm": algorithm, **spec}, rivals, agree, 2 if rows == LARGE else 1, **options
    )


def with_k(shapes):
    return [(rows, features, 3 if rows == SMALL else 20) for rows, features in shapes]


def kmeans_races():
    ks = {SMALL: (2, 20), MIDDLE: (2, 30, 1000), LARGE: (2, 30, 1000)}
    for rows, features in product(ks, FEATURES):
        for k in ks[rows]:
            yield race(
                "k-means", (rows, features, k), {"name": "kmeans", "k": k}, kmeans_peers(k), sse_no_higher
            )
    for rows in ks:
        plain, algorithm, shape = kmeans_peers(10), {"name": "kmeans", "k": 10}, (rows, 20, 10)
        scored = {name: partial(peers.with_default_metrics, peer) for name, peer in plain.items()}
        yield race("k-means, default metrics", shape, algorithm, scored, sse_no_higher, metrics=None)
        turned = on_directions(plain)
        yield race("k-means, cosine", shape, algorithm, turned, cosine_sse_no_higher, distance="cosine")


def with_categories(data):
    data[:, -5:] = np.digitize(data[:, -5:], np.quantile(data[:, -5:], [0.2, 0.5, 0.7]))
    return data


def as_mixed_table(data):
    columns = [*data[:, :-5].T, *np.array(list("abcd"))[data[:, -5:].T.astype(int)]]
    pyarrow.parquet.write_table(
        pa.table({f"f{at}": each for at, each in enumerate(columns)}), file := io.BytesIO()
    )
    return file.getvalue(), "application/vnd.apache.parquet"


def other_distance(distance):
    mixed = {"recast": with_categories, "upload": as_mixed_table} if distance == "gower" else {}
    return {"distance": distance} | mixed


def medoid_races():
    def one(title, shape, distance="euclidean"):
        algorithm, rival = (
            {"name": "kmedoids", "k": shape[2]},
            partial(peers.faster_pam, shape[2], distance=distance),
        )
        return race(
            title, shape, algorithm, {"kmedoids": rival}, deviation_no_higher, **other_distance(distance)
        )

    for shape in [*with_k(BOTH), (MIDDLE, 20, 2), (MIDDLE, 20, 1000)]:
        yield one("k-medoids", shape)
    for distance in ("manhattan", "cosine", "gower"):
        yield one(f"k-medoids, {distance}", (MIDDLE, 20, 20), distance)


def likelihood_no_lower(data, result, answer):
    ours, theirs = result["details"]["log_likelihood"] / len(data), answer[1].score(data)
    return no_higher("negative log likelihood", -ours, -theirs, slack=1e-3)


def mixture_races():
    for shape in with_k([*BOTH, (LARGE, 2), (LARGE, 20)]):
        form, k = "diag" if shape[1] == 400 else "full", shape[2]
        # The peer's floor, which sets a collapsed component's likelihood, and the peer's stopping rule.
        algorithm = {"name": "gmm", "k": k, "covariance": form, "reg": 1e-6, "tol": 1e-3}
        rival = partial(peers.scikit_learn_mixture, k, covariance_type=form)
        yield race(f"{form} mixture", shape, algorithm, {"scikit-learn": rival}, likelihood_no_lower)


def tree_races():
    def one(linkage, shape, distance="euclidean"):
        rivals, k, gini = {}, shape[2], {"single": 1.0, "genie": 0.3}.get(linkage)
        if gini:
            rivals["genieclust"] = partial(peers.genieclust_labels, gini, k, distance=distance)
        if linkage != "genie" and shape[0] < LARGE:
            rivals["fastcluster"] = partial(peers.fastcluster_labels, linkage, k, distance=distance)
        if linkage in ("average", "complete") and shape[1] < 100 and distance != "gower":
            metric = distance.replace("manhattan", "cityblock")
            rivals["fastcluster from rows"] = partial(
                peers.fastcluster_from_rows, linkage, k, distance=metric
            )
        title = linkage if distance == "euclidean" else f"{linkage}, {distance}"
        algorithm = {"name": "agglomerative", "linkage": linkage, "k": k}
        return race(title, shape, algorithm, rivals, **other_distance(distance))

    for linkage in ("ward", "average", "complete", "centroid", "single", "genie"):
        large = [(LARGE, 2)] * (linkage in ("single", "genie"))
        for shape in with_k([(SMALL, 20), *BOTH[3:], *large]):
            yield one(linkage, shape)
    for linkage, distance in [
        *product(["average"], ("manhattan", "cosine", "gower")),
        ("genie", "manhattan"),
    ]:
        yield one(linkage, (MIDDLE, 20, 20), distance)
    for shape in with_k([(SMALL, 2), (SMALL, 400)]):
        rival = {"R cluster": partial(peers.r_diana_labels, 3)}
        yield race("DIANA", shape, {"name": "diana", "k": 3}, rival)


def with_unit_eps(metric, data):
    """Scaled so that about four rows in five are core at an eps of 1."""
    reach = [
        np.partition(cdist([row], data, metric)[0], peers.MIN_SAMPLES)[peers.MIN_SAMPLES]
        for row in data[:100]
    ]
    return data / (1.001 * np.quantile(np.array(reach)[np.nonzero(reach)], 0.8))


def dbscan_races():
    algorithm = {"name": "dbscan", "eps": 1, "min_samples": peers.MIN_SAMPLES}
    for shape in with_k([*BOTH, (LARGE, 2)]):
        rivals = {"dbscan": peers.package_dbscan} if shape[1] == 2 else {}  # its grid needs few features
        if shape[0] < LARGE:
            rivals |= {"scikit-learn": peers.scikit_learn_dbscan, "sklearnex": peers.sklearnex_dbscan}
        rivals = {name: partial(rival, 1.0) for name, rival in rivals.items()}
        agree, recast = partial(same_but_for_borders, 1.0), partial(with_unit_eps, "euclidean")
        yield race("DBSCAN", shape, algorithm, rivals, agree, recast=recast)
    rivals = {"scikit-learn": partial(peers.scikit_learn_dbscan, 1.0, distance="manhattan")}
    options = {"recast": partial(with_unit_eps, "cityblock"), "distance": "manhattan"}
    yield race("DBSCAN, manhattan", (MIDDLE, 20, 20), algorithm, rivals, same_labels(0.98), **options)


def density_races():
    def hdbscan(shape, distance="euclidean"):
        size, rivals = max(shape[0] // 1000, 15), {}
        if distance == "euclidean":
            rivals["fast_hdbscan"] = partial(peers.fast_hdbscan_labels, size)
        if shape[0] < LARGE:
            rivals["scikit-learn"] = partial(peers.scikit_learn_hdbscan, size, distance=distance)
        algorithm = {"name": "hdbscan", "min_cluster_size": size, "min_samples": peers.MIN_SAMPLES}
        title = "HDBSCAN" if distance == "euclidean" else f"HDBSCAN, {distance}"
        return race(title, shape, algorithm, rivals, same_labels(0.95), distance=distance)

    yield from map(hdbscan, with_k([*BOTH, (LARGE, 2)]))
    yield hdbscan((MIDDLE, 20, 20), "cosine")
    for shape in with_k([(SMALL, 20), *BOTH[3:]]):
        rival = {"scikit-learn": partial(peers.scikit_learn_optics, 20)}
        yield race("OPTICS", shape, {"name": "optics", "min_cluster_size": 20}, rival, same_labels(0.95))
    # These two differ from their peers in their defaults, so both sides are judged against the true blobs.
    for shape in with_k([(SMALL, 20), *BOTH[3:]]):
        k = shape[2]
        agree = partial(as_true_to_the_blobs, k=k, seed=SEED)
        rival = {"pydpc": partial(peers.pydpc_labels, k)}
        yield race("density peaks", shape, {"name": "density_peaks", "k": k}, rival, agree, blobs)
        rivals = {f"scikit-learn {way}": partial(peers.spectral_labels, way, k) for way in ("lobpcg", "amg")}
        yield race("spectral", shape, {"name": "spectral", "k": k}, rivals, agree, blobs)


CASES = [*kmeans_races(), *medoid_races(), *mixture_races(), *tree_races(), *dbscan_races(), *density_races()]
