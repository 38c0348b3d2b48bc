"""The built-in slash commands of a chat. The docstring of each command's function is its help."""

import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from difflib import get_close_matches
from typing import NamedTuple, cast, get_args

from callboard_actors.agents import context_window as window
from callboard_actors.flows.transcript import COMPACT, transcript
from callboard_actors.models.names import context_window
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.tools import Policy

from ...client.conversation import start_compaction
from ...client.error_codes import UsageError
from ...formatting.text import brief, count
from ..tasks import tree_rows
from .state import Chat
from .turn import follow
from .views import CommandReply, why_unanswered

CommandHandler = Callable[[Chat, str], Awaitable[CommandReply]]


class SlashCommand(NamedTuple):
    """A built-in slash command. `hint` describes its arguments."""

    run: CommandHandler
    hint: str
    help: str


COMMANDS: dict[str, SlashCommand] = {}

_MAX_LISTED = 20
_KEYS = """\
Enter sends. Alt-Enter, or \\ and then Enter, starts a new line.
Up and Ctrl-R find earlier messages. Ctrl-X Ctrl-E opens $EDITOR.
Ctrl-C stops the turn. Ctrl-D leaves."""
_POLICIES = {
    "on-request": "Asks before a write, a command or the network.",
    "auto-edit": "Writes in the workspace, and asks before the rest.",
    "auto": "Asks only about files outside the workspace.",
    "on-failure": "The same as auto.",
    "never": "Only reads. It never asks, and refuses the rest.",
    "yolo": "Allows everything.",
}


def parse(line: str) -> tuple[str, str] | None:
    """Return a command's name and arguments, or None for other text, such as `/etc/hosts`."""
    found = re.fullmatch(r"/([^\s/]+)(?:\s+(.*))?", line.rstrip(), re.DOTALL)
    return (found[1], found[2] or "") if found else None


def available(chat: Chat) -> dict[str, str]:
    """Return the description of every built-in and plugin command, by name."""
    return {name: help for name, _, help in _catalog(chat)}


def unknown_command(chat: Chat, name: str) -> UsageError:
    close = get_close_matches(name, available(chat), n=1)
    hint = f"Did you mean /{close[0]}?" if close else "/help lists them."
    return UsageError("command_unknown", f"There is no command /{brief(name, 60)}. {hint}")


def _catalog(chat: Chat) -> list[tuple[str, str, str]]:
    """List each command's name, hint and help. An ambiguous name gets its plugin as a prefix."""
    from_plugins = chat.resolution.commands
    uses = Counter([*COMMANDS, *(spec.name for spec in from_plugins)])
    return [(name, own.hint, own.help) for name, own in COMMANDS.items()] + [
        (
            brief(spec.name if uses[spec.name] == 1 else f"{spec.plugin}:{spec.name}"),
            brief(spec.argument_hint, 30),
            brief(spec.description or spec.body, 100),
        )
        for spec in from_plugins
    ]


def _command(name: str, hint: str = "") -> Callable[[CommandHandler], CommandHandler]:
    """Register a slash command. A command that has no `hint` rejects arguments."""

    def register(run: CommandHandler) -> CommandHandler:
        async def checked(chat: Chat, arguments: str) -> CommandReply:
            if arguments and not hint:
                raise UsageError("usage", f"/{name} takes no arguments. Type it alone.")
            return await run(chat, arguments)

        COMMANDS[name] = SlashCommand(checked, hint, run.__doc__ or "")
        return run

    return register


@_command("help")
async def _help(chat: Chat, _: str) -> CommandReply:
    """List the commands and keys."""
    rows = [(f"/{name} {hint}".rstrip(), help) for name, hint, help in _catalog(chat)]
    return CommandReply({"commands": available(chat)}, _KEYS, rows)


@_command("plugins", "[add|remove NAME...]")
async def _plugins(chat: Chat, arguments: str) -> CommandReply:
    """List this conversation's plugins, or change them."""
    match arguments.split():
        case ["add", *names] if names:
            await chat.conversation.change(add=names)
        case ["remove", *names] if names:
            await chat.conversation.change(remove=names)
        case [] | ["list"]:
            names = []
        case _:
            raise UsageError("usage", "Type /plugins, /plugins add NAME or /plugins remove NAME.")
    if names:
        await chat.refresh()
        chat.show_plugin_warnings()
    used, removed = chat.resolution.plugins, chat.resolution.removed
    return CommandReply(
        {"plugins": [p.model_dump() for p in used], "removed": [r.model_dump() for r in removed]},
        "\n".join(f"without {removal.id}: {removal.because}" for removal in removed),
        [(f"{p.marketplace}/{p.id}", p.version, p.source) for p in used],
    )


@_command("prompt")
async def _prompt(chat: Chat, _: str) -> CommandReply:
    """Show the system prompt, and which plugin brought each part."""
    parts = chat.resolution.prompt
    text = "\n\n".join(f"[{part.section}, from {part.plugin}]\n{part.text}" for part in parts)
    data = [part.model_dump(exclude={"reads"}) for part in parts]
    return CommandReply({"prompt": data}, text or "There is no system prompt.")


@_command("tools")
async def _tools(chat: Chat, _: str) -> CommandReply:
    """List the tools and subagents."""
    resolution = chat.resolution
    rows = [(tool.name, str(tool.kind), tool.description) for tool in resolution.tools]
    rows += [(s.id, "subagent", s.description) for s in resolution.subagents if not s.internal]
    data = [dict(zip(("name", "kind", "description"), row, strict=True)) for row in rows]
    rows = [(name, kind, brief(re.split(r"\.\s|\n", text)[0], 100)) for name, kind, text in rows]
    return CommandReply({"tools": data}, "" if rows else "There are no tools.", rows)


@_command("mcp")
async def _mcp(chat: Chat, _: str) -> CommandReply:
    """List the MCP servers and their tools."""
    resolution, data, rows = chat.resolution, [], []
    for server in resolution.servers:
        tools = [tool.name for tool in resolution.tools if tool.server == server.name]
        data.append({"name": server.name, "transport": server.transport, "tools": tools})
        rows.append((server.name, server.transport, count(len(tools), "tool"), ", ".join(tools)))
    down = [w.message for w in resolution.warnings if w.code == "mcp_server_unavailable"]
    text = "\n".join(down) if rows or down else "There are no MCP servers."
    return CommandReply({"servers": data, "unavailable": down}, text, rows)


@_command("tasks", "[ID]")
async def _tasks(chat: Chat, id: str) -> CommandReply:
    """List this conversation's tasks, or show every call of one."""
    if id:
        task = await chat.runtime.task(id).show()
        rows = [(name, status, about) for name, status, _, _, about in tree_rows(task)]
        return CommandReply({"task": task}, rows=rows)
    tasks = (await chat.conversations()).get(chat.conversation.id, [])
    rows = [(task.id, task.status, brief(task.input, 60)) for task in tasks[-_MAX_LISTED:]]
    text = "/tasks ID shows the calls of one." if tasks else "There are no tasks yet."
    return CommandReply({"tasks": [task.model_dump() for task in tasks]}, text, rows)


@_command("model", "[MODEL]")
async def _model(chat: Chat, name: str) -> CommandReply:
    """Show the model, or change it."""
    if name:
        await chat.configure({"model": name})
    model = chat.setup.job.model
    return CommandReply({"model": model}, f"The model is {model or 'not set'}.")


@_command("approval", "[POLICY]")
async def _approval(chat: Chat, policy: str) -> CommandReply:
    """Show what needs your approval, or change it."""
    if policy:
        if policy not in (known := get_args(Policy)):
            raise UsageError("usage", f"There is no policy {policy!r}. Choose {', '.join(known)}.")
        await chat.configure({"approval": cast(Policy, policy)})
    job = chat.setup.job
    text = f"The policy is {job.approval}."
    if job.allowed:
        text += f" These need no approval: {', '.join(job.allowed)}."
    rows = [] if policy else list(_POLICIES.items())
    return CommandReply({"approval": job.approval, "allow": list(job.allowed)}, text, rows)


@_command("stats")
async def _stats(chat: Chat, _: str) -> CommandReply:
    """Show the tokens, cost and context that this conversation has used."""
    turns, resolution = await chat.turns(), chat.resolution
    outcomes = [turn.task.outcome for turn in turns]
    usage = sum((outcome.usage for outcome in outcomes if outcome and outcome.usage), Usage())
    overhead = window.text_tokens(
        resolution.system_prompt()
        + "".join(f"{tool.name}{tool.description}{tool.parameters}" for tool in resolution.tools)
    )
    context = window.ContextWindow(transcript(turns, shortened=True)).size(overhead)
    window_size = context_window(chat.setup.job.model)
    messages = sum(turn.task.intent.target != COMPACT for turn in turns)
    calls = sum(part.intent.part.startswith("tool:") for turn in turns for part in turn.parts)
    figures = {
        "messages": messages,
        "model calls": usage.calls,
        "tool calls": calls,
        "tokens in": usage.input_tokens,
        "of them cached": usage.cached_tokens,
        "tokens out": usage.output_tokens,
        "cost": usage.cost and round(usage.cost, 4),
    }
    rows = [(name, f"{value:,}") for name, value in figures.items() if value is not None]
    is_limited = window_size < 10**9  # The context window of a scripted model has no limit.
    share = f", {context / window_size:.0%} of {window_size:,}" if is_limited else ""
    rows.append(("context", f"about {context:,} tokens{share}"))
    data = {"messages": messages, "tool_calls": calls, "usage": usage.model_dump()}
    return CommandReply(data | {"context_tokens": context}, rows=rows)


@_command("compact")
async def _compact(chat: Chat, _: str) -> CommandReply:
    """Have the model go on from a summary. The journal keeps the whole."""
    result = await follow(chat, await start_compaction(chat.conversation), "Summarising")
    if result["status"] != "done":
        return CommandReply({"summary": None, "error": result["error"]}, why_unanswered(result))
    if not (summary := result["answer"]):
        return CommandReply({"summary": None}, "There is nothing to summarise yet.")
    return CommandReply({"summary": summary}, f"{summary}\n\nThe model goes on from this summary.")


@_command("clear")
async def _clear(chat: Chat, _: str) -> CommandReply:
    """Start a new conversation with the same options."""
    old, was_used = chat.conversation.id, chat.has_messages
    await chat.switch_to_new()
    await chat.show_current()
    return CommandReply(
        {"id": chat.conversation.id}, f"/resume {old} goes back." if was_used else ""
    )


@_command("sessions")
async def _sessions(chat: Chat, _: str) -> CommandReply:
    """List the conversations, the latest last."""
    data, rows = [], []
    for id, tasks in (await chat.conversations()).items():
        first, used = tasks[0].input, tasks[-1].started
        data.append({"id": id, "messages": len(tasks), "used": used, "first": first})
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(used))
        marker = " *" if id == chat.conversation.id else ""
        rows.append((id + marker, when, count(len(tasks), "message"), brief(first, 50)))
    more = (
        f"These are the latest {_MAX_LISTED} of {len(rows):,}. " if len(rows) > _MAX_LISTED else ""
    )
    text = f"{more}/resume ID goes on with one." if rows else "There are no conversations yet."
    return CommandReply({"sessions": data}, text, rows[-_MAX_LISTED:])


@_command("resume", "[ID]")
async def _resume(chat: Chat, name: str) -> CommandReply:
    """Go on with another conversation: by default, the latest."""
    await chat.switch_to_earlier(name or "last")
    await chat.show_current()
    return CommandReply({"id": chat.conversation.id})


@_command("exit")
async def _exit(chat: Chat, _: str) -> CommandReply:
    """Leave, as Ctrl-D does."""
    raise EOFError


@_command("quit")
async def _quit(chat: Chat, _: str) -> CommandReply:
    """The same as /exit."""
    raise EOFError
