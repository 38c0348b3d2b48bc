"""Finds the files and variables that a shell command names, without running it.

The analysis is a heuristic on the command's words. It does not see a script that a named script
runs in turn.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from callboard_actors.config.integrity import fingerprint_of

from ...file_tree import IGNORED

LOG_SUFFIXES = (".log", ".jsonl", ".ndjson", ".db", ".sqlite", ".sqlite3")
"""The suffixes of files that commands usually append to."""

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_TOKEN = re.compile(rf"\#[^\n]*|&?>[>&|]?|[<|&;()`\n]|(?:{_QUOTED}|[^\s<>|&;()`])+", re.DOTALL)
_WORKSPACE = re.compile(r"\$\{?(?:AI_AGENT_CWD|PWD)\b\}?")
_WRITERS = ("tee", "touch")
_COPIERS = ("cp", "mv")
_PRINTERS = ("echo", "printf")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|\.|python[\d.]*|node|perl|ruby")
_BUILD_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}
_MAX_NESTING = 3
_MAX_FOLDERS = 8


def unexpanded(command: str) -> list[str]:
    """Return the `AI_AGENT_` variables in single quotes, where the shell does not expand them."""
    words = (token for token in _TOKEN.findall(command) if not token.startswith("#"))
    parts = (part for word in words for part in re.findall(_QUOTED, word, re.DOTALL))
    names = (re.findall(r"\$\{?(AI_AGENT_\w+)", part) for part in parts if part[0] == "'")
    return list(dict.fromkeys(name for found in names for name in found))


@dataclass
class NamedFiles:
    """The paths in a workspace that commands name, whether or not those paths exist."""

    workspace: Path
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    run: set[str] = field(default_factory=set)

    def fingerprints(self, outputs: set[str]) -> dict[str, str]:
        """Return a fingerprint for each path, which is empty if the file does not exist.

        A path in `outputs` is included only if a command also runs it.
        """
        names = sorted((self.read - outputs) | self.run)
        return {name: fingerprint_of(self.workspace / name) for name in names}

    def add_script(self, script: str, folders: list[Path], depth: int = 0) -> None:
        """Add a script's paths. `folders` are its possible working folders; each `cd` adds one."""
        words: list[str] = []
        previous = ""
        for token in (*_TOKEN.findall(script), "\n"):
            if previous.lstrip("&").startswith(">"):
                self.written.update(self._paths(_unquoted(token), folders))
            elif token in "|&;()`\n":
                self.add_command(words, folders, depth)
                words = []
            elif token[0] not in "#<>&":
                words.append(_unquoted(token))
            previous = token

    def add_command(self, words: Sequence[str], folders: list[Path], depth: int = 0) -> None:
        program = os.path.basename(words[0]) if words else ""
        run = [word for word in words[:1] if "/" in word]
        if _INTERPRETER.fullmatch(program):
            run += [word for word in words[1:] if not word.startswith("-")][:1]
        run += (file for word in words for file in _BUILD_FILES.get(word, ()))
        self.run.update(path for word in run for path in self._paths(word, folders))
        for index, word in enumerate(words):
            before = words[index - 1] if index else ""
            if program in _PRINTERS and not re.search(r"`|\$\(", word):
                continue
            is_copy = program in _COPIERS and index == len(words) - 1
            is_output = program in _WRITERS or is_copy or word.endswith(LOG_SUFFIXES)
            for name in (word if index else "", word.partition("=")[2]):
                (self.written if is_output else self.read).update(self._paths(name, folders))
            if before == "-m":
                self._add_module(word, folders)
            elif before in ("cd", "-C", "--directory") and len(folders) < _MAX_FOLDERS:
                folders.append(folders[-1] / _WORKSPACE.sub(".", word))
            elif depth < _MAX_NESTING and re.search(r"[\s`(]", word):  # For example, `sh -c`.
                self.add_script(word, list(folders), depth + 1)

    def _add_module(self, module: str, folders: list[Path]) -> None:
        package = module.partition(".")[0]
        if not package.isidentifier():
            return
        self.run.update(self._paths(f"{package}.py", folders))
        for place in (*self._paths(package, folders), *self._paths(f"src/{package}", folders)):
            for folder, subfolders, names in os.walk(self.workspace / place):
                subfolders[:] = set(subfolders) - IGNORED
                for name in (name for name in names if name.endswith(".py")):
                    self.run.add(os.path.relpath(f"{folder}/{name}", self.workspace))

    def _paths(self, word: str, folders: list[Path]) -> Iterator[str]:
        word = _WORKSPACE.sub(lambda _: str(self.workspace), word)
        if word and len(word) < 1024 and word.isprintable():
            for folder in folders:
                path = Path(os.path.normpath(folder / os.path.expanduser(word)))
                if not path.is_relative_to(self.workspace):
                    path = Path(os.path.realpath(path))
                if self.workspace in path.parents:
                    yield str(path.relative_to(self.workspace))


def _unquoted(word: str) -> str:
    def inside(found: re.Match[str]) -> str:
        return found[0][1:] if found[0][0] == "\\" else found[0][1:-1]

    return re.sub(_QUOTED, inside, word, flags=re.DOTALL)
