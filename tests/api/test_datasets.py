"""Datasets, and how long stored things live."""

import json
import socket
import time

import numpy as np
import pytest

from tests.jobs import POINTS, SMALL, TWO_MEANS, noise, start_endless
from tests.servers import eventually, expect

CSV = "a,b\n" + "".join(f"{a},{b}\n" for a, b in POINTS)


@pytest.mark.parametrize(
    ("content", "media_type"),
    [(CSV, "text/csv"), (str(POINTS), "application/json"), (np.array(POINTS, np.float32), None)],
)
def test_an_upload_is_clustered(api, content, media_type):
    dataset = api.upload(content, media_type)
    assert (dataset["n_rows"], len(dataset["columns"])) == (5, 2)
    assert api.get(f"/v1/datasets/{dataset['id']}").json() == dataset
    assert api.get("/v1/datasets", params={"limit": 1}).json()["items"] == [dataset]
    result = api.result(dataset=dataset["id"], algorithm=TWO_MEANS, preprocess={"scale": "none"})
    assert result["labels"] == [0, 0, 0, 1, 1]


def test_a_form_carries_one_file(api):
    files = {"file": ("points.csv", CSV, "text/csv")}
    assert expect(api.post("/v1/datasets", files=files), 201)["n_rows"] == 5
    assert (
        "query string" in expect(api.post("/v1/datasets", files=files, data={"header": "0"}), 422)["detail"]
    )
    assert "`file`" in expect(api.post("/v1/datasets", files={"other": CSV}), 422)["detail"]


def test_data_of_many_chunks_arrives_whole(api):
    data = np.random.default_rng(0).normal(size=(300_001, 5))
    data[:100_000] += 50
    result = api.result(dataset=api.upload(data)["id"], algorithm=TWO_MEANS, metrics=[])
    assert result["labels"] == [1] * 100_000 + [0] * 200_001
    np.testing.assert_allclose(result["centers"], [data[100_000:].mean(0), data[:100_000].mean(0)], atol=1e-9)


def test_use_renews_expiry(api):
    dataset = api.upload(CSV, ttl_seconds=100)
    job = api.job(dataset=dataset["id"], algorithm=TWO_MEANS, ttl_seconds=100)
    assert api.get(f"/v1/datasets/{dataset['id']}").json()["expires_at"] > dataset["expires_at"]
    expiries = [job["expires_at"]]
    for use in (
        lambda: api.post(f"/v1/jobs/{job['id']}/predict", json={"data": [{"a": 1, "b": 1}]}),
        lambda: api.job(dataset=dataset["id"], algorithm=TWO_MEANS, align_to=job["id"]),
    ):
        time.sleep(0.3)
        use()
        expiries.append(api.get(f"/v1/jobs/{job['id']}").json()["expires_at"])
    assert expiries[0] < expiries[1] < expiries[2]


def test_null_keeps_until_deleted(api):
    assert api.upload(CSV, ttl_seconds="null")["expires_at"] is None
    assert api.job(**SMALL, ttl_seconds=None)["expires_at"] is None


def _data_keys(server):
    """All but the format's version, the totals and the workers' registry."""
    keys = {key.decode() for key in server.redis().scan_iter()}
    return {key for key in keys if not key.startswith("rq:worker")} - {"covey:format", "covey:stats"}


def test_nothing_is_left_behind(start_server):
    server = start_server()
    api = server.api

    dataset = api.upload(noise())["id"]
    first = api.job(dataset=dataset, algorithm=TWO_MEANS, metrics=[])["id"]
    second = api.job(dataset=dataset, algorithm={"name": "predict", "job": first})["id"]
    for path in (f"/v1/datasets/{dataset}", f"/v1/jobs/{first}"):
        assert api.delete(path).status_code == 204
        assert api.get(path).status_code == 404
    held = json.loads(server.redis().hget(f"covey:job:{second}", "blobs"))
    own = {f"covey:blob:{blob}" for name, blob in held.items() if not name.startswith("earlier/")}
    assert {key for key in _data_keys(server) if key.startswith("covey:blob:")} == own
    row = api.get(f"/v1/jobs/{second}/rows", params={"input": True, "limit": 1}).json()["items"][0]
    assert row["x3"] == noise()[0, 3]
    api.delete(f"/v1/jobs/{second}")
    assert _data_keys(server) == set()

    api.delete(f"/v1/jobs/{start_endless(api)}")
    api.delete(f"/v1/datasets/{api.get('/v1/datasets').json()['items'][0]['id']}")
    api.upload(noise(), ttl_seconds=0.2)
    brief = api.post_job({"Idempotency-Key": "brief", "Prefer": "wait=60"}, **SMALL, ttl_seconds=0.5).json()
    time.sleep(0.5)
    assert api.get(f"/v1/jobs/{brief['id']}").status_code == 404
    with socket.create_connection(("127.0.0.1", server.settings["port"])) as aborted:
        aborted.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n1,2\n")
        eventually(lambda: list((server.folder / "data/covey-uploads").iterdir()))
    eventually(lambda: not _data_keys(server) and not list((server.folder / "data/covey-uploads").iterdir()))
    assert "traceback" not in server.log
