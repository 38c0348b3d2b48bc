"""The options of `run`, `start` and `open_conversation`, checked and turned into a job."""

import os
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypedDict, TypeVar

from pydantic import BaseModel, ValidationError

from callboard_actors.agents.typed_output import problem_with
from callboard_actors.flows.flow import Flow, choice_of, locate
from callboard_actors.protocol.builtin_ids import OUTPUT_CHECK
from callboard_actors.protocol.specs import Inline, Problem, Resolution, Resolve, ToolSpec
from callboard_actors.protocol.tasks import Job, Limits, Output
from callboard_actors.protocol.tools import Policy
from callboard_bus import CallboardError
from callboard_bus.codec import explain
from callboard_bus.messages import adapter

from ..journal.records import Setup
from ..plugins.formats.tool_names import FLUX_NAMES
from ..supervisor.resolve import resolve
from .runtime import Runtime
from .service_client import client_of

Folder = str | os.PathLike[str]
LimitValues = Mapping[str, float | None]
Model = TypeVar("Model", bound=BaseModel)


class RunOptions(TypedDict, total=False):
    agent: str
    model: str
    flow: str | Flow | type[Flow]
    add: Iterable[str]
    remove: Iterable[str]
    approval: Policy
    allow: Iterable[str]
    """Patterns of tool names that need no approval."""
    by_model: bool
    """A model wrote the task, so the calls that it names, as a workflow does, need approval."""
    instructions: str
    tools: Iterable[Callable[..., Any]]
    """Functions that run in this process, and need no approval."""
    output: Any
    """The type that the answer must have."""
    settings: Mapping[str, Any]
    limits: LimitValues
    cwd: Folder
    """The workspace. By default, the working directory."""


class ResolutionError(CallboardError):
    """The agent cannot be run as asked. `problems` has every reason, each with a code."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(problem.message for problem in self.problems))


def checked(cls: type[Model], name: str, values: Mapping[str, Any]) -> Model:
    try:
        return cls(**values)
    except ValidationError as error:
        known = f" It takes {', '.join(cls.model_fields)}." * (cls is not Job)
        message = f"Wrong {name}: {explain(error)}.{known}"
        raise ResolutionError([Problem(code="option_invalid", message=message)]) from None


async def job_options(runtime: Runtime, options: RunOptions) -> dict[str, Any]:
    """The fields of a `Job` that the options set, apart from those that need a resolution."""
    for name in options.keys() - RunOptions.__optional_keys__:
        close = get_close_matches(name, RunOptions.__optional_keys__, n=1)
        hint = f": did you mean {close[0]!r}?" if close else ""
        raise TypeError(f"there is no option {name!r}{hint}")
    given = {
        "model": options.get("model") and _model(options),
        "pinned_model": bool(options.get("model")),
        "approval": options.get("approval"),
        "allowed": tuple(FLUX_NAMES.get(name, name) for name in _names(options.get("allow"))),
        "by_model": options.get("by_model"),
        "settings": options.get("settings"),
        "output": options.get("output") and await output_of(runtime, options["output"]),
    }
    return {name: value for name, value in given.items() if value}


async def setup_of(runtime: Runtime, options: RunOptions, job: dict[str, Any]) -> Setup:
    workspace = os.path.abspath(os.path.expanduser(options.get("cwd") or "."))
    if not os.path.isdir(workspace):
        message = f"There is no folder {workspace} to work in."
        raise ResolutionError([Problem(code="option_invalid", message=message)])
    flow = options.get("flow")
    flow = flow() if isinstance(flow, type) else Flow(flow) if isinstance(flow, str) else flow
    if not isinstance(flow, Flow | None):
        raise TypeError(f"`flow` must be a flow's id, a Flow or its class, not {flow!r}")
    cls = type(flow) if flow is not None else Flow
    own_flows = () if cls is Flow else (cls.spec(locate(cls)),)
    instructions = options.get("instructions") or ""
    tools = await offer(runtime, options.get("tools") or ())
    inline = Inline(instructions=instructions, tools=tools, flows=own_flows)
    request = Resolve(
        agent=options.get("agent") or "",
        add=_names(options.get("add")),
        remove=_names(options.get("remove")),
        inline=inline if instructions or tools or own_flows else None,
        workspace=workspace,
        model=job.get("model", ""),
        flow=choice_of(flow) if flow else None,
    )
    return Setup(
        resolve=request,
        job=checked(Job, "option", {"resolution": "", "workspace": workspace, **job}),
        limits=checked(Limits, "limits", options.get("limits") or {}),
        chosen=(*job, *(options.get("limits") or ())),
    )


async def resolution_of(
    runtime: Runtime, options: RunOptions, folders: Iterable[Folder] | None
) -> Resolution:
    """What the agent of a run with these options would be made of. Raises `ResolutionError`."""
    return await resolved(runtime, (await setup_of(runtime, options, {})).resolve, folders or ())


async def resolved(
    runtime: Runtime, request: Resolve, folders: Iterable[Folder] = ()
) -> Resolution:
    """With `folders` as further marketplaces. Raises `ResolutionError`."""
    whole = (os.path.abspath(os.path.expanduser(folder)) for folder in folders)
    marketplaces = tuple(dict.fromkeys((*whole, *request.marketplaces)))
    found = await resolve(
        client_of(runtime).system, request.model_copy(update={"marketplaces": marketplaces})
    )
    if found.resolution is None:
        raise ResolutionError(found.problems)
    return found.resolution


async def offer(runtime: Runtime, functions: Iterable[Callable[..., Any]]) -> tuple[ToolSpec, ...]:
    if not functions:
        return ()
    from callboard_actors.tools.local_functions import caller_tools

    return await caller_tools(client_of(runtime).system, functions)


async def output_of(runtime: Runtime, cls: Any) -> Output:
    if isinstance(cls, str | dict | list | BaseModel):
        raise TypeError(f"`output` must be a type, such as a pydantic model's class, not {cls!r}")
    schema, check_output = _checker(cls)
    [check] = await offer(runtime, [check_output])
    return Output(json_schema=schema, check=check)


@lru_cache(maxsize=256)
def _checker(cls: Any) -> tuple[dict[str, Any], Callable[[str], str]]:
    """The class's own validators run here, where it is defined."""

    def check_output(text: str) -> str:
        return problem_with(cls, text)

    # These are stored, and a resumed task finds the right function by them.
    check_output.__module__ = OUTPUT_CHECK
    check_output.__name__ = check_output.__qualname__ = f"check {cls!r}"
    return adapter(cls).json_schema(), check_output


def _model(options: RunOptions) -> str:
    from ..plugins.records import PluginError
    from ..plugins.resolution.project_discovery import model_in

    workspace = os.path.expanduser(options.get("cwd") or ".")
    try:
        return model_in(workspace, options["model"], _names(options.get("remove")))
    except PluginError as error:
        raise ResolutionError(error.problems) from None


def _names(names: Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
