"""The route that checks a surface's input patterns for the board. Surfaces arrive as events."""

import re2
import trio
from pydantic import BaseModel, Field

from ..routing import ApiRoutes
from ..service import Service
from .options import RequestBody

api = ApiRoutes()


class PatternQuery(RequestBody):
    """An RE2 pattern, and the text to search."""

    pattern: str = Field(max_length=1000)
    text: str = Field(max_length=100_000)


class PatternMatch(BaseModel):
    """Whether the text contains a match for the pattern."""

    matches: bool


@api.post("/surfaces/match")
async def match_pattern(service: Service, body: PatternQuery) -> PatternMatch:
    """Search text for an RE2 pattern, in linear time. An invalid pattern matches nothing."""
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(body.pattern, options)
    except re2.error:
        return PatternMatch(matches=False)
    return PatternMatch(matches=bool(await trio.to_thread.run_sync(pattern.search, body.text)))
