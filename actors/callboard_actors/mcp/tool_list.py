"""Reads an MCP server's list of tools, and subscribes to changes of that list.

A legacy server announces changes without being asked. From revision 2026-07-28, a server announces
them only on a `subscriptions/listen` request that the client keeps open. It does not repeat the
changes that happened while no such request was open.
"""

import difflib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import trio
from mcp import ClientSession
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import PaginatedRequestParams, Tool, ToolAnnotations
from mcp_types.methods import validate_server_result

from ..protocol.specs import Problem, ServerSpec, ToolSpec
from ..protocol.tools import InvalidArguments
from .errors import explain
from .http import BadResponse
from .routing import ToolList
from .schema import Schema

MAX_PAGES = 100
_MALFORMED_KEY = "callboard/malformed"

FIRST_RETRY_DELAY = 1.0
_MAX_RETRY_DELAY = 60.0


class ToolCatalog:
    """One listing of a server's tools. If two tools have the same name, the first is kept."""

    def __init__(self, spec: ServerSpec, tools: Iterable[Tool], notes: Iterable[str]) -> None:
        self._tools: dict[str, Tool] = {}
        self._schemas: dict[str, Schema] = {}
        repeated = [t.name for t in tools if self._tools.setdefault(t.name, t) is not t]
        if repeated:
            notes = [*notes, f"lists {', '.join(sorted(set(repeated)))} twice; the first is used"]
        self.listing = ToolList(
            tools=tuple(_describe(tool, spec) for tool in self._tools.values()),
            warnings=tuple(
                Problem(code="mcp_tool_list", message=f"The MCP server {spec.name!r} {note}.")
                for note in notes
            ),
        )

    def check(self, tool: str, arguments: dict[str, Any]) -> None:
        """Raise `InvalidArguments` for an unknown tool, or arguments that its schema forbids."""
        if tool not in self._schemas:
            if tool not in self._tools:
                near = difflib.get_close_matches(tool, self._tools, n=1)
                hint = f" Did you mean {near[0]!r}?" if near else ""
                raise InvalidArguments(f"The server has no tool {tool!r}.{hint}")
            self._schemas[tool] = Schema(self._tools[tool].input_schema)
        if problems := self._schemas[tool].problems(arguments):
            raise InvalidArguments(f"Invalid arguments for {tool}: {'; '.join(problems)}")


async def read_catalog(session: ClientSession, spec: ServerSpec) -> ToolCatalog:
    """Follow cursors until there is none, one repeats, or `MAX_PAGES` have been read."""
    if session.server_capabilities is None or session.server_capabilities.tools is None:
        return ToolCatalog(spec, [], ["offers no tools"])
    tools: list[Tool] = []
    notes: list[str] = []
    cursor: str | None = None
    followed: set[str] = set()
    for _ in range(MAX_PAGES):
        # An empty cursor is a real one to some servers. To others it means the end, and they
        # answer it with an error or with the first page again.
        try:
            page = await session.list_tools(params=PaginatedRequestParams(cursor=cursor))
        except MCPError:
            if cursor == "":
                break
            raise
        if cursor == "" and {tool.name for tool in page.tools} <= {tool.name for tool in tools}:
            break
        tools += page.tools
        notes += (page.meta or {}).get(_MALFORMED_KEY, [])
        if (cursor := page.next_cursor) is None:
            break
        if cursor in followed:
            notes.append("repeats a cursor, so its list of tools may be incomplete")
            break
        followed.add(cursor)
    else:
        notes.append(f"has over {MAX_PAGES} pages of tools; the rest are left out")
    return ToolCatalog(spec, tools, notes)


async def drop_malformed_tools(
    request: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]
) -> dict[str, Any]:
    """Remove malformed tools from a page, so that one of them does not fail the whole page.

    This is session middleware.
    """
    page = await send(request)
    if request.method != "tools/list" or not isinstance(page.get("tools"), list):
        return page
    kept, notes = [], []
    for tool in page["tools"]:
        alone = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": [tool]}
        try:
            validate_server_result(request.method, request.context.protocol_version, alone)
            kept.append(tool)
        except ValueError as error:
            name = tool.get("name") if isinstance(tool, dict) else tool
            notes.append(f"has its tool {name!r:.80} left out, as {explain(error)}")
    return {**page, "tools": kept, "_meta": {_MALFORMED_KEY: notes}}


def _describe(tool: Tool, spec: ServerSpec) -> ToolSpec:
    hints = tool.annotations or ToolAnnotations()
    return ToolSpec(
        name=f"{spec.name}_{tool.name}",
        plugin=spec.plugin,
        description=tool.description or tool.title or "",
        parameters=tool.input_schema,
        kind="read" if hints.read_only_hint else "mcp",
        read_only=bool(hints.read_only_hint),
        idempotent=bool(hints.idempotent_hint),
        server=spec.name,
        remote_name=tool.name,
    )


async def subscribe(
    session: ClientSession, on_change: Callable[[], None], answered: trio.Event
) -> None:
    """Keep a subscription to tool changes open for as long as the server accepts one.

    The session receives the notifications in the same way as those of a legacy server. `on_change`
    is called whenever one may have been missed. `answered` is set when the first request has been
    answered.
    """
    found = session.discover_result
    wanted = bool(found and found.capabilities.tools and found.capabilities.tools.list_changed)
    delay = FIRST_RETRY_DELAY
    while wanted:
        try:
            async with listen(session, tools_list_changed=True) as subscription:
                if not subscription.honored.tools_list_changed:
                    break
                on_change()
                answered.set()
                async for _ in subscription:
                    delay = FIRST_RETRY_DELAY
        except (SubscriptionLost, ConnectionClosedError, BadResponse):
            answered.set()
        except MCPError:
            break
        await trio.sleep(delay)
        delay = min(2 * delay, _MAX_RETRY_DELAY)
    answered.set()
