"""The objects that a flow holds have exactly the public members that the manual names."""

import re

from callboard.sdk import Flow
from callboard_actors.flows import errors, results
from tests import manual
from tests.flows.lab import shared

PAGE = manual.read("docs/flows.md")


def public(value):
    return sorted(name for name in dir(value) if not name.startswith("_"))


def between(start, end):
    """Return the text of the page after `start`, up to the next `end`."""
    _, found, rest = PAGE.partition(start)
    assert found, f"The page does not have {start!r}."
    return rest.partition(end)[0]


def names(text):
    return sorted(set(re.findall(r"`([a-z_]+)[`(]", text)))


def first_column(heading):
    return names(" ".join(re.findall(r"^\|(.*?)\|", between(heading, "\n\n"), re.MULTILINE)))


class Members(Flow):
    async def forward(self, task, ctx):
        handle = ctx.call("double", {"n": 1})
        result = await handle
        held = {"ctx": ctx, "workspace": ctx.workspace, "handle": handle, "result": result}
        return {"answer": ""} | {name: public(value) for name, value in held.items()}


@shared
async def test_a_running_flow_sees_only_documented_members(lab):
    found = (await lab.run(flow=Members())).outputs
    assert found["ctx"] == first_column("| Member |")
    assert found["workspace"] == names(between("| `workspace` |", "\n"))
    assert found["handle"] == names(between("A handle has", "\n\n"))
    assert found["result"] == names(between("A `CallResult` has", "\n\n"))


def test_a_flow_has_only_documented_members():
    assert public(Flow("council")) == first_column("| Member of `Flow` |")


def test_the_module_that_plugins_import_as_clio_outcomes_has_every_error():
    classes = {name for name, value in vars(errors).items() if isinstance(value, type)}
    defined = {name for name in classes if issubclass(vars(errors)[name], errors.FlowOutcome)}
    assert "FlowStall" in defined
    assert defined <= set(public(results))
