"""Finds the live supervisors of this home, and what they are running."""

import logging
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import trio

from callboard_actors.config.home import state_dir
from callboard_actors.core import SystemStatus, connect
from callboard_bus import CallboardError

from ..journal.lock import OwnerLock, owner_of

log = logging.getLogger("callboard")

_TIMEOUT = 2.0


@contextmanager
def advertised(control_address: str) -> Iterator[None]:
    """Let other processes find this supervisor until the block or this process ends."""
    with ExitStack() as stack:
        with suppress(OSError):  # On a full disk, a runtime is still needed to make room.
            folder, name = state_dir("live"), secrets.token_hex(8)
            lock = OwnerLock(folder / f".{name}")
            stack.callback(lock.release)
            stack.callback(lock.path.unlink, missing_ok=True)
            # It gets its real name only once it is locked, or it would look stale.
            stack.callback(
                lock.sign(control_address).path.rename(folder / name).unlink, missing_ok=True
            )
        yield


def control_addresses() -> Iterator[str]:
    """Yield the address of each live supervisor of this home on this machine."""
    for path in sorted(state_dir("live").glob("[!.]*")):
        if (owner := owner_of(path)) is None:
            path.unlink(missing_ok=True)
        elif owner.host == socket.gethostname():
            yield owner.control_address


async def system_statuses() -> SystemStatus:
    """Return the nodes and actors of every supervisor on this machine that answers."""
    combined = SystemStatus(nodes=[], actors=[])
    for control_address in control_addresses():
        async with connect(control_address) as client:
            with suppress(CallboardError), trio.move_on_after(_TIMEOUT) as timer:
                status = await client.ps()
                combined.nodes.extend(status.nodes)
                combined.actors.extend(status.actors)
        if timer.cancelled_caught:
            log.warning("The supervisor at %s is left out: it is paused or busy.", control_address)
    return combined
