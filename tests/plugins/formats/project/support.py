import json

from callboard.plugins import commands
from callboard.plugins.resolution.project_scan import ProjectScan
from callboard.plugins.store.project_trust import record_trust

KEY = "sk-of-the-project-0123456789"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def trust(workspace):
    """Record trust as the command does, but without importing the code."""
    scan = ProjectScan(workspace)
    scan.add_user()
    record_trust(workspace, scan.project().code(scan.config))


async def reviewed(workspace):
    """Trust the project, and return the notice that was shown."""
    shown = []
    await commands.trust_project(workspace, shown.extend)
    return "\n".join(shown)


def script(folder, *replies):
    (folder / "script.json").write_text(json.dumps(replies))
    return f"script:{folder / 'script.json'}"


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


async def warnings_of(task):
    return [event["text"] async for event in task.events() if event["type"] == "warning"]


def files_holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [str(path.relative_to(folder)) for path in files if text.encode() in path.read_bytes()]
