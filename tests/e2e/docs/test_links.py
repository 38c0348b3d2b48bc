"""Every relative link in the repository's Markdown leads somewhere."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.manual import ROOT, read, tracked


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(read(page))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """As GitHub makes them: no punctuation, hyphens for spaces, and a number after a repeat."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            title = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = (ROOT / page).parent / unquote(url.path) if url.path else ROOT / page
    return target.exists() and (not url.fragment or unquote(url.fragment) in anchors(target))


def test_every_link_resolves():
    found = [(page, link) for page in tracked("*.md") for link in links(page)]
    assert found
    assert [each for each in found if not resolves(*each)] == []


def test_a_missing_page_or_anchor_is_noticed():
    tried = ["#limits", "../README.md", "#limit", "flows.md#nothing", "nothing.md"]
    assert [link for link in tried if resolves("docs/limits.md", link)] == tried[:2]
