"""The examples of the page on actors, run as scripts outside the checkout."""

import subprocess
import sys

import pytest

from tests.manual import blocks

PRINTED = {
    "counter": "",
    "supervision": "Fragile#1 was lost: the node worker-1 exited with status 1\n",
    "cancellation": "cleaned up\nthe handler has ended\n",
    "topics": "",
}


@pytest.mark.parametrize("name", PRINTED)
def test_an_example_script(tmp_path, name):
    examples = dict(zip(PRINTED, blocks("docs/actors.md", "python"), strict=True))
    (tmp_path / "example.py").write_text(examples[name])
    command = [sys.executable, "-u", "example.py"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, PRINTED[name]), ran.stderr
