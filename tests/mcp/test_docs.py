import shutil
import subprocess
import sys

from tests.manual import blocks
from tests.mcp.support import HERE


def test_the_example_in_the_manual_runs(tmp_path):
    [example] = blocks("docs/tool-servers.md", "python")
    (tmp_path / "example.py").write_text(example)
    shutil.copy(HERE / "raw_server.py", tmp_path / "server.py")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"3\n", b"")
