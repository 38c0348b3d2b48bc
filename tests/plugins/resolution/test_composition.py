"""The seven steps of resolution, tested on records with no files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.plugins.records import PluginError, UserAgent
from callboard.plugins.references import Reference
from callboard.plugins.resolution.composition import Environment
from callboard_actors.agents.agent import Requires, Subagent
from callboard_actors.protocol.specs import FlowChoice, Inline, ServerSpec, SkillSpec, ToolSpec
from tests.plugins.resolution.support import attempt, hook, ids, library, plugin, resolved, text
from tests.plugins.support import codes, names


def test_each_plugin_says_what_brought_it():
    available = library(
        plugin("docs", members=["pdf", "word"]),
        *map(plugin, ("pdf", "word", "base")),
        plugin("extra", requires=["base"]),
        listed=["docs"],
    )
    assert [(use.id, use.source) for use in resolved(available, add=["extra"]).plugins] == [
        ("core", "agent"),
        ("pdf", "pack:docs"),
        ("word", "pack:docs"),
        ("extra", "added"),
        ("base", "required:extra"),
    ]


def test_a_pack_takes_only_the_members_that_it_alone_brought():
    pack = plugin("docs", members=["core", "pdf", "word"])
    available = library(pack, plugin("pdf"), plugin("word"), listed=["docs", "word"])
    resolution = resolved(available, remove=["docs"])
    assert ids(resolution.plugins) == ["core", "word"]
    assert ids(resolution.removed) == ["docs", "pdf"]


def test_a_removal_cascades_and_leaves_no_orphan():
    available = library(
        plugin("top", requires=["middle", "helper", "absent"]),
        plugin("middle", requires=["base"]),
        *map(plugin, ("base", "helper")),
        listed=["top"],
    )
    resolution = resolved(available, remove=["base"])
    assert ids(resolution.plugins) == ["core"]
    assert {r.id: r.because for r in resolution.removed}["top"] == (
        "it requires middle, which was removed"
    )


def test_a_removal_that_names_nothing_is_refused_unless_the_agent_lists_it():
    assert codes(attempt(library(), remove=["shel"]).problems) == ["plugin_not_installed"]
    assert ids(resolved(library(listed=["absent"]), remove=["absent"]).plugins) == ["core"]


def test_every_problem_is_reported_at_once():
    def everything(id):
        skills = [SkillSpec(name="s", plugin=id, description="", folder="")]
        return plugin(id, tools=["t"], skills=skills, servers=[ServerSpec(name="m", plugin=id)])

    available = library(
        everything("one"),
        everything("two"),
        plugin("old"),
        plugin("twin", "east"),
        plugin("twin", "west"),
        plugin("wild", "west", needs_trust=True),
        plugin("loop", members=["loop"]),
        plugin("eyes", model=Requires(vision=True, context_tokens=10)),
        plugin(
            "knot", hooks=[hook("knot.a", before=["knot.b"]), hook("knot.b", before=["knot.a"])]
        ),
        listed=["one", "two", "old@^2", "twin", "wild", "loop", "eyes", "knot", "absent"],
        untrusted=["west"],
    )
    facts = Environment(model="m", capabilities={"vision": False, "context_tokens": None})
    problems = {p.code: p.message for p in attempt(available, facts, remove=["core"]).problems}
    assert sorted(problems) == [
        "core_not_removable",
        "hook_cycle",
        "mcp_server_collision",
        "model_requirement_unmet",
        "pack_invalid",
        "plugin_ambiguous",
        "plugin_not_installed",
        "plugin_untrusted",
        "plugin_version_mismatch",
        "skill_collision",
        "tool_collision",
    ]
    for code in ("tool_collision", "skill_collision", "mcp_server_collision"):
        assert "one and two" in problems[code]
    assert "eyes needs vision" in problems["model_requirement_unmet"]


def test_an_agent_must_keep_core_and_have_its_flow():
    assert codes(attempt(library(plugins=())).problems) == ["core_not_removable"]
    assert codes(attempt(library(), flow=FlowChoice(id="other")).problems) == ["flow_missing"]


def test_a_bare_id_is_sought_in_its_own_marketplace_then_built_in_then_elsewhere():
    everywhere = [plugin("x", market) for market in ("lab", "callboard", "far")]
    for start, expected in enumerate(("lab", "callboard", "far")):
        available = library(*everywhere[start:], listed=["x"])
        assert resolved(available).plugins[1].marketplace == expected
    assert resolved(library(*everywhere, listed=["far/x"])).plugins[1].marketplace == "far"


@pytest.mark.parametrize(
    ("versions", "version", "fits"),
    [
        ("^1.2", "1.9.0", True),
        ("^1.2", "2.0.0", False),
        ("~1.2", "1.3.0", False),
        (">=1.0, <2", "1.5", True),
        (">= 1.0,< 2", "2.0.0", False),
        ("1.x || 3.x", "v3.1.0", True),
        ("==1.0.0", "1.0.0", True),
        ("^1.0.0", "1.1.0-beta", False),
        ("*", "", True),
        ("^1", "", False),
    ],
)
def test_ranges_follow_npm(versions, version, fits):
    assert Reference.parse(f"lab/x@{versions}").accepts(version) is fits


def test_an_invalid_range_is_reported():
    (problem,) = attempt(library(plugin("x"), listed=["x@newest"])).problems
    assert "'newest' is not a version range" in problem.message


def test_later_plugins_hooks_run_first_and_then_constraints_apply():
    first = plugin("a", hooks=[hook("a.1"), hook("a.2")])
    last = plugin("b", hooks=[hook("b.1", after=["a.1", "absent.x"]), hook("b.2")])
    assert ids(resolved(library(first, last, listed=["a", "b"])).hooks) == [
        "b.2",
        "a.1",
        "b.1",
        "a.2",
    ]


def test_the_prompt_is_in_section_then_plugin_then_file_order():
    available = library(
        plugin("a", fragments=[text("a1"), text("a2 {{agent.name}}", "capabilities")]),
        plugin(
            "b",
            tools=["git_log"],
            fragments=[
                text("b1", tools=["git"], plugins=["a"]),
                text("no", tools=["gi"]),
                text("no", plugins=["c"]),
                text("no", session="delegated"),
            ],
        ),
        listed=["a", "b"],
        role="a chemist",
    )
    assert [(part.plugin, part.section, part.text) for part in resolved(available).prompt] == [
        ("core", "identity", "You are Ada, a chemist."),
        ("core", "guidelines", "Be good."),
        ("a", "capabilities", "a2 Ada"),
        ("a", "domain", "a1"),
        ("b", "domain", "b1"),
    ]


def test_a_variable_is_read_at_use_and_only_where_a_fragment_names_it(monkeypatch):
    monkeypatch.setenv("SITE", "north")
    monkeypatch.setenv("HIDDEN", "hunter2")
    skills = [SkillSpec(name="s", plugin="a", description="{{env.HIDDEN}}", folder="")]
    fragments = [text("At {{ env.SITE }} {{agent.role}}")]
    available = library(
        plugin("a", skills=skills, fragments=fragments), listed=["a"], role="{{env.HIDDEN}}"
    )
    resolution = resolved(available, inline=Inline(instructions="{{env.HIDDEN}}"))
    assert "north" not in resolution.model_dump_json()
    assert "At north" in resolution.system_prompt()
    assert "hunter2" not in resolution.system_prompt()


def test_a_bare_agent_has_no_prompt_and_no_tools():
    resolution = resolved(library(plugin("a", tools=["t"]), listed=["a"], bare=True))
    assert (resolution.prompt, resolution.tools) == ((), ())


def test_a_callers_instructions_and_tools_need_no_agent():
    inline = Inline(instructions="Add.", tools=[ToolSpec(name="add")])
    resolution = resolved(library(), agent="", inline=inline)
    assert resolution.system_prompt() == "Add.\n\nBe good."
    assert (ids(resolution.plugins), names(resolution.tools)) == (["core"], ["load_skill", "add"])


def test_unfit_names_get_aliases_that_clash_with_nothing():
    tools = ["a.b", "a_b", "x" * 80, "subagent.r"]
    resolution = resolved(
        library(plugin("p", tools=tools, subagents=[Subagent("r")]), listed=["p"])
    )
    seen = [tool.alias or tool.name for tool in resolution.tools] + ["subagent_r"]
    assert names(resolution.tools) == ["load_skill", *tools]
    assert len(set(seen)) == len(seen)
    assert all(len(name) <= 64 and "." not in name for name in seen)


def test_a_subagents_name_collides_like_a_tools():
    one, two = plugin("one", tools=["subagent_a_b"]), plugin("two", subagents=[Subagent("a.b")])
    assert codes(attempt(library(one, two, listed=["one", "two"])).problems) == ["tool_collision"]


def test_a_native_tool_is_claimed_once_and_not_from_a_removed_plugin():
    files = plugin("workspace", "callboard", tools=["fs_glob"])
    available = library(files, plugin("p", native_tools=["fs_glob", "view_image"]), listed=["p"])
    assert codes(resolved(available).warnings) == ["native_tool_unknown"]
    assert names(resolved(available).tools).count("fs_glob") == 1
    assert names(resolved(available, add=["workspace"]).tools).count("fs_glob") == 1
    assert "fs_glob" not in names(resolved(available, remove=["workspace"]).tools)


def test_a_saved_agent_follows_its_parent_within_a_major_version():
    def available(version):
        saved = {"mine": UserAgent(parent="lab/a", major="1", add=["y"], remove=["x"])}
        return library(*map(plugin, "xyz"), listed=["x", "z"], saved=saved, version=version)

    assert ids(resolved(available("1.4.0"), agent="user/mine").plugins) == ["core", "z", "y"]
    assert "x" in ids(resolved(available("1.4.0"), agent="user/mine", add=["x"]).plugins)
    with pytest.raises(PluginError, match=r"which is now 2\.0\.0"):
        attempt(available("2.0.0"), agent="user/mine")


IDS = [f"p{number}" for number in range(7)]
some = st.lists(st.sampled_from(IDS), max_size=3, unique=True)


@st.composite
def worlds(draw):
    """Plugins that require one another in any way, and packs of later plugins."""
    plugins = []
    for number, id in enumerate(IDS):
        if members := [m for m in draw(some) if m in IDS[number + 1 :]] * draw(st.booleans()):
            plugins.append(plugin(id, members=members))
        else:
            parts = {"tools": [f"{id}_tool"], "hooks": [hook(f"{id}.h")], "fragments": [text(id)]}
            plugins.append(plugin(id, requires=draw(some), **parts))
    return plugins, draw(some), {"add": draw(some), "remove": draw(some)}


@given(worlds(), st.randoms())
def test_resolution_does_not_depend_on_the_order_of_installation(world, random):
    plugins, listed, request = world
    shuffled = random.sample(plugins, len(plugins))
    one, other = (resolved(library(*p, listed=listed), **request) for p in (plugins, shuffled))
    assert one == other
    assert len(one.checksum) == 64


@given(worlds())
def test_resolution_is_closed_under_requirements(world):
    plugins, listed, request = world
    by_id = {p.id: p for p in plugins}
    present = set(ids(resolved(library(*plugins, listed=listed), **request).plugins)) - {"core"}

    def is_met(id):
        return all(map(is_met, by_id[id].members)) if by_id[id].pack else id in present

    assert all(is_met(need) for id in present for need in by_id[id].requires)


@given(worlds())
def test_nothing_of_a_removed_plugin_is_left_and_nothing_else_is_lost(world):
    plugins, listed, request = world
    resolution = resolved(library(*plugins, listed=listed), **request)
    present, removed = set(ids(resolution.plugins)), set(ids(resolution.removed))
    assert set(request["remove"]) <= removed
    assert not present & removed
    assert {p.id for p in plugins if not p.pack} & {*listed, *request["add"]} <= present | removed
    for parts in (resolution.tools, resolution.hooks, resolution.prompt):
        assert {part.plugin for part in parts} | {"core"} == present
