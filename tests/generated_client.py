"""Run by .ci/release: a client generated from the OpenAPI file uses an installed `covey serve`."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import httpx
from covey_client import Client
from covey_client.api.jobs import submit_job
from covey_client.api.results import get_report, get_rows
from covey_client.api.service import check_ready
from covey_client.models import Job, JobRequest, KMeans, KMeansInitType0, Problem, Result


def check(client):
    points = [[0, 2], [0, 0], [1.5, 0], [5, 0], [5, 2]]
    request = JobRequest(data=points, algorithm=KMeans(name="kmeans", k=2, init=KMeansInitType0("kmeans++")))
    job = submit_job.sync(client=client, body=request, prefer="wait=60")
    assert isinstance(job, Job) and isinstance(job.result, Result), job
    assert job.result.labels == [0, 0, 0, 1, 1]
    assert job.result.details.converged is True
    assert [cluster.size for cluster in job.result.clusters] == [3, 2]
    assert "<html" in get_report.sync(job.id, client=client)
    assert get_rows.sync(job.id, client=client).items[4]["cluster"] == 1
    refusal = submit_job.sync(
        client=client, body=JobRequest(data=points, algorithm=KMeans(name="kmeans", k=9))
    )
    assert isinstance(refusal, Problem) and refusal.code == "too_few_rows", refusal


def is_ready(client):
    with suppress(httpx.TransportError):
        return check_ready.sync_detailed(client=client).status_code == 200
    return False


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client = Client(f"http://127.0.0.1:{port}", httpx_args={"trust_env": False})
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([sys.argv[1], "serve", f"--port={port}", f"--data-dir={folder}"]) as server,
    ):
        try:
            while server.poll() is None and not is_ready(client):
                time.sleep(0.2)
            check(client)
        finally:
            server.terminate()
