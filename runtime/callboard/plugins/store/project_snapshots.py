"""Takes snapshots of project folders."""

import hashlib
from contextlib import ExitStack

from callboard_actors.protocol.specs import Pin

from ..formats.code_detection import digest
from ..formats.project.folder import ProjectFolder
from ..formats.project.plugin import snapshot_files
from .snapshots import Leases, scratch_folder


def snapshot_project(folder: ProjectFolder, leases: Leases, taken: dict[str, Pin]) -> Pin:
    """Return a pin for a snapshot of the folder. Raise `PluginError` if it cannot be taken.

    `taken` caches the pins by content, so that an unchanged folder is not copied again.
    """
    files = snapshot_files(folder)
    key = digest({name: hashlib.sha256(data).hexdigest() for name, data in files.items()})
    if key not in taken:
        with ExitStack() as stack:
            draft = scratch_folder(stack)
            for name, data in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(data)
                if data.startswith(b"#!"):
                    (draft / name).chmod(0o700)
            taken[key] = Pin(name=f".{folder.plugin}", snapshot=leases.take(draft), trusted=True)
    return taken[key]
