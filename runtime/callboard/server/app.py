"""The application: the endpoints, their description and the board's files, behind the guard."""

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

from .api import ENDPOINTS
from .auth import Guard
from .endpoints import ApiRoute
from .errors import Refused
from .openapi import describe
from .service import Service

BOARD = Path(__file__).with_name("board")


def application(service: Service, token: str, hosts: Iterable[str]) -> ASGIApp:
    mimetypes.add_type("text/javascript", ".js")  # Whatever this system's own table says.
    endpoints = [*ENDPOINTS, ApiRoute("GET", "/v1/openapi.json", _openapi)]
    app = Starlette(
        routes=[
            *(Route(each.path, each.respond, methods=[each.method]) for each in endpoints),
            Route("/", _page),
            Mount("/board", StaticFiles(directory=BOARD)),
        ],
        exception_handlers={HTTPException: _no_route, Exception: _bug},
    )
    app.state.service = service
    return Guard(app, token, hosts)


async def _page(request: Request) -> Response:
    return FileResponse(BOARD / "index.html")


async def _openapi(service: Service) -> dict[str, Any]:
    return _description()


@cache
def _description() -> dict[str, Any]:
    return describe(ENDPOINTS)


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"There is no {request.method} {request.url.path[:200]}. See /v1/openapi.json."
    return Refused(error.status_code, "route_unknown", message).response(error.headers)


async def _bug(request: Request, error: Exception) -> Response:
    return Refused(500, "failed", "This is a bug. The server has printed the cause.").response()
