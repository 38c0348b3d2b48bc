"""The model of the stored tasks: its replies before the interruption, and after it."""

from tests.models.endpoint import error, turn


def call(name, /, **arguments):
    return turn(calls=[(name, arguments)])


TOO_LONG = error(400, "maximum context length is 9000 tokens", code="context_length_exceeded")
ASKING = {"steps": [{"id": "a", "target": "self", "input": "<quick>"}]}

# The last of these texts that a request's user messages contain chooses its replies.
# Each has the replies that were given before the interruption, and then those that were not.
REPLIES = {
    "<shell hook>": ([call("note", text="before")], [call("note", text="after"), "Noted."]),
    "<claude hook>": ([call("record", text="before")], [call("record", text="after"), "Recorded."]),
    "<approval>": ([call("peek", text="before"), call("record", text="after")], ["Approved."]),
    "<typed>": (["Not a list."], ['["x"]', "[1, 2]"]),
    "<class>": ([call("record", text="before")], ["Ran."]),
    "<step>": ([], ["drafted"]),
    "<quick>": (["Quick."], []),
    "<chat>": (["Hello."], []),
    "<later>": ([], ["Welcome back."]),
    "<long>": (
        [call("record", text="one " * 200), call("record", text="two " * 200), TOO_LONG],
        [],
    ),
    "<shortened>": ([], ["Shortened."]),
    "<background>": (
        [
            call("spawn_agent_task", goal="<quick>"),
            call("run_flow", flow="react", input="<quick>"),
            call("run_workflow", workflow=ASKING),
            call("query_tasks"),
            call("wait_tasks"),
            call("get_task_result", task="none"),
            call("cancel_tasks"),
            call("subagent_helper", goal="<child>"),
        ],
        ["All done."],
    ),
    "<child>": (
        [call("send_message", task="parent", message="Started."), call("ask_user", question="Go?")],
        ["Helped."],
    ),
    "<panel>": (["Blue."], []),
    "Weigh the others": (["Green."], []),
    "Which answer is best?": ([], ["1"]),
    "Write the one best answer": ([], ["Teal."]),
}
SUMMARIES = {"<chat>": "We said hello.", "<long>": "<shortened>"}


def reply_to(body):
    """The reply to a request, and whether it was given before the interruption."""
    messages = body["messages"]
    said = [each["content"] for each in messages if each["role"] == "user"]
    if messages[0]["content"].startswith("Summarise the conversation"):
        summary = next((text for key, text in SUMMARIES.items() if key in said[0]), None)
        return summary or "It was quick.", summary is not None
    prompt = next(text for text in reversed(said) if any(key in text for key in REPLIES))
    key = max(REPLIES, key=prompt.rfind)
    before, after = REPLIES[key]
    number = sum(each["role"] == "assistant" for each in messages)
    if key in ("<shortened>", "<later>"):  # A summary has replaced some of the earlier turns.
        number = 0
    return [*before, *after][number], number < len(before)
