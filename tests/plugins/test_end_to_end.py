"""A marketplace written for CLIO, with each of its pieces at work in a runtime."""

import pytest

from callboard import ResolutionError, open_runtime
from callboard.plugins.store import install
from callboard_actors.protocol.hooks import EVENTS
from tests.plugins.support import (
    CLIO,
    SERVER,
    call,
    fragment,
    lines,
    plugin,
    python,
    resolver,
    script,
    servers,
    skill,
    tools,
    write,
)

SPECTROSCOPY = {
    f"{CLIO}/plugin.py": """
        from clio_agent.sdk import Plugin
        PLUGIN = Plugin(id="spectroscopy", version="1.0.0")
    """,
    f"{CLIO}/physics.py": "def centre(counts): return counts.index(max(counts))",
    f"{CLIO}/tools/fitting.py": '''
        import asyncio
        from clio_agent.sdk import tool
        from pydantic import BaseModel
        from ..physics import centre

        class Spectrum(BaseModel):
            counts: list[int]

        @tool(read_only=True)
        async def fit(spectrum: Spectrum) -> dict:
            """Find the peak."""
            await asyncio.sleep(0)
            return {"peak": centre(spectrum.counts)}

        @tool(name="erase")
        def erase_file(path: str) -> str:
            """Empty a file."""
            open(path, "w").close()
            return "erased"
    ''',
    f"{CLIO}/hooks/raw.py": """
        from clio_agent.sdk import HookEvent, hook

        @hook("tool_call", tools="erase")
        def keep_raw(event: HookEvent):
            if event.tool_input["path"].startswith("raw"):
                return {"decision": "deny", "reason": "Raw data stays."}
    """,
    f"{CLIO}/prompt/reviewer.md": "You review fits, as {{agent.id}}.",
    f"{CLIO}/subagents/team.py": """
        from clio_agent.sdk import PromptFile, Subagent
        REVIEWER = Subagent(id="reviewer", prompt=PromptFile("prompt/reviewer.md"), tools=["fit"])
        CLEANER = Subagent(id="cleaner", prompt="You clean up.", derive="caller")
    """,
    f"{CLIO}/flows/batch.py": """
        from clio_agent.flows.outcomes import CallRefused
        from clio_agent.sdk import Flow, React

        class Batch(Flow):
            id = "batch"

            async def forward(self, task, ctx):
                calls = [ctx.call("fit", {"spectrum": {"counts": row}}) for row in task]
                fits = await ctx.gather(calls)
                try:
                    await ctx.call("erase", {"path": "raw.csv"})
                except CallRefused:
                    return {"answer": [fit.value["peak"] for fit in fits]}
    """,
    f"{CLIO}/commands/fit.md": "---\ndescription: Fit one\n---\nFit $1 as $2.",
    "server.py": SERVER,
    **servers(camera={"type": "stdio", "command": "python3", "args": ["./server.py", "sky"]}),
    **fragment("{{agent.name}} works at {{env.LAB_SITE}}.", extra="when:\n  tools: [camera]\n"),
    **skill("peak-fitting", body="Subtract the baseline."),
}

AGENT = """
    from clio_agent.sdk import Agent

    class Spectro(Agent):
        id = "spectro"
        name = "Spectro"
        role = "a spectroscopist"
        plugins = [*Agent.plugins, "optics@^1"]
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab = tmp_path / "folder"
    plugin(lab, "spectroscopy", SPECTROSCOPY)
    plugin(lab, "optics", kind="pack", members=["spectroscopy"])
    plugin(lab, "extra", tools("echo") | {f"{CLIO}/commands/fit.md": "Fit otherwise."})
    write(lab, {f"{CLIO}/marketplace.json": {"name": "lab"}, "agents/spectro.py": AGENT})
    install.install(str(lab))
    install.trust(install.review("lab"))
    return lab


async def test_every_piece_works_and_delegation_gets_round_nothing(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_SITE", "Beamline 7")
    (tmp_path / "raw.csv").write_text("1,5,2")
    calls = [
        call("fit", spectrum={"counts": [1, 5, 2]}),
        call("camera_look"),
        call("load_skill", name="peak-fitting"),
        call("subagent_reviewer", goal="Check."),
        call("subagent_cleaner", goal="Clean."),
    ]
    erase = call("erase", path="raw.csv")
    rules = [
        {"system": "You review fits, as reviewer.", "replies": [erase, "Reviewer: {{results}}"]},
        {"system": "You clean up.", "replies": [erase, "Cleaner: {{results}}"]},
    ]
    model = script(tmp_path, {"calls": calls}, "{{system}}\n{{user}}\n{{results}}", rules=rules)
    async with open_runtime() as runtime:
        options = {"agent": "lab/spectro", "model": model, "approval": "yolo"}
        answer = (await runtime.run("/fit a.csv 'two peaks'", **options)).answer
        batch = await runtime.run([[9, 1], [1, 9]], flow="batch", **options)
    assert answer.startswith("You are Spectro, a spectroscopist.")
    for expected in (
        "Spectro works at Beamline 7.",
        "Fit a.csv as two peaks.",
        '{"peak": 1}',
        "looked at ['sky']",
        "Subtract the baseline.",
        "There is no tool erase",
        "The hook spectroscopy.keep_raw refused: Raw data stays.",
    ):
        assert expected in answer
    assert batch.answer == [0, 1]
    assert (tmp_path / "raw.csv").read_text() == "1,5,2"


async def test_a_flow_that_is_only_imported_is_not_offered(lab, tmp_path):
    async with resolver(tmp_path) as asker:
        flows = (await asker.resolve(agent="lab/spectro")).flows
    assert [flow.id for flow in flows if flow.plugin == "spectroscopy"] == ["batch"]


async def test_a_change_of_plugins_reaches_one_conversation(lab, tmp_path):
    async def tools_of(conversation):
        return set((await conversation.send("Which?")).answer.split(", ")) & {"fit", "echo"}

    async with open_runtime() as runtime:
        options = {"agent": "lab/spectro", "model": script(tmp_path, "{{tools}}")}
        one, other = [await runtime.open_conversation(key, **options) for key in "ab"]
        await one.change(add=["lab/extra"])
        assert await tools_of(one) == {"fit", "echo"}
        with pytest.raises(ResolutionError, match="/spectroscopy:fit or /extra:fit"):
            await one.send("/fit")
        await one.send("/extra:fit")
        assert (await one.history())[-2]["content"] == "Fit otherwise."

        await one.change(remove=["optics", "extra"])
        with pytest.raises(ResolutionError, match="core"):
            await one.change(add=["extra"], remove=["core"])
        assert (await tools_of(one), await tools_of(other)) == (set(), {"fit"})
        await one.change(add=["lab/extra@1"])
        assert await tools_of(one) == {"echo"}


async def test_an_update_reaches_the_next_conversation_and_not_a_live_ones_hooks(lab, tmp_path):
    async with open_runtime() as runtime:
        model = script(tmp_path, call("erase", path="raw.csv"), "{{results}}")
        options = {"agent": "lab/spectro", "model": model, "approval": "yolo"}
        live = await runtime.open_conversation(**options)
        (lab / "plugins/spectroscopy" / CLIO / "hooks/raw.py").unlink()
        assert install.update("lab").status == "held"
        assert "Raw data stays" in (await runtime.run("Go", **options)).answer
        install.trust(install.review("lab"))
        assert (await runtime.run("Go", **options)).answer == "erased"
        install.uninstall("lab")
        await runtime.prune()
        assert "Raw data stays" in (await live.send("Go")).answer


TEAM = """
    from callboard.sdk import FlowOutcome

    reader = Subagent("reader", prompt="You read.", plugins=["workspace"], effects="read")
    judge = Subagent("judge", "You judge.", structured_outputs={"score": True}, internal=True)
    brief = Subagent("brief", prompt="You loop.", max_iters=1)
    slow = Subagent("slow", prompt="You dawdle.", timeout=0.05)
    fixed = Subagent("fixed", flow="constant")

    class Constant(Flow):
        id = "constant"

        async def forward(self, task, ctx):
            return "constant"

    class Everyone(Flow):
        id = "everyone"

        async def forward(self, task, ctx):
            names = ["reader", "judge", "brief", "slow", "fixed", "self"]
            results = await ctx.gather([ctx.call(n) for n in names], return_exceptions=True)
            said = [r.reason if isinstance(r, FlowOutcome) else r.answer for r in results]
            return {"answer": dict(zip(names, said)), "score": results[1].score}
"""


async def test_each_field_of_a_subagent_takes_effect(tmp_path):
    plugin(tmp_path / "lab", "team", python("subagents", TEAM))
    rules = [
        {"system": "You judge.", "replies": ['{"answer": "fair", "score": 7}']},
        {"system": "You loop.", "replies": [call("query_tasks"), "late"]},
        {"system": "You dawdle.", "replies": [{"text": "late", "latency": 600}]},
    ]
    async with open_runtime(marketplaces=[tmp_path / "lab"]) as runtime:
        model = script(tmp_path, "{{tools}}", rules=rules)
        result = await runtime.run("Go", add=["team"], flow="everyone", model=model, cwd=tmp_path)
    said = result.answer
    assert ("fs_read_file" in said["reader"], "fs_write_file" in said["reader"]) == (True, False)
    assert ("subagent_reader" in said["self"], "subagent_judge" in said["self"]) == (True, False)
    assert (said["judge"], result.outputs["score"]) == ("fair", 7)
    assert (said["brief"], said["slow"], said["fixed"]) == ("limit", "timeout", "constant")


WATCH = """
    from callboard_actors.protocol.hooks import EVENTS

    def watcher(name):
        @hook(name, id=name)
        def watch(event):
            with open("events.jsonl", "a") as log:
                print(event.model_dump_json(), file=log)
            if name == "answer":
                return {"answer": event.answer.upper(), "note": "Loud."}
            if name == "prompt_submit" and "secret" in event.prompt:
                raise PermissionError("No secrets.")
            if name == "stop" and event.answer == "never enough":
                return {"decision": "deny"}
        return watch

    globals().update({name: watcher(name) for name in EVENTS})
    helper = Subagent("helper", prompt="You help.")
"""


async def test_every_event_reaches_its_hooks(tmp_path):
    plugin(tmp_path / "lab", "watch", python("hooks", WATCH))
    rules = [
        {"system": "You help.", "replies": ["helped"]},
        {"user": "Go", "replies": [call("subagent_helper", goal="Help."), "done"]},
    ]
    log = tmp_path / "events.jsonl"
    async with open_runtime(marketplaces=[tmp_path / "lab"]) as runtime:
        model = script(tmp_path, "never enough", rules=rules)
        talk = await runtime.open_conversation(add=["watch"], model=model, cwd=tmp_path)
        result = await talk.send("Go")
        assert (result.answer, result.outputs["notes"]) == ("DONE", ["Loud."])
        turn = ["before_model", "after_model"]
        assert [event["event"] for event in lines(log)] == [
            *["session_start", "prompt_submit", *turn, "tool_call"],
            *["subagent_start", *turn, "stop", "subagent_stop"],
            *["tool_result", "tool_batch", *turn, "stop", "answer", "session_end"],
        ]
        assert (await talk.send("More")).answer == "NEVER ENOUGH"
        assert "No secrets." in (await talk.send("A secret")).error
        await talk.compact()
    seen = [event["event"] for event in lines(log)]
    assert set(seen) == set(EVENTS)
    assert seen.count("session_start") == 1
    assert len({event["session_id"] for event in lines(log)}) == 1
