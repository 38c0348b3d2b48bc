"""`Flow`: what authors subclass, and how they select one.

From a class or a flow's id to where its code is, so that another node can load it.
"""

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
    """A procedure whose every call is recorded, so that it continues after a crash.

    The public attributes of a subclass are its options, and annotated ones are validated.
    `Flow("id", option=value)` selects a flow by its id.
    """

    id: str = ""
    description: str = ""
    model: str = ""
    max_depth: int = 0
    """How many levels of flows and agents there may be below this one. 0 sets no limit."""
    max_concurrency: int = 0
    max_model_calls: int = 0
    budget_tokens: int = 0
    relays: ClassVar[bool] = False
    """Its caller chooses what it calls: if that is a model, those calls need approval too."""

    choice: FlowChoice

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Keep what it was given, whatever `__init__` does: its node builds it again from that."""
        if len(arguments) > (cls.__init__ is Flow.__init__):
            raise TypeError(f"give {cls.__name__} its options by name")
        flow = super().__new__(cls)
        flow.id = next(iter(arguments), "") or cls.id or cls.__name__
        flow.choice = FlowChoice(id=flow.id, options=options)
        return flow

    def __init__(self, id: str = "", /, **options: Any) -> None:
        """Raises `CallFailed` for an option that the class does not have, or a wrong value."""
        if type(self) is not Flow:
            vars(self).update(_validated(type(self), self.id, options))

    async def forward(self, task: Any, ctx: Context) -> Any:
        """Return text, a mapping with `answer`, or the result of a call.

        It runs again from the top after a crash, so all effects must go through `ctx`.
        """
        raise NotImplementedError(f"the flow {self.id} has no `forward`")

    @classmethod
    def spec(cls, code: Code, plugin: str = "") -> FlowSpec:
        """Describe the flow as data. Raises TypeError if `forward` is not an `async def`."""
        if not inspect.iscoroutinefunction(cls.forward):
            raise TypeError(f"{cls.__name__}.forward must be an `async def`")
        summary = (cls.__doc__ or "").strip().partition("\n")[0]
        return FlowSpec(
            id=cls.id or cls.__name__,
            plugin=plugin,
            description=cls.description or summary,
            options=_schema(cls),
            code=code,
        )


_NOT_OPTIONS = {"id", "description", "choice", "relays"}
LIMITS = ("max_depth", "max_concurrency", "max_model_calls", "budget_tokens")


class _Common(BaseModel):
    """The options that every flow has."""

    model: str = ""
    max_depth: NonNegativeInt = 0
    max_concurrency: NonNegativeInt = 0
    max_model_calls: NonNegativeInt = 0
    budget_tokens: NonNegativeInt = 0


@per_class
def _options(cls: type[Flow]) -> type[BaseModel] | None:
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
def _schema(cls: type[Flow]) -> dict[str, Any]:
    return model.model_json_schema() if (model := _options(cls)) else {}


def _validated(cls: type[Flow], id: str, options: dict[str, Any]) -> dict[str, Any]:
    model = _options(cls)
    own = list(model.model_fields) if model else []
    if unknown := options.keys() - {*own, *_Common.model_fields}:
        has = ", ".join(own) or "none"
        raise CallFailed(
            f"the flow {id} has no option {min(unknown)!r}; its options: {has}", reason="arguments"
        )
    try:
        common = _Common.model_validate(options).model_dump(exclude_unset=True)
        return common | (dict(model.model_validate(options)) if model else {})
    except ValidationError as error:
        raise CallFailed(
            f"the options of the flow {id}: {explain(error)}", reason="arguments"
        ) from None


def code_of(resolution: Resolution, flow: str) -> Code:
    for spec in resolution.flows:
        if spec.id == flow:
            return spec.code
    flows = ", ".join(spec.id for spec in resolution.flows)
    raise FlowTargetUnknown(f"there is no flow {flow!r}. Flows: {flows}")


def locate(cls: type, near: Code | None = None) -> Code:
    """Where another node finds a class of the user's program, or of the plugin that has `near`."""
    if id := builtin_ids.IDS.get(wire_name(cls)):
        return Code(root="", file=id, name="")
    module, _, name = wire_name(cls).partition(":")
    if "<" in name:
        raise TypeError(
            f"{name} is defined inside a function, so the node that runs it cannot import it: "
            "move it to the top level of its module"
        )
    if near is None or not module.startswith(PRIVATE):
        return Code(root="", file=module, name=name)
    file = Path(inspect.getfile(sys.modules[module])).relative_to(local_path(near.root))
    return Code(root=near.root, file=file.as_posix(), name=name, site=near.site)
