"""Inviting and revoking, from any process of a home, with effect on its live supervisors."""

from contextlib import suppress

import trio

from callboard_actors.core import System, connect
from callboard_bus import LinkLost, Undelivered
from callboard_bus.addresses import EVERY_INTERFACE

from ..supervisor.discovery import control_addresses
from . import invites
from .invites import Invite
from .messages import REGISTRAR, ClusterError, MembershipStatus, Refresh

_PATIENCE = 10.0


async def invite(name: str = "", listen: str = "") -> Invite:
    """An invite to the live supervisor, or to one that will listen at `listen`."""
    live = [standing.address for standing in await _refresh()]
    issued = invites.issue(_choose(live, listen), name)
    await _refresh()
    return issued


async def invite_to(system: System, name: str = "") -> Invite:
    """An invite to the supervisor in this process."""
    if not system.pool.may_grow:
        raise ClusterError('Only a runtime opened with listen="tcp://HOST" can invite machines.')
    issued = invites.issue(system.address, name)
    await system.bus.loopback.ask(REGISTRAR, Refresh())
    return issued


def _choose(live: list[str], listen: str) -> str:
    if listen:
        host, port = invites.parse_url(listen)
        there = [each for each in live if each.startswith(f"tcp://{host}:")]
        if port or not (live := live if host == EVERY_INTERFACE else there):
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
    """Withdraw the invite of that name, or the one that a machine or node of that name came by.

    Gives the names of what was withdrawn. Every machine that used it has lost its links by then.
    """
    issued, machine = invites.issued(), name.partition("/")[0]
    standings = await _refresh(shut_out="" if name in issued else machine)
    if any(standing.shut_out for standing in standings):
        return [machine]
    keys = {issued.get(name)} | {standing.credentials.get(machine) for standing in standings}
    if not (names := [each for each, key in issued.items() if key in keys]):
        known = ", ".join(issued) or "none"
        raise ClusterError(f"No invite or joined node is called {name}. Invites: {known}.")
    for each in names:
        invites.withdraw(each)
    await _refresh()
    return names


async def _refresh(shut_out: str = "") -> list[MembershipStatus]:
    """One that does not answer in time reads the invites by itself once it can."""
    standings, refresh = [], Refresh(shut_out=shut_out)
    for control_address in control_addresses():
        async with connect(control_address) as visitor:
            with suppress(Undelivered, LinkLost), trio.move_on_after(_PATIENCE):
                standings.append(await visitor.bus.link(control_address).ask(REGISTRAR, refresh))
    return standings
