"""What a subagent inherits from its parent's plugins, tested on records with no files."""

from callboard_actors.agents.agent import Subagent
from tests.plugins.resolution.support import (
    attempt,
    child,
    hook,
    ids,
    library,
    plugin,
    resolved,
    text,
)
from tests.plugins.support import codes, names


def team(*subagents, **agent):
    return library(
        plugin("guard", hooks=[hook("guard.deny")], tools=["secret"]),
        plugin("shell", tools=["run"], hooks=[hook("shell.log")]),
        plugin(
            "team",
            tools=["write"],
            reads=["look"],
            subagents=subagents,
            fragments=[text("You were delegated to.", session="delegated")],
        ),
        listed=["guard", "team"],
        **agent,
    )


def test_a_subagent_has_its_own_plugins_and_every_ancestors_hooks():
    available = team(Subagent("one", "You check.", plugins=["shell"], max_iters=3), Subagent("two"))
    one = child(available, resolved(available), "one")
    assert (ids(one.plugins), one.max_turns) == (["core", "team", "shell"], 3)
    assert one.system_prompt() == "You check.\n\nBe good.\n\nYou were delegated to."
    assert ids(one.hooks) == ["shell.log", "guard.deny"]
    assert ids(child(available, one, "two").hooks) == ["shell.log", "guard.deny"]
    assert ids(child(available, one, "lab/a").hooks) == ["shell.log", "guard.deny"]


def test_an_allowlist_keeps_cores_tools_and_hides_other_subagents():
    available = team(Subagent("one", tools=["look"]), Subagent("copy", derive="caller"))
    parent = resolved(available)
    one = child(available, parent, "one")
    assert names(one.tools) == ["load_skill", "look"]
    assert all(subagent.internal for subagent in one.subagents)
    assert names(child(available, parent, "copy").tools) == names(parent.tools)
    assert names(child(available, one, "copy").tools) == names(one.tools)


def test_a_read_only_subagent_cannot_write_through_a_descendant():
    available = team(Subagent("reader", effects="read"), Subagent("writer", plugins=["shell"]))
    reader = child(available, resolved(available), "reader")
    for resolution in (
        reader,
        child(available, reader, "writer"),
        child(available, reader, "lab/a"),
    ):
        assert names(resolution.tools) == ["load_skill", "look"]


def test_a_removed_plugin_does_not_come_back_in_a_child():
    available = team(Subagent("one", plugins=["shell"], tools=["run", "look"]))
    one = child(available, resolved(available, remove=["shell"]), "one")
    assert names(one.tools) == ["load_skill", "look"]


def test_a_subagent_that_could_not_work_stops_its_parents_resolution():
    available = team(
        Subagent("a", tools=["secret"]), Subagent("b", plugins=["x"]), Subagent("c", flow="f")
    )
    assert codes(attempt(available).problems) == [
        "flow_missing",
        "plugin_not_installed",
        "subagent_tool_unavailable",
    ]


def test_only_the_marketplaces_that_a_descendant_could_need_are_pinned():
    available = library(
        plugin("p", subagents=[Subagent("s", plugins=["near"])]),
        plugin("near", "east", requires=["far"]),
        plugin("far", "west"),
        plugin("unrelated", "north"),
        listed=["p"],
    )
    assert resolved(available).snapshots == ("of-east", "of-lab", "of-west")
