"""The list of what is installed: one file, replaced whole by one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic_core import from_json

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.config.file_lock import file_lock
from callboard_actors.protocol.specs import Pin
from callboard_bus import Data

from ..paths import store_folder
from ..records import PluginError, Source, UserAgent

FORMAT = 1


class Installed(Data):
    name: str
    source: Source
    snapshot: str
    trusted_code: str = ""
    """The digest of the code that was trusted. Empty until the trust step."""
    held: str = ""
    """The snapshot of an update that waits for the trust step."""

    @property
    def pin(self) -> Pin:
        return Pin(name=self.name, snapshot=self.snapshot, trusted=bool(self.trusted_code))


class Index(BaseModel, defer_build=True):
    format: int = FORMAT
    marketplaces: dict[str, Installed] = Field(default_factory=dict)
    agents: dict[str, UserAgent] = Field(default_factory=dict)


def index_file() -> Path:
    return store_folder() / "index.json"


def read_index() -> Index:
    """Raises `PluginError` for an index that is damaged, or from a newer Callboard."""
    file = index_file()
    if not file.exists():
        return Index.model_construct(marketplaces={}, agents={})
    try:
        fields = from_json(file.read_bytes())
        if fields["format"] <= FORMAT:
            return Index.model_validate(fields)
    except (ValueError, TypeError, KeyError):
        message = f"{file} is damaged. Delete it, then install your marketplaces again."
        raise PluginError.of("store_invalid", message) from None
    message = f"{file} has format {fields['format']}, from a newer Callboard. Upgrade this one."
    raise PluginError.of("store_too_new", message)


@contextmanager
def changing_index() -> Iterator[Index]:
    """The index, which no other process changes meanwhile. Saved unless the block raises."""
    with file_lock(store_folder() / "index.lock"):
        index = read_index()
        yield index
        write_atomically(index_file(), index.model_dump_json(indent=1), durable=True)
