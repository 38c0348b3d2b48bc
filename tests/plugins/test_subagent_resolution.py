"""What a subagent gets of its parent's plugins, on records alone."""

from callboard_actors.agents.agent import Subagent
from tests.plugins.shelves import attempt, child, hook, ids, library, plugin, resolved, text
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
    shelf = team(Subagent("one", "You check.", plugins=["shell"], max_iters=3), Subagent("two"))
    one = child(shelf, resolved(shelf), "one")
    assert (ids(one.plugins), one.max_turns) == (["core", "team", "shell"], 3)
    assert one.system_prompt() == "You check.\n\nBe good.\n\nYou were delegated to."
    assert ids(one.hooks) == ["shell.log", "guard.deny"]
    assert ids(child(shelf, one, "two").hooks) == ["shell.log", "guard.deny"]
    assert ids(child(shelf, one, "lab/a").hooks) == ["shell.log", "guard.deny"]


def test_an_allowlist_keeps_cores_tools_and_hides_other_subagents():
    shelf = team(Subagent("one", tools=["look"]), Subagent("copy", derive="caller"))
    parent = resolved(shelf)
    one = child(shelf, parent, "one")
    assert names(one.tools) == ["load_skill", "look"]
    assert all(subagent.internal for subagent in one.subagents)
    assert names(child(shelf, parent, "copy").tools) == names(parent.tools)
    assert names(child(shelf, one, "copy").tools) == names(one.tools)


def test_a_read_only_subagent_cannot_write_through_a_descendant():
    shelf = team(Subagent("reader", effects="read"), Subagent("writer", plugins=["shell"]))
    reader = child(shelf, resolved(shelf), "reader")
    for resolution in (reader, child(shelf, reader, "writer"), child(shelf, reader, "lab/a")):
        assert names(resolution.tools) == ["load_skill", "look"]


def test_a_removed_plugin_does_not_come_back_in_a_child():
    shelf = team(Subagent("one", plugins=["shell"], tools=["run", "look"]))
    one = child(shelf, resolved(shelf, remove=["shell"]), "one")
    assert names(one.tools) == ["load_skill", "look"]


def test_a_subagent_that_could_not_work_stops_its_parents_resolution():
    shelf = team(
        Subagent("a", tools=["secret"]), Subagent("b", plugins=["x"]), Subagent("c", flow="f")
    )
    assert codes(attempt(shelf).problems) == [
        "flow_missing",
        "plugin_not_installed",
        "subagent_tool_unavailable",
    ]


def test_only_the_marketplaces_that_a_descendant_could_need_are_pinned():
    shelf = library(
        plugin("p", subagents=[Subagent("s", plugins=["near"])]),
        plugin("near", "east", requires=["far"]),
        plugin("far", "west"),
        plugin("unrelated", "north"),
        listed=["p"],
    )
    assert resolved(shelf).snapshots == ("of-east", "of-lab", "of-west")
