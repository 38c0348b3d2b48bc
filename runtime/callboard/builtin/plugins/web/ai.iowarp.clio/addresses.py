"""Decides which addresses may be fetched. This module does no I/O."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")
_SPECIAL_NETWORKS = (ip_network("192.0.0.0/24"), ip_network("2001::/23"))
"""Networks that are not public, although some versions of Python report parts of them as global."""


def is_permitted(host: str, port: int, address: str, allow: Iterable[str]) -> bool:
    """Return whether `address`, which `host` resolved to, is public or is listed in `allow`."""
    ip = _embedded_ipv4(ip_address(address))
    return _is_public(ip) or any(
        _matches_entry(entry.strip().lower(), host, port, ip) for entry in allow
    )


def _embedded_ipv4(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Return the IPv4 address that an IPv6 address embeds, or else the address itself."""
    if isinstance(ip, IPv4Address):
        return ip
    if ip in _NAT64:
        return IPv4Address(ip.packed[-4:])
    return ip.ipv4_mapped or ip.sixtofour or ip


def _is_public(ip: IPv4Address | IPv6Address) -> bool:
    if ip.is_multicast or ip.is_reserved or any(ip in network for network in _SPECIAL_NETWORKS):
        return False
    return ip.is_global and not (isinstance(ip, IPv6Address) and ip.is_site_local)


def _matches_entry(entry: str, host: str, port: int, ip: IPv4Address | IPv6Address) -> bool:
    with suppress(ValueError):
        return ip in ip_network(entry, strict=False)
    names = (host, f"{host}:{port}", f"[{host}]:{port}")
    return entry in names or (entry.startswith("*.") and any(n.endswith(entry[1:]) for n in names))
