"""The client of a model endpoint: rate limits, retries and typed answers, for any wire format.

This is the only layer that retries, and it never falls back to another model.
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
    """A client for one provider's wire format."""

    async def attempt(self, request: ModelRequest) -> AssistantMessage:
        """Send one request. Raise `RequestFailure`, with API keys removed, if it gives no turn."""

    async def aclose(self) -> None: ...


class RemoteModel:
    """A model that sends its requests through a rate limiter, and retries transient failures."""

    def __init__(
        self, name: str, endpoint: Endpoint, client: Client, limiter: RateLimiterClient
    ) -> None:
        self._name, self._endpoint, self._client, self._limiter = name, endpoint, client, limiter

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        """Return the model's next turn.

        A server that enforces an output schema does not let the model call tools. So if the request
        has tools, the schema is only described in the prompt. If the model then answers in prose,
        the request is repeated without tools.
        """
        reply = await self._request_with_retries(request)
        if request.output is None or not request.tools or reply.calls or _is_json(reply.text):
            return reply
        if request.on_text:
            request.on_text(None)
        again = await self._request_with_retries(replace(request, tools=()))
        totals = {
            name: getattr(reply, name) + getattr(again, name)
            for name in ("usage", "queued", "seconds")
        }
        return again.model_copy(update=totals)

    async def _request_with_retries(self, request: ModelRequest) -> AssistantMessage:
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
                # Cool down before releasing the permit, or its next holder is throttled too.
                if outcome.throttled and (outcome.delay or 0) <= MAX_DELAY:
                    await self._limiter.cool_down(backoff(outcome, retries, jitter=0))
            self._raise_unless_retryable(outcome, retries)
            await trio.sleep(backoff(outcome, retries, random.random()))
            retries += 1

    def _raise_unless_retryable(self, failure: RequestFailure, retries: int) -> None:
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
    """Return whether `text` is JSON, optionally inside a Markdown fence."""
    try:
        from_json(text.strip().strip("`").removeprefix("json"))
    except ValueError:
        return False
    return True
