"""The index of installed marketplaces and saved agents. It is one file, replaced atomically."""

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
    """The index entry of one marketplace."""

    name: str
    source: Source
    snapshot: str
    trusted_code: str = ""
    """The digest of the trusted code. It is empty until the marketplace is trusted."""
    held: str = ""
    """The snapshot of an update that is not used until it is trusted."""

    @property
    def pin(self) -> Pin:
        return Pin(name=self.name, snapshot=self.snapshot, trusted=bool(self.trusted_code))


class Index(BaseModel, defer_build=True):
    """The contents of `index.json`."""

    format: int = FORMAT
    marketplaces: dict[str, Installed] = Field(default_factory=dict)
    agents: dict[str, UserAgent] = Field(default_factory=dict)


def index_file() -> Path:
    return store_folder() / "index.json"


def read_index() -> Index:
    """Return the index. Raise `PluginError` if it is damaged or from a newer Callboard."""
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
    message = f"{file} has format {fields['format']}, from a newer Callboard. Upgrade Callboard."
    raise PluginError.of("store_too_new", message)


@contextmanager
def editing_index() -> Iterator[Index]:
    """Yield the index under an exclusive lock, and save it unless the block raises."""
    with file_lock(store_folder() / "index.lock"):
        index = read_index()
        yield index
        write_atomically(index_file(), index.model_dump_json(indent=1), durable=True)
