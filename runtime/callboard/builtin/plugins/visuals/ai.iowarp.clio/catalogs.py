"""Checking a component against its catalog, and turning it into one that the board draws."""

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
STAND_IN = "StandIn"
"""Drawn for a component that has no kernel here: its name, its properties and its children."""
RECORDS = ("rows", "series")
"""Properties whose lists hold data, in which a key `path` or `call` means nothing."""

_STANDARD = Path(__file__).with_name("a2ui") / "standard/catalog.json"
_CLIO_KERNELS = {"clio.data-table.v1": "Table", "clio.time-series.v1": "Chart"}
_MAX_SAID = 600


@dataclass(frozen=True)
class Vocabulary:
    """The standard components, and those of one plugin's catalog."""

    spec: CatalogSpec | None

    def schema(self, name: str) -> Any:
        catalog = self._own(name) or _standard()
        document = catalog.to_json()
        if found := document["components"].get(name) or document["functions"].get(name):
            return found
        raise self._unknown(name)

    def drawn(self, component: Component) -> Component:
        """Raises `ValueError` if its catalog does not allow it."""
        name: str = component["component"]
        if self.spec is None or (catalog := self._own(name)) is None:
            if _standard().get_component(name) is None:
                raise self._unknown(name)
            return _as_standard(component)
        _check(catalog, component)
        kernel = self.spec.kernels.get(name, name)
        kernel = _CLIO_KERNELS.get(kernel, kernel)
        whole = self.spec.presets.get(name, {}) | component | {"component": kernel}
        if known := _properties(kernel):
            with suppress(ValueError):
                return _as_standard({key: whole[key] for key in whole if key in known})
        return _stand_in(catalog, component)

    def _own(self, name: str) -> CatalogApi | None:
        if self.spec is None:
            return None
        catalog, names = _read(self.spec.file, self.spec.id)
        return catalog if name in names else None

    def _unknown(self, name: str) -> ValueError:
        names = dict.fromkeys(
            [*(self.spec.components if self.spec else ()), *_standard().components]
        )
        return ValueError(
            f"There is no component {name[:100]!r}. Use one of {', '.join(names)}; "
            "or name its catalog in `catalog_id`."
        )


def chosen(catalogs: Sequence[CatalogSpec], id: str) -> Vocabulary:
    """A catalog goes by its `catalogId`, or by the name of its folder."""
    if id in ("", "standard", "basic", BASIC.catalog_id):
        return Vocabulary(None)
    by_folder = {Path(spec.file).parent.name: spec for spec in catalogs}
    if spec := next((spec for spec in catalogs if spec.id == id), by_folder.get(id)):
        return Vocabulary(spec)
    known = ", ".join(spec.id for spec in catalogs)
    raise ValueError(f"There is no catalog {id[:100]!r}. Catalogs: {known}.")


def children_of(component: Component) -> list[str]:
    name = "Column" if component["component"] == STAND_IN else component["component"]
    return _references(BASIC, name, component)


def _references(catalog: CatalogApi, name: str, component: Component) -> list[str]:
    places = catalog.get_component_ref_spec(name)
    return [id for id, _ in places.extract_child_references(component)] if places else []


def _stand_in(catalog: CatalogApi, component: Component) -> Component:
    name = component["component"]
    places = catalog.get_component_ref_spec(name)
    hidden = {"id", "component", *(places.single_refs | places.list_refs if places else ())}
    return {
        "id": component["id"],
        "component": STAND_IN,
        "name": name,
        "properties": [[key, value] for key, value in component.items() if key not in hidden],
        "children": _references(catalog, name, component),
    }


def _as_standard(component: Component) -> Component:
    if (basic := BASIC.get_component(component["component"])) is None:
        # a2ui would take a record's key `call` for a function's name.
        records: Component = {key: [] for key in RECORDS if _are_records(component.get(key))}
        _check(_standard(), component | records)
        return component
    _check(BASIC, component)
    # The models accept "3" for 3, and enable_date for enableDate. The board is given the latter.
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
        said = str(error).replace("\n", "; ")
        if len(said) > _MAX_SAID:
            said = f"{said[: _MAX_SAID // 2]} … {said[-_MAX_SAID // 2 :]}"
        raise ValueError(f"{said}. See describe_a2ui_components.") from error


@cache
def _standard() -> CatalogApi:
    return _over_basic(json.loads(_STANDARD.read_bytes()), "standard")[0]


@lru_cache(maxsize=32)
def _read(file: str, id: str) -> tuple[CatalogApi, set[str]]:
    """A snapshot's files never change."""
    try:
        return _over_basic(json.loads(Path(local_path(file)).read_bytes()), id)
    except (ValueError, TypeError, OSError, SchemaError) as error:
        cause = error.message if isinstance(error, SchemaError) else error
        raise ValueError(f"The catalog {file} cannot be used: {cause}") from error


def _over_basic(document: dict[str, Any], id: str) -> tuple[CatalogApi, set[str]]:
    """The catalog with all that the basic one has, and the names of its own components."""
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
    for union in ("anyComponent", "anyFunction"):  # Each would hide what it does not list.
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
