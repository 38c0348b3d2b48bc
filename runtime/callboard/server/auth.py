"""What stands between a request and the application: Host, Origin and the token.

The token is never a cookie, so a browser sends it only where the board's own script does. Host is
checked because a foreign site can point its own name at this address, and so become same-origin.
"""

import hmac
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import Refused

LOOPBACK = ("localhost", "127.0.0.1", "::1")

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def objection(headers: Headers, path: str, hosts: Iterable[str], token: str) -> Refused | None:
    """Why the request may not pass. The board's own files hold no data, and need no token."""
    host = headers.get("host", "").lower()
    parts = _HOST.fullmatch(host)
    if not parts or (parts[1] or parts[2]) not in hosts:
        message = f"This server does not answer as {host[:100]!r}. Start it with --allow-host NAME."
        return Refused(403, "host_refused", message)
    if any(
        o.lower() not in (f"http://{host}", f"https://{host}") for o in headers.getlist("origin")
    ):
        return Refused(403, "origin_refused", "Pages of other sites may not use this server.")
    if path == "/" or path.startswith("/board/"):
        return None
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
        message = "Send `Authorization: Bearer TOKEN`, with the token of `callboard serve`."
        return Refused(401, "token_refused", message)
    return None


class Guard:
    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str]) -> None:
        self._app, self._token = app, token
        self._hosts = {*LOOPBACK, *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._check(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _check(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        app, hosts = self._app, {*self._hosts, scope["server"][0]}
        if refused := objection(Headers(scope=scope), scope["path"], hosts, self._token):
            app = refused.response({"WWW-Authenticate": "Bearer"} if refused.status == 401 else {})
        await app(scope, receive, send_with_headers)
