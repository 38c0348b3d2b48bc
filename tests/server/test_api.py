import os
import signal

import pytest
from jsonschema import Draft202012Validator

from tests.server.support import status_and_code, wait_until

STEPS = [
    {"id": "a", "target": "echo", "input": {"text": "$task"}},
    {"id": "b", "target": "echo", "input": {"text": "x" * 3000}},
    {"id": "c", "target": "echo", "input": {"text": "$a!"}, "after": ["b"]},
]


def test_a_task_is_started_followed_and_shown(server):
    id = server.start("Hello", agent="theatre/crew", model=f"script:{server.script}")
    events = [event for _, event in server.events(id)]
    assert (events[0]["type"], events[0]["task"]) == ("started", id)
    assert (events[-1]["type"], events[-1]["answer"]) == ("result", "You said: Hello")
    shown = server.get(f"/tasks/{id}")
    assert (shown["status"], shown["answer"]) == ("done", "You said: Hello")
    assert [child["kind"] for child in shown["children"]] == ["model"]
    assert [task["id"] for task in server.get("/tasks?last=1")["tasks"]] == [id]


def test_a_stream_goes_on_after_any_event(server):
    id = server.start(flow="scene")
    server.until(id, type="question")
    server.post(f"/tasks/{id}/stop")
    whole = list(server.events(id))
    assert len({after for after, _ in whole[:-1]}) == len(whole) - 1
    assert "question" in [event["type"] for _, event in whole]
    for index, (after, _) in enumerate(whole[:-1]):
        assert list(server.events(id, after)) == whole[index + 1 :]
    server.post(f"/tasks/{id}/cancel")


def test_an_approval_is_given_by_the_id_of_its_task(server):
    server.set_replies({"tool": "stamp", "arguments": {"text": "a"}}, "{{results}}")
    id = server.start()
    server.until(id, type="question", approves="stamp")
    assert server.get(f"/tasks/{id}")["answer"] is None
    server.post(f"/tasks/{id}/answer", value=True)
    assert server.result(id)["answer"] == "stamped"


def test_a_question_stays_open_until_an_answer_fits(server):
    id = server.start(flow="scene")
    question = server.until(id, type="question", text="Which colour?")["task"]
    assert [each["task"] for each in server.get(f"/tasks/{id}/questions")["questions"]] == [
        question
    ]
    unfit = server.http.post(f"/tasks/{question}/answer", json={"value": "green"})
    assert status_and_code(unfit) == (409, "request_invalid")
    (server.folder / "go").touch()
    server.post(f"/tasks/{question}/answer", value="Blue")
    assert server.result(id)["answer"] == "It is blue."
    assert server.get(f"/tasks/{id}/questions") == {"questions": []}


def test_a_task_is_stopped_resumed_and_cancelled(server):
    id = server.start(flow="crowd", flow_options={"calls": 0, "cue": "go"})
    call = server.until(id, type="call", target="hold")["task"]
    assert server.post(f"/tasks/{id}/stop")["status"] == "waiting"
    assert server.post(f"/tasks/{id}/resume")["status"] == "running"
    assert server.post(f"/tasks/{id}/cancel")["status"] == "cancelled"
    assert server.get(f"/tasks/{call}")["status"] == "cancelled"


def test_a_workflow_runs_and_has_a_graph(server):
    id = server.start("hi", workflow={"steps": STEPS})
    assert server.result(id)["answer"] == "hi!"
    graph = {step["id"]: step["after"] for step in server.get(f"/tasks/{id}/graph")["steps"]}
    assert graph == {"a": [], "b": [], "c": ["b", "a"]}
    long = server.until(id, type="call", label="b")["task"]
    assert server.get(f"/tasks/{long}/call")["value"] == "x" * 3000
    assert status_and_code(server.http.get(f"/tasks/{long}/graph")) == (409, "request_invalid")


def test_a_conversation_remembers(server):
    id = server.post("/conversations", key="remembers")["id"]
    assert server.post("/conversations", key="remembers")["id"] == id
    tasks = [server.post(f"/conversations/{id}/messages", message=m)["id"] for m in ("a", "b")]
    server.result(tasks[1])
    messages = server.get(f"/conversations/{id}/messages")["messages"]
    assert [each["content"] for each in messages] == ["a", "You said: a", "b", "You said: b"]
    assert [task["id"] for task in server.get(f"/conversations/{id}")["tasks"]] == tasks
    assert id in [each["id"] for each in server.get("/conversations")["conversations"]]


def test_a_change_of_plugins_is_previewed_and_then_made(server):
    id = server.post("/conversations")["id"]
    before = server.get(f"/conversations/{id}/agent")
    preview = server.post("/resolve", conversation=id, remove=["stage"])
    assert {each["id"] for each in preview["removed"]} == {"stage", "props"}
    assert server.get(f"/conversations/{id}/agent") == before
    server.post(f"/conversations/{id}/plugins", remove=["stage"])
    assert server.get(f"/conversations/{id}/agent") == preview
    refused = server.http.post(f"/conversations/{id}/plugins", json={"remove": ["core"]})
    assert status_and_code(refused) == (400, "core_not_removable")


def test_agents_and_plugins_include_those_of_from(server):
    assert "theatre/crew" in [agent["ref"] for agent in server.get("/agents")["agents"]]
    plugins = {(each["marketplace"], each["id"]) for each in server.get("/plugins")["plugins"]}
    assert {("callboard", "core"), ("theatre", "stage")} <= plugins


def test_nodes_show_work_in_hand_and_outlast_one_that_is_stuck(server):
    id = server.start(flow="crowd", flow_options={"calls": 0, "cue": "go"})
    host = wait_until(
        lambda: [a for a in server.get("/nodes")["actors"] if a["kind"] == "tool" and a["handling"]]
    )[0]
    [pid] = [node["pid"] for node in server.get("/nodes")["nodes"] if node["name"] == host["node"]]
    os.kill(pid, signal.SIGSTOP)
    try:
        stuck = server.get("/nodes")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert not next(node for node in stuck["nodes"] if node["pid"] == pid)["answers"]
    assert next(a for a in stuck["actors"] if a["name"] == host["name"])["queued"] is None
    (server.folder / "go").touch()
    assert server.result(id)["status"] == "done"


@pytest.mark.parametrize(
    ("path", "body", "refusal"),
    [
        ("/tasks", b"", (400, "input_invalid")),
        ("/tasks", b"{", (400, "input_invalid")),
        ("/tasks", b"[" * 100_000, (400, "input_invalid")),
        ("/tasks", b'{"task": "\\ud800"}', (400, "input_invalid")),
        ("/tasks", b'{"task": " "}', (400, "input_invalid")),
        ("/tasks", b'{"task": "a", "modle": "b"}', (400, "input_invalid")),
        ("/tasks", b'{"task": "a", "model": "nowhere:b"}', (400, "model_invalid")),
        ("/tasks", b'{"task": "a", "agent": "nobody"}', (400, "agent_not_installed")),
        ("/tasks", b'{"task": "a", "limits": {"turns": -1}}', (400, "option_invalid")),
        ("/tasks", b'{"task": "a", "cwd": "\\u0000"}', (400, "option_invalid")),
        ("/tasks", b'{"workflow": {"steps": []}}', (400, "workflow_invalid")),
        ("/tasks/nothing/cancel", b"", (404, "task_unknown")),
        ("/tasks/%00/stop", b"", (404, "task_unknown")),
        ("/conversations/nothing/messages", b'{"message": "a"}', (404, "task_unknown")),
        ("/nothing", b"", (404, "route_unknown")),
        ("/nodes", b"", (405, "route_unknown")),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_request_is_refused_in_words(server, path, body, refusal):
    assert status_and_code(server.http.post(path, content=body)) == refusal


def test_a_wrong_stream_is_refused_before_it_begins(server):
    assert status_and_code(server.http.get("/tasks/nothing/events")) == (404, "task_unknown")
    response = server.http.get(f"/tasks/{server.start()}/events", headers={"Last-Event-ID": "x"})
    assert status_and_code(response) == (400, "input_invalid")


def test_every_reply_fits_its_description(server):
    description = server.get("/openapi.json")
    conversation = server.post("/conversations")["id"]
    server.result(server.post(f"/conversations/{conversation}/messages", message="a")["id"])
    server.result(task := server.start(workflow={"steps": STEPS}))
    checked = 0
    for path, operations in description["paths"].items():
        content = operations.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        if "application/json" in content:
            schema = content["application/json"]["schema"] | {
                "components": description["components"]
            }
            id = conversation if "conversations" in path else task
            Draft202012Validator(schema).validate(server.get(path[3:].replace("{id}", id)))
            checked += 1
    assert checked >= 14
    assert all(o["summary"] for each in description["paths"].values() for o in each.values())
