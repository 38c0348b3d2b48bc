from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.protocol.specs import ToolKind, ToolSpec
from callboard_actors.protocol.tools import Policy
from callboard_actors.tools.approval import decide, describe, needs_arguments

TABLE = {
    "on-request": "allow ask ask ask",
    "auto-edit": "allow allow ask ask",
    "auto": "allow allow allow ask",
    "on-failure": "allow allow allow ask",
    "never": "allow refuse refuse refuse",
    "yolo": "allow allow allow allow",
}


def spec(kind, **more):
    return ToolSpec(name="fs_tool", kind=kind, **{"paths": ("file",)} | more)


COLUMNS = [
    ("a", [spec("read"), spec("memory"), spec("mcp", read_only=True)]),
    ("new/a", [spec("write")]),
    (
        "a",
        [
            *map(spec, ("shell", "network", "mcp", "other")),
            spec("network", read_only=True),
            spec("write", paths=()),
        ],
    ),
    ("../a", [spec("read"), spec("write"), spec("shell")]),
]


@pytest.mark.parametrize("policy", get_args(Policy))
def test_each_cell_of_the_table(policy, tmp_path):
    for expected, (path, tools) in zip(TABLE[policy].split(), COLUMNS, strict=True):
        for tool in tools:
            assert decide(policy, tool, {"file": path}, tmp_path) == expected, tool


def test_paths_are_judged_by_where_they_lead(tmp_path):
    work = tmp_path / "work"
    (work / "sub").mkdir(parents=True)
    (tmp_path / "work2").mkdir()
    (tmp_path / "alias").symlink_to(work)
    (work / "out").symlink_to(tmp_path / "work2")
    (work / "dangling").symlink_to(tmp_path / "absent")
    (work / "loop").symlink_to("loop")

    def ruling(path):
        return decide("auto-edit", spec("write"), {"file": path}, tmp_path / "alias")

    for path in ("", "sub/../a", str(work / "a"), work, "out/../work/a", ["a", "b"]):
        assert ruling(path) == "allow", path
    outside = ("../work2/a", "out/a", "out/../a", "dangling", "loop/../out/a", "~/a")
    for path in (*outside, "a\0", 3, ["a", "../b"]):
        assert ruling(path) == "ask", path


def test_permissions_and_patterns(tmp_path):
    def ruling(policy, permission, allowed=()):
        return decide(policy, spec("shell", permission=permission), {}, tmp_path, allowed)

    assert ruling("yolo", "deny", ["*"]) == "refuse"
    assert ruling("yolo", "ask") == "ask"
    assert ruling("never", "ask") == "refuse"
    assert ruling("never", "allow") == "allow"
    assert ruling("on-request", "ask", ["fs_*"]) == "allow"
    assert ruling("on-request", "", ["fs"]) == "ask"


@settings(max_examples=300)
@given(
    st.sampled_from(get_args(Policy)),
    st.builds(
        spec,
        st.sampled_from(get_args(ToolKind)),
        paths=st.sampled_from([(), ("file",)]),
        read_only=st.booleans(),
        permission=st.sampled_from(["", "allow", "ask", "deny"]),
    ),
    st.sampled_from([(), ("fs_*",)]),
)
def test_arguments_are_skipped_exactly_when_every_call_is_allowed(policy, tool, allowed):
    rulings = {decide(policy, tool, {"file": p}, "/w", allowed) for p in ("a", "../a", None)}
    assert needs_arguments(policy, tool, allowed) == (rulings != {"allow"})


def test_a_question_hides_nothing_of_a_command():
    command = "echo " + "x" * 9000 + "\nrm data\r\x1b[2K\u202e"
    text = describe(spec("shell"), {"command": command, "timeout_s": 5})
    assert text.startswith("Allow fs_tool?\n")
    assert text.endswith("    | rm data\\r\\x1b[2K\\u202e\n  timeout_s: 5")
    assert "and 1,000 more characters" in describe(spec("write"), {"content": "x" * 5000})
