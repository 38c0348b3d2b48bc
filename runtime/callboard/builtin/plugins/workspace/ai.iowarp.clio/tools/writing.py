"""Tools that write and edit files, and the diffs that their approvals show."""

from pathlib import Path

from callboard.sdk import tool

from ..changes import diff, edited, rewritten
from ..disk import display_path, is_binary, locked, open_file, real_path, replace

MAX_BYTES = 32 << 20


def _write_diff(filepath: str, content: str) -> str:
    old = _read_text(path := real_path(filepath))
    return diff(display_path(path), old, rewritten(old or "", content))


@tool(kind="write", paths="filepath", idempotent=True, preview=_write_diff)
def fs_write_file(filepath: str, content: str) -> str:
    """Create a file, with its folders, or replace all of its text."""
    with locked(path := real_path(filepath)):
        old = _read_bytes(path) or b""
        data = _encode(content if is_binary(old) else rewritten(_decode(old), content))
        replace(path, data)
    return f"Wrote {len(data):,} bytes to {display_path(path)}."


def _edit_diff(filepath: str, old_string: str, new_string: str, replace_all: bool) -> str:
    old = _read_text(path := real_path(filepath), must_exist=bool(old_string))
    return diff(display_path(path), old, edited(old or "", old_string, new_string, replace_all)[0])


@tool(kind="write", paths="filepath", preview=_edit_diff)
def fs_edit_file(filepath: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
    """Replace a piece of text in a file.

    Args:
        old_string: The exact text, without line numbers. It must occur once, unless replace_all.
    """
    with locked(path := real_path(filepath)):
        old = _read_text(path, must_exist=bool(old_string))
        new, count = edited(old or "", old_string, new_string, replace_all)
        replace(path, _encode(new))
    return f"Made {count} replacement{'s' if count > 1 else ''} in {display_path(path)}."


def _read_bytes(path: Path, must_exist: bool = False) -> bytes | None:
    """Return up to `MAX_BYTES` + 1 bytes of a file, or None if it may be missing and is."""
    if not (must_exist or path.exists()):
        return None
    with open_file(path) as file:
        return file.read(MAX_BYTES + 1)


def _read_text(path: Path, must_exist: bool = False) -> str | None:
    """Return the text of a file to edit. Raises `ValueError` if it is too large or binary."""
    if (data := _read_bytes(path, must_exist)) is None:
        return None
    if len(data) > MAX_BYTES:
        raise ValueError(
            f"{display_path(path)} is over the limit of {MAX_BYTES >> 20} MiB for an edit."
        )
    if is_binary(data):
        raise ValueError(f"{display_path(path)} is binary, not UTF-8 text.")
    return _decode(data)


# Bytes that are not UTF-8 pass through an edit unchanged.
def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
