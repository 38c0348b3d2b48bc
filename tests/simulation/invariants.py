"""What a simulation observed, and the promises that it is checked against."""

from collections import defaultdict

import trio

from tests.simulation.programs import SIDE_EFFECTS


class Violation(AssertionError):
    """A promise was broken."""


class History:
    """What clients and tools have seen. It is kept outside the simulated processes and disk."""

    def __init__(self, world):
        self.executions = world.executions = []
        self.received = world.received = []
        """Each `(tag, value)` that a call returned to a flow."""
        self.tasks, self.results, self.trees, self.events = {}, {}, {}, {}
        self.offered, self.accepted = set(), []
        self.seen, self.cancels, self.errors, self.notes = {}, [], [], []
        self.unrecordable = set()
        """The calls for which a fault struck just as their outcome was to be recorded."""
        self.status = self.trace = None

    def note(self, *words):
        self.notes.append(line := f"{trio.current_time():9.4f} {' '.join(map(str, words))}")
        if self.trace:
            self.trace(line)

    def saw(self, event):
        if event["type"] == "finished" and event["status"] == "done":
            self.seen[event["task"]] = event.get("value", event.get("answer"))

    def cancelled(self, call):
        self.note("cancel confirmed", call["id"])
        self.cancels.append((call, trio.current_time()))


def walk(tree):
    calls = [tree]
    for call in calls:
        calls += call["children"]
    return calls


def tag_of(call, history):
    given = call["input"]
    if call["kind"] == "flow":
        return call["label"] or history.tasks[call["id"]]
    if call["kind"] == "question":
        return given["text"].split()[0]
    return given["tag"] if call["kind"] == "tool" else given[0]


def check(history):
    runs = defaultdict(list)
    for execution in history.executions:
        runs[execution.tag].append(execution)
    calls = {call["id"]: call for tree in history.trees.values() for call in walk(tree)}
    for promise in (
        no_unexpected_error,
        no_side_effect_repeats,
        no_result_goes_to_another_call,
        no_finished_result_is_lost,
        nothing_runs_after_a_cancel,
        every_task_ends,
        events_agree_with_the_tree,
    ):
        if problem := next(promise(history, runs, calls), None):
            raise Violation(f"{promise.__name__}: {problem}")


def no_unexpected_error(history, runs, calls):
    yield from history.errors


def no_side_effect_repeats(history, runs, calls):
    for tag, executions in runs.items():
        if executions[0].kind in SIDE_EFFECTS and len(executions) > 1:
            yield f"{tag} ran at {[each.activity[0] for each in executions]}"


def no_result_goes_to_another_call(history, runs, calls):
    for tag, value in history.received:
        produced = {each.value for each in runs.get(tag, ()) if each.finished}
        if not (value in produced or (value in history.offered and value.startswith(f"{tag}#"))):
            yield f"{tag} returned {value}"


def no_finished_result_is_lost(history, runs, calls):
    """What a client was told stays true. A tool's result is lost only with its node or link."""
    for id, value in [*history.seen.items(), *history.accepted]:
        call = calls.get(id, {})
        if call.get("value", call.get("answer")) != value:
            yield f"a client was told that {id} gave {value}, and the journal has {call}"
    for call in calls.values():
        if call["kind"] == "tool" and call["id"] not in history.unrecordable:
            executions = runs.get(tag_of(call, history), [])
            discarded = executions if call["status"] == "lost" else executions[:-1]
            for each in discarded:
                healthy = not (each.process.dead or each.process.was_cut)
                if each.finished and healthy:
                    yield f"{each.value} finished on a healthy node, and was not kept: {call}"


def nothing_runs_after_a_cancel(history, runs, calls):
    """A node whose link has broken stops its work when it finds that out, and not before."""
    for call, confirmed in history.cancels:
        tag = tag_of(call, history)
        for each in history.executions:
            is_below = each.tag == tag or each.tag.startswith(f"{tag}.")
            if is_below and each.activity[-1] > confirmed and not each.process.was_cut:
                yield f"{each.tag} ran at {each.activity}, after the cancel of {tag} at {confirmed}"


def every_task_ends(history, runs, calls):
    for id, result in history.results.items():
        if result.reason in ("mismatch", "interrupted", "journal", "unavailable"):
            yield f"{id} cannot be resumed: {result.error}"
        if result.status != history.trees[id]["status"]:
            yield f"{id} was reported as {result.status}, and is {history.trees[id]['status']}"
    for call in calls.values():
        if call["status"] in ("running", "cancelling"):
            yield f"{call['id']} is still {call['status']}"
    if left := [a.name for a in history.status.actors if a.kind in ("flow", "task-supervisor")]:
        yield f"these actors are left: {left}"
    if busy := [node.name for node in history.status.nodes if node.load]:
        yield f"these nodes still count as loaded: {busy}"


def events_agree_with_the_tree(history, runs, calls):
    for events in history.events.values():
        told = {}
        for event in events:
            if event["type"] in ("started", "call", "status", "finished"):
                told[event["task"]] = event["status"]
        for id, status in told.items():
            if status != calls[id]["status"]:
                yield f"the events end with {id} {status}, and the tree has {calls[id]['status']}"
