"""Request bodies: received within a limit, kept on disk when large, and parsed off the event loop."""

import codecs
import gzip
import shutil
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, SpooledTemporaryFile
from typing import IO, Any, TypeVar

from anyio import to_thread
from fastapi import Request
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.types import Message

from core.errors import CoveyError
from service.context import SMALL_BODY_BYTES, Call
from service.problems import InvalidRequest
from service.readers import Limits

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")

_BYTES_PER_VALUE = 40  # once parsed: `[[],[],...]` grows some thirty times


def _too_large(limit: int, cure: str) -> CoveyError:
    return CoveyError("too_large", f"The body is over {limit:,} bytes, the limit. {cure}")


def _limited(request: Request, limit: int, cure: str) -> Request:
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise _too_large(limit, cure)
        return message

    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit, cure)
    return Request(request.scope, receive)


async def with_json(call: Call, use: Callable[[dict[str, Any]], Value]) -> Value:
    """Pass the body's JSON object to `use`, on a thread."""
    settings, cure = call.gateway.settings, "Upload large data to /v1/datasets, and name it in `dataset`."
    limit = min(settings.max_json_bytes, settings.max_body_bytes)
    is_zipped = call.request.headers.get("content-encoding", "").lower() == "gzip"
    with SpooledTemporaryFile(SMALL_BODY_BYTES) as body:
        async for chunk in _limited(call.request, limit, cure).stream():
            body.write(chunk)

        def parse_and_use() -> Value:
            body.seek(0)
            text = _unzipped(body, limit + 1) if is_zipped else body.read()
            if len(text) > limit:
                raise _too_large(limit, cure)
            parsed = _parsed(text, call.gateway.limits)
            if not isinstance(parsed, dict):
                raise CoveyError(
                    "invalid_request", 'The body must be a JSON object, such as {"data": [...]}.'
                )
            return use(parsed)

        limiter = call.gateway.limiter_for(limit if is_zipped else body.tell())
        return await to_thread.run_sync(parse_and_use, limiter=limiter)


def _unzipped(body: IO[bytes], at_most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=body, mode="rb").read(at_most)
    except (OSError, EOFError, zlib.error) as error:
        raise CoveyError(
            "invalid_json", "The body is not the gzip that its Content-Encoding says."
        ) from error


def _parsed(text: bytes, limits: Limits) -> Any:
    if _BYTES_PER_VALUE * len(text) > limits.max_bytes:
        limits.check_bytes(_BYTES_PER_VALUE * sum(map(text.count, (b",", b"[", b"{"))))
    try:  # this parser takes the NaN that Python writes, so that a refusal can name the row
        return from_json(text.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise CoveyError("invalid_json", f"The body is not valid JSON: {error}.") from None


def validated(model: type[Model], body: dict[str, Any]) -> Model:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise InvalidRequest(error.errors(include_url=False, include_input=False), body) from None


@asynccontextmanager
async def uploaded_file(call: Call) -> AsyncIterator[tuple[Path, str | None]]:
    """The raw body, or the multipart field `file`, with its media type."""
    request = _limited(call.request, call.gateway.settings.max_body_bytes, "Send fewer rows, or Parquet.")
    media_type = request.headers.get("content-type")
    with NamedTemporaryFile(prefix="covey-") as file:
        if (media_type or "").lower().startswith("multipart/form-data"):
            async with request.form(max_files=1, max_fields=10) as form:
                upload = form.get("file")
                if not isinstance(upload, UploadFile) or len(form.multi_items()) > 1:
                    detail = "Send one field, a file named `file`, and put any options in the query string."
                    raise CoveyError("invalid_request", detail)
                media_type = upload.content_type
                await to_thread.run_sync(shutil.copyfileobj, upload.file, file)
        else:
            async for chunk in request.stream():
                file.write(chunk)
        file.flush()
        yield Path(file.name), media_type
