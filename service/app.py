"""Puts the gateway together, and runs it. `python -m service.app` prints its OpenAPI file."""

import asyncio
import gc
import json
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache, partial

import uvicorn
from anyio import to_thread
from fastapi import Depends, FastAPI, Request
from fastapi_offline import FastAPIOffline
from redis import RedisError

from core.errors import CoveyError
from service import __version__
from service.context import Gateway
from service.openapi import describe
from service.problems import answer_errors
from service.routes import datasets, jobs, results, system
from service.security import Gate
from service.settings import Settings
from store.attempts import reconcile

_DESCRIPTION = """POST data, get clusters back. To start, open **POST /v1/jobs**,
press *Try it out*, then *Execute*.
For a file of your own, upload it with **POST /v1/datasets**, then submit `{"dataset": "ITS_ID"}`."""


async def _refuse_stray_query(request: Request) -> None:
    """A route with query parameters checks them itself."""
    if request.scope["query_string"] and not request.scope["route"].dependant.query_params:
        raise CoveyError("invalid_request", "This route takes no query parameters.", "/query")


async def _reconcile_forever(gateway: Gateway) -> None:
    """Workers do this too; here, so that expiry goes on without them."""
    while True:
        await asyncio.sleep(5)
        with suppress(RedisError):
            await to_thread.run_sync(reconcile, gateway.database)


@asynccontextmanager
async def _background_tasks(app: FastAPI) -> AsyncIterator[None]:
    gateway: Gateway = app.state.gateway
    tasks = [asyncio.create_task(work) for work in (gateway.endings.listen(), _reconcile_forever(gateway))]
    for task in tasks:
        task.add_done_callback(lambda ended: ended.cancelled() or ended.result())  # logs a crash
    yield
    for task in tasks:
        task.cancel()


def create_app() -> FastAPI:
    app = FastAPIOffline(
        title="Covey",
        version=__version__,
        description=_DESCRIPTION,
        redoc_url=None,
        lifespan=_background_tasks,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    for routes in (jobs, results, datasets):
        app.include_router(routes.router, dependencies=[Depends(_refuse_stray_query)])
    app.include_router(system.router)
    answer_errors(app)
    app.openapi = cache(partial(describe, app))  # type: ignore[method-assign]
    return app


class _Server(uvicorn.Server):
    gateway: Gateway

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.gateway.endings.close()  # waiting requests get their job as it stands
        await super().shutdown(sockets)


def run_gateway(settings: Settings, redis_url: str) -> None:
    app = create_app()
    app.state.gateway = gateway = Gateway(settings, redis_url)
    app.add_middleware(Gate, settings)
    gateway.database.check()
    config = uvicorn.Config(
        app,
        settings.host,
        settings.port,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,  # longer than most clients keep an idle connection
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    server.gateway = gateway
    # By default, half the time of parsing a large body would go on garbage collection.
    gc.freeze()
    gc.set_threshold(50_000)
    server.run()


if __name__ == "__main__":
    print(json.dumps(create_app().openapi(), indent=1))
