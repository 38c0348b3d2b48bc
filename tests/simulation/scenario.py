"""One simulation: start generated tasks, inject faults, let the tasks end, and check the result.

Everything follows from the seed, so `python -m tests.simulation --seed N` replays a failure.
"""

import logging
from contextlib import aclosing, suppress
from contextvars import Context
from functools import cache, partial
from random import Random
from unittest.mock import patch

import trio
from trio.testing import MockClock

from callboard import ActorLost, JournalError, Node, WrongRequest
from callboard.client.service_client import client_of
from callboard.journal.records import Setup
from callboard.supervisor import failpoints
from callboard.supervisor.messages import StartTask
from callboard_actors.core import SystemActor, handler
from callboard_actors.protocol.specs import (
    RESOLVER,
    Code,
    FlowChoice,
    FlowSpec,
    Resolution,
    Resolve,
    Resolved,
)
from callboard_actors.protocol.tasks import Job
from callboard_actors.tools.host import as_tool
from callboard_bus.codec import pack
from tests.simulation import programs
from tests.simulation.determinism import deterministic
from tests.simulation.invariants import History, Violation, check, walk
from tests.simulation.processes import SupervisorProcess, World, current_process

_TIME_LIMIT = 600
_REFUSALS = (WrongRequest, JournalError, ActorLost)


@cache
def _resolution():
    def code(function):
        return Code(root="", file=programs.__name__, name=function.__name__)

    return Resolution(
        checksum="simulated",
        agent="simulated",
        model="none",
        flow=FlowChoice(id="program"),
        flows=(FlowSpec(id="program", code=code(programs.Program)),),
        tools=tuple(as_tool(each).spec(code(each)) for each in programs.TOOLS),
    )


class FixedResolver(SystemActor):
    @handler
    async def resolve(self, message: Resolve) -> Resolved:
        return Resolved(resolution=_resolution())


class InjectedBug(Exception):
    """Raised at a failpoint, to test the supervisor's fault boundaries."""


class Scenario:
    def __init__(self, seed, nursery):
        self.random, self.nursery = Random(seed), nursery
        self.world = World(
            self.random, nursery, lambda system: system.service(RESOLVER, FixedResolver)
        )
        self.history = History(self.world)
        self.trigger = None
        """A fault that waits for a failpoint, and how many more must be reached before it."""

    async def run(self):
        random, history = self.random, self.history
        for number in range(random.choice([1, 1, 2, 3])):
            program = {"operations": programs.generate(random, f"t{number}"), "after": ""}
            id = await self.world.supervisor().run(self._start, program)
            history.tasks[id] = f"t{number}"
        async with trio.open_nursery() as clients:
            for id in history.tasks:
                if random.random() < 0.5:
                    clients.start_soon(self.world.supervisor().run, self._watch, id)
            faults = random.sample(list(FAULTS), random.randint(1, 5))
            for _ in range(random.randint(0, 8)):
                await trio.sleep(random.choice([0.003, 0.03, 0.15]) * random.random())
                clients.start_soon(self._inject, random.choice(faults))
            await trio.sleep(0.2 * random.random())
            self.trigger, self.world.disk.is_full = None, False
            for id in history.tasks:
                await self._finish(id)
            clients.cancel_scope.cancel()
        await trio.sleep(0.5)  # Work that wrongly outlives its task has time to show.
        while not await self.world.supervisor().run(self._inspect):
            pass
        check(history)

    async def _inject(self, name):
        id = self.random.choice(list(self.history.tasks))
        self.history.note(name, id)
        await FAULTS[name](self, id)

    def reached(self, point, intent):
        if self.trigger and not current_process.get().dead:
            self.trigger[1] -= 1
            if self.trigger[1] < 0:
                (fault, _), self.trigger = self.trigger, None
                self.history.note(fault.__name__, point, intent.id)
                if point == "before_outcome":
                    self.history.unrecordable.add(intent.id)
                fault()

    async def client(self, action, *arguments, process=None):
        """Run a client's request. The refusals that a fault explains are no failure."""

        async def run(runtime):
            with suppress(*_REFUSALS):
                return await action(runtime, *arguments)

        return await (process or self.world.supervisor()).run(run)

    async def _start(self, runtime, program):
        setup = Setup(resolve=Resolve(workspace="/"), job=Job(resolution="", workspace="/"))
        return (await client_of(runtime).request(StartTask(setup=setup, input=pack(program)))).id

    async def _watch(self, runtime, id):
        with suppress(*_REFUSALS):
            async with aclosing(runtime.task(id).events()) as events:
                async for event in events:
                    if not current_process.get().dead:
                        self.history.saw(event)

    async def answer(self, runtime, question):
        tag = question["text"].split()[0]
        value = f"{tag}#answer-{len(self.history.notes)}-{self.random.random()}"
        self.history.offered.add(value)
        await runtime.task(question["task"]).answer(value)
        if not current_process.get().dead:
            self.history.accepted.append((question["task"], value))

    async def _finish(self, id):
        """With no more faults, resume and answer the task until it has ended."""

        async def advance(runtime):
            result = await (await runtime.resume(id)).wait(unattended=True)
            for question in result.questions:
                await self.answer(runtime, question)
            return result

        earlier = None
        for _ in range(60):
            result = await self.client(advance)
            if result is None:
                await trio.sleep(1)  # In all, this must outlast the longest stall of a node.
                continue
            self.history.note("result", id, result.status, result.error)
            if result.status in ("done", "cancelled") or result == earlier:
                self.history.results[id] = result
                return
            earlier = result if result.status == "failed" else None
        raise Violation(f"Task {id} does not end. Its last result was {result}.")

    async def _inspect(self, runtime):
        for id in self.history.tasks:
            task = runtime.task(id)
            self.history.trees[id] = await task.show()
            self.history.events[id] = [event async for event in task.events()]
        self.history.status = await runtime.ps()
        return True

    def pick(self, prefix):
        return self.random.choice(self.world.living(prefix) or [None])


# Faults. Each takes the scenario, and the id of one of its tasks.


def _kill(prefix):
    async def kill(scenario, id):
        def fault():
            if process := scenario.pick(prefix):
                process.kill()
                if prefix == "main":
                    Context().run(scenario.nursery.start_soon, _resume_all, scenario)

        fault.__name__ = f"kill {prefix}"
        if scenario.random.random() < 0.5:
            fault()
        else:
            scenario.trigger = [fault, scenario.random.randrange(8)]

    return kill


async def _resume_all(scenario):
    await trio.sleep(0.05 * scenario.random.random())
    for id in scenario.history.tasks:
        await scenario.client(lambda runtime, id: runtime.resume(id), id)


async def _raise_at_failpoint(scenario, id):
    def exception():
        raise InjectedBug

    scenario.trigger = [exception, scenario.random.randrange(8)]


async def _stall(scenario, id):
    """A node is unreachable for a while, and goes on running."""
    process = scenario.pick(scenario.random.choice(["worker", "tools"]))
    if process and process.transport:
        seconds = scenario.random.choice([0.1, 0.1, 1, 1, 4, 40])
        process.transport.stalled_until = trio.current_time() + seconds


async def _cut(scenario, id):
    """One connection of a node breaks, and its two ends find out at different times."""
    owners = {each.transport: each for each in scenario.world.living()}
    choices = [
        each
        for each in scenario.world.network.connections
        if each.dialler in owners and each.listener in owners and not each.is_cut
    ]
    if choices:
        connection = scenario.random.choice(choices)
        owners[connection.dialler].was_cut = owners[connection.listener].was_cut = True
        scenario.world.network.cut(connection, lambda: scenario.random.choice([0.001, 0.3]))


async def _delay_last_messages(scenario, id):
    """A worker is killed while its messages are on their way. They arrive after its successor's."""
    if worker := scenario.pick("worker"):
        arrival = trio.current_time() + 0.4 * scenario.random.random()
        for each in scenario.world.network.connections:
            if each.dialler is worker.transport:
                each.last_arrival[each.listener] = max(each.last_arrival[each.listener], arrival)
        await trio.sleep(0.05 * scenario.random.random())
        worker.kill()


async def _fill_disk(scenario, id):
    scenario.world.disk.is_full = True
    await trio.sleep(0.1 * scenario.random.random())
    scenario.world.disk.is_full = False


async def _some_call(scenario, runtime, id, kinds):
    calls = walk(await runtime.task(id).show())
    unfinished = [each for each in calls if each["kind"] in kinds and not each["ended"]]
    return scenario.random.choice(unfinished) if unfinished else None


async def _pause(scenario, id):
    async def pause(runtime):
        if flow := await _some_call(scenario, runtime, id, ["flow"]):
            await runtime.task(flow["id"]).stop()
            await trio.sleep(0.1 * scenario.random.random())
            await runtime.resume(id)

    await scenario.client(pause)


async def _cancel(scenario, id):
    async def cancel(runtime):
        if call := await _some_call(scenario, runtime, id, ["flow", "tool", "question"]):
            await runtime.task(call["id"]).cancel()
            if not current_process.get().dead:
                scenario.history.cancelled(call)

    await scenario.client(cancel)


async def _answer_twice(scenario, id):
    async def answer(runtime):
        if call := await _some_call(scenario, runtime, id, ["question"]):
            await scenario.answer(runtime, {"task": call["id"], "text": call["input"]["text"]})

    async with trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(scenario.client, answer)


async def _race_resumes(scenario, id):
    """Two supervisors resume the task at once, perhaps just after its owner was killed."""
    owner = scenario.world.supervisor()
    rivals = [SupervisorProcess(scenario.world) for _ in range(2)]
    await trio.sleep(0.02 * scenario.random.random())
    if scenario.random.random() < 0.5:
        owner.kill()
    async with trio.open_nursery() as nursery:
        for rival in rivals:
            nursery.start_soon(partial(scenario.client, lambda rt: rt.resume(id), process=rival))


async def _stop_from_outside(scenario, id):
    async def stop(runtime):
        names = [
            a.name for a in (await runtime.ps()).actors if a.kind in ("flow", "task-supervisor")
        ]
        if names and scenario.random.random() < 0.7:
            await (await runtime.lookup(scenario.random.choice(names))).stop()
        else:
            await runtime.stop_node(Node(name=scenario.random.choice(["worker-1", "worker-2"])))

    await scenario.client(stop)


FAULTS = {
    "kill a worker": _kill("worker"),
    "kill the tool node": _kill("tools"),
    "kill the supervisor": _kill("main"),
    "raise at a failpoint": _raise_at_failpoint,
    "stall a node": _stall,
    "cut a connection": _cut,
    "delay a dying worker's messages": _delay_last_messages,
    "fill the disk": _fill_disk,
    "pause": _pause,
    "cancel": _cancel,
    "answer twice": _answer_twice,
    "race two resumes": _race_resumes,
    "stop from outside": _stop_from_outside,
}


class _Log(logging.Handler):
    """Adds the supervisor's decisions to the history, and reports errors that nobody injected."""

    history = None

    def emit(self, record):
        if (process := current_process.get(None)) and not process.dead:
            self.history.note(process.name, process.pid, record.getMessage())
            error = record.exc_info and record.exc_info[1]
            if error and not isinstance(error, InjectedBug):
                self.history.errors.append(self.format(record))


def simulate(seed, trace=None):
    """Run the scenario of one seed, and return its history. Raises `Violation`."""
    clock, log, logger = _new_clock(), _Log(), logging.getLogger("callboard")

    async def main():
        trio.lowlevel.spawn_system_task(trio.sleep, 3 * _TIME_LIMIT)  # It moves a stuck clock on.
        async with trio.open_nursery() as nursery:
            scenario = Scenario(seed, nursery)
            log.history = scenario.history
            scenario.history.trace = trace
            failpoints.observers.append(scenario.reached)
            try:
                with trio.move_on_after(_TIME_LIMIT) as timer:
                    await scenario.run()
                if timer.cancelled_caught:
                    raise Violation("A task neither ends nor says what it waits for.")
            finally:
                failpoints.observers.remove(scenario.reached)
                for process in scenario.world.living():
                    process.kill()
                nursery.cancel_scope.cancel()
        scenario.world.disk.close()
        return scenario.history

    settings = {"handlers": [log], "propagate": False, "level": logging.INFO}
    try:
        with deterministic(seed, clock), patch.multiple(logger, **settings):
            logger.setLevel(logging.INFO)
            return trio.run(main, clock=clock)
    except trio.TrioInternalError as error:
        raise error.__cause__ from None
    except BaseExceptionGroup as group:
        while isinstance(group, BaseExceptionGroup):
            group = group.exceptions[0]
        raise group from group.__cause__
    finally:
        logger.setLevel(logger.level)


def _new_clock():
    """Return a virtual clock that ends a simulation in which no task can ever finish."""
    clock = MockClock(autojump_threshold=0)

    def time_until(deadline, original=clock.deadline_to_sleep_time):
        if clock.current_time() > 2 * _TIME_LIMIT:
            raise Violation(
                "The simulation does not end:\n" + _stacks(trio.lowlevel.current_root_task())
            )
        return original(deadline)

    clock.deadline_to_sleep_time = time_until
    return clock


def _stacks(task):
    below = [child for nursery in task.child_nurseries for child in nursery.child_tasks]
    names = (f"{frame.f_code.co_name}:{line}" for frame, line in task.iter_await_frames())
    return "".join(map(_stacks, below)) if below else " > ".join(names) + "\n"
