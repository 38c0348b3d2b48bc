"""Requests to a model, each of which is a recorded step."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from callboard_bus import CallboardError
from callboard_bus.codec import decode, encode, pack

from ..flows.calls import derive_seed
from ..flows.results import error_of
from ..models.config import ModelConfigError
from ..models.registry import ModelRegistry
from ..protocol.chat import AssistantMessage, ContextOverflow, ModelRequest
from ..protocol.tasks import Outcome, failure
from .replay_model import ReplayModel

if TYPE_CHECKING:
    from ..flows.running import RunningFlow


class ModelTurns:
    """Asks the model of one running flow for its replies."""

    def __init__(self, running: RunningFlow) -> None:
        self._running = running
        self._replay_model = ReplayModel(running)

    def context_window(self) -> int:
        """Return the size of the model's context window in tokens."""
        running = self._running
        configured = running.resolution.defaults.context_window
        models = running.recorder.system.attached(ModelRegistry)
        return models.context_window(running.model, configured)

    async def take(
        self, number: int, request: ModelRequest, name: str = "", part: str = "assistant"
    ) -> AssistantMessage:
        """Return the model's reply, or raise `CallFailed`. A replay sends no request."""
        running = self._running
        recorder, name = running.recorder, name or f"turn {number}"
        defaults = {
            "temperature": running.resolution.defaults.temperature,
            "effort": running.resolution.effort,
        }
        for key, value in defaults.items():
            if value is not None and getattr(request.settings, key) is None:
                request = replace(
                    request, settings=request.settings.model_copy(update={key: value})
                )
        seed = request.settings.seed
        if seed is not None and number:
            seed = derive_seed(seed, name)
            request = replace(request, settings=request.settings.model_copy(update={"seed": seed}))
        intent = recorder.intent(
            name,
            "model",
            running.model or "model",
            input=pack({"turn": number, "seed": seed}),
            place=name,
            label="" if part == "assistant" else "summary",
            part=part,
            read_only=True,
            repeatable=True,
        )

        async def complete(watched: bool) -> Outcome:
            if watched:
                recorder.watch()
            on_text = partial(recorder.stream, intent.id) if part == "assistant" else None
            try:
                if running.job.replays:
                    return await self._replay_model.complete(
                        name, replace(request, on_text=on_text)
                    )
                model = await recorder.system.attached(ModelRegistry).get(running.model)
                reply = await model.complete(replace(request, on_text=on_text))
                return Outcome(value=encode(reply), usage=reply.usage)
            except ContextOverflow as error:
                return failure("model", str(error), details={"window": error.window})
            except ModelConfigError as error:
                return failure("model", str(error), details={"misconfigured": running.model})
            except CallboardError as error:
                return failure("model", str(error))
            finally:
                recorder.unsent_text.pop(intent.id, None)

        outcome = await recorder.step(intent, complete)
        if outcome.status != "done":
            raise error_of(outcome, intent.id)
        return decode(AssistantMessage, outcome.value)
