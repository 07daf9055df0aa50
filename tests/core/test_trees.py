"""Agglomerative clustering and DIANA, against scipy, R and brute force."""

from itertools import combinations

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from core.algorithms.agglomerative import Agglomerative
from core.algorithms.base import Shape
from core.algorithms.diana import Diana
from core.errors import CoveyError
from core.hierarchy import chain
from core.run import Run
from tests.support import reference, same_partition, space_of

LINKAGES = ["ward", "single", "complete", "average", "centroid"]
TREES = [Agglomerative(linkage=linkage) for linkage in [*LINKAGES, "genie"]] + [Diana()]
each_tree = pytest.mark.parametrize("tree", TREES, ids=[*LINKAGES, "genie", "diana"])


def linkage_of(algorithm, rows, **space):
    return algorithm.fit(space_of(rows, **space), Run()).artifacts["linkage"]


def scattered(n_rows, features, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_t(4, (n_rows, features)) + 4 * rng.integers(0, 3, (n_rows, 1))


def gridded(seed, features):
    """Full of ties and duplicates."""
    return np.random.default_rng(seed).integers(0, 4 if features < 4 else 2, (45, features)).astype(float)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("shape", [(2, 1), (33, 1), (2300, 2), (700, 5), (1200, 16), (300, 70)])
def test_the_tree_is_scipys(linkage, shape):
    rows = scattered(*shape)
    found = linkage_of(Agglomerative(linkage=linkage), rows)
    np.testing.assert_allclose(found, hierarchy.linkage(rows, linkage), rtol=1e-9)


@pytest.mark.parametrize("linkage", ["single", "complete", "average"])
@pytest.mark.parametrize("distance", ["sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"])
def test_other_distances_give_scipys_tree(linkage, distance):
    rows = scattered(300, 5)
    distances = pdist(rows, distance.replace("manhattan", "cityblock"))
    expected, algorithm = hierarchy.linkage(distances, linkage), Agglomerative(linkage=linkage)
    np.testing.assert_allclose(linkage_of(algorithm, rows, distance=distance), expected, rtol=1e-7)
    np.testing.assert_allclose(linkage_of(algorithm, squareform(distances), distance="precomputed"), expected)


def separation(linkage, first, second):
    between = np.linalg.norm(first[:, None] - second, axis=2)
    apart = np.linalg.norm(first.mean(axis=0) - second.mean(axis=0))
    ward = apart * np.sqrt(2 / (1 / len(first) + 1 / len(second)))
    by_name = {"single": between.min(), "complete": between.max(), "average": between.mean()}
    return (by_name | {"centroid": apart, "ward": ward})[linkage]


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize(("seed", "features"), [(0, 1), (1, 2), (2, 3), (3, 6)])
def test_among_ties_every_merge_is_of_a_closest_pair(linkage, seed, features):
    rows = gridded(seed, features)[:30]
    clusters = {row: rows[[row]] for row in range(len(rows))}
    for node, (a, b, height, size) in enumerate(linkage_of(Agglomerative(linkage=linkage), rows), len(rows)):
        least = min(separation(linkage, *pair) for pair in combinations(clusters.values(), 2))
        assert height == pytest.approx(least) == separation(linkage, clusters[a], clusters[b])
        clusters[node] = np.vstack([clusters.pop(a), clusters.pop(b)])
        assert size == len(clusters[node])


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("features", [2, 12])
def test_a_weight_acts_as_copies(linkage, features):
    rows, copies = scattered(120, features), np.random.default_rng(1).integers(1, 5, 120)
    algorithm = Agglomerative(linkage=linkage, k=6)
    weighted = algorithm.fit(space_of(rows, weights=copies), Run())
    repeated = np.repeat(rows, copies, axis=0)
    expected = hierarchy.linkage(repeated, linkage)[-119:, 2]
    np.testing.assert_allclose(weighted.artifacts["linkage"][:, 2], expected)
    plain = algorithm.fit(space_of(repeated), Run())
    assert same_partition(np.repeat(weighted.labels, copies), plain.labels)
    assert weighted.details.coefficient == pytest.approx(plain.details.coefficient)


@pytest.mark.parametrize(
    "rows",
    [
        np.diag(np.linspace(1, 2, 150)),  # all have the same nearest neighbour
        np.arange(1500.0)[:, None] ** 2.01,  # one long chain of nearest neighbours
        scattered(400, 10) * 1e-4 + 1e3 * (np.arange(400) % 2)[:, None],  # too fine for float32
        scattered(200, 10) * 1e100,
        scattered(200, 10) * 1e-100,
    ],
)
def test_ward_on_awkward_data(rows):
    found = linkage_of(Agglomerative(linkage="ward"), rows)
    np.testing.assert_allclose(found[:, 2], hierarchy.linkage(rows, "ward")[:, 2], rtol=1e-6)


def test_average_linkage_measures_evicted_rows_again(monkeypatch):
    monkeypatch.setattr(chain, "_BATCH", 16)
    monkeypatch.setattr(chain, "_ALWAYS_HELD", 0)
    rows = np.random.default_rng(0).normal(size=(500, 60))
    found = linkage_of(Agglomerative(linkage="average"), rows)
    np.testing.assert_allclose(found, hierarchy.linkage(rows, "average"))


def textbook_genie(rows, gini):
    """The labels at each number of clusters."""
    tree = minimum_spanning_tree(squareform(pdist(rows))).tocoo()
    edges, labels = sorted(zip(tree.data, tree.row, tree.col, strict=True)), np.arange(len(rows))
    by_count = {}
    while edges:
        size_of = np.bincount(labels)
        sizes = size_of[size_of > 0]
        by_count[len(sizes)] = labels
        forced = np.abs(sizes[:, None] - sizes).sum() / 2 / ((len(sizes) - 1) * len(rows)) > gini
        edge = next(e for e in edges if not forced or size_of[labels[list(e[1:])]].min() == sizes.min())
        edges.remove(edge)
        labels = np.where(labels == labels[edge[1]], labels[edge[2]], labels)
    return by_count


@pytest.mark.parametrize("gini", [0.0, 0.1, 0.3, 0.6, 1.0])
def test_genie_is_the_textbooks(gini):
    rows, ks = scattered(200, 2), range(2, 201)
    expected = textbook_genie(rows, gini)
    for fit in Agglomerative(linkage="genie", gini=gini).sweep(space_of(rows), Run(), ks):
        assert same_partition(fit.labels, expected[fit.algorithm.k])
    assert hierarchy.is_monotonic(fit.artifacts["linkage"])


@pytest.mark.parametrize("name", ["blobs2d", "overlap5d"])
@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
def test_diana_and_agnes_are_rs(name, distance):
    values = reference(name)
    space, diana, agnes = space_of(values["points"], distance), values["diana"], values["agnes_average"]
    for k, labels in diana[distance]["labels"].items():
        fit = Diana(k=int(k)).fit(space, Run())
        assert same_partition(fit.labels, labels)
    np.testing.assert_allclose(fit.artifacts["linkage"][:, 2], diana[distance]["heights_sorted"])
    assert fit.details.coefficient == pytest.approx(diana[distance]["divisive_coefficient"])
    fit = Agglomerative(linkage="average").fit(space, Run())
    np.testing.assert_allclose(fit.artifacts["linkage"][:, 2], agnes[distance]["heights_sorted"])
    assert fit.details.coefficient == pytest.approx(agnes[distance]["agglomerative_coefficient"])


def textbook_diana(distances):
    """The diameter of every cluster that is split, by its rows."""
    diameters, waiting = {}, [list(range(len(distances)))]
    while waiting:
        rest = waiting.pop()
        within = distances[np.ix_(rest, rest)]
        if within.max() > 0:
            diameters[frozenset(rest)] = within.max()
            group = [rest.pop(within.sum(axis=1).argmax())]
            while len(rest) > 1:
                to_rest, to_group = (distances[np.ix_(rest, side)].sum(axis=1) for side in (rest, group))
                leads = to_rest * len(group) - to_group * (len(rest) - 1)
                if leads.max() <= 0:
                    break
                group.append(rest.pop(leads.argmax()))
            waiting += [sorted(group), rest]
    return diameters


@pytest.mark.parametrize(
    ("rows", "distance"),
    [
        *[(gridded(seed, seed + 1), "manhattan") for seed in range(5)],
        (scattered(600, 3), "euclidean"),
        (scattered(150, 40), "euclidean"),
        (np.vstack([scattered(80, 2), [[1e17, 0]]]), "euclidean"),
    ],
)
def test_diana_is_the_textbooks(rows, distance):
    members, found = [frozenset([row]) for row in range(len(rows))], {}
    for a, b, height, _ in linkage_of(Diana(), rows, distance=distance):
        members.append(members[int(a)] | members[int(b)])
        if height > 0:
            found[members[-1]] = height
    distances = squareform(pdist(rows, distance.replace("manhattan", "cityblock")))
    assert found == pytest.approx(textbook_diana(distances))


@each_tree
@pytest.mark.parametrize(
    "rows", [[(0, 0), (2, 0), (1, 1.8), (20, 0), (22.1, 0), (21.05, 1.9)], [0, 1, 2, 3], [7]]
)
def test_a_cut_gives_exactly_k_despite_inversions_and_ties(tree, rows):
    for k in range(1, len(rows) + 1):
        assert set(tree.having(k=k).fit(space_of(rows), Run()).labels) == set(range(k))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_cut_by_height_is_scipys(linkage):
    rows = scattered(150, 2)
    algorithm = Agglomerative(linkage=linkage)
    tree = linkage_of(algorithm, rows)
    for height in [0, *tree[::5, 2], 1e9]:
        fit = algorithm.having(height=height).fit_from(tree, space_of(rows), Run())
        assert same_partition(fit.labels, hierarchy.fcluster(tree, height, "distance"))
        assert fit.algorithm.k is None


@each_tree
def test_with_neither_k_nor_height_the_cut_is_at_the_widest_gap(tree):
    fit = tree.fit(space_of([(0, 0), (0, 1), (50, 0), (50, 1), (25, 43), (25, 44)]), Run())
    assert (fit.algorithm.k, fit.labels.tolist()) == (3, [0, 0, 1, 1, 2, 2])


@each_tree
@pytest.mark.parametrize("features", [2, 12])
def test_identical_rows_are_one_cluster(tree, features):
    fit = tree.fit(space_of(np.full((1500, features), 0.1)), Run())
    assert not fit.labels.any() and fit.details.coefficient is None
    assert hierarchy.is_valid_linkage(fit.artifacts["linkage"]) and not fit.artifacts["linkage"][:, 2].any()


def test_the_default_linkage_follows_the_distance():
    for distance, linkage in [("euclidean", "ward"), ("manhattan", "average"), ("cosine", "average")]:
        assert Agglomerative().fit(space_of(scattered(9, 2), distance), Run()).algorithm.linkage == linkage


@pytest.mark.parametrize(
    ("algorithm", "shape", "words"),
    [
        (Agglomerative(linkage="ward"), Shape(9, 2, "manhattan"), "use average"),
        (Agglomerative(gini=0.2), Shape(9, 2), "belongs to genie"),
        (Agglomerative(linkage="genie"), Shape(9, 2, weighted=True), "weights"),
        (Diana(k=2, height=1), Shape(9, 2), "only one"),
    ],
)
def test_refusals_name_the_cure(algorithm, shape, words):
    with pytest.raises(CoveyError, match=words):
        algorithm.check(shape)


def test_only_average_and_complete_linkage_expect_quadratic_memory():
    shape = Shape(1_000_000, 2)
    hungry = [tree for tree in TREES if tree.memory(shape) > 4e9]
    assert [tree.linkage for tree in hungry] == ["complete", "average"]
    assert all("ward" in tree.leaner(shape) for tree in hungry)
