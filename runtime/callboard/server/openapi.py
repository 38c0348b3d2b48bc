"""The OpenAPI description, read off the endpoints' signatures. No I/O."""

import inspect
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from .endpoints import ApiRoute
from .errors import Errors
from .streams import EventStream

Schema = dict[str, Any]


def describe(endpoints: Iterable[ApiRoute]) -> Schema:
    endpoints = list(endpoints)
    adapters: dict[Any, TypeAdapter[Any]] = {Errors: TypeAdapter(Errors)}
    for endpoint in endpoints:
        adapters |= {(endpoint, each.name): each.adapter for each in endpoint.parameters}
        if endpoint.reply is not EventStream:
            adapters[endpoint] = TypeAdapter(endpoint.reply)
    found, shared = TypeAdapter.json_schemas(
        [(key, "validation", adapter) for key, adapter in adapters.items()],
        ref_template="#/components/schemas/{model}",
    )
    schemas = {key: schema for (key, _), schema in found.items()}
    paths: dict[str, Schema] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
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


def _operation(endpoint: ApiRoute, schemas: dict[Any, Schema]) -> Schema:
    summary, _, more = (inspect.getdoc(endpoint.function) or "").partition("\n\n")
    stream = {"text/event-stream": {"schema": {"type": "string"}}}
    content = _json(schemas[endpoint]) if endpoint in schemas else stream
    operation: Schema = {
        "operationId": endpoint.function.__name__,
        "summary": summary,
        "description": more,
        "parameters": [],
        "responses": {
            "200": {"description": "Done.", "content": content},
            "default": {"description": "Refused.", "content": _json(schemas[Errors])},
        },
    }
    for each in endpoint.parameters:
        schema = schemas[endpoint, each.name]
        if each.place == "body":
            operation["requestBody"] = {"content": _json(schema)}
        else:
            where = {"name": each.wire_name, "in": each.place}
            operation["parameters"].append({**where, "required": each.required, "schema": schema})
    return operation


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
