"""A real `callboard serve`, and a client of it."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

MARKETPLACE = Path(__file__).with_name("marketplace")
COMMAND = [sys.executable, "-m", "callboard"]


class Server:
    def __init__(self, folder, *arguments, env=None):
        self.folder, self.script = folder, folder / "script.json"
        if not self.script.exists():
            self.set_replies("You said: {{user}}")
        options = ["--from", MARKETPLACE, "--model", f"script:{self.script}", "--port", "0"]
        with (folder / "stderr.txt").open("a") as stderr:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--json", *options, *arguments],
                cwd=folder,
                env=env,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        with self.process.stdout as stdout:
            self.startup = json.loads(stdout.readline() or "{}")
        assert "url" in self.startup, (self.startup, self.stderr())
        self.url, self.token = self.startup["url"], self.startup["token"]
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(
            base_url=f"{self.url}/v1", headers=self.headers, timeout=90, trust_env=False
        )

    def set_replies(self, *replies, rules=()):
        """Set what the model replies."""
        self.script.write_text(json.dumps({"replies": replies, "rules": rules}))

    def stderr(self):
        return (self.folder / "stderr.txt").read_text()

    def get(self, path):
        return _json(self.http.get(path))

    def post(self, path, **body):
        return _json(self.http.post(path, json=body))

    def start(self, task="Begin.", **options):
        return self.post("/tasks", task=task, **options)["id"]

    def events(self, id, after=""):
        """Each event with its id, as it arrives."""
        headers = {"Last-Event-ID": after}
        with self.http.stream("GET", f"/tasks/{id}/events", headers=headers) as response:
            assert response.status_code == 200
            for line in response.iter_lines():
                if line.startswith("id: "):
                    after = line[4:]
                elif line.startswith("data: "):
                    yield after, json.loads(line[6:])

    def until(self, id, **fields):
        """The first event that has these fields."""
        return next(event for _, event in self.events(id) if fields.items() <= event.items())

    def result(self, id):
        return self.until(id, type="result")

    def end(self, how=signal.SIGTERM):
        self.http.close()
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()


def _json(response):
    assert response.status_code == 200, response.text
    return response.json()


def status_and_code(response):
    return response.status_code, response.json()["errors"][0]["code"]


def wait_until(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value
