"""The catalogue of algorithms, health and metrics."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from core.distances.names import DistanceName
from core.errors import CoveyError
from core.schema import Output
from core.spec import JOB_ALGORITHMS
from store.census import Census, worker_memories
from store.database import BUCKET_SECONDS, QUEUE_NAMES

router = APIRouter(tags=["Service"])


class AlgorithmEntry(Output):
    name: str
    use_when: str
    parameters: dict[str, Any]
    """The JSON schema of each, by name. A `$ref` points into /openapi.json."""
    distances: list[DistanceName]
    weights: bool
    """Whether it takes row weights."""
    cost: str
    paper: str


class Catalogue(Output):
    items: list[AlgorithmEntry]


class Health(Output):
    status: Literal["ok"]


@router.get("/v1/algorithms")
def list_algorithms(request: Request) -> Catalogue:
    """When to use each algorithm, what it takes and what it costs."""
    schemas = request.app.openapi()["components"]["schemas"]
    entries = []
    for algorithm in JOB_ALGORITHMS:
        parameters = dict(schemas[algorithm.__name__]["properties"])
        name = parameters.pop("name")["const"]
        entries.append(
            AlgorithmEntry.model_validate(vars(algorithm.about) | {"name": name, "parameters": parameters})
        )
    return Catalogue(items=entries)


@router.get("/", include_in_schema=False)
async def home() -> Response:
    return RedirectResponse("/docs")


@router.get("/healthz")
async def check_alive() -> Health:
    """The gateway is running."""
    return Health(status="ok")


@router.get("/readyz")
def check_ready(request: Request) -> Health:
    """Redis answers, and each queue has a warm worker."""
    gateway = request.app.state.gateway
    for queue in QUEUE_NAMES:
        is_used = queue == "main" or gateway.settings.quick_seconds > 0
        if is_used and not worker_memories(gateway.database, queue):
            detail = f"The {queue} queue has no worker yet. Start `covey worker`, or wait while it compiles."
            raise CoveyError("not_ready", detail)
    return Health(status="ok")


class _Metrics:
    """All come from Redis, so every gateway reports the same."""

    def __init__(self, census: Census) -> None:
        self._census = census

    def collect(self) -> Iterator[Metric]:
        census = self._census
        depth = GaugeMetricFamily("covey_queue_depth", "Jobs waiting.", labels=["queue"])
        workers = GaugeMetricFamily("covey_workers", "Warm workers.", labels=["queue"])
        wait = HistogramMetricFamily("covey_job_wait_seconds", "From submission to start.", labels=["queue"])
        run = HistogramMetricFamily("covey_job_run_seconds", "From start to end.", labels=["queue"])
        for queue in QUEUE_NAMES:
            depth.add_metric([queue], census.queued[queue])
            workers.add_metric([queue], census.workers[queue])
            for name, histogram in (("wait", wait), ("run", run)):
                counts, seconds = census.histogram(name, queue)
                bounds = [*map(str, BUCKET_SECONDS), "+Inf"]
                histogram.add_metric([queue], list(zip(bounds, accumulate(counts), strict=True)), seconds)
        ended = CounterMetricFamily("covey_jobs", "Jobs that have ended.", labels=["status"])
        for status in ("succeeded", "failed", "cancelled"):
            ended.add_metric([status], census.totals.get(status, 0))
        yield from (depth, workers, wait, run, ended)
        yield CounterMetricFamily(
            "covey_requeues", "Jobs put back in a queue.", census.totals.get("requeued", 0)
        )
        yield GaugeMetricFamily("covey_jobs_running", "Jobs, and parts of jobs, running.", census.running)
        yield GaugeMetricFamily(
            "covey_stored_bytes", "Stored, or kept for results to come.", census.stored_bytes
        )


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request) -> Response:
    """For Prometheus."""
    census = Census.take(request.app.state.gateway.database)
    return Response(generate_latest(_Metrics(census)), media_type=CONTENT_TYPE_LATEST)
