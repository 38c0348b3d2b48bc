"""Prints the output and the errors of commands, with control characters escaped."""

import json
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from ..client.error_codes import describe_error
from ..formatting.text import plain


def print_json(data: Any) -> None:
    print(json.dumps(data), flush=True)


def print_value(value: Any) -> None:
    """Print text as it is, and any other value as indented JSON."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    print(plain(text).removesuffix("\n"), flush=True)


def note(text: str) -> None:
    """Print a message for the user on standard error, apart from the command's output."""
    print(plain(text), file=sys.stderr, flush=True)


def show(lines: Iterable[str], stream: TextIO) -> None:
    """Print lines so that untrusted text can neither move the cursor nor start a new line."""
    for line in lines:
        print(line if line.isprintable() else "".join(map(_visible, line)), file=stream)
    stream.flush()


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character in "\n\t" else character.encode("unicode_escape").decode()


def report_error(error: BaseException, as_json: bool) -> int:
    """Print an error, and return the exit status. An unexpected error is raised again."""
    from callboard_bus.errors import unwrap_group

    status, problems = describe_error(unwrap_group(error))
    if as_json:
        print_json({"errors": problems})
    else:
        for problem in problems:
            note(f"error {problem['code']}: {problem['message']}")
    return status
