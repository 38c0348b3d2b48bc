"""Errors as HTTP replies, with the codes and the words that the command line uses."""

from collections.abc import Mapping

from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from callboard_actors.protocol.specs import Problem
from callboard_bus.errors import unwrap_group

from ..client.error_codes import explained
from ..formatting.exit_status import WRONG
from ..plugins.records import PluginError

_STATUSES = {"task_unknown": 404, "request_invalid": 409}


class Errors(BaseModel):
    errors: list[Problem]

    def response(self, status: int, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.model_dump_json(), status, headers, "application/json")


class Refused(Exception):
    """The request is wrong in a way that only HTTP has."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.errors = status, Errors(errors=[Problem(code=code, message=message)])

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return self.errors.response(self.status, headers)


def refusal_for(error: Exception) -> Response:
    """An error that is a bug is raised again."""
    match unwrap_group(error):
        case Refused() as refused:
            return refused.response()
        case PluginError(problems=problems):
            return Errors(errors=list(problems)).response(400)
        case ClientDisconnect():
            return Response(status_code=400)
    exit_status, found = explained(unwrap_group(error))
    status = _STATUSES.get(found[0]["code"], 400 if exit_status == WRONG else 500)
    return Errors(errors=[Problem(**problem) for problem in found]).response(status)
