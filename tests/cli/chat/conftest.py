from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.cli.chat.support import Chat, rules


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (folder := tmp_path / "workspace").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def model(tmp_path):
    return partial(rules, tmp_path / "model.json")


@pytest.fixture
def chat():
    with ExitStack() as stack:
        yield lambda *words: stack.enter_context(closing(Chat(*words)))


@pytest.fixture
def kit(tmp_path):
    """The options that add a plugin with two commands, and a tool that prints."""
    files = {
        "ai.iowarp.clio/marketplace.json": '{"name": "shelf"}',
        "plugins/kit/plugin.json": '{"name": "kit", "version": "1.0.0", "$schema": '
        '"https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"}',
        "plugins/kit/ai.iowarp.clio/commands/greet.md": "Greet $1 warmly.",
        "plugins/kit/ai.iowarp.clio/commands/stats.md": "Count things.",
        "plugins/kit/ai.iowarp.clio/tools/noise.py": "from callboard.sdk import tool\n"
        "@tool(read_only=True)\n"
        "def shout(text: str) -> str:\n"
        '    "Print it."\n'
        '    print("printed", text, flush=True)\n'
        "    return text\n",
    }
    for name, text in files.items():
        (path := tmp_path / "shelf" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return f"--from={tmp_path / 'shelf'}", "--agent=callboard/standard", "--add=shelf/kit"
