"""Checks the Host header, the Origin header and the bearer token of every request.

The token is never a cookie, so a browser sends it only in requests that the board's own script
makes. The Host header is checked to prevent DNS rebinding, in which another site points its own
name at this address and so becomes same-origin.
"""

import hmac
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import ApiError

LOOPBACK = ("localhost", "127.0.0.1", "::1")

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def check_request(headers: Headers, path: str, hosts: Iterable[str], token: str) -> ApiError | None:
    """Return the error that rejects a request, or None if the request is allowed.

    The board's static files contain no data, so they need no token.
    """
    host = headers.get("host", "").lower()
    parts = _HOST.fullmatch(host)
    if not parts or (parts[1] or parts[2]) not in hosts:
        message = (
            f"The host {host[:100]!r} is not allowed. Start the server with --allow-host NAME."
        )
        return ApiError(403, "host_refused", message)
    if any(
        origin.lower() not in (f"http://{host}", f"https://{host}")
        for origin in headers.getlist("origin")
    ):
        return ApiError(403, "origin_refused", "This server rejects requests from other sites.")
    if path == "/" or path.startswith("/board/"):
        return None
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
        message = "Send `Authorization: Bearer TOKEN`, with the token of `callboard serve`."
        return ApiError(401, "token_refused", message)
    return None


class AuthMiddleware:
    """ASGI middleware that rejects unauthorized requests and adds security headers to responses."""

    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str]) -> None:
        self._app, self._token = app, token
        self._hosts = {*LOOPBACK, *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._handle_http(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _handle_http(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        app, hosts = self._app, {*self._hosts, scope["server"][0]}
        if error := check_request(Headers(scope=scope), scope["path"], hosts, self._token):
            app = error.response({"WWW-Authenticate": "Bearer"} if error.status == 401 else {})
        await app(scope, receive, send_with_headers)
