"""Builds the ASGI application from the API routes, their description and the board's files."""

import mimetypes
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from .api import ROUTES
from .auth import AuthMiddleware
from .errors import ApiError
from .openapi import describe
from .routing import ApiRoute
from .service import Service

BOARD = Path(__file__).with_name("board")


def create_app(service: Service, token: str, hosts: Iterable[str]) -> ASGIApp:
    """Return the application. It requires `token`, and accepts `hosts` as extra host names."""
    mimetypes.add_type("text/javascript", ".js")  # The system's table may have another type.
    routes = [*ROUTES, ApiRoute("GET", "/v1/openapi.json", _openapi)]
    app = Starlette(
        routes=[
            *(Route(each.path, each.respond, methods=[each.method]) for each in routes),
            Route("/", _index_page),
            Mount("/board", StaticFiles(directory=BOARD)),
        ],
        exception_handlers={HTTPException: _unknown_route, Exception: _internal_error},
    )
    app.state.service = service
    return AuthMiddleware(app, token, hosts)


async def _index_page(request: Request) -> Response:
    return FileResponse(BOARD / "index.html")


async def _openapi(service: Service) -> dict[str, Any]:
    return _description()


@cache
def _description() -> dict[str, Any]:
    return describe(ROUTES)


async def _unknown_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"There is no {request.method} {request.url.path[:200]}. See /v1/openapi.json."
    return ApiError(error.status_code, "route_unknown", message).response(error.headers)


async def _internal_error(request: Request, error: Exception) -> Response:
    message = "The request failed because of a bug in Callboard. The server has printed the cause."
    return ApiError(500, "failed", message).response()
