import json
import os
import signal
import socket
import subprocess

import httpx
import pytest

from tests.server import support
from tests.server.support import COMMAND, MARKETPLACE

DIES_ONCE_A_TASK_IS_ON_DISK = """
import os, runpy
from callboard.supervisor.control import TaskControl

async def start_and_die(*arguments, start=TaskControl.start):
    await start(*arguments)
    os._exit(9)

TaskControl.start = start_and_die
runpy.run_module("callboard", run_name="__main__")
"""


@pytest.mark.parametrize("in_conversation", [False, True])
def test_a_task_is_resumed_though_its_request_got_no_reply(launch, monkeypatch, in_conversation):
    with monkeypatch.context() as patch:
        patch.setattr(support, "COMMAND", [COMMAND[0], "-c", DIES_ONCE_A_TASK_IS_ON_DISK])
        first = launch()
    path, body = "/tasks", {"task": "Hello."}
    if in_conversation:
        path = f"/conversations/{first.post('/conversations')['id']}/messages"
        body = {"message": "Hello."}
    with pytest.raises(httpx.TransportError):
        first.post(path, **body)
    assert first.process.wait(60) == 9
    second = launch()
    [id] = second.startup["resumed"]
    assert second.result(id)["answer"] == "You said: Hello."


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_next_server_goes_on_with_its_own_work_only(launch, tmp_path, how):
    first = launch()
    asking = first.start(flow="scene")
    holding, stopped = (
        first.start(flow="crowd", flow_options={"calls": 1, "cue": "go"}) for _ in range(2)
    )
    first.until(asking, type="question")
    first.until(holding, type="call", target="hold")
    first.post(f"/tasks/{stopped}/stop")
    run = [*COMMAND, "run", "--json", "--flow", "booking", "--from", MARKETPLACE]
    printed = subprocess.run(run, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    foreign = json.loads(printed.stdout.splitlines()[0])["task"]
    first.end(how)

    second = launch()
    assert second.startup["resumed"] == [asking, holding]
    assert second.token != first.token
    (tmp_path / "go").touch()
    second.post(f"/tasks/{asking}/answer", value="red")
    assert second.result(asking)["answer"] == "It is red."
    assert second.result(holding)["status"] == "done"
    assert (tmp_path / "stamps.txt").read_text() == "once\n"
    assert second.get(f"/tasks/{stopped}")["reason"] == "it was stopped"

    second.post(f"/tasks/{foreign}/answer", value="Hamlet")
    assert second.until(foreign, type="question")["text"] == "For whom?"


def test_a_task_of_another_process_is_followed_and_cancelled(launch, tmp_path):
    server = launch()
    run = [*COMMAND, "run", "--json", "--flow", "crowd", "--from", MARKETPLACE]
    run += ["--option", "cue=go", "--option", "calls=1"]
    with subprocess.Popen(run, cwd=tmp_path, stdout=subprocess.PIPE) as shell:
        try:
            id = json.loads(shell.stdout.readline())["task"]
            call = server.until(id, type="call", target="hold")["task"]
            assert server.get(f"/tasks/{call}/call")["input"] == {"cue": "go"}
            assert server.get(f"/tasks/{id}/agent")["agent"] == "theatre/crew"
            server.post(f"/tasks/{id}/cancel")
            shell.communicate(timeout=60)
        finally:
            shell.kill()
    assert (shell.returncode, server.result(id)["status"]) == (130, "cancelled")


def test_a_stalled_reader_holds_up_neither_a_run_nor_the_end(launch):
    token = "a-token-of-my-own-choosing"
    server = launch(env=os.environ | {"CALLBOARD_TOKEN": token})
    assert server.token == token
    # Each é is six bytes of JSON, so this is several times what the sockets can hold.
    options = {"calls": 700, "width": 2000, "cue": "go"}
    id = server.start(flow="crowd", flow_options=options)
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        reader.connect(("127.0.0.1", server.http.base_url.port))
        head = f"GET /v1/tasks/{id}/events HTTP/1.1\r\nHost: localhost\r\n"
        reader.sendall(f"{head}Authorization: Bearer {token}\r\n\r\n".encode())
        assert reader.recv(12) == b"HTTP/1.1 200"
        (server.folder / "go").touch()
        assert server.result(id)["answer"] == "700 calls."
        assert server.end() == 130


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["--port", "{port}"], "listen_failed"), (["--agent", "nobody"], "agent_not_installed")],
)
def test_a_wrong_start_is_refused_in_words(tmp_path, arguments, code):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [each.format(port=taken.getsockname()[1]) for each in arguments]
        command = [*COMMAND, "serve", "--json", "--port", "0", *arguments]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (ended.returncode, json.loads(ended.stdout)["errors"][0]["code"]) == (2, code)


def test_it_answers_to_the_names_it_is_given_and_to_no_other(launch):
    server = launch("--host", "localhost", "--allow-host", "Board.Example")

    def status(**headers):
        return server.http.get("/tasks", headers=headers).status_code

    assert status() == status(Host="board.example:8443") == 200
    assert status(Host="board.example", Origin="https://board.example") == 200
    assert status(Host="other.example") == status(Origin="https://board.example") == 403
    assert status(Host="board.example", Authorization="") == 401


def test_the_defaults_follow_the_configuration(launch, tmp_path):
    (tmp_path / ".callboard").mkdir()
    (tmp_path / ".callboard/config.toml").write_text('approval = "auto-edit"')
    subprocess.run([*COMMAND, "plugin", "trust", "."], cwd=tmp_path, check=True)
    assert launch().get("/defaults")["approval"] == "auto-edit"
