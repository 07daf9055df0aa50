"""The state machine and the blobs, on a real Redis: races too brief to hit from outside."""

import subprocess

import numpy as np
import pytest

from core.arrays import Packed
from core.errors import CoveyError
from core.table import Table
from service.cli.private_redis import redis_command
from store import attempts, blobs
from store.account import Account, NewJob
from store.attempts import Attempt, reconcile
from store.database import Database, Quota
from tests.servers import eventually

LARGE = {"rows": Packed({}, {"values": np.arange(1e6)})}


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    with subprocess.Popen(redis_command(folder, folder / "socket")) as redis:
        yield f"unix://{folder}/socket"
        redis.terminate()


@pytest.fixture
def database(redis_url):
    database = Database(redis_url)
    eventually(database.check)
    database.redis.flushall()
    return database


@pytest.fixture
def account(database):
    return Account(database, "ann", Quota(10**9, 10**9, 100, 100))


def submit(account, queue="main"):
    return account.submit(NewJob({}, queue, 60, None, 1000, Table.of_matrix(np.eye(2))), None)


def keys(database):
    return set(database.redis.keys()) - {b"covey:stats"}


def test_a_job_starts_once_and_ends_once(database, account):
    job = submit(account)
    attempt, _ = Attempt.start(database, job.id)
    assert Attempt.start(database, job.id) is None
    assert attempt.succeed("ann", {"first": True}, LARGE)
    assert not attempt.succeed("ann", {"first": False}, LARGE)
    assert not attempt.fail(CoveyError("fit_failed", ""))
    assert not attempt.give_back(died=True)
    account.cancel(job)
    ended = account.get("job", job.id)
    assert (ended.status, ended.about) == ("succeeded", {"first": True})
    assert ended.load("rows").arrays["values"][-1] == 999_999
    account.delete(job)
    assert keys(database) == set()


def test_an_attempt_whose_lease_ran_out_can_change_nothing(database, account, monkeypatch):
    job = submit(account)
    monkeypatch.setattr(attempts, "LEASE_SECONDS", 0)
    monkeypatch.setattr(attempts, "GRACE_SECONDS", 0)
    stale, _ = Attempt.start(database, job.id)
    for _ in range(2):
        reconcile(database)
        assert stale.beat("fit", 0.1)  # within the grace
    reconcile(database)
    reconcile(database)
    fresh, _ = Attempt.start(database, job.id)
    assert not stale.beat("fit", 0.5)
    assert not stale.succeed("ann", {}, LARGE)
    assert fresh.beat("fit", 0.5)
    account.delete(job)
    assert not fresh.succeed("ann", {}, LARGE)
    assert keys(database) == set()


def test_a_slow_job_is_moved_out_of_the_quick_queue(database, account, monkeypatch):
    monkeypatch.setattr(attempts, "QUICK_LIMIT_SECONDS", 0)
    job = submit(account, "quick")
    assert not Attempt.start(database, job.id)[0].beat("fit", 0.1)
    assert (database.queues["quick"].job_ids, database.queues["main"].job_ids) == ([], [job.id])
    assert Attempt.start(database, job.id)[0].beat("fit", 0.1)


@pytest.mark.parametrize("loss", ["taken by a worker that died", "emptied"])
def test_a_job_that_rq_lost_is_queued_again(database, account, loss):
    job, queue = submit(account), database.queues["main"]
    if loss == "emptied":
        queue.empty()
    else:
        queue.dequeue_any([queue], None, database.redis, serializer="json")
    assert queue.job_ids == []
    reconcile(database)
    reconcile(database)
    assert [(queued.id, queued.func_name) for queued in queue.jobs] == [(job.id, "workers.task.run_job")]


def test_finished_parts_outlive_their_jobs_attempt(database, account):
    job = submit(account)
    attempt, _ = Attempt.start(database, job.id)
    first, second = attempt.split(2)
    assert Attempt.start(database, first)[0].succeed("ann", {}, LARGE)
    attempt.give_back(died=True)
    assert Attempt.start(database, job.id)[0].split(2) == [first, second]
    assert database.queues["main"].job_ids == [second]
    account.delete(job)
    assert keys(database) == set()


def test_the_blobs_of_a_killed_writer_are_freed(database, monkeypatch):
    monkeypatch.setattr(blobs, "_WRITER_LEASE_SECONDS", 0)
    writing = blobs.staged(database, "ann", LARGE)
    writing.__enter__()
    assert int(database.redis.hget("covey:usage", "ann")) > 8e6
    reconcile(database)
    assert keys(database) == set()


@pytest.mark.parametrize("chunk_bytes", [100, 4 << 20])
def test_blobs_come_back_equal_aligned_and_writable(database, monkeypatch, chunk_bytes):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(blobs, "_INLINE_BYTES", 0)
    arrays = {
        "strided": np.arange(600.0).reshape(20, 30).T[::2],
        "empty": np.empty((0, 3), np.float32),
        "scalar": np.array(7),
        "flags": np.array([True, False, True]),
        "last": np.arange(1001, dtype=np.int32),
    }
    meta = {"limit": float("inf"), "name": "é"}
    with blobs.staged(database, "ann", {"it": Packed(meta, arrays)}) as refs:
        loaded = blobs.load(database, refs["it"]["id"])
    assert loaded.meta == meta
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)
        assert loaded.arrays[name].flags.behaved
    with pytest.raises(CoveyError, match="deleted"):
        blobs.load(database, refs["it"]["id"])
