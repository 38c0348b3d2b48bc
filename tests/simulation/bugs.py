"""Bugs that can be planted in the supervisor, to show that the simulator finds them."""

from unittest.mock import patch

from callboard.journal.store import Journal
from callboard.supervisor import task_supervisor
from callboard.supervisor.run_flow import FlowRun
from callboard.supervisor.run_tool import ToolRun
from callboard.supervisor.subscriptions import Watcher


def _keep_token(run, token, fence=FlowRun._fence):
    fence(run, token)
    run.task.tree.attempts[token] = run


def _confirm_at_once(run, stop=ToolRun._stop):
    stop(run)
    if run._task.ending:
        run._stopped()


async def _nothing(watcher):
    pass


BUGS = {
    "no-fencing": patch.object(FlowRun, "_fence", _keep_token),
    "no-commit-before-effect": patch.object(Journal, "after_sync", lambda _, then: then()),
    "repeat-calls-in-doubt": patch.object(task_supervisor, "_why_not_again", lambda call: None),
    "cancel-does-not-wait": patch.object(ToolRun, "_stop", _confirm_at_once),
    "report-before-commit": patch.object(Watcher, "_sync", _nothing),
}
