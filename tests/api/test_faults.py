"""A job that was accepted ends in exactly one final state: real processes, real signals."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from benchmarks import chaos
from tests.jobs import SMALL, start_endless
from tests.servers import Server, eventually, expect


@pytest.fixture(scope="module")
def covey(tmp_path_factory):
    """Every job goes to its one runner, so that is the job's process."""
    with Server(tmp_path_factory.mktemp("faults"), quick_workers=0, quick_seconds=0) as running:
        running.api.result(**SMALL)
        yield running


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def started_at(api, job_id):
    """Of the attempt that is running; None while none is, or the service is away."""
    if not api.is_ready():
        return None
    job = api.get(f"/v1/jobs/{job_id}").json()
    return job["started_at"] if job["status"] == "running" else None


def interrupt(server, job_id, harm):
    """Do harm to a running job, and wait until it has started again or ended."""
    api = server.api
    before = eventually(lambda: started_at(api, job_id))
    harm()
    eventually(
        lambda: (
            started_at(api, job_id) not in (None, before)
            or (api.is_ready() and api.status(job_id) == "failed")
        )
    )


def start_in_kernel(server, **spec):
    job_id = start_endless(server.api, **spec)
    eventually(lambda: server.api.get(f"/v1/jobs/{job_id}").json()["progress"]["stage"] in ("fit", "failed"))
    return job_id


def test_cancel_and_timeout_end_the_process(covey):
    job_id = start_in_kernel(covey)
    (runner,) = covey.runners()
    covey.api.post(f"/v1/jobs/{job_id}/cancel")
    eventually(lambda: is_gone(runner), 2)

    job_id = start_endless(covey.api, timeout_seconds=1)
    (runner,) = covey.runners()
    eventually(lambda: is_gone(runner), 1 + 2)
    error = covey.api.wait(job_id)["error"]
    assert error["code"] == "timeout"
    assert "timeout_seconds" in error["detail"]
    assert covey.api.result(**SMALL)["sizes"] == [3, 2]


def test_three_deaths_fail_a_job_and_outages_do_not_count(covey):
    job_id = start_endless(covey.api)

    def kill_runner():
        covey.runners()[0].kill()

    for harm in (
        kill_runner,
        covey.part("worker").terminate,
        kill_runner,
        lambda: covey.runners()[0].terminate(),
    ):
        interrupt(covey, job_id, harm)
        assert covey.api.status(job_id) == "running"
    interrupt(covey, job_id, kill_runner)
    error = covey.api.wait(job_id)["error"]
    assert error["code"] == "worker_died"
    assert "memory is the likely cause" in error["detail"]


def test_an_idle_worker_takes_over_from_a_killed_one(covey, tmp_path):
    job_id = start_endless(covey.api)
    spare = Server(tmp_path, "worker", redis_url=covey.redis_url, quick_workers=0).launch()
    eventually(spare.runners)
    covey.process.suspend()  # so that it does not replace the worker
    try:
        (orphan,) = covey.runners()
        interrupt(covey, job_id, covey.part("worker").kill)  # within 20 s
        assert is_gone(orphan)
    finally:
        covey.process.resume()
        covey.api.delete(f"/v1/jobs/{job_id}")
        spare.stop()


def test_while_redis_is_away_callers_hear_at_once_and_jobs_run_on(covey):
    api = covey.api
    done, running = api.job(**SMALL), start_endless(api)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(api.wait, running)
        time.sleep(0.3)
        covey.process.suspend()
        try:
            redis = covey.part("redis")
            redis.kill()
            eventually(lambda: is_gone(redis))
            for response in (api.post_job(**SMALL), api.get("/v1/jobs"), api.get("/readyz")):
                assert expect(response, 503)["code"] == "store_unavailable"
                assert "Retry-After" in response.headers
                assert response.elapsed.total_seconds() < 2
            assert api.get("/healthz").status_code == 200
        finally:
            covey.process.resume()
        covey.wait_until_ready()
        assert api.wait(done["id"]) == done
        assert api.status(running) == "running"
        api.post(f"/v1/jobs/{running}/cancel")
        assert waiter.result(10)["status"] == "cancelled"


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_stopping_leaves_no_process_and_loses_no_job(covey, stop_signal):
    api = covey.api
    done, running = api.job(**SMALL), start_endless(api)
    queued = api.submit(**SMALL)
    family = covey.process.children(recursive=True)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(api.post_job, {"Prefer": "wait=60"}, **SMALL)
        time.sleep(0.5)
        covey.process.send_signal(stop_signal)
        exit_code = covey.process.wait(10)
    eventually(lambda: all(map(is_gone, family)), 3)
    if stop_signal == signal.SIGINT:
        assert (exit_code, waiter.result().status_code) == (0, 202)
    covey.launch().wait_until_ready()
    assert api.wait(done["id"]) == done
    assert api.post(f"/v1/jobs/{running}/cancel").json()["status"] == "cancelled"
    assert api.wait(queued)["status"] == "succeeded"


@pytest.mark.parametrize(("shared", "says"), [("data_dir", "--data-dir"), ("port", "--port")])
def test_two_servers_cannot_share(covey, tmp_path, shared, says):
    second = Server(tmp_path, **{shared: covey.settings[shared]}).launch()
    assert second.process.wait(20) == 1
    assert says in second.log
    assert covey.api.is_ready()


def test_a_short_chaos_run(start_server):
    report = chaos.run(start_server(workers=2, quick_seconds=0.1), 21, seed=1, max_kills=5, longest_calm=0.3)
    assert set(report["kills"]) == set(chaos.VICTIMS)
    assert report["requeued"] > 0
    assert not any(report["faults"].values()), report
