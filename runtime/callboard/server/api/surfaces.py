"""What the board needs of the server to draw a surface. Surfaces themselves arrive as events."""

import re2
import trio
from pydantic import BaseModel, Field

from ..endpoints import ApiRoutes
from ..service import Service
from .options import Body

api = ApiRoutes()


class PatternQuery(Body):
    pattern: str = Field(max_length=1000)
    text: str = Field(max_length=100_000)


class Match(BaseModel):
    matches: bool


@api.post("/surfaces/match")
async def match_pattern(service: Service, body: PatternQuery) -> Match:
    """Search text for a pattern, in linear time. A pattern that is not RE2 matches nothing."""
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(body.pattern, options)
    except re2.error:
        return Match(matches=False)
    return Match(matches=bool(await trio.to_thread.run_sync(pattern.search, body.text)))
