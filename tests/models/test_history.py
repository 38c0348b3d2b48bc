"""Repairing a conversation so that each tool call has one result."""

from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.models.history import NO_RESULT, repair
from callboard_actors.protocol.chat import (
    AssistantMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)

quick = settings(derandomize=True, deadline=None, database=None)


@quick
@given(st.lists(st.sampled_from(["user", "turn", 0, 1, 2, 3])))
def test_repair_gives_each_call_one_result_directly_after_its_turn(kinds):
    ids, messages = map(str, range(1000)), []
    for place, kind in enumerate(kinds):
        if kind == "turn":
            calls = [ToolCall(id=next(ids), name="f") for _ in range(2)]
            messages.append(AssistantMessage(calls=calls))
        elif kind == "user":
            messages.append(UserMessage(text=str(place)))
        else:
            messages.append(ToolMessage(call_id=str(kind), text="done"))
    repaired = iter(repair(messages))
    for place, message in enumerate(messages):
        if not isinstance(message, ToolMessage):
            assert next(repaired) == message
            for call in getattr(message, "calls", ()):
                text = "done" if int(call.id) in kinds[place:] else NO_RESULT
                assert (result := next(repaired)).call_id == call.id and result.text == text
    assert not list(repaired)
