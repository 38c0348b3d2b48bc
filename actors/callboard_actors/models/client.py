"""A model behind an endpoint: admission, retries and typed answers, whatever the wire format.

This is the only layer that retries, and it never turns to another model.
"""

import random
from dataclasses import replace
from typing import Protocol

import trio
from pydantic_core import from_json

from ..protocol.chat import AssistantMessage, ContextOverflow, ModelError, ModelRequest
from .config import Endpoint
from .rate_limit import RateLimiterClient
from .retry import MAX_DELAY, RequestFailure, backoff

_MAX_REASON = 1000


class Client(Protocol):
    """One provider's wire format."""

    async def attempt(self, request: ModelRequest) -> AssistantMessage:
        """Ask once. Raises `RequestFailure`, with keys removed, if no turn comes."""

    async def aclose(self) -> None: ...


class RemoteModel:
    def __init__(
        self, name: str, endpoint: Endpoint, client: Client, limiter: RateLimiterClient
    ) -> None:
        self._name, self._endpoint, self._client, self._limiter = name, endpoint, client, limiter

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        """One turn.

        A server that enforces a schema leaves the model no way to call a tool. So while tools are
        on offer the schema is only described, and an answer in prose is asked for again without.
        """
        reply = await self._persist(request)
        if request.output is None or not request.tools or reply.calls or _is_json(reply.text):
            return reply
        if request.on_text:
            request.on_text(None)
        again = await self._persist(replace(request, tools=()))
        totals = {
            name: getattr(reply, name) + getattr(again, name)
            for name in ("usage", "queued", "seconds")
        }
        return again.model_copy(update=totals)

    async def _persist(self, request: ModelRequest) -> AssistantMessage:
        began, seconds, retries = trio.current_time(), 0.0, 0
        while True:
            async with self._limiter.permit():
                sent = trio.current_time()
                try:
                    outcome: AssistantMessage | RequestFailure = await self._client.attempt(request)
                except RequestFailure as failure:
                    outcome = failure
                seconds += (now := trio.current_time()) - sent
                if isinstance(outcome, AssistantMessage):
                    queued = max(0, now - began - seconds)
                    return outcome.model_copy(update={"queued": queued, "seconds": seconds})
                # Before the permit goes back, or its next holder would run into the same refusal.
                if outcome.throttled and (outcome.delay or 0) <= MAX_DELAY:
                    await self._limiter.cool_down(backoff(outcome, retries, jitter=0))
            self._give_up_if_hopeless(outcome, retries)
            await trio.sleep(backoff(outcome, retries, random.random()))
            retries += 1

    def _give_up_if_hopeless(self, failure: RequestFailure, retries: int) -> None:
        if failure.overflow:
            note = "Give its window as context_tokens in config.toml, or send it less."
        elif failure.status in (401, 403):
            note = f"Check the key in {self._endpoint.api_key_env or 'api_key_env'}."
        elif failure.status in (301, 302, 307, 308, 404, 405):
            note = "Check the model's name, and the base URL, which usually ends in /v1."
        elif not failure.transient:
            note = ""
        elif (failure.delay or 0) > MAX_DELAY:
            note = f"It asks for a wait of {failure.delay:.0f} s."
        elif retries >= self._endpoint.retries:
            note = f"Gave up after {retries + 1} attempts." if retries else ""
        else:
            return
        url = self._endpoint.base_url.partition("?")[0]
        who = f"{self._name} at {url}" if url else self._name
        reason = str(failure)[:_MAX_REASON]
        text = f"{who} failed: {reason}\n{note}".rstrip()
        if not failure.overflow:
            raise ModelError(text)
        overflow = ContextOverflow(text)
        overflow.window = failure.window
        raise overflow


def _is_json(text: str) -> bool:
    """Whether `text` is JSON, perhaps in a Markdown fence."""
    try:
        from_json(text.strip().strip("`").removeprefix("json"))
    except ValueError:
        return False
    return True
