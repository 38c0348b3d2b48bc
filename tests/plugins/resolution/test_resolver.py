"""The resolver actor on folders, with Python described in real nodes."""

import os
import sys

import pytest
import trio

from callboard.plugins.resolution import inspect
from callboard.plugins.store import install
from callboard.plugins.store.snapshots import snapshot_folder
from callboard_actors.execution.loader import load
from callboard_actors.protocol.specs import Code, Inline, ToolSpec
from tests.plugins.support import (
    CLIO,
    SERVER,
    agent,
    codes,
    fragment,
    names,
    plugin,
    python,
    resolver,
    servers,
    skill,
    tools,
    write,
)


@pytest.fixture
def lab(tmp_path):
    return tmp_path / "lab"


@pytest.fixture
async def asker(tmp_path):
    async with resolver(tmp_path) as asker:
        yield asker


def own(specs, plugin_id="p"):
    return [spec for spec in specs if spec.plugin == plugin_id]


async def test_the_default_agent_is_standard_or_a_named_folders_only_one(asker, lab, tmp_path):
    standard = await asker.resolve()
    assert (standard.agent, standard.warnings) == ("callboard/standard", ())
    assert {"core", "delegation", "orchestration"} <= {use.id for use in standard.plugins}
    inline = await asker.resolve(inline=Inline(instructions="Add.", tools=[ToolSpec(name="add")]))
    assert [use.id for use in inline.plugins] == ["core"]

    agent(lab, "only", ["core", "memory"])
    assert (await asker.resolve(lab)).agent == "lab/only"
    agent(tmp_path / "more", "second", ["core"])
    assert (await asker.resolve(lab, tmp_path / "more")).agent == "callboard/standard"


async def test_a_broken_agent_is_not_replaced_by_the_default(asker, lab):
    write(lab, {"agents/a.py": "x = 1\nraise KeyError('oops')"})
    (problem,) = (await asker.attempt(lab)).problems
    assert problem.message.startswith("agents/a.py: line 2 raised KeyError")


async def test_a_marketplace_written_for_clio_loads_with_every_piece(asker, lab):
    files = {
        f"{CLIO}/plugin.py": """
            from clio_agent.sdk import Plugin, Requires
            class P(Plugin):
                id, version, requires = "p", "1.0.0", ["q"]
                model = Requires(tool_calling=True)
        """,
        f"{CLIO}/shared.py": "FACTOR = 3",
        f"{CLIO}/tools/main.py": """
            from clio_agent.sdk import native_tool, tool
            from ..shared import FACTOR
            print("noise")
            notes = native_tool("memory")
            @tool(read_only=True, defer=True, permission="ask")
            def scale(x: int) -> int:
                return FACTOR * x
        """,
        f"{CLIO}/tools/other.py": "from .main import scale",
        f"{CLIO}/flows/main.py": """
            from clio_agent.flows.outcomes import FlowStall
            from clio_agent import sdk
            class Survey(sdk.Flow):
                id = "survey"
                tolerance: float = 0.1
                async def forward(self, task, ctx):
                    raise FlowStall("x", "y")
        """,
        f"{CLIO}/prompt/review.md": "You review.",
        f"{CLIO}/commands/deep/fit.md": "---\nargument-hint: [file]\n---\nFit $1.",
        f"{CLIO}/a2ui/plots/catalog.json": {"catalogId": "lab:plots", "components": {"Peak": {}}},
        f"{CLIO}/a2ui/plots/catalog.clio.json": {"implements": {"Peak": {"kernel": "Chart"}}},
    }
    reviewer = """
        r = Subagent("r", prompt=PromptFile("prompt/review.md"), tools=["scale"], timeout=5,
                     structured_outputs={"evidence": True, "errors": False}, callers=[object()])
    """
    guard = "@hook('tool_call', tools='scale')\ndef guard(event): ..."
    plugin(lab, "p", files | python("subagents", reviewer) | python("hooks", guard))
    plugin(lab, "q", tools("main"))
    agent(lab, "a", ["core", "p"], flow="Flow('survey', tolerance=0.2)")

    resolution = await asker.resolve(lab)
    (scale,) = own(resolution.tools)
    assert (scale.name, scale.permission, scale.read_only) == ("scale", "ask", True)
    assert {"main", "memory"} <= set(names(resolution.tools))
    assert (resolution.flow.id, resolution.flow.options) == ("survey", {"tolerance": 0.2})
    assert [hook.id for hook in resolution.hooks] == ["p.guard"]
    assert [(c.name, c.argument_hint) for c in resolution.commands] == [("fit", "[file]")]
    assert resolution.catalogs[0].kernels == {"Peak": "Chart"}
    assert "lab:plots: Peak" in resolution.system_prompt()
    assert codes(resolution.warnings) == ["unknown_key", "unknown_key"]
    reviewing = await asker.child(resolution, "r")
    assert (reviewing.prompt[0].text, reviewing.outputs) == ("You review.", ("evidence",))

    snapshot = snapshot_folder(resolution.snapshots[0])
    assert not list(snapshot.rglob("__pycache__"))
    files = (str(getattr(module, "__file__", "")) for module in list(sys.modules.values()))
    assert not any(file.startswith(str(snapshot)) for file in files)
    assert not [node for node in (await asker.system.ps()).nodes if "describe" in node.name]


async def test_a_file_that_cannot_be_imported_fails_alone(asker, lab):
    broken = {
        "a": "import dspy",
        "b": "from clio_agent.tools.execution import x",
        "c": "import a_package_that_is_not_there",
        "d": "def (",
        "e": "raise SystemExit(3)",
    }
    files = {f"{CLIO}/tools/{name}.py": source for name, source in broken.items()}
    plugin(lab, "p", files | tools("works"))
    write(lab, {"plugins/bad/plugin.json": "{"})
    resolution = await asker.resolve(lab, add=["p"])
    assert names(own(resolution.tools)) == ["works"]
    found = {os.path.basename(w.file): w for w in resolution.warnings}
    assert {file: warning.code for file, warning in found.items()} == {
        "a.py": "import_unsupported",
        "b.py": "import_unsupported",
        "c.py": "dependency_missing",
        "d.py": "file_invalid",
        "e.py": "file_invalid",
        "plugin.json": "plugin_invalid",
    }
    assert "clio_agent.tools" in found["b.py"].message
    assert "requirements.txt" in found["c.py"].message
    assert "not valid JSON" in (await asker.attempt(lab, add=["bad"])).problems[0].message


@pytest.mark.parametrize(
    ("files", "code"),
    [
        (python("hooks", "import a_package_that_is_not_there"), "dependency_missing"),
        (python("hooks", "@hook('tool_cal')\ndef guard(event): ..."), "file_invalid"),
        (python("subagents", "s = Subagent('s', PromptFile('no.md'))"), "prompt_file_missing"),
        (python("subagents", "s = Subagent('s', PromptFile('../../x.md'))"), "prompt_file_missing"),
        (python(".", "p = Plugin('p', version='2.0.0')", "plugin"), "plugin_declaration_conflict"),
        (python(".", "p = Pack('p', ['memory'])", "plugin") | skill("s"), "pack_invalid"),
    ],
)
async def test_some_faults_make_a_plugin_unusable(asker, lab, files, code):
    plugin(lab, "p", files)
    write(lab, {"plugins/x.md": "Outside the plugin."})
    assert codes((await asker.attempt(lab, add=["p"])).problems) == [code]


async def test_a_plugin_that_kills_its_node_does_not_take_its_neighbours(asker, lab):
    plugin(lab, "a", python("tools", "import os\nos.kill(os.getpid(), 9)"))
    plugin(lab, "p", tools("works"))
    assert names(own((await asker.resolve(lab, add=["p"])).tools)) == ["works"]
    assert codes((await asker.attempt(lab, add=["a"])).problems) == ["plugin_load_failed"]


async def test_an_import_that_never_ends_is_stopped(asker, lab, monkeypatch):
    monkeypatch.setattr(inspect, "TIME_LIMIT", 0.5)
    plugin(lab, "p", python("tools", "import threading\nthreading.Event().wait()"))
    (problem,) = (await asker.attempt(lab, add=["p"])).problems
    assert (problem.code, "stopped after 0.5 s" in problem.message) == ("plugin_load_failed", True)


async def test_python_and_servers_are_asked_once_for_each_snapshot(lab, tmp_path):
    def mark(letter):
        return f"open({str(tmp_path / 'log')!r}, 'a').write({letter!r})\n"

    server = servers(s={"type": "stdio", "command": "python3", "args": ["s.py"]})
    plugin(lab, "p", python("tools", mark("i")) | server | {"s.py": mark("s") + SERVER})
    answers = []

    async def ask(asker):
        answers.append(await asker.resolve(lab, add=["p"]))

    for _ in range(2):
        async with resolver(tmp_path) as asker, trio.open_nursery() as nursery:
            for _ in range(20):
                nursery.start_soon(ask, asker)
    assert (tmp_path / "log").read_text() == "is"
    assert len({answer.checksum for answer in answers}) == 1
    assert "s_look" in names(answers[-1].tools)


async def test_the_user_gives_a_server_its_secrets_by_name(asker, lab, home, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "hunter2")
    server = servers(s={"type": "stdio", "command": "python3", "args": ["s.py"]})
    plugin(lab, "p", server | {"s.py": SERVER})
    write(home, {"config.toml": '[servers.p.s]\npass_env = ["LAB_TOKEN"]'})
    resolution = await asker.resolve(lab, add=["p"])
    assert resolution.servers[0].pass_env == ("LAB_TOKEN",)
    assert "hunter2" not in resolution.model_dump_json()
    write(home, {"config.toml": '[servers.p.s]\ntoken = "hunter2"'})
    (problem,) = (await asker.attempt(lab, add=["p"])).problems
    assert (problem.code, "hunter2" in problem.message) == ("config_invalid", False)


async def test_requirements_bind_and_preferences_never_block(asker, lab, home):
    endpoint = '[endpoints.own]\nbase_url = "http://127.0.0.1:9/v1"\ncontext_tokens = 1000'
    write(home, {"config.toml": endpoint})
    agent(lab, "fits", ["core"], prefers="Prefers(provider='own', model='m')")
    agent(lab, "unknown", ["core"], prefers="Prefers(provider='nobody', model='m')")
    agent(
        lab,
        "big",
        ["core"],
        prefers="Prefers(model='own:m')",
        requires="Requires(context_tokens=2000)",
    )
    assert (await asker.resolve(lab, agent="fits")).model == "own:m"
    assert (await asker.resolve(lab, agent="unknown")).model == ""
    assert (await asker.resolve(lab, agent="big")).model == ""
    refused = await asker.attempt(lab, agent="big", model="own:m")
    assert codes(refused.problems) == ["model_requirement_unmet"]


async def test_a_conversation_keeps_its_snapshot_through_update_uninstall_and_prune(lab, tmp_path):
    def version(word):
        subagent = python("subagents", f"s = Subagent('s', prompt={word!r})")
        plugin(lab, "p", subagent | python("hooks", "@hook('stop')\ndef h(event): ..."))
        install.install(str(lab))
        install.trust(install.review("lab"))

    version("old")
    async with resolver(tmp_path) as asker:
        parent = await asker.resolve(add=["p"])
        version("new")
        assert (await asker.child(await asker.resolve(add=["p"]), "s")).prompt[0].text == "new"
        install.uninstall("lab")
        assert install.prune_snapshots(set()) == []

    assert len(install.prune_snapshots(set(parent.snapshots))) == 1
    async with resolver(tmp_path) as resumed:
        assert (await resumed.child(parent, "s")).prompt[0].text == "old"
    assert os.path.isfile(f"{parent.hooks[0].code.root}/{parent.hooks[0].code.file}")
    assert install.prune_snapshots(set()) == list(parent.snapshots)


async def test_files_with_a_bom_and_crlf_mean_the_same(asker, lab, tmp_path):
    command = {f"{CLIO}/commands/go.md": "---\ndescription: Go\n---\nOne\nTwo"}
    server = servers(s={"type": "stdio", "command": "python3", "args": ["s.py"]})
    text = skill("s") | fragment("A\nB", extra="when:\n  tools: [t]\n") | command
    plugin(lab, "p", text | tools("t") | server | {"s.py": SERVER})
    agent(lab, "a", ["core", "p"])
    write(lab, {f"{CLIO}/marketplace.json": {"name": "named"}})
    for file in filter(os.path.isfile, lab.rglob("*")):
        copy = write(tmp_path / "windows", {file.relative_to(lab): ""}) / file.relative_to(lab)
        copy.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    clean, saved = [await asker.resolve(folder) for folder in (lab, tmp_path / "windows")]
    assert (saved.agent, saved.warnings) == ("named/a", ())
    assert (saved.prompt, saved.commands) == (clean.prompt, clean.commands)
    assert names(saved.tools) == names(clean.tools)
    assert "A\nB" in saved.system_prompt()


def test_two_plugins_may_use_the_same_file_names(tmp_path):
    for name in "ab":
        source = {
            f"{CLIO}/tools/x.py": "from ..shared import NAME",
            f"{CLIO}/shared.py": f"NAME = {name!r}",
        }
        write(tmp_path / name, source)
    codes = [
        Code(root=str(tmp_path / name), file=f"{CLIO}/tools/x.py", name="NAME") for name in "ab"
    ]
    assert [load(code) for code in codes] == ["a", "b"]
    assert not list(tmp_path.rglob("*.pyc"))


def test_the_callers_code_is_found_by_module_name():
    assert load(Code(root="", file="os", name="path.join")) is os.path.join
