import json
import textwrap

import pytest

import callboard
from callboard.experiments.runner import run_trials_and_report
from callboard.experiments.spec import experiment_of
from callboard.testing import script

TOOLS = '''
    import os, time
    from pathlib import Path
    from callboard.sdk import tool

    @tool(permission="allow")
    def mark(log: str, name: str) -> str:
        """A side effect outside the workspace, and a file inside it."""
        with open(log, "a") as file:
            file.write(name + "\\n")
        seen = sorted(os.listdir())
        Path(name).write_text(name)
        return " ".join(seen) or "empty"

    @tool(read_only=True)
    def look(gate: str = "") -> str:
        """Wait for the gate, then list the workspace."""
        while gate and not os.path.exists(gate):
            Path(f"{gate}-{os.getpid()}").touch()
            time.sleep(0.02)
        return " ".join(sorted(os.listdir()))

    @tool(read_only=True)
    def pid() -> int:
        """The tool node's process."""
        return os.getpid()
'''
HELPER = """
    from callboard.sdk import Subagent
    helper = Subagent(id="helper", description="Helps.", prompt="You help.", plugins=["spare"])
"""
AGENT = """
    from callboard.sdk import Agent
    class {0}(Agent):
        id = "{0}"
        plugins = {1}
"""


class Lab:
    """A folder with a marketplace, in which experiments are run."""

    def __init__(self, folder):
        self.folder, self.out, self.log = folder, folder / "out", folder / "log"
        for name in ("kit", "spare", "staff"):
            schema = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
            manifest = json.dumps({"$schema": schema, "name": name})
            self.write(f"lab/plugins/{name}/plugin.json", manifest)
        self.write("lab/plugins/kit/ai.iowarp.clio/tools/kit.py", TOOLS)
        self.write("lab/plugins/staff/ai.iowarp.clio/subagents/helper.py", HELPER)
        self.write("lab/agents/one.py", AGENT.format("one", ["core", "kit", "memory", "staff"]))
        self.write("lab/agents/two.py", AGENT.format("two", ["core", "spare"]))

    def write(self, name, text):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def model(self, *replies):
        return script(self.folder / "model.json", *replies)

    async def run(self, *inputs, retry_failed=False, **keys):
        """Each input is its case's id and target too."""
        rows = [{"id": text, "input": text, "target": text} for text in inputs]
        experiment = experiment_of(None, {"dataset": rows, **keys})
        async with callboard.open_runtime() as runtime:
            return await run_trials_and_report(
                runtime, experiment, self.out, retry_failed=retry_failed
            )


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path)
