"""Who gets in, and what one key can see of another's."""

import numpy as np
import pytest

from tests.jobs import POINTS, SMALL, TWO_MEANS
from tests.servers import Api, Server, expect

KEYS = {"ann": "a1-5e0c9d7b", "ann, rotated": "a2-77f03be1", "bob": "b1:c04d9e2a"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    api_keys = ", ".join(f"{name[:3]}:{key}" for name, key in KEYS.items())
    with Server(tmp_path_factory.mktemp("keyed"), api_keys=api_keys, log_level="debug") as running:
        yield running


@pytest.fixture(scope="module")
def clients(keyed):
    return [Api(keyed.url, key) for key in KEYS.values()]


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer ann", f"Basic {KEYS['ann']}", "Bearer é"])
def test_every_route_under_v1_needs_a_key(keyed, authorization):
    headers = {"Authorization": authorization.encode()} if authorization else {}
    for path, operations in keyed.api.get("/openapi.json").json()["paths"].items():
        for method in operations:
            response = keyed.api.request(method, path, headers=headers)
            assert response.status_code == (401 if path.startswith("/v1") else 200), path
    assert keyed.api.get("/v1/jobs", headers=headers).headers["WWW-Authenticate"] == "Bearer"


def test_one_name_cannot_reach_anothers_things(keyed, clients):
    ann, ann_rotated, bob = clients
    dataset = ann.upload(np.array(POINTS))["id"]
    job = ann.job(dataset=dataset, algorithm={"name": "agglomerative", "k": 2})
    assert ann.post(f"/v1/jobs/{job['id']}/predict", json={"data": POINTS}).status_code == 200  # now cached

    for path, operations in keyed.api.get("/openapi.json").json()["paths"].items():
        for method in operations if "{id}" in path else ():
            url = path.format(id=dataset if "datasets" in path else job["id"], name="linkage")
            body = {"k": 2} if path.endswith("cut") else {"data": POINTS}
            assert expect(bob.request(method, url, json=body), 404)["code"] == "not_found", url
    for spec in (
        {"dataset": dataset, "algorithm": TWO_MEANS},
        SMALL | {"align_to": job["id"]},
        {"data": POINTS, "algorithm": {"name": "predict", "job": job["id"]}},
    ):
        assert bob.post_job(**spec).status_code == 404
    assert bob.get("/v1/jobs").json()["items"] == bob.get("/v1/datasets").json()["items"] == []
    assert ann_rotated.wait(job["id"])["result"] == job["result"]


def test_idempotency_keys_belong_to_the_name(clients):
    ann, ann_rotated, bob = (
        client.post_job({"Idempotency-Key": "1"}, **SMALL).json()["id"] for client in clients
    )
    assert ann == ann_rotated != bob
    assert len(bytes.fromhex(ann)) == 16


def test_keys_are_not_logged(keyed, clients):
    job_id = clients[0].job(**SMALL)["id"]
    Api(keyed.url, KEYS["bob"] + "x").get("/v1/jobs")
    assert job_id in keyed.log
    assert not any(key in keyed.log for key in KEYS.values())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "127.0.0.1@other.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
    ],
)
def test_without_keys_foreign_pages_are_refused(api, headers, status):
    assert api.get("/v1/jobs", params={"limit": 1}, headers=headers).status_code == status


def test_with_keys_any_host_name_will_do(clients):
    assert clients[0].get("/v1/jobs", headers={"Host": "covey.example"}).status_code == 200


def test_only_loopback_is_listened_on(server):
    parts = server.process.children(recursive=True)
    listening = [
        link.laddr.ip for part in parts for link in part.net_connections() if link.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("command", "settings", "says"),
    [
        ("serve", {"host": "0.0.0.0"}, "COVEY_API_KEYS"),
        ("gateway", {"host": "0.0.0.0"}, "COVEY_API_KEYS"),
        ("serve", {"api_keys": "s3cret"}, "name:key"),
        ("serve", {"api_keys": "ann:s3cret,bob:s3cret"}, "another name's key"),
        ("serve", {"max_rows": "many"}, "COVEY_MAX_ROWS"),
        ("worker", {}, "COVEY_REDIS_URL"),
    ],
)
def test_unsafe_or_wrong_settings_stop_the_start(tmp_path, command, settings, says):
    refused = Server(tmp_path, command, **settings).launch()
    assert refused.process.wait(20) == 1
    assert says in refused.log
    assert "s3cret" not in refused.log
    assert "Traceback" not in refused.log
