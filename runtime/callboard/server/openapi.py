"""Generates the OpenAPI description from the routes' signatures. This module does no I/O."""

import inspect
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from .errors import ErrorBody
from .routing import ApiRoute
from .streams import EventStream

Schema = dict[str, Any]


def describe(routes: Iterable[ApiRoute]) -> Schema:
    """Return the OpenAPI 3.1 document for `routes`."""
    routes = list(routes)
    adapters: dict[Any, TypeAdapter[Any]] = {ErrorBody: TypeAdapter(ErrorBody)}
    for route in routes:
        adapters |= {(route, each.name): each.adapter for each in route.parameters}
        if route.response_type is not EventStream:
            adapters[route] = TypeAdapter(route.response_type)
    found, shared = TypeAdapter.json_schemas(
        [(key, "validation", adapter) for key, adapter in adapters.items()],
        ref_template="#/components/schemas/{model}",
    )
    schemas = {key: schema for (key, _), schema in found.items()}
    paths: dict[str, Schema] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Callboard", "version": version("callboard")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: ApiRoute, schemas: dict[Any, Schema]) -> Schema:
    """Return the OpenAPI operation for a route. Its text is the function's docstring."""
    summary, _, description = (inspect.getdoc(route.function) or "").partition("\n\n")
    stream = {"text/event-stream": {"schema": {"type": "string"}}}
    content = _json(schemas[route]) if route in schemas else stream
    operation: Schema = {
        "operationId": route.function.__name__,
        "summary": summary,
        "description": description,
        "parameters": [],
        "responses": {
            "200": {"description": "The request succeeded.", "content": content},
            "default": {"description": "The request failed.", "content": _json(schemas[ErrorBody])},
        },
    }
    for each in route.parameters:
        schema = schemas[route, each.name]
        if each.location == "body":
            operation["requestBody"] = {"content": _json(schema)}
        else:
            parameter = {"name": each.wire_name, "in": each.location}
            operation["parameters"].append(
                {**parameter, "required": each.required, "schema": schema}
            )
    return operation


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
