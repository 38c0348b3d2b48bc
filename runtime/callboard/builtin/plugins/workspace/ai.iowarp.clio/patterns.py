"""Compiles globs and regular expressions with RE2, which matches any pattern in linear time."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import re2

_TOKEN = re.compile(r"(?<![^/{,])\*\*/|\*+|\[[!^]?+[^/][^]/]*\]|\\?.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_BRACES = {"{": "(?:", ",": "|", "}": ")"}


def regex(pattern: str, case_sensitive: bool) -> Any:
    """Compile an expression that matches UTF-8 bytes within one line. Raises `ValueError`."""
    try:
        return _compile(f"(?m){pattern}", case_sensitive=case_sensitive, never_nl=True)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ValueError(
            f"The query is not a regular expression ({reason}). Put \\ before punctuation that is "
            "meant literally. There are no look-arounds or back-references."
        ) from None


def glob(pattern: str) -> Callable[[str], bool]:
    """Return a function that tests whether a relative path matches a glob.

    Raises `ValueError` if the glob is invalid or refers to paths outside its folder.
    """
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise ValueError(f"The glob {pattern} must stay below `path`. Name the folder in `path`.")
    try:
        compiled = _compile("".join(_translate(pattern.removeprefix("./"))), dot_nl=True)
    except re2.error:
        raise ValueError(f"The glob {pattern} is not valid. Check its [...] and {{...}}.") from None
    return lambda path: compiled.fullmatch(path.encode()) is not None


def _translate(pattern: str) -> Iterator[str]:
    """Yield the parts of the regular expression that is equivalent to a glob."""
    depth = 0
    for token in _TOKEN.findall(pattern):
        if token == "{" or (depth and token in _BRACES):
            depth += (token == "{") - (token == "}")
            yield _BRACES[token]
        elif token[0] in "*?":
            yield _WILDCARDS.get(token, ".*")
        elif token[0] == "[" and len(token) > 1:
            yield f"[^/{token[2:]}" if token[1] in "!^" else token
        else:
            yield re2.escape(token[-1])


def _compile(pattern: str, **settings: bool) -> Any:
    options = re2.Options()
    for name, value in {"log_errors": False, "never_capture": True, **settings}.items():
        setattr(options, name, value)
    return re2.compile(pattern.encode(), options)
