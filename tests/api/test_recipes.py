"""Runs the commands of docs/recipes.md as they stand, on the penguins and on files with known groups."""

import json
import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.servers import PROJECT
from tests.support import same_partition

HELPERS, *SECTIONS = (PROJECT / "docs" / "recipes.md").read_text().split("\n## ")
RECIPES = {section.partition("\n")[0]: section for section in SECTIONS}


@pytest.fixture
def follow(server, tmp_path):
    """Runs a recipe in the test's folder, and gives the JSON files that it wrote, by name."""

    def follow(title):
        script = "".join(re.findall(r"```sh\n(.*?)```", HELPERS + RECIPES[title], re.DOTALL))
        environment = os.environ | {"COVEY": server.url, "no_proxy": "127.0.0.1"}
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert "null" not in done.stdout
        return {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}

    return follow


def test_every_recipe_has_a_test():
    assert list(RECIPES) == ["Segments from a table", "Embeddings", "Places", "Nightly runs"]


def test_the_readme_shows_what_its_example_prints(server):
    _, script, shown = re.findall(r"```\w+\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[:3]
    command = ["bash", "-c", script.replace("localhost:8000", server.url)]
    environment = os.environ | {"no_proxy": "127.0.0.1"}
    assert subprocess.check_output(command, cwd=PROJECT, env=environment, text=True) == shown


def test_segments(follow, tmp_path):
    (tmp_path / "examples").symlink_to(PROJECT / "examples")
    result = follow("Segments from a table")["segments"]["result"]
    penguins, segments = (
        pd.read_csv(PROJECT / "examples/penguins.csv"),
        pd.read_csv(tmp_path / "segments.csv"),
    )
    assert result["features"] == [name for name in penguins if name.endswith(("(mm)", "(g)", "(o/oo)"))]
    assert segments["Individual ID"].equals(penguins["Individual ID"])
    measured = penguins["Body Mass (g)"].notna()
    assert (segments.cluster >= 0).equals(measured)
    counts = pd.crosstab(segments.cluster[measured], penguins.Species)
    assert counts.max(axis=1).sum() > 0.9 * measured.sum()
    assert "3 clusters in 344 rows" in (tmp_path / "segments.html").read_text()


def test_embeddings(follow, tmp_path):
    random = np.random.default_rng(0)
    topics = np.arange(800) % 8
    vectors = (random.normal(size=(8, 384))[topics] + random.normal(0, 0.5, (800, 384))).astype(np.float32)
    ids = [f"{row:05}" for row in range(800)]
    pd.DataFrame({"id": ids, "embedding": list(vectors)}).to_parquet(tmp_path / "embeddings.parquet")
    np.save(tmp_path / "embeddings.npy", vectors)
    jobs = follow("Embeddings")
    result = jobs["topics"]["result"]
    assert same_partition(result["labels"], topics)
    assert same_partition(jobs["dense"]["result"]["labels"], topics)
    members = np.flatnonzero(np.array(result["labels"]) == 0)
    directions = vectors[members] / np.linalg.norm(vectors[members], axis=1, keepdims=True)
    nearest = members[(directions @ directions.mean(axis=0)).argmax()]
    assert result["clusters"][0]["exemplars"][0]["id"] == ids[nearest]


def test_places(follow, tmp_path):
    random = np.random.default_rng(0)
    swarms = np.repeat([[-17.0, 180.0], [61.0, -150.0]], [40, 20], axis=0) + random.normal(0, 0.03, (60, 2))
    latitude, longitude = np.vstack([swarms, [[0, 0], [0, 1]]]).T
    quakes = {
        "time": pd.date_range("2024-01-01", periods=62, freq="h"),
        "latitude": latitude,
        "longitude": (longitude + 180) % 360 - 180,
        "id": [f"us{row}" for row in range(62)],
        "place": [f"{row} km N of Here, There" for row in range(62)],
    }
    pd.DataFrame(quakes).to_csv(tmp_path / "earthquakes.csv", index=False)
    latitude, longitude = follow("Places")["swarms"]["result"]["centers"][0]
    assert (latitude, abs(longitude)) == pytest.approx((-17, 180), abs=0.05)
    rows = pd.read_csv(tmp_path / "swarms.csv")
    assert rows.cluster.tolist() == [0] * 40 + [1] * 20 + [-1] * 2
    assert (rows.id.tolist(), rows.place.tolist()) == (quakes["id"], quakes["place"])


def customers(sizes):
    kinds = [(40, 20, "app"), (5, 150, "shop"), (20, 80, "web"), (70, 200, "phone")]
    random = np.random.default_rng(0)
    rows = [
        (f"{kind}{number:03}", orders + random.integers(3), basket + random.normal(), channel)
        for kind, ((orders, basket, channel), size) in enumerate(zip(kinds, sizes, strict=True))
        for number in range(size)
    ]
    return pd.DataFrame(rows, columns=["customer", "orders", "basket", "channel"])


def test_nightly_runs(follow, tmp_path):
    customers([30, 20, 10, 0]).to_csv(tmp_path / "monday.csv", index=False)
    # Other sizes, which would number the clusters otherwise; and saved by someone else.
    tuesday = customers([25, 28, 35, 40]).iloc[:, ::-1].rename(columns=str.title)
    tuesday.to_csv(tmp_path / "tuesday.csv", index=False, sep=";", decimal=",")
    jobs = follow("Nightly runs")
    continuing = [0] * 25 + [1] * 28 + [2] * 35
    assert jobs["new"]["labels"] == [0]
    assert jobs["labelled"]["result"]["labels"][:88] == continuing
    assert jobs["tuesday"]["result"]["labels"] == continuing + [3] * 40
    assert jobs["tuesday"]["result"]["alignment"]["new"] == [3]
