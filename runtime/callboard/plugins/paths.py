"""The locations of the built-in marketplace, the plugin store and a project's files."""

from pathlib import Path

from callboard_actors.config.atomic_write import sync_folder
from callboard_actors.config.home import state_dir

BUILT_IN_ROOT = Path(__file__).resolve().parent.parent / "builtin"

PROJECT_FOLDER_NAMES = (".callboard", ".flux-cli")
"""The names that a project folder can have, in order of precedence."""
INSTRUCTION_FILES = ("AGENT.md", "AGENTS.md", "AGENT.MD")


def store_folder(name: str = "") -> Path:
    """Return the plugin store, or its subfolder `name`, and create it if necessary."""
    folder = state_dir("plugins").resolve() / name
    if not folder.is_dir():
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)
    return folder


def data_folder(marketplace: str, plugin: str) -> Path:
    """Return a plugin's `PLUGIN_DATA`, which survives updates. It is created on first use."""
    return store_folder("data") / marketplace / plugin
