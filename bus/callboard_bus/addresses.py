"""Bus addresses: `ipc://PATH`, or `tcp://HOST,HOST:PORT#KEY` with the listener's public key.

All the hosts in a tcp address belong to one listener, which may be reachable at only some of them.
"""

import os
import socket
import tempfile
from pathlib import Path

_MAX_FOLDER_LENGTH = 70
"""Leaves room for a socket's name within the 104 bytes that macOS allows the whole path."""
EVERY_INTERFACE = "0.0.0.0"


def split(address: str) -> tuple[list[str], str]:
    """Return the ZeroMQ endpoints of an address, and its public key, which is empty for ipc."""
    if not address.startswith("tcp://"):
        return [address], ""
    place, _, key = address.removeprefix("tcp://").partition("#")
    hosts, _, port = place.rpartition(":")
    return [f"tcp://{host}:{port}" for host in hosts.split(",")], key


def advertise(endpoint: str, key: str) -> str:
    """Return the address of a listener that is bound to the tcp `endpoint`."""
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    hosts = _own_hosts() if host == EVERY_INTERFACE else [host]
    return f"tcp://{','.join(hosts)}:{port}#{key}"


def _own_hosts() -> list[str]:
    import psutil

    links = psutil.net_if_stats()
    hosts = {
        each.address: None
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family == socket.AF_INET and (name not in links or links[name].isup)
    }
    return [host for host in hosts if not host.startswith("127.")] or ["127.0.0.1"]


def shortcut(folder: str, key: str) -> str:
    """Return the ipc socket file of the listener with `key`, for processes that share `folder`."""
    return f"{folder}/{key.encode().hex()[:20]}"


def make_socket_folder() -> Path:
    """Create a private folder whose path is short enough for sockets, whatever TMPDIR is."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= _MAX_FOLDER_LENGTH
    return Path(tempfile.mkdtemp(prefix="cb-", dir=None if fits else "/tmp"))
