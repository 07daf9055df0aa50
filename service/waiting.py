"""`Prefer: wait=N`: hold the reply until the job ends. Redis does the waking."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from anyio import to_thread
from fastapi import Header, Response

from core.errors import CoveyError
from service.context import Call
from store.records import Record

MAX_WAIT_SECONDS = 60
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([^",;\s]*)', re.IGNORECASE)

Prefer = Annotated[
    str | None,
    Header(
        alias="Prefer",
        description=f"`wait=N` replies when the job ends, or after N seconds ({MAX_WAIT_SECONDS} at most).",
        openapi_examples={"wait": {"summary": "Wait for the result", "value": "wait=30"}},
    ),
]


def wait_seconds(prefer: str | None) -> float:
    match = _WAIT.search(prefer or "")
    if match and not re.fullmatch(r"[0-9]+(\.[0-9]+)?", match[1]):
        raise CoveyError(
            "invalid_request", "Give the wait in seconds, as `Prefer: wait=30`.", "/header/Prefer"
        )
    return min(float(match[1]), MAX_WAIT_SECONDS) if match else 0


async def reply_when_ended(
    call: Call, job_id: str, seconds: float, reply: Callable[[Record], Response]
) -> Response:
    """Or when the time is up. `reply` runs on a thread."""
    endings, deadline = call.gateway.endings, time.monotonic() + seconds

    def look(is_last: bool) -> Response | None:
        job = call.account.get("job", job_id)
        return reply(job) if is_last or job.has_ended else None

    with endings.watch(job_id) as may_have_ended:
        is_last = seconds == 0
        while (response := await to_thread.run_sync(look, is_last or endings.closed)) is None:
            is_last = True
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await may_have_ended.wait()
                is_last = False
            may_have_ended.clear()
    return response
