"""Turns typed functions into API routes.

A function's signature defines both how a request is parsed and how OpenAPI describes it. The first
parameter is the `Service`. Each other parameter comes from the path if the path names it. Otherwise
`body` is the request's JSON, `last_event_id` is the Last-Event-ID header, and the rest come from
the query string.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from callboard_bus.codec import explain

from .errors import ApiError, error_response

MAX_BODY = 8 << 20

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])
Location = Literal["path", "query", "header", "body"]


@dataclass(frozen=True)
class Parameter:
    """One parameter of a route, with its location in the request and its validator."""

    name: str
    location: Location
    adapter: TypeAdapter[Any]
    required: bool

    @property
    def wire_name(self) -> str:
        return "Last-Event-ID" if self.location == "header" else self.name


@dataclass(frozen=True)
class ApiRoute:
    """An HTTP method and a path, with the function that handles them."""

    method: str
    path: str
    function: Callable[..., Awaitable[Any]]
    response_model: Any = None
    """The model that describes the response, if the function returns plain data."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        hints = get_type_hints(self.function, include_extras=True)
        _, *rest = inspect.signature(self.function).parameters.values()
        return [
            Parameter(
                p.name, self._location(p.name), TypeAdapter(hints[p.name]), p.default is p.empty
            )
            for p in rest
        ]

    @property
    def response_type(self) -> Any:
        return self.response_model or get_type_hints(self.function)["return"]

    def _location(self, name: str) -> Location:
        if f"{{{name}}}" in self.path:
            return "path"
        return "body" if name == "body" else "header" if name == "last_event_id" else "query"

    async def respond(self, request: Request) -> Response:
        """Parse a request, call the function, and return its result or its error as a response."""
        try:
            result = await self.function(
                request.app.state.service, **await self._arguments(request)
            )
        except Exception as error:
            return error_response(error)
        if isinstance(result, Response):
            return result
        return Response(to_json(result, inf_nan_mode="strings"), media_type="application/json")

    async def _arguments(self, request: Request) -> dict[str, Any]:
        arguments = {}
        sources = {"path": request.path_params, "query": request.query_params}
        for each in self.parameters:
            try:
                if each.location == "body":
                    arguments[each.name] = each.adapter.validate_json(
                        await _read_body(request) or b"{}"
                    )
                elif text := sources.get(each.location, request.headers).get(each.wire_name):
                    arguments[each.name] = each.adapter.validate_python(text)
            except ValidationError as error:
                message = f"Invalid {each.wire_name}: {explain(error)}. See /v1/openapi.json."
                raise ApiError(400, "input_invalid", message) from None
        return arguments


async def _read_body(request: Request) -> bytes:
    """Read a request's body, up to `MAX_BODY` bytes, and remove a UTF-8 byte order mark."""
    body = bytearray()
    _check_size(int(request.headers.get("content-length", 0)))
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        message = (
            f"The body is over {MAX_BODY >> 20} MiB. Put the data in a file, and send its path."
        )
        raise ApiError(413, "input_too_large", message)


class ApiRoutes:
    """A collection of routes under `/v1`. The decorators `get` and `post` add to it."""

    def __init__(self) -> None:
        self._routes: list[ApiRoute] = []

    def __iter__(self) -> Iterator[ApiRoute]:
        return iter(self._routes)

    def get(self, path: str, response_model: Any = None) -> Callable[[Function], Function]:
        return self._decorator("GET", path, response_model)

    def post(self, path: str, response_model: Any = None) -> Callable[[Function], Function]:
        return self._decorator("POST", path, response_model)

    def _decorator(
        self, method: str, path: str, response_model: Any
    ) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self._routes.append(ApiRoute(method, f"/v1{path}", function, response_model))
            return function

        return add
