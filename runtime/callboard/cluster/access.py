"""Creates and revokes invites from any process, and tells the home's running supervisors."""

from contextlib import suppress

import trio

from callboard_actors.core import System, connect
from callboard_bus import LinkLost, Undelivered
from callboard_bus.addresses import EVERY_INTERFACE

from ..supervisor.discovery import control_addresses
from . import invites
from .invites import Invite
from .messages import MEMBERSHIP, ClusterError, MembershipStatus, Refresh

_REPLY_TIMEOUT = 10.0


async def invite(name: str = "", listen: str = "") -> Invite:
    """Create an invite to the running supervisor, or to one that will listen at `listen`."""
    live = [status.address for status in await _refresh()]
    issued = invites.issue(_choose_address(live, listen), name)
    await _refresh()
    return issued


async def invite_to(system: System, name: str = "") -> Invite:
    """Create an invite to the supervisor in this process."""
    if not system.pool.may_grow:
        raise ClusterError('Only a runtime opened with listen="tcp://HOST" can invite machines.')
    issued = invites.issue(system.address, name)
    await system.bus.loopback.ask(MEMBERSHIP, Refresh())
    return issued


def _choose_address(live: list[str], listen: str) -> str:
    if listen:
        host, port = invites.parse_url(listen)
        on_host = [each for each in live if each.startswith(f"tcp://{host}:")]
        if port or not (live := live if host == EVERY_INTERFACE else on_host):
            return invites.address_at(listen)
    if not live:
        raise ClusterError(
            "No supervisor of this home is listening. Start one with --listen tcp://HOST, "
            "or give this command the --listen that you will start it with."
        )
    if len(live) > 1:
        urls = ", ".join(each.partition("#")[0] for each in live)
        raise ClusterError(f"Several supervisors listen: {urls}. Choose with --listen HOST:PORT.")
    return live[0]


async def revoke(name: str) -> list[str]:
    """Revoke the invite with this name, or the one with which the named machine or node joined.

    Return the names of what was revoked. Every machine that used the invite is disconnected before
    this returns.
    """
    issued, machine = invites.issued(), name.partition("/")[0]
    statuses = await _refresh(revoked_machine="" if name in issued else machine)
    if any(status.revoked for status in statuses):
        return [machine]
    keys = {issued.get(name)} | {status.credentials.get(machine) for status in statuses}
    if not (names := [each for each, key in issued.items() if key in keys]):
        known = ", ".join(issued) or "none"
        raise ClusterError(f"No invite or joined node is called {name}. Invites: {known}.")
    for each in names:
        invites.delete(each)
    await _refresh()
    return names


async def _refresh(revoked_machine: str = "") -> list[MembershipStatus]:
    """Ask each running supervisor to read the invites again, and return the replies.

    A supervisor that does not reply in time reads them later by itself.
    """
    statuses, refresh = [], Refresh(revoked_machine=revoked_machine)
    for control_address in control_addresses():
        async with connect(control_address) as client:
            with suppress(Undelivered, LinkLost), trio.move_on_after(_REPLY_TIMEOUT):
                statuses.append(await client.bus.link(control_address).ask(MEMBERSHIP, refresh))
    return statuses
