"""Creates and updates surfaces. A change returns a complete new surface, or raises `ValueError`."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, TypedDict

from a2ui.core.state import ComponentModel, DataModel
from a2ui.core.validation import (
    ValidationConfig,
    analyze_topology,
    validate_component_integrity,
)

from callboard.sdk import CatalogSpec

from .catalogs import BASIC, PLACEHOLDER, Component, ComponentSet, children_of, find_component_set
from .limits import MAX_COMPONENTS, MAX_NESTING, check_size
from .outline import outline
from .values import compile_component

FORMAT = 1
_MAX_PROBLEMS = 5


class Surface(TypedDict):
    """The stored state of a surface."""

    format: int
    catalog: str
    components: list[Component]
    """The components as they are drawn. Each is a standard component or a placeholder."""
    data: dict[str, Any]
    wrote: list[str]
    """The paths that this change set. Their values replace what the user entered there."""
    text: str
    warnings: list[str]


def create(
    catalogs: Sequence[CatalogSpec], catalog: str, components: list[Component], data: dict[str, Any]
) -> Surface:
    empty = Surface(
        format=FORMAT, catalog=catalog, components=[], data={}, wrote=[], text="", warnings=[]
    )
    return update(catalogs, empty, components, {"/": data})


def update(
    catalogs: Sequence[CatalogSpec],
    old: Surface,
    components: Sequence[Component],
    values: dict[str, Any],
) -> Surface:
    """Return `old` with `components` added or replaced, and `values` set by their paths."""
    if old["format"] > FORMAT:
        raise ValueError("A newer Callboard made this surface. Create it again.")
    check_size([list(components), values])
    given = _to_drawable(find_component_set(catalogs, old["catalog"]), components)
    whole = _reachable({each["id"]: each for each in old["components"]} | given)
    for id in given.keys() - whole.keys():
        raise ValueError(f"Component {id!r} is not reachable from 'root'. Make it a child.")
    _check_count(len(whole))
    data = _with_values(old["data"], values)
    check_size([list(whole.values()), data])
    unknown = sorted({each["name"] for each in given.values() if each["component"] == PLACEHOLDER})
    return Surface(
        format=FORMAT,
        catalog=old["catalog"],
        components=list(whole.values()),
        data=data,
        wrote=list(values),
        text=outline(whole, data),
        warnings=[
            f"{name} cannot be drawn here, so its properties are listed." for name in unknown
        ],
    )


def describe(catalogs: Sequence[CatalogSpec], catalog: str, names: Sequence[str]) -> dict[str, Any]:
    """Return the JSON schema of each named component or function."""
    return {name: find_component_set(catalogs, catalog).schema(name) for name in names}


def _to_drawable(
    component_set: ComponentSet, components: Sequence[Component]
) -> dict[str, Component]:
    """Validate components, and return them by id in the form that the board draws."""
    _check_count(len(components))
    for number, component in enumerate(components, 1):
        if not all(isinstance(component.get(key), str) for key in ("id", "component")):
            raise ValueError(
                f'Component {number} needs an "id" and a "component", as in '
                '{"id": "root", "component": "Text", "text": "Hello"}.'
            )
    for id, count in Counter(component["id"] for component in components).items():
        if count > 1:
            raise ValueError(f"{count} components have the id {id!r}. Give each its own.")
    drawn, problems = {}, dict[str, None]()
    for component in components:
        try:
            drawn[component["id"]] = compile_component(component_set.to_drawable(component))
        except ValueError as error:
            problems[str(error)] = None
        if len(problems) == _MAX_PROBLEMS:
            break
    if problems:
        raise ValueError("\n".join(problems))
    return drawn


def _check_count(count: int) -> None:
    if count > MAX_COMPONENTS:
        raise ValueError(f"A surface has at most {MAX_COMPONENTS} components. Use a template.")


def _reachable(components: dict[str, Component]) -> dict[str, Component]:
    """Validate the component tree, and return the components that are reachable from the root."""
    # Pass only the children. Given a whole component, a2ui guesses which properties are
    # references, and could mistake a table's column for a child.
    models = {
        id: ComponentModel(id, "Column", BASIC, {"children": children_of(component)})
        for id, component in components.items()
    }
    validate_component_integrity(models)
    config = ValidationConfig(allow_orphan_components=True, max_depth=MAX_NESTING)
    reached = analyze_topology(models, config=config)
    return {id: component for id, component in components.items() if id in reached}


def _with_values(data: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `data` with `values` set by their paths."""
    model = DataModel(deepcopy(data))
    for path, value in values.items():
        _check_index(model, path)
        model.set(path, deepcopy(value))
    if not isinstance(written := model.get("/"), dict):
        raise ValueError("The data model as a whole is an object.")
    return written


def _check_index(model: DataModel, path: str) -> None:
    """Reject an index past the end of a list, so that a short path cannot create a huge list."""
    keys = [key for key in path.split("/") if key]
    if len(keys) > MAX_NESTING:
        raise ValueError(f"The path {path[:100]} is nested more than {MAX_NESTING} deep.")
    for depth, key in enumerate(keys):
        items = model.get("/".join(keys[:depth])) if key.isdecimal() else {}
        if isinstance(items, list | None) and int(key[:9]) > len(items or ()):
            raise ValueError(f"{path[:100]} is past the end of its list.")
