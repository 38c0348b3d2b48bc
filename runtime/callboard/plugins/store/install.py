"""Installs, updates, trusts and uninstalls marketplaces, without running their code.

Each operation takes its snapshot first and replaces the index last, so an interrupted one leaves at
most an unused snapshot. Only pruning deletes snapshots, because running and resumable tasks may use
them. All failures are raised as `PluginError`.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from ..formats.code_detection import changes, code_of, digest
from ..formats.detection import plain_name
from ..paths import store_folder
from ..records import BUILT_IN, USER, Marketplace, PluginError, Source, UserAgent
from ..references import Reference
from . import git
from .index import Index, Installed, editing_index, read_index
from .record_cache import RecordCache
from .snapshots import Leases, delete_if_unheld, scratch_folder, take_snapshot


@dataclass(frozen=True)
class StoreChange:
    """The result of an installation or an update."""

    status: Literal["installed", "updated", "unchanged", "held"]
    entry: Installed
    marketplace: Marketplace
    """The marketplace that was fetched, without the declarations of its Python."""


@dataclass(frozen=True)
class Review:
    """The code that the user is asked to trust."""

    marketplace: Marketplace
    code: dict[str, str]
    changed: tuple[str, ...]
    """For a held update, the pieces of code that differ from the trusted version."""


def install(location: str, ref: str = "") -> StoreChange:
    """Install a folder, a git URL or a remote entry `marketplace/id`, or update it if installed."""
    source, name = _source_of(location, ref)
    with Leases() as leases:
        marketplace = _fetch(source, leases, name)
        with editing_index() as index:
            old = index.marketplaces.get(marketplace.name)
            if old and (old.source.location, old.source.path) != (source.location, source.path):
                raise PluginError.of(
                    "marketplace_exists",
                    f"{old.name} is already installed from "
                    f"{git.without_credentials(old.source.location)}. "
                    f"Run `callboard plugin uninstall {old.name}` first, or rename one.",
                )
            return _add_to_index(index, source, marketplace)


def update(name: str) -> StoreChange:
    """Fetch a marketplace again. If trusted code changed, hold the update until it is trusted."""
    entry = find(read_index(), name)
    with Leases() as leases:
        marketplace = _fetch(entry.source, leases, entry.name)
        with editing_index() as index:
            if find(index, entry.name).source != entry.source:
                message = f"{entry.name} was reinstalled during the update. Update it again."
                raise PluginError.of("marketplace_changed", message)
            return _add_to_index(index, entry.source, marketplace)


def review(name: str) -> Review:
    """Return the code of a marketplace, or of its held update, for the user to review."""
    entry, records = find(read_index(), name), RecordCache()
    marketplace = records.read_static(entry.name, entry.held or entry.snapshot)
    code = code_of(marketplace)
    old = code_of(records.read_static(entry.name, entry.snapshot)) if entry.held else code
    return Review(marketplace, code, tuple(changes(old, code)))


def trust(reviewed: Review) -> None:
    """Trust exactly the snapshot that was reviewed, and start to use it."""
    name, snapshot = reviewed.marketplace.name, reviewed.marketplace.snapshot
    with editing_index() as index:
        entry = find(index, name)
        if (entry.held or entry.snapshot) != snapshot:
            message = f"{name} was updated while you reviewed it. Run the trust step again."
            raise PluginError.of("marketplace_changed", message)
        trusted = {"snapshot": snapshot, "held": "", "trusted_code": digest(reviewed.code)}
        index.marketplaces[name] = entry.model_copy(update=trusted)


def uninstall(name: str) -> str:
    """Remove a marketplace or a saved agent `user/ID` from the index, and return its full name."""
    with editing_index() as index:
        reference = Reference.parse(name)
        if reference.marketplace == USER and reference.id in index.agents:
            del index.agents[reference.id]
            return name
        if name not in index.marketplaces:
            owner = find(index, name).name
            if (
                len(RecordCache().read_static(owner, index.marketplaces[owner].snapshot).plugins)
                > 1
            ):
                message = f"{name} is one plugin of {owner}. Uninstall that marketplace instead."
                raise PluginError.of("marketplace_not_installed", message)
            name = owner
        del index.marketplaces[name]
    return name


def save_agent(id: str, agent: UserAgent) -> str:
    """Save an agent in the index, and return its reference, `user/ID`."""
    id = id.removeprefix(f"{USER}/")
    if id != plain_name(id):
        message = f"{id!r} is not a valid agent name. Use letters, digits, '_', '-' and '.'."
        raise PluginError.of("agent_invalid", message)
    with editing_index() as index:
        index.agents[id] = agent
    return f"{USER}/{id}"


def prune_snapshots(keep: set[str]) -> list[str]:
    """Delete the snapshots that are not in `keep`, installed or in use, and return their names.

    `keep` is the union of `Resolution.snapshots` over every task that can still be resumed.
    """
    with editing_index() as index:
        entries = index.marketplaces.values()
        wanted = keep | {snapshot for entry in entries for snapshot in (entry.snapshot, entry.held)}
        folders = sorted(store_folder("snapshots").iterdir())
        deleted = [f.name for f in folders if f.name not in wanted and delete_if_unheld(f)]
        for snapshot in deleted:
            for record in store_folder("records").glob(f"{snapshot}-*"):
                record.unlink(missing_ok=True)
    return [name for name in deleted if not name.startswith(".")]


def find(index: Index, name: str) -> Installed:
    """Return the marketplace called `name`, or else the only one with a plugin of that name."""
    if name in index.marketplaces:
        return index.marketplaces[name]
    wanted, records = Reference.parse(name), RecordCache()
    owners = [
        entry
        for entry in index.marketplaces.values()
        if wanted.marketplace in ("", entry.name)
        and any(p.id == wanted.id for p in records.read_static(entry.name, entry.snapshot).plugins)
    ]
    if len(owners) == 1:
        return owners[0]
    if not owners and BUILT_IN in (name, wanted.marketplace):
        message = (
            f"{name} is part of Callboard. Leave out one of its plugins with `--remove PLUGIN`."
        )
        raise PluginError.of("marketplace_not_installed", message)
    choices = ", ".join([entry.name for entry in owners or index.marketplaces.values()][:20])
    hint = f"Choose from: {choices}." if choices else "Run `callboard plugin install SOURCE` first."
    raise PluginError.of("marketplace_not_installed", f"No marketplace is named {name!r}. {hint}")


def _source_of(location: str, ref: str) -> tuple[Source, str]:
    """Return the source to fetch, and the name under which it must be installed, if any."""
    if git.is_url(location):
        url, _, fragment = location.partition("#")
        return Source(location=url, git=True, ref=ref or fragment), ""
    folder, wanted = Path(location).expanduser().resolve(), Reference.parse(location)
    if not folder.exists() and (entry := read_index().marketplaces.get(wanted.marketplace)):
        for plugin in RecordCache().read_static(entry.name, entry.snapshot).plugins:
            if plugin.id == wanted.id and plugin.remote:
                return plugin.remote.model_copy(update={"ref": ref or plugin.remote.ref}), plugin.id
    is_bare_repository = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    return Source(location=str(folder), git=bool(ref) or is_bare_repository, ref=ref), ""


def _fetch(source: Source, leases: Leases, name: str) -> Marketplace:
    with ExitStack() as stack:
        folder = git.fetch(source, scratch_folder(stack)) if source.git else Path(source.location)
        last_part = PurePosixPath(source.path or source.location).name.removesuffix(".git")
        own_name, snapshot = take_snapshot(folder, leases, last_part)
    marketplace = RecordCache().read_static(name or own_name, snapshot)
    if not marketplace.plugins and not marketplace.agent_files:
        if marketplace.problems:
            raise PluginError(*marketplace.problems)
        where = git.without_credentials(source.location)
        message = f"{where} holds no plugin and no agent. Put each plugin in plugins/NAME/."
        raise PluginError.of("marketplace_invalid", message)
    return marketplace


def _add_to_index(index: Index, source: Source, marketplace: Marketplace) -> StoreChange:
    name, snapshot = marketplace.name, marketplace.snapshot
    old = index.marketplaces.get(name)
    code = old.trusted_code if old else ""
    if old and code and snapshot != old.snapshot and digest(code_of(marketplace)) != code:
        index.marketplaces[name] = old.model_copy(update={"source": source, "held": snapshot})
        return StoreChange("held", index.marketplaces[name], marketplace)
    entry = Installed(name=name, source=source, snapshot=snapshot, trusted_code=code)
    index.marketplaces[name] = entry
    if not old:
        return StoreChange("installed", entry, marketplace)
    return StoreChange("unchanged" if snapshot == old.snapshot else "updated", entry, marketplace)
