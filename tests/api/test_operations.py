"""The parts as separate processes on an outside Redis, as docker-compose.yml runs them."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from service.settings import Settings
from tests.jobs import POINTS, SMALL, TWO_MEANS, noise, restarts, start_endless
from tests.servers import PROJECT, Server, eventually, expect, free_port

COMPOSE = yaml.safe_load((PROJECT / "docker-compose.yml").read_text())["services"]


def compose_part(name, folder, redis_url):
    """With the file's own command and settings."""
    variables = COMPOSE[name]["environment"].items()
    settings = {key.removeprefix("COVEY_").lower(): value for key, value in variables if "${" not in value}
    return Server(folder, COMPOSE[name]["command"], **settings | {"redis_url": redis_url})


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two gateways and two workers, which start before their Redis does."""
    folder, port = tmp_path_factory.mktemp("fleet"), free_port()
    names = ["gateway", "gateway", "worker", "worker"]
    parts = [compose_part(name, folder / str(n), f"redis://127.0.0.1:{port}") for n, name in enumerate(names)]
    with ExitStack() as cleanup:
        for part in parts:
            cleanup.callback(part.launch().stop)
        eventually(lambda: all("waiting for Redis" in worker.log for worker in parts[2:]), 60)
        command = f"exec {COMPOSE['redis']['command'].strip()} --bind 127.0.0.1 --port {port}"
        redis = cleanup.enter_context(
            subprocess.Popen(command, shell=True, cwd=folder, stdout=subprocess.DEVNULL)
        )
        cleanup.callback(redis.terminate)
        for gateway in parts[:2]:
            gateway.wait_until_ready()
        eventually(lambda: metrics(parts[0].api)["covey_workers", "main"] == 2)
        yield parts


def metrics(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def events(part):
    return [json.loads(line) for line in part.log.splitlines()]


def test_gateways_share_everything(fleet):
    one, other = fleet[0].api, fleet[1].api
    job_id = other.submit(dataset=one.upload(np.array(POINTS))["id"], algorithm=TWO_MEANS)
    assert one.wait(job_id)["result"]["labels"] == [0, 0, 0, 1, 1]
    predict = {"url": f"/v1/jobs/{job_id}/predict", "json": {"data": [[6, 1]]}}
    assert one.post(**predict).json()["labels"] == [1]
    other.delete(f"/v1/jobs/{job_id}")
    assert one.post(**predict).status_code == 404

    endless = start_endless(one)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(one.wait, endless)
        other.post(f"/v1/jobs/{endless}/cancel")
        assert waiter.result(10)["status"] == "cancelled"


def test_the_gateway_answers_to_its_name_in_compose(fleet):
    assert fleet[0].api.get("/v1/jobs", headers={"Host": "gateway:8000"}).status_code == 200
    assert fleet[0].api.get("/v1/jobs", headers={"Host": "redis:8000"}).status_code == 403
    assert COMPOSE["gateway"]["ports"][0].startswith("127.0.0.1:")
    assert "ports" not in COMPOSE["redis"]


def test_metrics_count_and_logs_name_the_job(fleet):
    api = fleet[0].api
    before = metrics(api)
    job_id = api.job(**SMALL)["id"]
    api.job(data=[1, 1], algorithm=TWO_MEANS)
    running = [start_endless(api), start_endless(api)]
    queued = api.submit(data=noise(), algorithm=restarts(1000))
    change = {name: value - before[name] for name, value in metrics(fleet[1].api).items()}
    for endless in [queued, *running]:
        api.delete(f"/v1/jobs/{endless}")
    assert change["covey_jobs_total", "succeeded"] == change["covey_jobs_total", "failed"] == 1
    assert (
        change["covey_job_wait_seconds_count", "main"] == change["covey_job_run_seconds_count", "quick"] == 2
    )
    assert change["covey_job_run_seconds_sum", "quick"] > 0
    assert (change["covey_queue_depth", "main"], change["covey_jobs_running",]) == (1, 2)
    assert change["covey_stored_bytes",] > 2 * noise(50_000).nbytes
    told = [event["message"] for part in fleet for event in events(part) if event.get("job_id") == job_id]
    assert told == ["job accepted", "job succeeded"]


def _comparison(candidate):
    return {"name": "auto", "by": "silhouette", "candidates": [candidate | {"k": k} for k in (30, 40, 50)]}


def test_candidates_spread_over_workers_and_give_the_same_answer_as_one(fleet, api):
    spec = {"data": noise(), "algorithm": _comparison(restarts(100) | {"max_iter": 3, "refine": False})}
    job = fleet[0].api.job(**spec)
    for worker in fleet[2:]:
        assert any(event.get("job_id", "").startswith(job["id"] + "-") for event in events(worker))
    alone = api.result(**spec)  # one main worker: it must not wait for itself
    assert (job["result"]["labels"], job["result"]["selection"]) == (alone["labels"], alone["selection"])
    assert fleet[0].redis().keys(f"*{job['id']}-*") == []


def test_spread_candidates_have_one_id_one_progress_and_one_cancel(fleet):
    api, redis = fleet[0].api, fleet[0].redis()
    job_id = api.submit(data=noise(), algorithm=_comparison(restarts(1000)))
    eventually(lambda: redis.zcard("covey:leases") == 3)  # the job, and a candidate on each worker
    eventually(lambda: api.get(f"/v1/jobs/{job_id}").json()["progress"]["fraction"] > 0)
    assert [job["id"] for job in api.get("/v1/jobs", params={"status": "running"}).json()["items"]] == [
        job_id
    ]
    assert api.get(f"/v1/jobs/{job_id}-0").status_code == 404
    before = {runner for worker in fleet[2:] for runner in worker.runners()}
    api.post(f"/v1/jobs/{job_id}/cancel")
    eventually(lambda: sum(not runner.is_running() for runner in before) == 2, 2)
    assert redis.keys(f"*{job_id}-*") == []


def test_a_candidate_that_keeps_dying_does_not_fail_the_rest(fleet):
    api, redis = fleet[0].api, fleet[0].redis()
    algorithm = {"name": "auto", "candidates": [TWO_MEANS, restarts(1000), TWO_MEANS | {"k": 3}]}
    job_id = api.submit(data=noise(), algorithm=algorithm, metrics=[])
    part = lambda number, field: redis.hget(f"covey:job:{job_id}-{number}", field)  # noqa: E731
    eventually(lambda: part(0, "status") == part(2, "status") == b"succeeded")
    redis.hset(f"covey:job:{job_id}-1", "deaths", 2)
    eventually(lambda: part(1, "stage"))
    for runner in [runner for worker in fleet[2:] for runner in worker.runners()]:
        runner.kill()
    candidates = api.wait(job_id)["result"]["selection"]["candidates"]
    assert [candidate["score"] is None for candidate in candidates] == [False, True, False]


def test_a_gateway_alone_is_alive_but_not_ready(fleet):
    for worker in fleet[2:]:
        worker.stop()
    api = fleet[0].api
    assert expect(api.get("/readyz"), 503)["code"] == "not_ready"
    assert api.get("/healthz").json() == {"status": "ok"}


def test_a_warmed_worker_runs_jobs_without_the_gateways_libraries(start_server):
    server = start_server(warm_up=True)
    assert server.api.result(**SMALL)["sizes"] == [3, 2]
    libraries = " ".join(mapped.path for runner in server.runners() for mapped in runner.memory_maps())
    assert "llvmlite" in libraries
    assert not re.search("pyarrow|matplotlib", libraries)


def test_every_setting_is_documented():
    documented = set(
        re.findall(r"^\| `COVEY_(\w+)`", (PROJECT / "docs/operations.md").read_text(), re.MULTILINE)
    )
    assert documented == {name.upper() for name in Settings.model_fields} | {"CACHE_DIR"}
