"""Computes a file's new text after a write or an edit. This module does no I/O."""

import re

BOM = "\ufeff"


def rewritten(old: str, content: str) -> str:
    """Return `content` with the byte order mark and the line endings of `old`."""
    bom = BOM if old.startswith(BOM) and not content.startswith(BOM) else ""
    return bom + _with_endings_of(old, content)


def edited(old: str, old_string: str, new_string: str, replace_all: bool) -> tuple[str, int]:
    """Return the edited text and the number of replacements.

    A line break matches both LF and CRLF, and the text around a match is not changed. Raises
    `ValueError` if `old_string` is missing or ambiguous.
    """
    if not old_string:
        if old.removeprefix(BOM):
            raise ValueError("old_string is empty. To replace the whole file, use fs_write_file.")
        return rewritten(old, new_string), 1
    pattern = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old_string)))
    pieces = re.split(pattern, old)
    count = len(pieces) - 1
    if not count:
        raise ValueError("old_string is not in the file. Read the file, and copy the text exactly.")
    if count > 1 and not replace_all:
        raise ValueError(
            f"old_string occurs {count} times. Include more of the text around it, "
            "or set replace_all."
        )
    return _with_endings_of(old, new_string).join(pieces), count


def diff(name: str, old: str | None, new: str) -> str:
    """Return a unified diff. `old` is None if the file does not exist."""
    import difflib

    before = "/dev/null" if old is None else name
    lines = difflib.unified_diff(_lines(old or ""), _lines(new), before, name)
    ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end\n" for line in lines)
    return "".join(ended) or ("A new, empty file." if old is None else "No change.")


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text.removeprefix(BOM).replace("\r\n", "\n"))


def _with_endings_of(old: str, text: str) -> str:
    """Return `text` with the line ending that most lines of `old` have."""
    if "\n" not in old:
        return text
    return re.sub(r"\r?\n", "\r\n" if 2 * old.count("\r\n") > old.count("\n") else "\n", text)
