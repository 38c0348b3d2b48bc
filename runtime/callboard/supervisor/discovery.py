"""Which supervisors of this home are alive, and what they are running."""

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

_PATIENCE = 2.0


@contextmanager
def advertised(control_address: str) -> Iterator[None]:
    """Be found by `census` until the block ends, or this process does."""
    with ExitStack() as stack:
        with suppress(OSError):  # On a full disk, a runtime is still needed to make room.
            folder, name = state_dir("live"), secrets.token_hex(8)
            lease = OwnerLock(folder / f".{name}")
            stack.callback(lease.release)
            stack.callback(lease.path.unlink, missing_ok=True)
            # It gets its name only now that it is held, or it would look stale.
            stack.callback(
                lease.sign(control_address).path.rename(folder / name).unlink, missing_ok=True
            )
        yield


def control_addresses() -> Iterator[str]:
    """The address of each live supervisor of this home on this machine."""
    for path in sorted(state_dir("live").glob("[!.]*")):
        if (owner := owner_of(path)) is None:
            path.unlink(missing_ok=True)
        elif owner.host == socket.gethostname():
            yield owner.control_address


async def system_statuses() -> SystemStatus:
    """The nodes and actors of every supervisor on this machine that answers."""
    everyone = SystemStatus(nodes=[], actors=[])
    for control_address in control_addresses():
        async with connect(control_address) as visitor:
            with suppress(CallboardError), trio.move_on_after(_PATIENCE) as patience:
                roster = await visitor.ps()
                everyone.nodes.extend(roster.nodes)
                everyone.actors.extend(roster.actors)
        if patience.cancelled_caught:
            log.warning("the supervisor at %s is left out: it is paused or busy", control_address)
    return everyone
