"""Converts errors to HTTP responses, with the same codes and messages as the command line."""

from collections.abc import Mapping

from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from callboard_actors.protocol.specs import Problem
from callboard_bus.errors import unwrap_group

from ..client.error_codes import describe_error
from ..formatting.exit_status import USAGE_ERROR
from ..plugins.records import PluginError

_STATUSES = {"task_unknown": 404, "request_invalid": 409}


class ErrorBody(BaseModel):
    """The body of an error response."""

    errors: list[Problem]

    def response(self, status: int, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.model_dump_json(), status, headers, "application/json")


class ApiError(Exception):
    """An error that is specific to the HTTP API, with the status and the code to respond with."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.errors = status, ErrorBody(errors=[Problem(code=code, message=message)])

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return self.errors.response(self.status, headers)


def error_response(error: Exception) -> Response:
    """Return the response for an expected error. Any other error is a bug, and is raised again."""
    match unwrap_group(error):
        case ApiError() as api_error:
            return api_error.response()
        case PluginError(problems=problems):
            return ErrorBody(errors=list(problems)).response(400)
        case ClientDisconnect():
            return Response(status_code=400)
    exit_status, found = describe_error(unwrap_group(error))
    status = _STATUSES.get(found[0]["code"], 400 if exit_status == USAGE_ERROR else 500)
    return ErrorBody(errors=[Problem(**problem) for problem in found]).response(status)
