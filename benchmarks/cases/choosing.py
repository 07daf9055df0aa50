"""Choosing k, and `auto`."""

from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score, silhouette_score

from benchmarks import peers
from benchmarks.cases.trees import as_true_to_the_blobs
from benchmarks.harness import Check, Finding, Race, no_higher
from benchmarks.shapes import generated_sets
from benchmarks.workloads import blobs

SHAPES = [(10_000, 2, 12), (10_000, 16, 12)]
HELD_OUT_SEED = 3  # auto's thresholds were set on seeds 0 and 1


def silhouette_loop(data):
    fits = [peers.scikit_learn_kmeans(k, data) for k in range(2, 21)]
    return max(fits, key=lambda labels: silhouette_score(data, labels))


def silhouette_no_lower(data, result, labels):
    ours, theirs = (silhouette_score(data, found) for found in (result["labels"], labels))
    return no_higher("1 - silhouette", 1 - ours, 1 - theirs, slack=1e-3)


def loop_race(title, algorithm, shape, agree, target):
    name, rival = f"{title}, 10k x {shape[1]}", {"scikit-learn loop": silhouette_loop}
    return Race(name, partial(blobs, *shape), {"algorithm": algorithm}, rival, agree, target)


def labelled_sets(covey):
    for path in sorted((covey.data_folder / "labelled").glob("*.csv")):
        yield path.stem, *covey.labelled(path.stem)


def mean_agreement(sets, k_is_given, target, covey):
    scores = {}
    for name, rows, truth in sets(covey):
        algorithm = {"name": "auto"} | ({"k": len(set(truth[truth >= 0]))} if k_is_given else {})
        labels = np.array(covey.cluster(rows, algorithm)["labels"])
        scores[name] = adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])
    mean, worst = np.mean(list(scores.values())), min(scores, key=scores.get)
    text = f"mean ARI {mean:.3f} over {len(scores)} sets (target {target})"
    return Finding(f"{text}; lowest {scores[worst]:.2f}, on {worst}", mean >= target)


def held_out_sets(covey):
    return generated_sets(HELD_OUT_SEED)


CASES = [
    *(
        loop_race("k-means for k 2 to 20", {"name": "kmeans"}, shape, silhouette_no_lower, 5)
        for shape in SHAPES
    ),
    *(
        loop_race("auto", {"name": "auto"}, shape, partial(as_true_to_the_blobs, k=shape[2]), 1)
        for shape in SHAPES
    ),
    Check("auto on labelled sets", partial(mean_agreement, labelled_sets, False, 0.8), needs_data=True),
    Check(
        "auto on labelled sets, k given", partial(mean_agreement, labelled_sets, True, 0.85), needs_data=True
    ),
    Check("auto on generated sets", partial(mean_agreement, held_out_sets, False, 0.8)),
    Check("auto on generated sets, k given", partial(mean_agreement, held_out_sets, True, 0.85)),
]
