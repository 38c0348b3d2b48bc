"""Validates the options of `run`, `start` and `open_conversation`, and builds a job from them."""

import os
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypedDict, TypeVar

from pydantic import BaseModel, ValidationError

from callboard_actors.agents.typed_output import problem_with
from callboard_actors.flows.flow import Flow, choice_of, flow_spec, locate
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
    """The keyword options of `run`, `run_sync`, `start` and `open_conversation`."""

    agent: str
    """The agent, as `marketplace/id`."""
    model: str
    """The model, such as `openai:NAME`, `local` or `script:FILE`."""
    flow: str | Flow | type[Flow]
    """The flow to run in place of the agent's own: its id, an instance or a class."""
    add: Iterable[str]
    """Plugins to add to the agent."""
    remove: Iterable[str]
    """Plugins to remove from the agent."""
    approval: Policy
    """The policy that decides which tool calls need approval."""
    allow: Iterable[str]
    """Patterns of tool names that need no approval."""
    by_model: bool
    """True if a model wrote the task. The calls that it names, as in a workflow, need approval."""
    instructions: str
    """Text to add to the system prompt."""
    tools: Iterable[Callable[..., Any]]
    """Functions to use as tools. They run in this process, and need no approval."""
    output: Any
    """The type that the answer must have."""
    settings: Mapping[str, Any]
    """Model settings: `temperature`, `seed`, `max_tokens`, `effort` and `extra_body`."""
    limits: LimitValues
    """Limits for the task's whole tree, such as `turns`, `tokens`, `cost` and `seconds`."""
    cwd: Folder
    """The workspace. The default is the working directory."""


class ResolutionError(CallboardError):
    """Raised if the agent cannot be run as requested.

    `problems` lists every reason. Each has a `code` and a `message`.
    """

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(problem.message for problem in self.problems))


def validate_option(cls: type[Model], name: str, values: Mapping[str, Any]) -> Model:
    """Return `cls(**values)`. Raise `ResolutionError` about the option `name` if that fails."""
    try:
        return cls(**values)
    except ValidationError as error:
        known = "" if cls is Job else f" It takes {', '.join(cls.model_fields)}."
        message = f"Invalid {name}: {explain(error)}.{known}"
        raise ResolutionError([Problem(code="option_invalid", message=message)]) from None


async def job_options(runtime: Runtime, options: RunOptions) -> dict[str, Any]:
    """Return the fields of a `Job` that the options set and that need no resolution."""
    for name in options.keys() - RunOptions.__optional_keys__:
        close = get_close_matches(name, RunOptions.__optional_keys__, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise TypeError(f"There is no option {name!r}.{hint}")
    given = {
        "model": options.get("model") and _model_name(options),
        "pinned_model": bool(options.get("model")),
        "approval": options.get("approval"),
        "allowed": tuple(FLUX_NAMES.get(name, name) for name in _names(options.get("allow"))),
        "by_model": options.get("by_model"),
        "settings": options.get("settings"),
        "output": options.get("output") and await output_of(runtime, options["output"]),
    }
    return {name: value for name, value in given.items() if value}


async def setup_of(runtime: Runtime, options: RunOptions, job: dict[str, Any]) -> Setup:
    """Build the `Setup` of a task or a conversation. `job` comes from `job_options`."""
    workspace = os.path.abspath(os.path.expanduser(options.get("cwd") or "."))
    if not os.path.isdir(workspace):
        message = f"There is no folder {workspace} to work in. Create it, or correct `cwd`."
        raise ResolutionError([Problem(code="option_invalid", message=message)])
    flow = options.get("flow")
    flow = flow() if isinstance(flow, type) else Flow(flow) if isinstance(flow, str) else flow
    if not isinstance(flow, Flow | None):
        raise TypeError(f"`flow` must be a flow's id, a Flow or its class, not {flow!r}.")
    cls = type(flow) if flow is not None else Flow
    own_flows = () if cls is Flow else (flow_spec(cls, locate(cls)),)
    instructions = options.get("instructions") or ""
    tools = await register_tools(runtime, options.get("tools") or ())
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
        job=validate_option(Job, "option", {"resolution": "", "workspace": workspace, **job}),
        limits=validate_option(Limits, "limits", options.get("limits") or {}),
        chosen=(*job, *(options.get("limits") or ())),
    )


async def resolution_of(
    runtime: Runtime, options: RunOptions, folders: Iterable[Folder] | None
) -> Resolution:
    """Resolve the agent that a run with these options would use. Raises `ResolutionError`."""
    return await resolve_request(
        runtime, (await setup_of(runtime, options, {})).resolve, folders or ()
    )


async def resolve_request(
    runtime: Runtime, request: Resolve, folders: Iterable[Folder] = ()
) -> Resolution:
    """Resolve `request`, with `folders` as extra marketplaces. Raises `ResolutionError`."""
    absolute = (os.path.abspath(os.path.expanduser(folder)) for folder in folders)
    marketplaces = tuple(dict.fromkeys((*absolute, *request.marketplaces)))
    found = await resolve(
        client_of(runtime).system, request.model_copy(update={"marketplaces": marketplaces})
    )
    if found.resolution is None:
        raise ResolutionError(found.problems)
    return found.resolution


async def register_tools(
    runtime: Runtime, functions: Iterable[Callable[..., Any]]
) -> tuple[ToolSpec, ...]:
    """Make the caller's functions available as tools that run in this process."""
    if not functions:
        return ()
    from callboard_actors.tools.local_functions import caller_tools

    return await caller_tools(client_of(runtime).system, functions)


async def output_of(runtime: Runtime, cls: Any) -> Output:
    """Describe the answer type `cls` by its JSON Schema and a tool that validates an answer."""
    if isinstance(cls, str | dict | list | BaseModel):
        raise TypeError(f"`output` must be a type, such as a pydantic model's class, not {cls!r}.")
    schema, check_output = _output_validator(cls)
    [check] = await register_tools(runtime, [check_output])
    return Output(json_schema=schema, check=check)


@lru_cache(maxsize=256)
def _output_validator(cls: Any) -> tuple[dict[str, Any], Callable[[str], str]]:
    """Return the JSON Schema of `cls`, and a function that validates an answer.

    The function runs in this process, where the class and its own validators are defined.
    """

    def check_output(text: str) -> str:
        return problem_with(cls, text)

    # These names are stored. A resumed task uses them to find the function.
    check_output.__module__ = OUTPUT_CHECK
    check_output.__name__ = check_output.__qualname__ = f"check {cls!r}"
    return adapter(cls).json_schema(), check_output


def _model_name(options: RunOptions) -> str:
    from ..plugins.records import PluginError
    from ..plugins.resolution.project_discovery import model_in

    workspace = os.path.expanduser(options.get("cwd") or ".")
    try:
        return model_in(workspace, options["model"], _names(options.get("remove")))
    except PluginError as error:
        raise ResolutionError(error.problems) from None


def _names(names: Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
