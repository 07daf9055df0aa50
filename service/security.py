"""Decides who is calling, and turns away those who may not."""

import hashlib
import hmac
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from core.errors import CoveyError
from service.problems import problem_reply
from service.settings import Settings, is_loopback

KEYLESS_OWNER = "default"
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?", re.ASCII)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _host_of(authority: str) -> str:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2]) if match else ""


class Gate:
    """ASGI middleware that puts the caller's name in `scope["owner"]`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._owners = [(_digest(key), owner) for key, owner in settings.owners_by_key.items()]
        self._hosts = {
            _host_of(host) or host for host in settings.allowed_hosts.lower().replace(",", " ").split()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                if not self._owners:
                    self._refuse_web_pages(headers)
                    scope["owner"] = KEYLESS_OWNER
                elif scope["path"].startswith("/v1"):
                    scope["owner"] = self._owner(headers)
            except CoveyError as error:
                return await problem_reply(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _owner(self, headers: Headers) -> str:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        offered = _digest(key.strip())
        owners = [owner for digest, owner in self._owners if hmac.compare_digest(digest, offered)]
        if scheme.lower() != "bearer" or not owners:
            raise CoveyError("unauthorized", "Send a valid API key, as `Authorization: Bearer KEY`.")
        return owners[0]

    def _refuse_web_pages(self, headers: Headers) -> None:
        """A page can make a browser call this machine: directly, or by pointing its own name at it."""
        authority = headers.get("host", "").lower()
        host = _host_of(authority)
        if not (is_loopback(host) or host in self._hosts or "*" in self._hosts):
            raise CoveyError(
                "forbidden", "This Host is not allowed. Add it to COVEY_ALLOWED_HOSTS, or set keys."
            )
        if "origin" in headers:
            origin = headers["origin"].lower().partition("://")[2]
            if origin != authority and _host_of(origin) not in self._hosts:
                raise CoveyError(
                    "forbidden", "Without API keys, requests from other sites' pages are refused."
                )
