"""Selects an agent's plugins. These are the first four steps of resolution, and they do no I/O.

Every requirement of a selected plugin is either selected too or reported as a problem. A broken
reference is not a problem if a removal makes it unnecessary.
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
class PluginRequest:
    """A plugin reference that an agent or a caller wrote."""

    text: str
    origin: str
    """The marketplace that is searched first for a bare id."""
    source: str = "agent"


@dataclass
class Selection:
    """The selected plugins, why each was selected or removed, and any problems."""

    plugins: list[PluginRecord] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    removed: list[Removal] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class _Candidate:
    """The result of looking up one reference."""

    id: str
    source: str
    packs: tuple[str, ...]
    """The packs through which the plugin was reached, outermost first."""
    plugin: PluginRecord | None
    problems: tuple[Problem, ...]


def select(
    library: Library, requests: Sequence[PluginRequest], removals: Sequence[Removal]
) -> Selection:
    """Select the requested plugins and their requirements, except for the removed ones."""
    selection = Selection()
    removed = {removal.id: removal.because for removal in removals}
    if CORE in removed or not any(Reference.parse(request.text).id == CORE for request in requests):
        message = "Every agent has the plugin 'core'. Keep it in `plugins`, and do not remove it."
        selection.problems.append(Problem(code="core_not_removable", message=message))
        removed.pop(CORE, None)

    # 1. Expand packs.
    candidates = [
        candidate for r in requests for candidate in _expand(library, r.text, r.origin, r.source)
    ]

    # 2. Apply removals. A member is removed with its pack, unless something else listed it too.
    kept = [
        candidate
        for candidate in candidates
        if removed.keys().isdisjoint((candidate.id, *candidate.packs))
    ]
    listed = {CORE, *(candidate.id for candidate in kept)}
    for candidate in candidates:
        if candidate.id not in listed and candidate.id not in removed:
            pack = next(pack for pack in candidate.packs if pack in removed)
            removed[candidate.id] = f"its pack {pack} was removed"

    # 3. Add requirements, and remove whatever requires something that was removed.
    requirements = _requirements(library, kept, removed)
    _cascade(requirements, removed)
    surviving = [
        candidate
        for candidate in kept
        if removed.keys().isdisjoint((candidate.id, *candidate.packs))
    ]
    chosen: dict[str, PluginRecord] = {}
    for candidate in surviving:  # The list grows as requirements are met.
        # 4. Check that each is installed, in the right version, and trusted.
        selection.problems += candidate.problems
        if not candidate.plugin:
            continue
        if candidate.id not in chosen:
            chosen[candidate.id] = candidate.plugin
            selection.sources[candidate.id] = candidate.source
            surviving += requirements[candidate.plugin.ref]
        elif chosen[candidate.id].ref != candidate.plugin.ref:
            both = f"{chosen[candidate.id].ref} and {candidate.plugin.ref}"
            message = (
                f"An agent can have one plugin {candidate.id!r}, but both {both} are asked for."
            )
            selection.problems.append(Problem(code="plugin_ambiguous", message=message))

    selection.plugins = [plugin for plugin in chosen.values() if not plugin.pack]
    selection.removed = [Removal(id=id, because=because) for id, because in removed.items()]
    return selection


def _expand(
    library: Library,
    text: str,
    origin: str,
    source: str,
    packs: tuple[str, ...] = (),
    expanded: set[str] | None = None,
) -> Iterator[_Candidate]:
    reference = Reference.parse(text)
    referrer = {"agent": "the agent", "added": "the caller"}.get(source) or source.partition(":")[2]
    try:
        plugin = library.plugin(reference, origin)
    except PluginError as error:
        problem = error.problems[0]
        message = f"{problem.message} It is asked for by {referrer}."
        yield _Candidate(
            reference.id, source, packs, None, (Problem(code=problem.code, message=message),)
        )
        return

    problems = list(plugin.errors)
    if mismatch := version_problem(reference, plugin.version, referrer):
        problems.append(mismatch)
    if not library.is_usable(plugin):
        problems.append(untrusted_problem(f"The plugin {plugin.ref}", plugin.marketplace))
    is_too_deep = plugin.id in packs or len(packs) >= MAX_PACK_DEPTH
    if is_too_deep:
        chain = " > ".join((*packs, plugin.id))
        message = f"A pack contains itself, or packs are nested too deeply: {chain}. Remove one."
        problems.append(Problem(code="pack_invalid", message=message))
    yield _Candidate(plugin.id, source, packs, plugin, tuple(problems))

    expanded = set() if expanded is None else expanded
    # A pack that is reached in many ways is expanded once for each pack that lists it.
    key = f"{source} {plugin.ref}"
    if plugin.pack and not is_too_deep and key not in expanded:
        expanded.add(key)
        for member in plugin.members:
            inner = (*packs, plugin.id)
            yield from _expand(
                library, member, plugin.marketplace, f"pack:{plugin.id}", inner, expanded
            )


def _requirements(
    library: Library, roots: list[_Candidate], removed: dict[str, str]
) -> dict[str, list[_Candidate]]:
    """Return the requirements of each plugin reachable from `roots`, by the plugin's `ref`."""
    requirements: dict[str, list[_Candidate]] = {}
    waiting = list(roots)
    for candidate in waiting:
        if (
            (plugin := candidate.plugin)
            and plugin.ref not in requirements
            and plugin.id not in removed
        ):
            requirements[plugin.ref] = [
                requirement
                for text in plugin.requires
                for requirement in _expand(
                    library, text, plugin.marketplace, f"required:{plugin.id}"
                )
            ]
            waiting += requirements[plugin.ref]
    return requirements


def _cascade(requirements: dict[str, list[_Candidate]], removed: dict[str, str]) -> None:
    """Add to `removed` every plugin that directly or indirectly requires a removed one."""
    dependents = defaultdict(list)
    for ref, candidates in requirements.items():
        for candidate in candidates:
            dependents[candidate.id].append(Reference.parse(ref).id)
    gone = list(removed)
    for id in gone:
        for dependent in dependents[id]:
            if dependent not in removed:
                removed[dependent] = f"it requires {id}, which was removed"
                gone.append(dependent)
