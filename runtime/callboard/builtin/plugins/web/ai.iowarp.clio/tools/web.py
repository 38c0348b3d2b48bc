"""Tools that fetch a page and search the web through SearXNG."""

from functools import partial
from typing import Annotated
from urllib.parse import urlencode

import trio
from pydantic import BaseModel, Field, ValidationError

from callboard.sdk import current_call, tool, tool_settings


@tool(kind="network", read_only=True, loop="trio")
async def web_fetch(url: str) -> str:
    """Fetch a web page, as text."""
    from ..addresses import is_permitted
    from ..fetching import get
    from ..readable import readable

    allow = tool_settings(current_call().workspace).web.allow
    page = await get(url, partial(is_permitted, allow=allow))
    text = await trio.to_thread.run_sync(readable, page, abandon_on_cancel=True)
    if page.status >= 400:
        raise ConnectionError(f"{page.url} answered with HTTP {page.status}: {text[:1000]}")
    return text


class _SearchResult(BaseModel, defer_build=True):
    """One search result from SearXNG."""

    url: str | None = None
    title: str | None = None
    content: str | None = None


class _SearchResponse(BaseModel, defer_build=True):
    """The JSON response of SearXNG."""

    results: list[_SearchResult]


@tool(kind="network", read_only=True, loop="trio")
async def web_search(query: str, max_results: Annotated[int, Field(ge=1)] = 8) -> str:
    """Search the web, and get titles, URLs and excerpts."""
    from ..fetching import get

    base = tool_settings(current_call().workspace).web.searxng_url.strip().rstrip("/")
    if not base:
        raise LookupError(
            "No search engine is configured. The user can run SearXNG with its json format on, "
            'and set searxng_url = "http://localhost:8888" under [web] in config.toml.'
        )
    url = f"{base.removesuffix('/search')}/search?{urlencode({'q': query, 'format': 'json'})}"
    page = await get(url, lambda *_: True)  # The user chose this server, not the model.
    if page.status == 403:
        raise PermissionError("SearXNG refused. Add json to search.formats in its settings.yml.")
    try:
        hits = [hit for hit in _SearchResponse.model_validate_json(page.body).results if hit.url]
    except ValidationError:
        raise ConnectionError(
            f"The search engine answered with HTTP {page.status} and no list of results. "
            "Check searxng_url under [web] in config.toml."
        ) from None
    entries = (
        f"{number}. {hit.title or ''}\n{hit.url}\n{hit.content or ''}".rstrip()
        for number, hit in enumerate(hits[:max_results], 1)
    )
    return "\n\n".join(entries) or "[Nothing was found.]"
