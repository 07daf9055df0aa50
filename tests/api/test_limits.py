"""Past a limit: a quick, clear refusal, and no harm to what was accepted."""

import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.jobs import SMALL, TWO_MEANS, noise, start_endless
from tests.servers import Api, Server, expect
from workers.machine import memory_limit

MB = 10**6


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    settings = {
        "api_keys": "ann:a,bob:b,cy:c",
        "max_body_bytes": "5MB",
        "max_json_bytes": "2MB",
        "max_unpacked_bytes": "20MB",
        "max_rows": 200_000,
        "max_columns": 50,
        "max_queued": 3,
        "max_queued_per_key": 2,
        "max_stored_bytes": "20MB",
        "max_stored_bytes_per_key": "12MB",
        "worker_memory_bytes": "600MB",
    }
    with Server(tmp_path_factory.mktemp("tight"), **settings) as running:
        yield running


@pytest.fixture
def clients(tight):
    """Whatever they stored is deleted afterwards."""
    everyone = [Api(tight.url, key) for key in "abc"]
    yield everyone
    for client in everyone:
        for path in ("/v1/jobs", "/v1/datasets"):
            for item in client.get(path, params={"limit": 1000}).json()["items"]:
                client.delete(f"{path}/{item['id']}")


def too_large(response):
    return expect(response, 413)["detail"]


def test_bodies_rows_columns_and_nesting(clients):
    api = clients[0]
    assert "5,000,000 bytes" in too_large(api.post_file(b"1\n" * (3 * MB)))
    assert "5,000,000 bytes" in too_large(api.post_file(iter([b"1\n" * MB] * 3)))  # no declared length
    assert "5,000,000 bytes" in too_large(api.post("/v1/datasets", files={"file": b"1\n" * (3 * MB)}))
    assert "/v1/datasets" in too_large(api.post_job(data=noise(20_000)))
    assert "200,000 rows" in too_large(api.post_file(np.zeros((200_001, 1))))
    assert "200,000 rows" in too_large(api.post_job(data=[1] * 200_001))
    assert "51 columns" in too_large(api.post_job(data=np.ones((2, 51))))
    assert "20,000,000 bytes" in too_large(api.post_job(data=[[]] * 400_000))
    nested = json.loads('{"a":' * 30 + "1" + "}" * 30)
    assert "nest" in expect(api.post_job(data=[nested]), 413, 422)["detail"]


def _swollen_parquet():
    rows = pa.repeat(0.0, 100_000)
    file = io.BytesIO()
    with pyarrow.parquet.ParquetWriter(
        file, pa.schema([(f"x{i}", pa.float64()) for i in range(40)])
    ) as writer:
        for _ in range(20):
            writer.write_table(pa.table([rows] * 40, schema=writer.schema))
    return file.getvalue()


def _swollen_xlsx():
    openpyxl.Workbook().save(plain := io.BytesIO())
    file, sheet = io.BytesIO(), "xl/worksheets/sheet1.xml"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as swollen:
        for name in set(source.namelist()) - {sheet}:
            swollen.writestr(name, source.read(name))
        rows = b"<row><c><v>1</v></c></row>" * (2 * MB)
        swollen.writestr(sheet, b"<worksheet><sheetData>" + rows + b"</sheetData></worksheet>")
    return file.getvalue()


def test_small_files_that_unpack_large_are_refused_under_a_memory_cap(tight, clients):
    api, gateway = clients[0], tight.part("gateway")
    gigabyte_of_csv = gzip.compress(b"1,2\n" * (250 * MB // 100)) * 100
    gateway.rlimit(psutil.RLIMIT_DATA, (gateway.memory_info().data + 300 * MB, psutil.RLIM_INFINITY))
    try:
        for content in (gigabyte_of_csv, _swollen_parquet(), _swollen_xlsx()):
            assert "the limit" in too_large(api.post_file(content, "application/octet-stream"))
        zipped = api.post("/v1/jobs", content=gigabyte_of_csv, headers={"Content-Encoding": "gzip"})
        assert "the limit" in too_large(zipped)
    finally:
        gateway.rlimit(psutil.RLIMIT_DATA, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert gateway.is_running()


def test_a_job_too_big_for_a_worker_is_told_what_would_fit(clients):
    api = clients[0]
    dataset = api.upload(noise(50_000))["id"]
    problem = api.refusal(dataset=dataset, algorithm={"name": "agglomerative", "linkage": "average", "k": 3})
    assert problem["code"] == "not_enough_memory"
    assert "a worker has 600 MB" in problem["detail"]
    assert "ward" in problem["detail"].lower()


def test_a_job_that_does_run_out_of_memory_says_so(tight, clients):
    api = clients[0]
    spec = {
        "dataset": api.upload(noise(9000))["id"],
        "algorithm": {"name": "agglomerative", "linkage": "average"},
    }
    runners = tight.runners()
    for runner in runners:
        runner.rlimit(psutil.RLIMIT_DATA, (runner.memory_info().data + 120 * MB, psutil.RLIM_INFINITY))
    assert api.job(**spec)["error"]["code"] == "not_enough_memory"
    for runner in runners:
        runner.terminate()


def test_the_queue_is_bounded_in_all_and_by_key(clients):
    ann, bob, cy = clients
    running = start_endless(cy)
    long = cy.get(f"/v1/jobs/{running}").json()["spec"] | {"data": np.arange(20_000.0)}
    accepted = [ann.submit(**long), ann.submit(**long)]
    assert "your jobs" in expect(ann.post_job(**long), 429)["detail"]
    bob.submit(**long)
    refused = bob.post_job(**long)
    assert (expect(refused, 429)["code"], refused.headers["Retry-After"]) == ("queue_full", "5")
    ann.post(f"/v1/jobs/{accepted[0]}/cancel")
    bob.submit(**long)


def test_a_full_store_refuses_new_work_and_loses_none(clients):
    ann, bob, cy = clients
    four_megabytes = noise(62_500)
    kept = ann.job(**SMALL)
    datasets = [ann.upload(four_megabytes)["id"] for _ in range(2)]
    assert "Your share" in expect(ann.post_file(four_megabytes), 503)["detail"]
    bob.upload(four_megabytes), bob.upload(four_megabytes)
    assert expect(cy.post_file(four_megabytes), 503)["code"] == "store_full"
    assert ann.post_job(dataset=datasets[0], algorithm=TWO_MEANS).status_code == 503  # no room for its result
    assert ann.wait(kept["id"]) == kept
    ann.delete(f"/v1/datasets/{datasets[1]}")
    assert ann.result(dataset=datasets[0], algorithm=TWO_MEANS, metrics=[])["n_rows"] == 62_500


def test_new_work_stops_short_of_maxmemory_and_a_full_redis_still_deletes(tight, clients):
    api, redis = clients[0], tight.redis()
    job = api.job(**SMALL)
    try:
        redis.config_set("maxmemory", int(1.1 * redis.info("memory")["used_memory"]))
        assert expect(api.post_job(**SMALL), 503)["code"] == "store_full"
        redis.config_set("maxmemory", 1000)
        assert api.wait(job["id"]) == job
        assert api.delete(f"/v1/jobs/{job['id']}").status_code == 204
    finally:
        redis.config_set("maxmemory", 0)
    assert api.result(**SMALL)["sizes"] == [3, 2]


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/a/b", {"a/memory.max": "7000", "a/b/memory.max": "max"}, 7000),
        ("0::/", {"memory.max": "5000\n"}, 5000),
        ("4:memory:/docker/f00\n1:cpu:/", {"memory/memory.limit_in_bytes": "6000"}, 6000),
        ("0::/", {}, psutil.virtual_memory().total),
    ],
)
def test_the_memory_limit_is_the_tightest_cgroups(tmp_path, membership, files, limit):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert memory_limit(tmp_path, tmp_path / "membership") == limit
