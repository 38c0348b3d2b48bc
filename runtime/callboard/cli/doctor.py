"""`callboard doctor`: checks this machine for problems that commonly appear on clusters.

Each check returns a message if it passes, and raises an error or `_CheckWarning` otherwise.
"""

import ipaddress
import os
import platform
import resource
import secrets
import shutil
import socket
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

import psutil
import trio
import typer

from callboard_actors.config.home import state_dir
from callboard_actors.core import Node, System
from callboard_actors.core.bootstrap import DESCRIPTORS, raise_descriptor_limit
from callboard_actors.execution.environment import child_environment
from callboard_actors.models.config import PROVIDERS, read_config
from callboard_actors.models.http.route import proxy_for
from callboard_bus import CallboardError
from callboard_bus.addresses import EVERY_INTERFACE, advertise, make_socket_folder, split
from callboard_bus.frames import WIRE_VERSION
from callboard_bus.keys import KeyPair

from ..client.runtime import open_runtime
from ..cluster.invites import Invite, parse_url
from ..cluster.launchers.config import launcher_for, require_client, tables
from ..cluster.messages import MEMBERSHIP, ClusterError, Hello
from ..formatting.exit_status import DONE, FAILED
from ..formatting.text import plain
from ..journal.lock import OwnerLock, owner_of
from .options import Json, Listen, On
from .output import print_json

_SHARED_FILE_SYSTEMS = (
    "nfs*",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "panfs",
    "cifs",
    "smb*",
    "fuse.*",
)
_NEEDED_VARIABLES = (
    "*LD_LIBRARY_PATH",
    "*_VISIBLE_DEVICES",
    "CUDA_HOME",
    "OMP_NUM_THREADS",
    "MODULEPATH",
)
_SUPERVISOR_TIMEOUT = 40.0


def doctor(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A join file, to try its supervisor.")
    ] = None,
    listen: Listen = "",
    on: On = None,
    as_json: Json = False,
) -> int:
    """Check this machine for what breaks on clusters. With --on, start and release one."""
    results = trio.run(run_checks, file, listen, on or ())
    if as_json:
        print_json({"checks": [result._asdict() for result in results]})
    else:
        for check, status, message in results:
            print(plain(f"{status:8} {check:12} {message}"))
    return FAILED if any(result.status == "failed" for result in results) else DONE


class CheckResult(NamedTuple):
    """The result of one check."""

    check: str
    status: Literal["ok", "warning", "failed"]
    message: str


class _CheckWarning(Exception):
    """Raised by a check if something works, but may not do what the user expects."""


async def run_checks(file: Path | None, listen: str, on: Iterable[str]) -> list[CheckResult]:
    """Run every check, contact the supervisor of a join `file`, and start each `on` cluster."""
    local: dict[str, Callable[[], str]] = {
        "version": _check_version,
        "home": _check_home,
        "sockets": _check_sockets,
        "descriptors": _check_descriptors,
        "addresses": partial(_check_addresses, listen or EVERY_INTERFACE),
        "proxy": _check_proxy,
        "environment": _check_environment,
        "clusters": _check_clusters,
    }
    checks: dict[str, Callable[[], Awaitable[str]]] = {
        name: partial(trio.to_thread.run_sync, check) for name, check in local.items()
    }
    if file:
        checks["supervisor"] = partial(_check_supervisor, file)
    checks |= {f"on {cluster}": partial(_check_launch, cluster, listen) for cluster in on}
    return [await _run_check(name, check) for name, check in checks.items()]


async def _run_check(name: str, check: Callable[[], Awaitable[str]]) -> CheckResult:
    try:
        return CheckResult(name, "ok", await check())
    except _CheckWarning as warning:
        return CheckResult(name, "warning", str(warning))
    except (CallboardError, OSError) as error:
        return CheckResult(name, "failed", str(error))


def _check_version() -> str:
    python = platform.python_version()
    return f"Callboard {version('callboard')}, wire version {WIRE_VERSION}, Python {python}."


def _check_home() -> str:
    fix = "Set CALLBOARD_HOME to a folder on a local disk."
    try:
        path = state_dir("cluster") / f".lock-{secrets.token_hex(4)}"
        lock = OwnerLock(path)
        excludes = owner_of(path) is not None
        lock.release()
        path.unlink()
    except OSError as error:
        raise ClusterError(f"A file cannot be made and locked there: {error}. {fix}") from None
    home = path.parents[1].resolve()
    if not excludes:
        raise ClusterError(
            f"Locks in {home} do not exclude other processes, so a journal is not safe. {fix}"
        )
    mounts = {Path(each.mountpoint): each for each in psutil.disk_partitions(all=True)}
    mount = next(mounts[folder] for folder in (home, *home.parents) if folder in mounts)
    if {"localflock", "nolock", "local_lock=all", "local_lock=flock"} & set(mount.opts.split(",")):
        raise _CheckWarning(f"Locks in {home} hold on this host only: use it from no other. {fix}")
    if home.stat().st_mode & 0o077:
        raise _CheckWarning(f"Others can enter {home}. Run: chmod 700 {home}")
    shared = any(fnmatchcase(mount.fstype, kind) for kind in _SHARED_FILE_SYSTEMS)
    remark = " Journals are safe there, but commit sooner on a local disk." if shared else ""
    return f"{home} is on {mount.fstype}, and its locks work.{remark}"


def _check_sockets() -> str:
    folder = make_socket_folder()
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.bind(str(folder / "supervisor"))
    except OSError as error:
        raise ClusterError(f"{folder.parent} cannot hold sockets: {error}. Set TMPDIR.") from None
    finally:
        shutil.rmtree(folder)
    remark = "" if folder.parent == Path(tempfile.gettempdir()) else ", as TMPDIR is too long"
    return f"Local sockets go in {folder.parent}{remark}."


def _check_descriptors() -> str:
    raise_descriptor_limit()
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if 0 <= limit < DESCRIPTORS:
        raise _CheckWarning(
            f"A node can open only {limit} files and connections. Raise `ulimit -Hn`."
        )
    return "A node can open thousands of files and connections."


def _check_addresses(url: str) -> str:
    host, port = parse_url(url)
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        fix = "Name an address of this machine, and leave out the port."
        raise ClusterError(
            f"Cannot listen on {url}: {os.strerror(error.errno or 0)}. {fix}"
        ) from None
    hosts = [urlsplit(each).hostname or "" for each in split(advertise(f"tcp://{host}:1", ""))[0]]
    if all(ipaddress.ip_address(each).is_loopback for each in hosts):
        raise _CheckWarning(
            f"No other machine can reach {hosts[0]}. Give --listen another address."
        )
    return f"Other machines would try {', '.join(hosts)}, at {port or 'a free port'}."


def _check_proxy() -> str:
    config, proxied, captured = read_config(), [], []
    for name in dict.fromkeys([*PROVIDERS, *config.endpoints]):
        endpoint = config.endpoint(name)
        if endpoint and proxy_for(endpoint.base_url, endpoint.proxy):
            proxied.append(name)
            if endpoint.proxy is None and _looks_internal(urlsplit(endpoint.base_url).hostname):
                captured.append(name)
    if captured:
        raise _CheckWarning(
            f"Calls to {', '.join(captured)} go through a proxy, to what looks like an internal "
            "host. Set `proxy = false` for the endpoint, or add the host to NO_PROXY."
        )
    return f"Model endpoints behind a proxy: {', '.join(proxied) or 'none'}."


def _looks_internal(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_private
    except ValueError:
        return not host or "." not in host or host.endswith((".local", ".internal", ".cluster"))


def _check_environment() -> str:
    needed = sorted(
        n for n in os.environ if any(fnmatchcase(n, each) for each in _NEEDED_VARIABLES)
    )
    inherited = child_environment()
    if withheld := [name for name in needed if name not in inherited]:
        raise _CheckWarning(
            f"Shells and tool servers do not inherit {', '.join(withheld)}. "
            "Narrow `exclude_patterns` in [shell_environment]."
        )
    if not needed:
        return "No library path or GPU selection is set."
    return f"Shells and tool servers inherit {', '.join(needed)}."


def _check_clusters() -> str:
    names = list(tables())
    for name, launcher in list(map(launcher_for, names)):
        try:
            require_client(name, launcher)
        except ClusterError as error:  # A compute node does not need to start machines.
            raise _CheckWarning(str(error)) from None
    return f"Clusters in config.toml: {', '.join(names) or 'none'}."


async def _check_supervisor(file: Path) -> str:
    invite, system = Invite.read(file), System(Node(name="client"), [])
    async with system.online("", invite.address, KeyPair.generate(), invite.credential):
        with trio.move_on_after(_SUPERVISOR_TIMEOUT):
            hello = Hello(release=version("callboard"))
            await system.bus.link(invite.address).ask(MEMBERSHIP, hello)
            return f"It admits the key in {file}, and has the same release."
    raise ClusterError(
        f"The supervisor at {invite.address.partition('#')[0]} did not answer in "
        f"{_SUPERVISOR_TIMEOUT:g} s. Check that it is running, and that no firewall blocks its "
        "port."
    )


async def _check_launch(cluster: str, listen: str) -> str:
    async with open_runtime(0, listen=listen, on=cluster) as runtime:
        nodes = [node for node in (await runtime.ps()).nodes if "/" in node.name]
    if not nodes:
        raise _CheckWarning("No machine joined in time. Raise the cluster's `wait`.")
    return f"Joined, and released: {', '.join(f'{node.name} on {node.host}' for node in nodes)}."
