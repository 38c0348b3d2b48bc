"""Markdown as lines for a terminal. Nothing in it is hidden, and nothing in it steers."""

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from ...formatting.text import plain

THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})
"""With no backgrounds, so that it suits a light terminal as well as a dark one."""

# rich draws nothing for HTML, for an image's address or for a link's definition.
_PARSER = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])
_PARSER.disable(["image", "reference"])


class _Code(CodeBlock):
    """With no margin, so that it can be copied as it is."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=self.theme, word_wrap=True)


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "heading_open": _Heading}

    def __init__(self, text: str) -> None:
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)
        self.parsed = _PARSER.parse(plain(text))
        for token in self.parsed:
            for child in token.children or ():
                child.content = plain(child.content)  # An entity may stand for a control.
                if child.type == "softbreak":
                    child.type = "hardbreak"


def rendered(console: Console, text: str) -> list[Text]:
    """Its lines, with no blank one at either end and no padding."""
    lines: list[Text] = []
    for segments in console.render_lines(_Markdown(text), pad=False):
        line = Text.assemble(*((plain(s.text), s.style or "") for s in segments), no_wrap=True)
        line.rstrip()
        if line or lines:
            lines.append(line)
    while lines and not lines[-1]:
        lines.pop()
    return lines
