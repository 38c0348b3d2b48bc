"""Which plugins an agent has: the first four steps of resolution, as a pure function.

The result is closed: each requirement of a selected plugin is selected, or is the subject of a
problem. A reference that a removal makes needless raises no problem, even if it is broken.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from callboard_actors.protocol.specs import Problem, Removal

from ..records import CORE, PluginError, PluginRecord
from ..references import Reference
from .lookup import Library, untrusted_problem, version_problem

MAX_PACK_DEPTH = 16


@dataclass(frozen=True)
class Wish:
    """A reference that an agent or a caller wrote."""

    text: str
    home: str
    """The marketplace where a bare id is looked for first."""
    source: str = "agent"


@dataclass
class Selection:
    plugins: list[PluginRecord] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    removed: list[Removal] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class _Want:
    """A reference, looked up."""

    id: str
    source: str
    packs: tuple[str, ...]
    """The packs through which it came."""
    plugin: PluginRecord | None
    problems: tuple[Problem, ...]


def select(library: Library, wishes: Sequence[Wish], removals: Sequence[Removal]) -> Selection:
    selection = Selection()
    removed = {removal.id: removal.because for removal in removals}
    if CORE in removed or not any(Reference.parse(wish.text).id == CORE for wish in wishes):
        message = "Every agent has the plugin 'core'. Keep it in `plugins`, and do not remove it."
        selection.problems.append(Problem(code="core_not_removable", message=message))
        removed.pop(CORE, None)

    # 1. Expand packs.
    wants = [want for w in wishes for want in _expand(library, w.text, w.home, w.source)]

    # 2. Apply removals. A member goes with its pack, unless something else listed it too.
    kept = [want for want in wants if removed.keys().isdisjoint((want.id, *want.packs))]
    listed = {CORE, *(want.id for want in kept)}
    for want in wants:
        if want.id not in listed and want.id not in removed:
            pack = next(pack for pack in want.packs if pack in removed)
            removed[want.id] = f"its pack {pack} was removed"

    # 3. Add requirements, and remove whatever requires something that was removed.
    needs = _requirements(library, kept, removed)
    _cascade(needs, removed)
    surviving = [want for want in kept if removed.keys().isdisjoint((want.id, *want.packs))]
    chosen: dict[str, PluginRecord] = {}
    for want in surviving:  # The list grows as requirements are met.
        # 4. Check that each is installed, in the right version, and trusted.
        selection.problems += want.problems
        if not want.plugin:
            continue
        if want.id not in chosen:
            chosen[want.id] = want.plugin
            selection.sources[want.id] = want.source
            surviving += needs[want.plugin.ref]
        elif chosen[want.id].ref != want.plugin.ref:
            both = f"{chosen[want.id].ref} and {want.plugin.ref}"
            message = f"An agent can have one plugin {want.id!r}, but both {both} are asked for."
            selection.problems.append(Problem(code="plugin_ambiguous", message=message))

    selection.plugins = [plugin for plugin in chosen.values() if not plugin.pack]
    selection.removed = [Removal(id=id, because=because) for id, because in removed.items()]
    return selection


def _expand(
    library: Library,
    text: str,
    home: str,
    source: str,
    packs: tuple[str, ...] = (),
    opened: set[str] | None = None,
) -> Iterator[_Want]:
    reference = Reference.parse(text)
    referrer = {"agent": "the agent", "added": "the caller"}.get(source) or source.partition(":")[2]
    try:
        plugin = library.plugin(reference, home)
    except PluginError as error:
        problem = error.problems[0]
        message = f"{problem.message} It is asked for by {referrer}."
        yield _Want(
            reference.id, source, packs, None, (Problem(code=problem.code, message=message),)
        )
        return

    problems = list(plugin.errors)
    if mismatch := version_problem(reference, plugin.version, referrer):
        problems.append(mismatch)
    if not library.is_usable(plugin):
        problems.append(untrusted_problem(f"The plugin {plugin.ref}", plugin.marketplace))
    is_endless = plugin.id in packs or len(packs) >= MAX_PACK_DEPTH
    if is_endless:
        chain = " > ".join((*packs, plugin.id))
        message = f"A pack holds itself, or packs are nested too deep: {chain}. Take one out."
        problems.append(Problem(code="pack_invalid", message=message))
    yield _Want(plugin.id, source, packs, plugin, tuple(problems))

    opened = set() if opened is None else opened
    # A pack that is reached in many ways is opened once for each pack that lists it.
    way = f"{source} {plugin.ref}"
    if plugin.pack and not is_endless and way not in opened:
        opened.add(way)
        for member in plugin.members:
            inner = (*packs, plugin.id)
            yield from _expand(
                library, member, plugin.marketplace, f"pack:{plugin.id}", inner, opened
            )


def _requirements(
    library: Library, roots: list[_Want], removed: dict[str, str]
) -> dict[str, list[_Want]]:
    """What each plugin that `roots` lead to requires, by the plugin's full name."""
    needs: dict[str, list[_Want]] = {}
    waiting = list(roots)
    for want in waiting:
        if (plugin := want.plugin) and plugin.ref not in needs and plugin.id not in removed:
            needs[plugin.ref] = [
                need
                for text in plugin.requires
                for need in _expand(library, text, plugin.marketplace, f"required:{plugin.id}")
            ]
            waiting += needs[plugin.ref]
    return needs


def _cascade(needs: dict[str, list[_Want]], removed: dict[str, str]) -> None:
    dependents = defaultdict(list)
    for ref, wants in needs.items():
        for want in wants:
            dependents[want.id].append(Reference.parse(ref).id)
    gone = list(removed)
    for id in gone:
        for dependent in dependents[id]:
            if dependent not in removed:
                removed[dependent] = f"it requires {id}, which was removed"
                gone.append(dependent)
