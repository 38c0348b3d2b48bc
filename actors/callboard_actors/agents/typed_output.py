"""Checks that a model's answer has the type that the caller asked for."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import ValidationError

from callboard_bus import CallboardError
from callboard_bus.codec import explain
from callboard_bus.messages import adapter

from ..execution.loader import load
from ..protocol.tasks import Output
from ..protocol.tools import Execute
from ..tools.routing import host_for

if TYPE_CHECKING:
    from ..flows.running import RunningFlow

_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)


def strip_code_fence(answer: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer


def problem_with(cls: object, text: str) -> str:
    """Return why `text` is not valid JSON for `cls`, or an empty string if it is valid."""
    try:
        adapter(cls).validate_json(text)
    except ValidationError as error:
        return explain(error)
    return ""


async def check_answer(running: RunningFlow, output: Output, text: str) -> str:
    """Return why `text` does not match `output`, or an empty string if it does.

    The class validates the text if it can be reached. Otherwise its JSON schema does.
    """
    if output.code:
        return problem_with(load(output.code), text)
    if tool := output.check:
        with suppress(CallboardError):
            host = await host_for(running.recorder.system, tool, (), running.job.workspace)
            found = await host.ask(
                Execute(tool=tool.name, arguments={"text": text}, code=tool.code)
            )
            if not found.error:
                return str(found.value)
    from jsonschema import Draft202012Validator

    try:
        errors = Draft202012Validator(output.json_schema).iter_errors(json.loads(text))
        return "; ".join(f"{error.json_path}: {error.message}" for error in errors)
    except ValueError as error:
        return f"it is not JSON: {error}"
