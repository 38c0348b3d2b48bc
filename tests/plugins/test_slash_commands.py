import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.plugins.slash_commands import expand_command
from callboard_actors.protocol.specs import CommandSpec


def expand(body, line):
    return expand_command([CommandSpec(name="go", plugin="p", body=body)], line)


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("$2 then $1", "/go 'a b' c", "c then a b"),
        ("$1|$2|$3", "/p:go $2 x", "$2|x|"),
        ("$1", "/go don't stop", "don't"),
        ("$1", "/go C:\\data#1", "C:\\data#1"),
        ("Go.", "/go far", "Go.\n\nfar"),
        ("Go.", "/go/data.csv is a path", None),
        ("Go.", "then /go", None),
    ],
)
def test_a_line_becomes_a_message(body, line, message):
    assert expand(body, line) == message


@given(st.lists(st.text() | st.sampled_from(["$1", "$ARGUMENTS", "\\1", "'"])).map("".join))
def test_arguments_arrive_as_they_were_typed(arguments):
    assert expand("<$ARGUMENTS>", f"/go {arguments}") == f"<{arguments.strip()}>"
