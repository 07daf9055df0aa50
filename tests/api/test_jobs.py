"""The life of a job, through real HTTP, Redis and workers."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.jobs import POINTS, SMALL, TWO_MEANS, start_endless
from tests.servers import WAIT, eventually, expect


def test_waiting_returns_the_result_at_once(api):
    response = api.post_job(WAIT, **SMALL)
    job = expect(response, 201)
    assert response.headers["Location"] == f"/v1/jobs/{job['id']}"
    assert job["status"] == "succeeded"
    assert job["progress"]["fraction"] == 1
    assert job["created_at"] <= job["started_at"] <= job["finished_at"] < job["expires_at"]
    assert job["result"]["labels"] == [0, 0, 0, 1, 1]
    assert job["result"]["metrics"]["sse"] == pytest.approx(37 / 6)
    np.testing.assert_allclose(job["result"]["centers"], [[0.5, 2 / 3], [5, 1]])


def test_submit_then_poll(api):
    response = api.post_job(**SMALL)
    assert expect(response, 202)["result"] is None
    assert response.headers["Retry-After"] == "1"
    location = response.headers["Location"]
    eventually(lambda: api.get(location).json()["status"] == "succeeded", 120)
    result = api.get(location).json()["result"]
    assert result.pop("labels") == [0, 0, 0, 1, 1]
    assert api.get(location, params={"labels": False}).json()["result"] == result


def test_the_echoed_spec_is_a_request_for_the_same_labels(api):
    data = np.random.default_rng(0).normal(size=(300, 3))
    job = api.job(data=data, algorithm={"name": "kmeans", "k": 7}, seed=3)
    assert api.result(data=data, **job["spec"])["labels"] == job["result"]["labels"]


def test_a_fault_found_while_running_fails_the_job_with_a_problem(api):
    job = api.job(data=[2, 2, 2, 9, 9], algorithm={"name": "kmeans", "k": 3})
    assert (job["status"], job["result"]) == ("failed", None)
    assert (job["error"]["code"], job["error"]["status"]) == ("too_few_distinct_rows", 422)
    assert expect(api.get(f"/v1/jobs/{job['id']}/rows"), 409)["code"] == "no_result"


def test_a_running_job_shows_progress_and_a_short_wait_ends_on_time(api):
    job_id = start_endless(api)
    progress = lambda: api.get(f"/v1/jobs/{job_id}").json()["progress"]  # noqa: E731
    first = eventually(lambda: (now := progress())["stage"] == "fit" and now, 120)
    eventually(lambda: progress()["fraction"] > first["fraction"], 120)
    began = time.monotonic()
    job = api.get(f"/v1/jobs/{job_id}", headers={"Prefer": "respond-async, wait=1"}).json()
    assert job["status"] == "running"
    assert time.monotonic() - began >= 0.99
    assert api.delete(f"/v1/jobs/{job_id}").status_code == 204


def test_cancel_wakes_those_who_wait_and_spares_an_ended_job(api):
    running = start_endless(api)
    queued = api.submit(**api.get(f"/v1/jobs/{running}").json()["spec"], data=np.arange(100_000.0))
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(api.wait, running)
        assert api.post(f"/v1/jobs/{queued}/cancel").json()["started_at"] is None
        assert api.post(f"/v1/jobs/{running}/cancel").json()["status"] == "cancelled"
        assert waiter.result(10)["status"] == "cancelled"
    done = api.job(**SMALL)
    assert api.post(f"/v1/jobs/{done['id']}/cancel").json() == done


def test_small_jobs_pass_long_ones(api):
    endless = start_endless(api)
    assert api.result(**SMALL)["n_clusters"] == 2
    assert api.status(endless) == "running"
    api.delete(f"/v1/jobs/{endless}")


def test_lists_are_newest_first_in_pages_and_by_status(api):
    ids = [api.job(**SMALL)["id"] for _ in range(4)]
    failed = api.job(data=[1, 1], algorithm=TWO_MEANS)["id"]
    first = api.get("/v1/jobs", params={"limit": 2}).json()
    api.delete(f"/v1/jobs/{ids[3]}")  # the cursor's own job
    second = api.get("/v1/jobs", params={"limit": 3, "cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["items"] + second["items"]] == [failed, *ids[::-1]]
    assert all(job["result"] is None for job in first["items"])
    by_status = api.get("/v1/jobs", params={"status": "failed", "limit": 1000}).json()
    assert by_status["items"][0]["id"] == failed
    assert {job["status"] for job in by_status["items"]} == {"failed"}
    assert by_status["next_cursor"] is None


def test_fifty_concurrent_repeats_make_one_job(api):
    def post(seed):
        return api.post_job({"Idempotency-Key": "fifty"}, **SMALL, seed=seed)

    with ThreadPoolExecutor(50) as pool:
        ids = {expect(response, 201, 202)["id"] for response in pool.map(post, [7501] * 50)}
    listed = api.get("/v1/jobs", params={"limit": 60}).json()["items"]
    assert [job["id"] for job in listed if job["spec"]["seed"] == 7501] == list(ids)
    assert expect(post(1), 409)["code"] == "idempotency_conflict"
    api.delete(f"/v1/jobs/{ids.pop()}")
    assert post(1).status_code == 202


def test_a_repeat_is_answered_after_its_dataset_is_gone(api):
    dataset = api.upload(np.array(POINTS))["id"]
    headers = WAIT | {"Idempotency-Key": "after deletion"}
    job = api.post_job(headers, dataset=dataset, algorithm=TWO_MEANS).json()
    api.delete(f"/v1/datasets/{dataset}")
    assert api.post_job(headers, algorithm=TWO_MEANS, dataset=dataset).json() == job


def test_a_gzipped_body_is_read(api):
    body = gzip.compress(json.dumps(SMALL).encode())
    job = api.post("/v1/jobs", content=body, headers=WAIT | {"Content-Encoding": "gzip"}).json()
    assert job["result"]["sizes"] == [3, 2]


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"data": [[1, 2], [3]]}, "row 1"),
        ({"data": [[1, 2], [3, float("nan")]]}, "row 1"),
        ({"data": [[1, 2], [float("inf"), 4]]}, "row 1"),
        ({"data": []}, "empty"),
        ({"data": [[1, 2]]}, "k is 2"),
        ({"data": POINTS, "seeed": 1}, "did you mean 'seed'"),
        ({"data": POINTS, "dataset": "a"}, "exactly one"),
        ({}, "exactly one"),
        ({"data": POINTS, "timeout_seconds": float("nan")}, "/timeout_seconds"),
        ({"data": POINTS, "algorithm": {"name": "kmean"}}, "'kmeans'"),
        ({"data": POINTS, "algorithm": {"name": "kmeans", "k": 200_000}}, "limit is 100,000"),
        ({"data": POINTS, "distance": "l2"}, "Unknown name 'l2'. Use one of 'euclidean'"),
        ({"data": POINTS, "algorithm": {"k": 2}}, 'needs a "name"'),
    ],
)
def test_bad_requests_are_refused_with_the_cause(api, spec, says):
    response = api.post_job(**{"algorithm": TWO_MEANS} | spec)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert says.lower() in expect(response, 422)["detail"].lower()


def test_pointers_lead_into_the_body_and_are_few(api):
    def pointers(**spec):
        return [fault["pointer"] for fault in api.refusal(data=POINTS, **spec)["errors"]]

    assert pointers(algorithm={"name": "kmeans", "k": 0}) == ["/algorithm/k"]
    assert pointers(algorithm={"name": "kmeans", "k": {"min": 0}}) == ["/algorithm/k/min"]
    assert pointers(algorithm={"name": "kmeans", "ninit": 2}) == ["/algorithm/ninit"]
    assert pointers(algorithm={"name": "predict"}) == ["/algorithm/job"]
    assert len(pointers(**{f"field{number}": 1 for number in range(99)})) == 20


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "code"),
    [
        ("POST", "/v1/jobs", {"content": b'{"data": [1,'}, 422, "invalid_json"),
        ("POST", "/v1/jobs", {"content": b""}, 422, "invalid_json"),
        ("POST", "/v1/jobs", {"content": b'{"seed": "\\ud800"}'}, 422, "invalid_json"),
        ("POST", "/v1/jobs", {"content": b"[" * 100_000}, 422, "invalid_json"),
        ("POST", "/v1/jobs", {"json": POINTS}, 422, "invalid_request"),
        ("POST", "/v1/jobs", {"json": SMALL, "headers": {"Prefer": "wait=soon"}}, 422, "invalid_request"),
        ("POST", "/v1/jobs?wait=5", {"json": SMALL}, 422, "invalid_request"),
        ("POST", "/v1/jobs", {"json": {"dataset": "gone"}}, 404, "not_found"),
        ("GET", "/v1/jobs?cursor=x", {}, 422, "invalid_request"),
        ("GET", "/v1/jobs/gone", {}, 404, "not_found"),
        ("DELETE", "/v1/jobs/gone?force=1", {}, 422, "invalid_request"),
        ("GET", "/v2", {}, 404, "not_found"),
        ("PUT", "/v1/jobs", {}, 405, "method_not_allowed"),
    ],
)
def test_every_error_is_a_problem(api, method, path, options, status, code):
    response = api.request(method, path, **options)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert (expect(response, status)["code"], response.json()["status"]) == (code, status)
