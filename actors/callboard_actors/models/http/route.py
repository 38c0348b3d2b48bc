"""Decides which proxy carries the requests to a URL, and writes their headers. It does no I/O."""

import ipaddress
import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import SplitResult, quote, unquote, urlsplit

from ..config import ModelConfigError

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.:%~-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Origin:
    """The address of a server or a proxy. `host` is in ASCII."""

    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: SplitResult) -> Self:
        """Return the origin of an HTTP or HTTPS URL. Raise `ValueError` if it is invalid."""
        host = (url.hostname or "").encode("idna").decode()
        if not _HOST.fullmatch(host):
            raise ValueError("invalid host")
        return cls(url.scheme, host, url.port or _PORTS[url.scheme])

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, slots=True, repr=False)  # The headers hold keys and passwords.
class Route:
    """How a POST request reaches a server."""

    server: Origin
    head: bytes
    """The request line and all headers except `Content-Length`."""
    proxy: Origin | None = None
    tunnel_head: bytes = b""
    """The request line and headers that ask the proxy for a tunnel, if one is needed."""


def route_to(url: str, headers: dict[str, str], use_proxy: bool | None) -> Route:
    """Return the route to `url`. Raise `ModelConfigError` for an invalid host, header or proxy."""
    parts = urlsplit(url)
    try:
        server = Origin.of(parts)
    except ValueError:
        raise ModelConfigError(f"{parts.netloc!r} in the base URL is not a valid host.") from None
    host = server.authority.removesuffix(f":{_PORTS[server.scheme]}")
    target = quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe="/%?&=:@+,;")
    headers = {"Host": host, **headers}
    if not (proxy_url := proxy_for(url, use_proxy)):
        return Route(server, _head("POST", target, headers))
    proxy, credentials = _read_proxy(proxy_url)
    if server.scheme == "http":
        return Route(server, _head("POST", f"http://{host}{target}", headers | credentials), proxy)
    tunnel_head = _head("CONNECT", server.authority, {"Host": server.authority, **credentials})
    return Route(server, _head("POST", target, headers), proxy, tunnel_head)


def proxy_for(url: str, wanted: bool | None) -> str | None:
    """Return the proxy that the environment names for `url`. NO_PROXY may hold CIDR ranges."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    local = host == "localhost" or _is_within(host, ("127.0.0.0/8", "::1"))
    if wanted is False or (wanted is None and local):
        return None
    from urllib import request

    proxies = request.getproxies_environment()
    exempt = proxies.get("no", "").split(",")
    if request.proxy_bypass(parts.netloc) or _is_within(host, exempt):
        return None
    return proxies.get(parts.scheme) or proxies.get("all")


def _is_within(host: str, networks: Iterable[str]) -> bool:
    for network in networks:
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return False


def _read_proxy(url: str) -> tuple[Origin, dict[str, str]]:
    """Return a proxy's origin, and the header with its credentials if the URL has any."""
    cure = "Name an HTTP proxy in HTTPS_PROXY, or set `proxy = false` for the endpoint."
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in _PORTS:
            raise ModelConfigError(f"A {parts.scheme} proxy cannot carry model calls. {cure}")
        proxy = Origin.of(parts)
    except ValueError:  # Its text could quote a part of the password.
        raise ModelConfigError(f"The proxy's URL has an invalid host or port. {cure}") from None
    if not parts.username:
        return proxy, {}
    credentials = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
    return proxy, {"Proxy-Authorization": f"Basic {credentials.decode()}"}


def _head(method: str, target: str, headers: dict[str, str]) -> bytes:
    lines = [f"{method} {target} HTTP/1.1\r\n"]
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ModelConfigError(f"The header {name} has characters that HTTP does not allow.")
        lines.append(f"{name}: {value}\r\n")
    return "".join(lines).encode()
