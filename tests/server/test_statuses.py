"""The terminal's tree and the board show the statuses that `tasks show` gives."""

import json
import subprocess

import pytest

from callboard.cli.display.call_tree import CallTree
from tests.server.support import COMMAND, MARKETPLACE, wait_until


def statuses_in(call):
    return [call["status"], *(each for child in call["children"] for each in statuses_in(child))]


def shown(server, id, expected):
    """What `tasks show` gives, once the task has reached the `expected` statuses."""
    wait_until(lambda: statuses_in(server.get(f"/tasks/{id}")) == expected.split())
    output = subprocess.check_output([*COMMAND, "tasks", "show", id, "--json"], cwd=server.folder)
    return statuses_in(json.loads(output))


def steered(server):
    """Ask, pause, resume and cancel. Yields the task's id and its statuses after each step."""
    id = server.start(flow="act")
    yield id, shown(server, id, "waiting waiting done waiting")
    server.post(f"/tasks/{id}/answer", value="Red")
    yield id, shown(server, id, "running running done done running")
    server.post(f"/tasks/{id}/stop")
    yield id, shown(server, id, "waiting waiting done done running")
    server.post(f"/tasks/{id}/resume")
    yield id, shown(server, id, "running running done done running")
    server.post(f"/tasks/{id}/cancel")
    yield id, shown(server, id, "cancelled cancelled done done cancelled")


def cancelled_while_asking(server):
    id = server.start(flow="act")
    yield id, shown(server, id, "waiting waiting done waiting")
    server.post(f"/tasks/{id}/stop")
    server.result(id)
    server.post(f"/tasks/{id}/cancel")
    yield id, shown(server, id, "cancelled cancelled done cancelled")


def killed(server):
    """Kill the process that runs a task, which leaves no row, and then resume the task."""
    options = ["--flow", "crowd", "--from", MARKETPLACE, "--option=calls=1", "--option=cue=go"]
    command = [*COMMAND, "run", "Begin.", "--json", "--model", f"script:{server.script}", *options]
    with subprocess.Popen(command, cwd=server.folder, stdout=subprocess.PIPE) as run:
        try:
            events = map(json.loads, run.stdout)
            id = next(events)["task"]
            next(event for event in events if event.get("target") == "hold")
        finally:
            run.kill()
    yield id, shown(server, id, "pending done pending")
    server.post(f"/tasks/{id}/resume")
    yield id, shown(server, id, "running done running")
    server.post(f"/tasks/{id}/cancel")
    yield id, shown(server, id, "cancelled done cancelled")


scenarios = pytest.mark.parametrize("scenario", [steered, cancelled_while_asking, killed])


@scenarios
def test_the_terminal_shows_the_statuses_of_tasks_show(launch, scenario):
    server, tree, position = launch(), CallTree(), ""

    def drawn():
        return [row.call.status for row in tree.rows(30)]

    for id, expected in scenario(server):
        for event_id, event in server.events(id, position):
            position = event_id
            tree.apply(event)
            if drawn() == expected and expected[0] in ("running", "waiting"):
                break  # The stream of a live task does not end.
        assert drawn() == expected


@pytest.mark.real
@scenarios
def test_the_board_shows_the_statuses_of_tasks_show(launch, visit, expect, scenario):
    server, page = launch(), None
    for id, expected in scenario(server):
        page = page or visit(server, task=id)
        icons = page.get_by_role("treeitem").get_by_role("img")
        expect(icons).to_have_count(len(expected))
        for icon, status in zip(icons.all(), expected, strict=True):
            expect(icon).to_have_accessible_name(status)
