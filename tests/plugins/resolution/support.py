"""Builds libraries from records, with no files, and resolves agents in them."""

from callboard.plugins.records import FragmentRecord, Marketplace, PluginRecord, SubagentRecord
from callboard.plugins.resolution.composition import Environment, resolve
from callboard.plugins.resolution.lookup import Library
from callboard.plugins.resolution.request import plan_agent, plan_child
from callboard_actors.agents.agent import AgentSpec
from callboard_actors.protocol.specs import Code, FlowSpec, HookSpec, Resolve, ToolSpec

CODE = Code(root="/snapshot", file="x.py", name="x")


def plugin(id, market="lab", *, tools=(), reads=(), subagents=(), **fields):
    specs = [ToolSpec(name=n, plugin=id, read_only=n in reads, code=CODE) for n in (*tools, *reads)]
    records = [SubagentRecord(declared=subagent) for subagent in subagents]
    fields = {"version": "1.0.0", "pack": "members" in fields} | fields
    return PluginRecord(id=id, marketplace=market, tools=specs, subagents=records, **fields)


def hook(id, event="tool_call", **order):
    return HookSpec(id=id, plugin=id.partition(".")[0], event=event, code=CODE, **order)


def text(words, section="domain", **when):
    return FragmentRecord(file="x.md", section=section, text=words, **when)


CORE = plugin(
    "core",
    "callboard",
    reads=["load_skill"],
    flows=[FlowSpec(id="react", plugin="core", code=CODE)],
    fragments=[text("Be good.", "guidelines")],
)


def library(*plugins, listed=(), saved=None, untrusted=(), **agent):
    plugins = (CORE, *plugins)
    spec = AgentSpec(**{"id": "a", "name": "Ada", "plugins": ("core", *listed)} | agent)
    marketplaces = [
        Marketplace(
            name=name,
            snapshot=f"of-{name}",
            trusted=name not in untrusted,
            plugins=[p for p in plugins if p.marketplace == name],
            agents=[spec] if name == "lab" else [],
        )
        for name in {"lab", *(p.marketplace for p in plugins)}
    ]
    return Library(marketplaces, saved)


def attempt(available, facts=None, agent="lab/a", **request):
    plan = plan_agent(available, Resolve(agent=agent, workspace="/", **request))
    return resolve(available, plan, facts or Environment())


def resolved(available, **request):
    result = attempt(available, **request)
    assert result.problems == ()
    return result.resolution


def child(available, parent, target):
    result = resolve(available, plan_child(available, parent, target), Environment())
    assert result.problems == ()
    return result.resolution


def ids(things):
    return [thing.id for thing in things]
