"""An endpoint is a typed function. Its signature is how it is called, and also its description.

After the `Service`, a parameter comes from the path if the path names it. `body` is the request's
JSON, `last_event_id` is that header, and any other is in the query.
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

from .errors import Refused, refusal_for

MAX_BODY = 8 << 20

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])
Place = Literal["path", "query", "header", "body"]


@dataclass(frozen=True)
class Parameter:
    name: str
    place: Place
    adapter: TypeAdapter[Any]
    required: bool

    @property
    def wire_name(self) -> str:
        return "Last-Event-ID" if self.place == "header" else self.name


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str
    function: Callable[..., Awaitable[Any]]
    shape: Any = None
    """Describes a reply that is built elsewhere, as plain data."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        hints = get_type_hints(self.function, include_extras=True)
        _, *rest = inspect.signature(self.function).parameters.values()
        return [
            Parameter(p.name, self._place(p.name), TypeAdapter(hints[p.name]), p.default is p.empty)
            for p in rest
        ]

    @property
    def reply(self) -> Any:
        return self.shape or get_type_hints(self.function)["return"]

    def _place(self, name: str) -> Place:
        if f"{{{name}}}" in self.path:
            return "path"
        return "body" if name == "body" else "header" if name == "last_event_id" else "query"

    async def respond(self, request: Request) -> Response:
        try:
            reply = await self.function(request.app.state.service, **await self._arguments(request))
        except Exception as error:
            return refusal_for(error)
        if isinstance(reply, Response):
            return reply
        return Response(to_json(reply, inf_nan_mode="strings"), media_type="application/json")

    async def _arguments(self, request: Request) -> dict[str, Any]:
        found = {}
        texts = {"path": request.path_params, "query": request.query_params}
        for each in self.parameters:
            try:
                if each.place == "body":
                    found[each.name] = each.adapter.validate_json(await _body(request) or b"{}")
                elif text := texts.get(each.place, request.headers).get(each.wire_name):
                    found[each.name] = each.adapter.validate_python(text)
            except ValidationError as error:
                message = f"Wrong {each.wire_name}: {explain(error)}. See /v1/openapi.json."
                raise Refused(400, "input_invalid", message) from None
        return found


async def _body(request: Request) -> bytes:
    body = bytearray()
    _check_size(int(request.headers.get("content-length", 0)))
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        message = f"The body is over {MAX_BODY >> 20} MiB. Put the data in a file, and name that."
        raise Refused(413, "input_too_large", message)


class ApiRoutes:
    def __init__(self) -> None:
        self._all: list[ApiRoute] = []

    def __iter__(self) -> Iterator[ApiRoute]:
        return iter(self._all)

    def get(self, path: str, shape: Any = None) -> Callable[[Function], Function]:
        return self._adder("GET", path, shape)

    def post(self, path: str, shape: Any = None) -> Callable[[Function], Function]:
        return self._adder("POST", path, shape)

    def _adder(self, method: str, path: str, shape: Any) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self._all.append(ApiRoute(method, f"/v1{path}", function, shape))
            return function

        return add
