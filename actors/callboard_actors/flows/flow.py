"""The `Flow` base class, the validation of its options, and the location of its code."""

from __future__ import annotations

import inspect
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError, create_model

from callboard_bus.codec import explain
from callboard_bus.messages import per_class, wire_name

from ..config.remote import local_path
from ..execution.loader import PRIVATE
from ..protocol import builtin_ids
from ..protocol.specs import Code, FlowChoice, FlowSpec, Resolution
from .errors import CallFailed, FlowTargetUnknown

if TYPE_CHECKING:
    from .context import Context


class Flow:
    """A procedure whose calls are recorded, so that it continues after a crash.

    Subclass it at the top level of a module, and define `forward`. The public attributes of the
    subclass are its options, and those with annotations are validated. `Flow("id", option=value)`
    selects a plugin's flow by its id.

        class Survey(Flow):
            tolerance: float = 0.1

            async def forward(self, task, ctx):
                return await ctx.call("self", {"task": task, "tolerance": self.tolerance})

        callboard.run_sync("north", flow=Survey(tolerance=0.2))
    """

    id: str = ""
    """The name by which the flow is selected. It defaults to the name of the class."""
    description: str = ""
    """What the flow does. It defaults to the first line of the class's docstring."""
    model: str = ""
    """The model for the flow's calls, unless the flow's caller names one."""
    max_depth: int = 0
    """The maximum number of levels of flows and agents below this one. 0 means no limit."""
    max_concurrency: int = 0
    """The maximum number of tools and children that run at once. 0 means no limit."""
    max_model_calls: int = 0
    """The maximum number of model calls in this flow and below it. 0 means no limit."""
    budget_tokens: int = 0
    """The maximum number of tokens used in this flow and below it. 0 means no limit."""
    relays: ClassVar[bool] = False
    """True if the caller chooses the targets. If a model is the caller, they need approval."""

    _choice: FlowChoice

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Save the options before any `__init__` runs. The flow's node rebuilds it from them."""
        if len(arguments) > (cls.__init__ is Flow.__init__):
            raise TypeError(f"{cls.__name__} takes its options as keywords: give them by name.")
        flow = super().__new__(cls)
        flow.id = next(iter(arguments), "") or cls.id or cls.__name__
        flow._choice = FlowChoice(id=flow.id, options=options)
        return flow

    def __init__(self, id: str = "", /, **options: Any) -> None:
        """Set the options. Raises `CallFailed` for an unknown option or an invalid value."""
        if type(self) is not Flow:
            vars(self).update(_validated(type(self), self.id, options))

    async def forward(self, task: Any, ctx: Context) -> Any:
        """Run the flow on `task`. Return text, data, a `CallResult`, or a mapping with `answer`.

        After a crash this method runs again from the top, so every side effect must go through
        `ctx`.
        """
        raise NotImplementedError(f"The flow {self.id} has no `forward` method. Define one.")


def choice_of(flow: Flow) -> FlowChoice:
    """Return the id of a flow and the options that it was given."""
    return flow._choice


def flow_spec(cls: type[Flow], code: Code, plugin: str = "") -> FlowSpec:
    """Describe a flow class as data. Raises `TypeError` if `forward` is not an `async def`."""
    if not inspect.iscoroutinefunction(cls.forward):
        raise TypeError(f"{cls.__name__}.forward must be an `async def`.")
    summary = (cls.__doc__ or "").strip().partition("\n")[0]
    return FlowSpec(
        id=cls.id or cls.__name__,
        plugin=plugin,
        description=cls.description or summary,
        options=_options_schema(cls),
        code=code,
    )


_NOT_OPTIONS = {"id", "description", "relays"}
LIMITS = ("max_depth", "max_concurrency", "max_model_calls", "budget_tokens")


class _CommonOptions(BaseModel):
    """The options that every flow has."""

    model: str = ""
    max_depth: NonNegativeInt = 0
    max_concurrency: NonNegativeInt = 0
    max_model_calls: NonNegativeInt = 0
    budget_tokens: NonNegativeInt = 0


@per_class
def _options_model(cls: type[Flow]) -> type[BaseModel] | None:
    hints: dict[str, Any] = {}
    for ancestor in reversed(cls.__mro__[: cls.__mro__.index(Flow)]):
        plain = (k for k, v in vars(ancestor).items() if not hasattr(v, "__get__"))
        hints = dict.fromkeys((k for k in plain if not callable(getattr(cls, k))), Any) | hints
    hints |= get_type_hints(cls, include_extras=True)
    fields: dict[str, Any] = {
        name: (hint, getattr(cls, name, ...))
        for name, hint in hints.items()
        if not (name.startswith("_") or name in _NOT_OPTIONS or hasattr(Flow, name))
        and ClassVar not in (hint, get_origin(hint))
    }
    config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())
    return create_model(cls.__name__, __config__=config, **fields) if fields else None


@per_class
def _options_schema(cls: type[Flow]) -> dict[str, Any]:
    return model.model_json_schema() if (model := _options_model(cls)) else {}


def _validated(cls: type[Flow], id: str, options: dict[str, Any]) -> dict[str, Any]:
    model = _options_model(cls)
    own = list(model.model_fields) if model else []
    if unknown := options.keys() - {*own, *_CommonOptions.model_fields}:
        has = ", ".join(own) or "none"
        raise CallFailed(
            f"the flow {id} has no option {min(unknown)!r}; its options: {has}", reason="arguments"
        )
    try:
        common = _CommonOptions.model_validate(options).model_dump(exclude_unset=True)
        return common | (dict(model.model_validate(options)) if model else {})
    except ValidationError as error:
        raise CallFailed(
            f"the options of the flow {id}: {explain(error)}", reason="arguments"
        ) from None


def code_of(resolution: Resolution, flow: str) -> Code:
    """Return the location of the flow with this id, or raise `FlowTargetUnknown`."""
    for spec in resolution.flows:
        if spec.id == flow:
            return spec.code
    flows = ", ".join(spec.id for spec in resolution.flows)
    raise FlowTargetUnknown(f"there is no flow {flow!r}. Flows: {flows}")


def locate(cls: type, near: Code | None = None) -> Code:
    """Return the location from which another node can load `cls`.

    The class belongs to the user's program, or to the same plugin as `near`.
    """
    if id := builtin_ids.IDS.get(wire_name(cls)):
        return Code(root="", file=id, name="")
    module, _, name = wire_name(cls).partition(":")
    if "<" in name:
        raise TypeError(
            f"{name} is defined inside a function, so the node that runs it cannot import it. "
            "Move it to the top level of its module."
        )
    if near is None or not module.startswith(PRIVATE):
        return Code(root="", file=module, name=name)
    file = Path(inspect.getfile(sys.modules[module])).relative_to(local_path(near.root))
    return Code(root=near.root, file=file.as_posix(), name=name, site=near.site)
