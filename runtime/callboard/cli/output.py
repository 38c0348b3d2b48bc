"""What every command prints, and the status that it exits with."""

import json
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from ..client.error_codes import explained
from ..formatting.text import plain


def print_json(data: Any) -> None:
    print(json.dumps(data), flush=True)


def print_value(value: Any) -> None:
    """Text as it is, and data as indented JSON."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    print(plain(text).removesuffix("\n"), flush=True)


def note(text: str) -> None:
    """Tell the person something that is not the command's output."""
    print(plain(text), file=sys.stderr, flush=True)


def show(lines: Iterable[str], stream: TextIO) -> None:
    """Text from elsewhere can neither move the cursor nor pass for a line of ours."""
    for line in lines:
        print(line if line.isprintable() else "".join(map(_visible, line)), file=stream)
    stream.flush()


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character in "\n\t" else character.encode("unicode_escape").decode()


def refuse(error: BaseException, as_json: bool) -> int:
    """Report an error and give the exit status. One that is a bug is raised again."""
    from callboard_bus.errors import unwrap_group

    status, problems = explained(unwrap_group(error))
    if as_json:
        print_json({"errors": problems})
    else:
        for problem in problems:
            note(f"error {problem['code']}: {problem['message']}")
    return status
