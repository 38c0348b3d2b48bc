"""The workloads: their sizes, their peers and their targets."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from bench import measures
from bench.measures import Figures, Load


class Contender(NamedTuple):
    name: str
    """As shown in the table and given to `--only`."""
    entry: str
    """`module:function` in `bench.contenders`."""
    env: str = ""
    """Its file in `pins/`. Callboard has none: it runs in the harness's own environment."""
    ranked: bool = True
    """False for a figure that is shown, but is not the same work."""
    needs_namespace: bool = False
    """True for a peer that reports to its makers by default. It never runs with a network."""


class Workload(NamedTuple):
    name: str
    title: str
    method: Callable[[Any, Load], Awaitable[Figures]]
    load: Load
    contenders: tuple[Contender, ...]
    target: float | None = None
    """How many times better than the best peer the first figure must be."""
    model: str = ""
    """What the model endpoint does: a key of `bench.servers.chat.MODELS`. Empty for no endpoint."""
    opt_in: bool = False
    timeout: int = 120

    async def measure(self, subject: Any) -> Figures:
        return await self.method(subject, self.load)

    def scaled(self, factor: float) -> "Workload":
        """The same workload with `factor` times as many timed operations."""
        count = max(round(self.load.count * factor), min(self.load.count, 2))
        timeout = round(self.timeout * max(factor, 1))
        return self._replace(load=self.load._replace(count=count), timeout=timeout)


CEILINGS = {"KiB on its node": 2, "times as long": 1.5, "KiB a conversation": 100}
"""The absolute targets that a figure must not exceed, by unit."""
FLOORS = {"tasks a CPU second": 15_000}
"""The absolute targets that a figure must reach, by unit."""

OURS = Contender("callboard", "callboard_actors:remote")
XOSCAR = Contender("xoscar", "xoscar:remote", "xoscar")
REMOTE = (OURS, XOSCAR, Contender("autogen", "autogen_grpc:remote", "autogen"))
BARE = Contender("bare-zmq", "bare_zmq:remote", ranked=False)
LOCAL = (
    Contender("callboard", "callboard_actors:local"),
    Contender("pykka", "pykka:local", "pykka"),
    Contender("xoscar-direct", "xoscar:direct", "xoscar", ranked=False),
)
AGENT = Contender("callboard", "callboard_agent:agent")
AGNO = Contender("agno", "agno:agent", "agno", needs_namespace=True)
AGENTCHAT = Contender("agentchat", "autogen_agentchat:agent", "autogen")
AGENTS = (AGENT, AGNO, AGENTCHAT)
FLOWS = (
    Contender("callboard", "callboard_flow:flows"),
    Contender("restate", "restate:flows", "restate", needs_namespace=True),
    Contender("dbos", "dbos:flows", "dbos"),
)
MCP = (Contender("callboard", "callboard_mcp:client"), Contender("mcp", "mcp:client", "mcp"))


def using(function: str, *contenders: Contender) -> tuple[Contender, ...]:
    """The same contenders, each with another function of its module as the entry."""
    return tuple(c._replace(entry=f"{c.entry.partition(':')[0]}:{function}") for c in contenders)


def delayed(workload: Workload, **changes: int) -> Workload:
    """The same workload with a model that takes 200 ms. It has no target."""
    return workload._replace(
        name=f"{workload.name}-delay",
        title=f"{workload.title}, 200 ms model",
        load=workload.load._replace(delay=0.2, **changes),
        target=None,
        opt_in=True,
    )


# fmt: off
_WORKLOADS = [
    Workload("A1", "Ask across processes, p50",
             measures.ask_latency, Load(1500, warmup=300), (*REMOTE, BARE), 1.8),
    Workload("A1-busy", "Ask across processes, p50, busy cores",
             measures.ask_latency, Load(1500, warmup=300, busy=True), (OURS, XOSCAR), opt_in=True),
    Workload("A2", "Ask across processes, 256 in flight",
             measures.ask_rate, Load(15_000, warmup=512, lanes=256), REMOTE, 5),
    Workload("A3", "Ask within a process",
             measures.ask_rate, Load(10_000, warmup=500), LOCAL, 1),
    Workload("A4", "Start 10,000 actors",
             measures.spawn_rate, Load(10_000, warmup=256, lanes=256), REMOTE, 5),
    Workload("A4-million", "Start 1,000,000 actors",
             measures.spawn_rate, Load(1_000_000, warmup=256, lanes=256), (OURS,),
             opt_in=True, timeout=900),
    Workload("A5", "SIGKILL to a reply",
             measures.recovery, Load(), (OURS, XOSCAR), 5),
    Workload("A6", "Launch to first reply",
             measures.first_reply, Load(), REMOTE),
    Workload("A7", "Echo 1 MiB",
             measures.bandwidth, Load(150, warmup=10, size=2**20), (OURS, XOSCAR), 2),
    B1 := Workload("B1", "Model turn",
                   measures.turn_time, Load(15, warmup=2), AGENTS, 1.3, "sums"),
    delayed(B1, count=1, warmup=1),
    B2 := Workload("B2", "200 conversations",
                   measures.tool_call_rate, Load(200, warmup=2, lanes=200), AGENTS, 4, "sums"),
    delayed(B2),
    B3 := Workload("B3", "Launch to first answer",
                   measures.first_answer, Load(), AGENTS, 1.5, "sums"),
    delayed(B3),
    Workload("B4", "200 conversations, hook and side effects",
             measures.guarded_call_rate, B2.load, using("guarded", AGENT, AGNO), 2.5, "sums"),
    Workload("B5", "CPU for a token, 50 watched streams",
             measures.token_cpu, Load(50, warmup=1, lanes=50), using("watched", *AGENTS), 1.5,
             "tokens"),
    Workload("B6", "Turn 1,000 against turn 10",
             measures.turn_growth, Load(1000, warmup=20), using("reader", AGENT), model="pages"),
    Workload("C1", "One flow of 1,000 steps",
             measures.step_rate, Load(1, warmup=20, size=1000), FLOWS, 2.2),
    Workload("C2", "100 flows of 50 steps",
             measures.step_rate, Load(100, warmup=20, lanes=100, size=50), FLOWS, 2),
    Workload("D", "MCP over stdio, 64 in flight",
             measures.mcp_rate, Load(6400, warmup=256, lanes=64), MCP, 2),
    Workload("S1", "Tasks through one supervisor",
             measures.supervisor_rate, Load(640, warmup=8), using("subagents", AGENT),
             model="sums"),
    Workload("S2", "Memory of 1,000 waiting conversations",
             measures.waiting_memory, Load(1000, warmup=8, lanes=8), using("conversations", AGENT),
             model="withheld"),
]
# fmt: on
WORKLOADS = {workload.name: workload for workload in _WORKLOADS}
