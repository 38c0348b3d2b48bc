"""Streamed Markdown: what is drawn, and how much work it takes."""

import io
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from callboard.cli.chat.blocks import MAX_BLOCK_LENGTH, BlockSplitter
from callboard.cli.chat.markdown import render_markdown
from callboard.cli.chat.streaming import LiveTurn

PIECES = ["word", " ", "\n", "\n\n", "```", "```py\n", "~~~", "- ", "  ", "| a |\n", "|---|\n"]


def split(pieces):
    splitter = BlockSplitter()
    return [block for piece in pieces for block in splitter.feed(piece)] + list(splitter.end())


def drawn(text):
    return [line.plain for line in render_markdown(Console(width=80), text)]


@given(st.lists(st.sampled_from(PIECES)))
def test_the_blocks_hold_all_the_text_however_it_arrives(pieces):
    whole = "".join(pieces)
    assert split(pieces) == split([whole]) == split(whole)
    assert "\n".join(block.text for block in split(pieces)).split() == whole.split()


def test_a_blank_line_ends_a_block_but_not_code_or_an_item():
    blocks = ["One.\n", "````\na\n\n```\n\nb\n````\n", "1. c\n\n   d\n", "Two."]
    assert [block.text for block in split("\n".join(blocks))] == blocks


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        ("", "@ "),
        ("", "@"),
        ("", "- @\n"),
        ("- a\n", "  - @\n"),
        ("```python\n", "@ = 1\n\n"),
        ("| a |\n|---|\n", "| @ |\n"),
    ],
)
def test_what_is_redrawn_is_bounded_and_each_part_keeps_its_kind(start, unit):
    splitter, text, blocks = BlockSplitter(), start + unit * 20_000, []
    for at in range(0, len(text), 50):
        blocks += splitter.feed(text[at : at + 50])
        assert len(splitter.unfinished.text) < 3 * MAX_BLOCK_LENGTH
    blocks += splitter.end()
    assert sum(block.text.count("@") for block in blocks) == 20_000
    assert sum(len(block.text) for block in blocks) < 1.1 * len(text)
    if start[:1] in "`|":
        assert all(block.text.startswith(start) for block in blocks)


def test_nothing_is_hidden():
    text = "Vec<T> <b>x</b>\n![plot](a.png)\n\n[1]: http://a.example\n\n<div>y</div>"
    assert drawn(text) == [
        "Vec<T> <b>x</b>",
        "!plot (a.png)",
        "",
        "[1]: http://a.example",
        "",
        "<div>y</div>",
    ]


@pytest.mark.parametrize(
    ("stream", "answer", "shown"),
    [
        (["A\n\n", "B\n\nC"], "A\n\nB\n\nC", "A B C"),
        ([], "A\n\nB\n\nC", "A B C"),
        (["A\n\n", "gap", "C"], "A\n\nB\n\nC", "A B C"),
        (["X", None, "A"], "A\n\nB\n\nC", "The model starts its reply again. A B C"),
        (["A"], "Revised", "A B C Revised"),
    ],
)
async def test_a_reply_is_shown_whole_and_once(stream, answer, shown):
    console = Console(file=io.StringIO())
    turn, about = LiveTurn(console, deque(), ""), {"time": 0, "input": "", "target": "t"}
    about["status"] = "running"
    async with turn.open():
        turn.show({"type": "started", "task": "a", "kind": "agent", **about})
        call = {"type": "call", "task": "m", "parent": "a", "kind": "model", "label": ""}
        turn.show(call | about)
        for text in stream:
            turn.show({"type": "gap" if text == "gap" else "text", "task": "m", "text": text})
        turn.show({"type": "of a kind yet to come", "task": "a"})
        end = {"status": "done", "error": "", "value": "A\n\nB\n\nC"}
        turn.show({"type": "finished", "task": "m", "time": 1, **end})
    turn.show_answer(answer)
    assert " ".join(console.file.getvalue().split()) == shown
