"""Expands a slash command into the user's message."""

import re
import shlex
from collections.abc import Sequence

from callboard_actors.protocol.specs import CommandSpec

from .records import PluginError

_COMMAND = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS\b|[1-9]\d?(?!\d))")


def expand_command(commands: Sequence[CommandSpec], line: str) -> str | None:
    """Return the message that `/name arguments` expands to, or None if it is not in `commands`.

    Raise `PluginError` if several plugins have the command and `line` does not select one with
    `/plugin:name`.
    """
    parsed = _COMMAND.fullmatch(line.strip())
    if not parsed:
        return None
    name, arguments = parsed[1], parsed[2] or ""
    found = [c for c in commands if name in (c.name, f"{c.plugin}:{c.name}")]
    if len(found) > 1:
        choices = " or ".join(f"/{command.plugin}:{command.name}" for command in found)
        raise PluginError.of("command_ambiguous", f"Several plugins have /{name}. Type {choices}.")
    return _substitute(found[0].body, arguments) if found else None


def _substitute(body: str, arguments: str) -> str:
    """Replace the placeholders in one pass, so that a `$1` in the arguments stays as typed."""
    if not _PLACEHOLDER.search(body):
        return f"{body}\n\n{arguments}".strip()
    lexer = shlex.shlex(arguments, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        words = list(lexer)
    except ValueError:  # An apostrophe, as in "don't", opens a quotation that never closes.
        words = arguments.split()
    values = {str(number): word for number, word in enumerate(words, start=1)}
    values["ARGUMENTS"] = arguments
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], ""), body)
