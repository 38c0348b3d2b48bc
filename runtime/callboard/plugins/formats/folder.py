"""Reads the files of one plugin or marketplace, and refuses paths outside its root."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from callboard_actors.protocol.specs import Problem

MAX_FILE_BYTES = 2 << 20
MAX_FRONTMATTER = 32 << 10

_FRONTMATTER = re.compile(r"\A\s*?^---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


class InvalidFile(Exception):
    """A file does not follow its format. The message gives the cause and the fix."""


class Folder:
    """A folder that is being read, and the problems found so far. Names are relative to `root`."""

    def __init__(self, root: Path, marketplace: Path) -> None:
        self.root = root
        self.marketplace = marketplace
        self.problems: list[Problem] = []

    def report(self, code: str, name: str, message: str) -> None:
        file = os.path.relpath(self.root / name, self.marketplace)
        self.problems.append(Problem(code=code, file=file, message=f"{file}: {message}"))

    def report_unknown(self, name: str, what: str, keys: Iterable[str]) -> None:
        for key in keys:
            message = f"the {what} {key!r} is not known and is ignored. Check its spelling."
            self.report("unknown_key", name, message)

    @contextmanager
    def catching_errors(self, code: str, name: str, subject: str = "") -> Iterator[None]:
        """Record a validation error in the block as a problem of the file `name`, and continue."""
        try:
            yield
        except InvalidFile as error:
            self.report(code, name, f"{subject}{error}")
        except ValidationError as error:
            self.report(code, name, f"{subject}{explain(error)}")

    def has(self, name: str) -> bool:
        return os.path.lexists(self.root / name)

    def path(self, name: str) -> Path:
        """Return the absolute path. Raise `InvalidFile` if it, or a link in it, leaves the root."""
        return inside(self.root, self.root / name)

    def entries(self, name: str) -> list[str]:
        """Return a folder's sorted entries, without hidden ones. A missing folder has none."""
        if not self.has(name):
            return []
        if not self.path(name).is_dir():
            raise InvalidFile("this must be a folder. Rename or remove it.")
        found = sorted(entry for entry in os.listdir(self.root / name) if entry[0] != ".")
        return [os.path.normpath(f"{name}/{entry}") for entry in found]

    def markdown_files(self, name: str) -> Iterator[str]:
        """Yield the Markdown files in a folder and its subfolders."""
        for entry in self.entries(name):
            if entry.lower().endswith(".md"):
                yield entry
            elif (self.root / entry).is_dir() and not (self.root / entry).is_symlink():
                yield from self.markdown_files(entry)

    def text(self, name: str) -> str:
        path = self.path(name)
        if not path.is_file():
            raise InvalidFile(
                "this file is missing or is not a regular file. Add it, or correct its name."
            )
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InvalidFile(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB. Split it up.")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InvalidFile("it is not UTF-8 text. Save it as UTF-8.") from None

    def json(self, name: str) -> dict[str, Any]:
        try:
            value = from_json(self.text(name), allow_inf_nan=False)
        except ValueError as error:
            raise InvalidFile(f"it is not valid JSON ({error}). Correct it there.") from None
        if not isinstance(value, dict):
            raise InvalidFile("it must hold one JSON object. Put its contents in { }.")
        return value

    def markdown(self, name: str, *, lenient: bool = False) -> tuple[dict[str, Any], str]:
        """Return a file's frontmatter, in which every scalar is a string, and its body.

        With `lenient`, frontmatter that is not valid YAML is read as `key: value` lines, as Claude
        Code reads it.
        """
        text = self.text(name)
        found = _FRONTMATTER.match(text)
        if not found:
            return {}, text.strip()
        return _frontmatter(found[1], lenient), text[found.end() :].strip()


def inside(root: Path, path: Path) -> Path:
    """Return `path` normalised. Raise `InvalidFile` if it resolves to a place outside `root`."""
    if "\0" in str(path) or not f"{os.path.realpath(path)}/".startswith(f"{root}/"):
        raise InvalidFile("it leads outside the plugin's folder. Keep the real file inside.")
    return Path(os.path.normpath(path))


def explain(error: ValidationError) -> str:
    """Describe the invalid fields. Their values are left out, because they may be secrets."""
    details = (
        f"{'.'.join(map(str, detail['loc'])) or 'the value'}: {detail['msg']}"
        for detail in error.errors()[:5]
    )
    return "; ".join(details).replace("Value error, ", "") + ". Correct that."


def _frontmatter(text: str, lenient: bool) -> dict[str, Any]:
    import yaml

    if len(text) > MAX_FRONTMATTER:
        raise InvalidFile(
            f"its frontmatter is over {MAX_FRONTMATTER >> 10} KiB. Move text below it."
        )
    try:
        fields = yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if lenient:
            return dict(re.findall(r"^([\w-]+):[ \t]*(.*\S)", text, re.MULTILINE))
        position = getattr(error, "problem_mark", None)
        where = f" at line {position.line + 2}" if position else ""
        raise InvalidFile(
            f"its frontmatter is not valid YAML{where}. Quote any value that holds ': '."
        ) from None
    if not isinstance(fields, dict):
        raise InvalidFile("its frontmatter must be `key: value` lines.")
    return fields


def string(fields: dict[str, Any], key: str) -> str:
    """Return a text field, or an empty string if it is missing."""
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise InvalidFile(f"`{key}` must be text. Put it in quotes.")
    return value.encode(errors="replace").decode().strip()


def strings(fields: dict[str, Any], key: str) -> tuple[str, ...]:
    """Return a field that is either a list of names or a comma-separated string."""
    value = fields.get(key, [])
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list):
        raise InvalidFile(f"`{key}` must be a list of names.")
    return tuple(filter(None, (string({key: item}, key) for item in items)))
