"""Expands a slash command into the user's message."""

import re
import shlex
from collections.abc import Sequence

from callboard_actors.protocol.specs import CommandSpec

from .records import PluginError

_COMMAND = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS\b|[1-9]\d?(?!\d))")


def expand_command(commands: Sequence[CommandSpec], line: str) -> str | None:
    """The message that `/name arguments` stands for, or None if `line` names none of `commands`.

    Raises `PluginError` when several plugins have the name, and none is given as `/plugin:name`.
    """
    typed = _COMMAND.fullmatch(line.strip())
    if not typed:
        return None
    name, arguments = typed[1], typed[2] or ""
    found = [c for c in commands if name in (c.name, f"{c.plugin}:{c.name}")]
    if len(found) > 1:
        choices = " or ".join(f"/{command.plugin}:{command.name}" for command in found)
        raise PluginError.of("command_ambiguous", f"Several plugins have /{name}. Type {choices}.")
    return _filled(found[0].body, arguments) if found else None


def _filled(body: str, arguments: str) -> str:
    """One pass, so that a `$1` among the arguments stays as it was typed."""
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
