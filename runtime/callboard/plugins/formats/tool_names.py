"""The names that Flux-CLI and Claude Code use for Callboard's built-in tools."""

from typing import NamedTuple

FLUX_NAMES = {
    "read_file": "fs_read_file",
    "write_file": "fs_write_file",
    "edit": "fs_edit_file",
    "list_dir": "fs_list_directory",
    "grep": "fs_search_text",
    "glob": "fs_glob",
    "shell": "shell_bash",
}


class BuiltinEquivalent(NamedTuple):
    """The built-in tool that corresponds to a Claude Code tool."""

    plugin: str
    tool: str
    arguments: dict[str, str]
    """Maps Callboard's argument names to Claude Code's, where they differ."""


_FILE = {"filepath": "file_path"}

CLAUDE_TOOLS = {
    "Read": BuiltinEquivalent("workspace", "fs_read_file", _FILE),
    "Write": BuiltinEquivalent("workspace", "fs_write_file", _FILE),
    "Edit": BuiltinEquivalent("workspace", "fs_edit_file", _FILE),
    "LS": BuiltinEquivalent("workspace", "fs_list_directory", {}),
    "Grep": BuiltinEquivalent(
        "workspace", "fs_search_text", {"query": "pattern", "file_glob": "glob"}
    ),
    "Glob": BuiltinEquivalent("workspace", "fs_glob", {}),
    "Bash": BuiltinEquivalent("shell", "shell_bash", {}),
    "WebFetch": BuiltinEquivalent("web", "web_fetch", {}),
    "WebSearch": BuiltinEquivalent("web", "web_search", {}),
    "TodoWrite": BuiltinEquivalent("memory", "todos", {}),
}
