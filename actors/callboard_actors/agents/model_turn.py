"""One turn of a model, as a recorded step."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from callboard_bus import CallboardError
from callboard_bus.codec import decode, encode, pack

from ..flows.calls import derive_seed
from ..flows.results import error_of
from ..models.config import ModelConfigError
from ..models.registry import Models
from ..protocol.chat import AssistantMessage, ContextOverflow, ModelRequest
from ..protocol.tasks import Outcome, failure
from .replay_model import recorded_turn

if TYPE_CHECKING:
    from ..flows.context import Context


def window_of(ctx: Context) -> int:
    configured = ctx.resolution.defaults.context_window
    return ctx.attempt.system.attached(Models).context_window(ctx.model, configured)


async def take_turn(
    ctx: Context, number: int, request: ModelRequest, name: str = "", part: str = "assistant"
) -> AssistantMessage:
    """The model's reply. Once recorded, it is never paid for again. Raises `CallFailed`."""
    attempt, name = ctx.attempt, name or f"turn {number}"
    defaults = {"temperature": ctx.resolution.defaults.temperature, "effort": ctx.resolution.effort}
    for key, value in defaults.items():
        if value is not None and getattr(request.settings, key) is None:
            request = replace(request, settings=request.settings.model_copy(update={key: value}))
    seed = request.settings.seed
    if seed is not None and number:
        seed = derive_seed(seed, name)
        request = replace(request, settings=request.settings.model_copy(update={"seed": seed}))
    intent = attempt.intent(
        name,
        "model",
        ctx.model or "model",
        input=pack({"turn": number, "seed": seed}),
        place=name,
        label="" if part == "assistant" else "summary",
        part=part,
        read_only=True,
        repeatable=True,
    )

    async def complete(watched: bool) -> Outcome:
        if watched:
            attempt.watch()
        on_text = partial(attempt.stream, intent.id) if part == "assistant" else None
        try:
            if ctx.job.replays:
                return await recorded_turn(ctx, name, replace(request, on_text=on_text))
            model = await attempt.system.attached(Models).get(ctx.model)
            reply = await model.complete(replace(request, on_text=on_text))
            return Outcome(value=encode(reply), usage=reply.usage)
        except ContextOverflow as error:
            return failure("model", str(error), details={"window": error.window})
        except ModelConfigError as error:
            return failure("model", str(error), details={"misconfigured": ctx.model})
        except CallboardError as error:
            return failure("model", str(error))
        finally:
            attempt.held.pop(intent.id, None)

    outcome = await attempt.step(intent, complete)
    if outcome.status != "done":
        raise error_of(outcome, intent.id)
    return decode(AssistantMessage, outcome.value)
