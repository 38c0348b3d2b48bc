"""Converts a fetched page to text for a model."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from .fetching import MAX_BYTES, FetchedPage

_HIDDEN_TAGS = ["script", "style", "template", "svg", "iframe"]


def readable(page: FetchedPage) -> str:
    """Return HTML as Markdown, other text unchanged, and a notice for binary content."""
    if page.media_type in ("text/html", "application/xhtml+xml"):
        text = _markdown(page)
    elif page.media_type == "application/pdf" or b"\0" in page.body[:8192]:
        return f"[The page is {page.media_type or 'binary'}, not text.]"
    else:
        text = page.body.decode(page.charset or "utf-8", "replace").removeprefix("\ufeff")
    notice = f"\n[Only the first {MAX_BYTES >> 20} MiB were fetched.]" if page.truncated else ""
    return (text or "[The page has no text.]") + notice


def _markdown(page: FetchedPage) -> str:
    soup = BeautifulSoup(page.body, "html.parser", from_encoding=page.charset)
    for tag in soup.find_all(_HIDDEN_TAGS):
        tag.extract()
    for link in soup.find_all("a", href=True):
        with suppress(ValueError):
            link["href"] = urljoin(page.url, str(link["href"]))
    for image in soup.find_all("img"):
        image.replace_with(str(image.get("alt", "")))
    converter = MarkdownConverter(
        heading_style="atx", escape_underscores=False, escape_asterisks=False
    )
    try:
        text = converter.convert_soup(soup)
    except RecursionError:  # Unclosed tags can nest too deeply to convert.
        text = soup.get_text("\n")
    return re.sub(r"\n\s*\n", "\n\n", text).strip()
