"""Renders Markdown for a terminal. It hides no text, and it escapes control characters."""

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from ...formatting.text import plain

THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})
"""The theme has no background colours, so that it suits both light and dark terminals."""

# rich would hide HTML, image addresses and link definitions, so they are parsed as plain text.
_PARSER = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])
_PARSER.disable(["image", "reference"])


class _Code(CodeBlock):
    """A code block without a margin, so that it can be copied as it is."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=self.theme, word_wrap=True)


class _Heading(Heading):
    """A heading that is aligned to the left."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Markdown(Markdown):
    """Markdown that keeps its line breaks and escapes control characters."""

    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "heading_open": _Heading}

    def __init__(self, text: str) -> None:
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)
        self.parsed = _PARSER.parse(plain(text))
        for token in self.parsed:
            for child in token.children or ():
                child.content = plain(child.content)  # An entity may be a control character.
                if child.type == "softbreak":
                    child.type = "hardbreak"


def render_markdown(console: Console, text: str) -> list[Text]:
    """Render `text` as lines, without padding and without blank lines at either end."""
    lines: list[Text] = []
    for segments in console.render_lines(_Markdown(text), pad=False):
        line = Text.assemble(*((plain(s.text), s.style or "") for s in segments), no_wrap=True)
        line.rstrip()
        if line or lines:
            lines.append(line)
    while lines and not lines[-1]:
        lines.pop()
    return lines
