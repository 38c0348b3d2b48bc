"""Declaring a hook with `@hook`."""

import pytest

from callboard_actors.hooks.hook import declared_hook, hook
from callboard_actors.protocol.specs import Code

CODE = Code(root="", file="m", name="f")


def test_a_declaration_becomes_a_spec():
    @hook("tool_call", before="audit", after=["core.log"], tools="fs_.*", priority=1)
    def guard(event):
        return event

    declaration = declared_hook(guard)
    spec = declaration.spec(CODE, "lab")
    assert (spec.id, spec.before, spec.after) == ("lab.guard", ("lab.audit",), ("core.log",))
    assert spec.fail_closed
    assert "priority=" in declaration.warnings[0]
    assert guard(1) == 1
    assert declared_hook(print) is None


def test_a_guard_that_could_never_run_is_not_declared():
    with pytest.raises(ValueError, match="'tool_call'"):
        hook("toolcall")
    with pytest.raises(ValueError, match="regular expression"):
        hook("tool_call", tools="*")
    with pytest.raises(TypeError, match="needs an event"):
        hook(lambda event: None)
    with pytest.raises(TypeError, match="two @hook"):
        hook("stop")(hook("answer")(lambda event: None))
