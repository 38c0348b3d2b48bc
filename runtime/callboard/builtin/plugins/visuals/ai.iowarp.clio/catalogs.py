"""Validates a component against its catalog, and converts it to one that the board can draw."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from a2ui.core.basic_catalog.v0_9 import BasicCatalog
from a2ui.core.catalog import Catalog, CatalogApi
from a2ui.core.exceptions import A2uiError
from a2ui.core.validation import PayloadValidator
from jsonschema import Draft202012Validator, SchemaError

from callboard.sdk import CatalogSpec, local_path

Component = dict[str, Any]

BASIC = BasicCatalog()
PLACEHOLDER = "StandIn"
"""The placeholder for a component with no known kernel. It shows name, properties and children."""
RECORDS = ("rows", "series")
"""Properties whose lists hold plain data, where the keys `path` and `call` are not special."""

_STANDARD = Path(__file__).with_name("a2ui") / "standard/catalog.json"
_CLIO_KERNELS = {"clio.data-table.v1": "Table", "clio.time-series.v1": "Chart"}
_MAX_ERROR_LENGTH = 600


@dataclass(frozen=True)
class ComponentSet:
    """The standard components, together with those of at most one plugin's catalog."""

    spec: CatalogSpec | None

    def schema(self, name: str) -> Any:
        catalog = self._plugin_catalog(name) or _standard()
        document = catalog.to_json()
        if found := document["components"].get(name) or document["functions"].get(name):
            return found
        raise self._unknown_component(name)

    def to_drawable(self, component: Component) -> Component:
        """Return a component as the board draws it. Raises `ValueError` if it is not valid."""
        name: str = component["component"]
        if self.spec is None or (catalog := self._plugin_catalog(name)) is None:
            if _standard().get_component(name) is None:
                raise self._unknown_component(name)
            return _as_standard(component)
        _check(catalog, component)
        kernel = self.spec.kernels.get(name, name)
        kernel = _CLIO_KERNELS.get(kernel, kernel)
        whole = self.spec.presets.get(name, {}) | component | {"component": kernel}
        if known := _properties(kernel):
            with suppress(ValueError):
                return _as_standard({key: whole[key] for key in whole if key in known})
        return _placeholder(catalog, component)

    def _plugin_catalog(self, name: str) -> CatalogApi | None:
        """Return the plugin's catalog if that defines the component `name`."""
        if self.spec is None:
            return None
        catalog, names = _read(self.spec.file, self.spec.id)
        return catalog if name in names else None

    def _unknown_component(self, name: str) -> ValueError:
        names = dict.fromkeys(
            [*(self.spec.components if self.spec else ()), *_standard().components]
        )
        return ValueError(
            f"There is no component {name[:100]!r}. Use one of {', '.join(names)}; "
            "or name its catalog in `catalog_id`."
        )


def find_component_set(catalogs: Sequence[CatalogSpec], id: str) -> ComponentSet:
    """Return the components of a catalog, found by its `catalogId` or its folder's name."""
    if id in ("", "standard", "basic", BASIC.catalog_id):
        return ComponentSet(None)
    by_folder = {Path(spec.file).parent.name: spec for spec in catalogs}
    if spec := next((spec for spec in catalogs if spec.id == id), by_folder.get(id)):
        return ComponentSet(spec)
    known = ", ".join(spec.id for spec in catalogs)
    raise ValueError(f"There is no catalog {id[:100]!r}. Catalogs: {known}.")


def children_of(component: Component) -> list[str]:
    name = "Column" if component["component"] == PLACEHOLDER else component["component"]
    return _references(BASIC, name, component)


def _references(catalog: CatalogApi, name: str, component: Component) -> list[str]:
    ref_spec = catalog.get_component_ref_spec(name)
    return [id for id, _ in ref_spec.extract_child_references(component)] if ref_spec else []


def _placeholder(catalog: CatalogApi, component: Component) -> Component:
    name = component["component"]
    ref_spec = catalog.get_component_ref_spec(name)
    hidden = {"id", "component", *(ref_spec.single_refs | ref_spec.list_refs if ref_spec else ())}
    return {
        "id": component["id"],
        "component": PLACEHOLDER,
        "name": name,
        "properties": [[key, value] for key, value in component.items() if key not in hidden],
        "children": _references(catalog, name, component),
    }


def _as_standard(component: Component) -> Component:
    if (basic := BASIC.get_component(component["component"])) is None:
        # Leave the records out, because a2ui would treat a key `call` in one as a function call.
        records: Component = {key: [] for key in RECORDS if _are_records(component.get(key))}
        _check(_standard(), component | records)
        return component
    _check(BASIC, component)
    # The models accept "3" for 3, and enable_date for enableDate. The board needs the normal forms.
    model = basic.model_class.model_validate(component)
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _properties(name: str) -> set[str]:
    if basic := BASIC.get_component(name):
        return {field.alias or key for key, field in basic.model_class.model_fields.items()}
    other = _standard().get_component(name)
    return {"id", *other.schema["properties"]} if other else set()


def _check(catalog: CatalogApi, component: Component) -> None:
    try:
        PayloadValidator(catalog).validate_component(component)
    except RecursionError:
        name = f"{component['component']} in the catalog {catalog.catalog_id}"
        raise ValueError(f"The schema of {name} refers to itself without end.") from None
    except A2uiError as error:
        message = str(error).replace("\n", "; ")
        if len(message) > _MAX_ERROR_LENGTH:
            message = f"{message[: _MAX_ERROR_LENGTH // 2]} … {message[-_MAX_ERROR_LENGTH // 2 :]}"
        raise ValueError(f"{message}. See describe_a2ui_components.") from error


@cache
def _standard() -> CatalogApi:
    return _merge_with_basic(json.loads(_STANDARD.read_bytes()), "standard")[0]


@lru_cache(maxsize=32)
def _read(file: str, id: str) -> tuple[CatalogApi, set[str]]:
    """Load a plugin's catalog. It can be cached because a snapshot's files never change."""
    try:
        return _merge_with_basic(json.loads(Path(local_path(file)).read_bytes()), id)
    except (ValueError, TypeError, OSError, SchemaError) as error:
        cause = error.message if isinstance(error, SchemaError) else error
        raise ValueError(f"The catalog {file} cannot be used: {cause}") from error


def _merge_with_basic(document: dict[str, Any], id: str) -> tuple[CatalogApi, set[str]]:
    """Return a catalog merged with the basic catalog, and the names of its own components."""
    basic, source = BASIC.to_json(), f"{BASIC.catalog_id}#"
    own = {
        name: schema
        for name, schema in document["components"].items()
        if schema != {"$ref": f"{source}/components/{name}"}
    }
    for schema in own.values():
        Draft202012Validator.check_schema(schema)
    merged: dict[str, Any] = document | {"catalogId": id, "components": basic["components"] | own}
    for key in ("functions", "$defs"):
        merged[key] = (
            basic[key] | given if isinstance(given := document.get(key, {}), dict) else given
        )
    for union in ("anyComponent", "anyFunction"):  # Each would exclude the merged entries.
        merged["$defs"].pop(union, None)
    catalog = Catalog.from_json(json.loads(json.dumps(merged).replace(f'"{source}', '"#')))
    used = [catalog.validation_schema, *map(catalog.resolved_component_schema, own)]
    used += map(catalog.resolved_function_schema, catalog.functions)
    for reference in _outside_references(used):  # jsonschema would fetch it.
        raise ValueError(f"it refers to {reference}, and nothing is fetched. Copy that to `$defs`.")
    return catalog, set(own)


def _outside_references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        for key in ("$ref", "$dynamicRef"):
            if isinstance(reference := schema.get(key), str) and not reference.startswith("#"):
                yield reference
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _outside_references(part)
