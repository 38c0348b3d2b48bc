"""The table of limits, beside the constants that enforce them."""

import re

from tests.manual import ROOT, read, tracked

UNITS = {"KiB": 2**10, "MiB": 2**20, "h": 3600}

# For each row, in order: the end of a source file's path, and the constant behind each figure.
SOURCES = """
    codec.py MAX_BYTES
    codec.py MAX_NESTING
    credit.py WINDOW OVERHEAD
    credit.py STALL_TIMEOUT
    topics.py BACKLOG
    bus.py CANCEL_GRACE
    core/messages.py DRAIN_TIMEOUT STOP_GRACE
    run_tool.py TOOL_ATTEMPTS
    nodes/manager.py UNRESPONSIVE
    supervisor/service.py _CLOSE_TIMEOUT
    disk_reserve.py SIZE
    journal/projections.py _PREVIEW
    react.py MAX_CORRECTIONS
    loop_detection.py STOP_AT LONGEST_CYCLE
    transcript.py MAX_SHOWN
    rate_limit.py MAX_IN_FLIGHT
    models/retry.py MAX_DELAY
    sse.py MAX_EVENT_BYTES
    protocol/chat.py MAX_IMAGE_BYTES
    history.py MAX_IMAGES _MAX_IMAGE_BYTES
    names.py LOCAL_CONTEXT
    hooks/dispatch.py TIMEOUT
    shell_hook.py MAX_VARIABLE
    tools/host.py PREVIEW_SECONDS
    approval.py MAX_SHOWN MAX_PREVIEW
    stdio_rpc.py MAX_MESSAGE
    tool_list.py MAX_PAGES
    tools/reading.py MAX_PAGE MAX_LINE
    writing.py MAX_BYTES
    searching.py MAX_NAMES TIMEOUT
    shell.py MAX_PRINTED
    fetching.py MAX_BYTES TIMEOUT MAX_REDIRECTS
    ai.iowarp.clio/limits.py MAX_BYTES
    ai.iowarp.clio/limits.py MAX_COMPONENTS MAX_DRAWN
    ai.iowarp.clio/limits.py MAX_NESTING
    ai.iowarp.clio/limits.py MAX_WORK MAX_PATTERN
    outline.py _MAX_LINES _MAX_ROWS
    snapshots.py MAX_FILES MAX_BYTES MAX_DEPTH
    formats/folder.py MAX_FILE_BYTES MAX_FRONTMATTER
    selection.py MAX_PACK_DEPTH
    resolution/inspect.py TIME_LIMIT
    git.py TIME_LIMIT
    store/requirements.py TIME_LIMIT
    project/folder.py MAX_FILES MAX_BYTES
    config/toml.py MAX_BYTES
    documents.py MAX_BYTES MAX_VALUES
    chat/readers.py MAX_LINE_BYTES
    server/routing.py MAX_BODY
    recent-tasks.js MAX_TASKS
    workflow-tab.js MAX_STEPS MAX_EDGES
    tool_call.py MAX_ROUNDS
    router.py _PING_TIMEOUT_MS
    node_agent.py _DRAIN_TIMEOUT
    spec.py MAX_FILE
    dataset.py MAX_LINE
    grid.py MAX_ARMS
    experiments/runner.py MAX_TRIALS
    plan.py MAX_IN_FLIGHT MAX_RATE MAX_REPLICAS
    mix.py MAX_ENTRIES
    units.py LONGEST
    tracing/__init__.py _FLUSHING
""".strip().splitlines()


def amount(figure):
    number, _, unit = figure.partition(" ")
    return float(number.replace(",", "")) * UNITS.get(unit, 1)


def constant(path, name):
    """From the file's text, since neither a plugin's files nor the board's can be imported."""
    text = (ROOT / path).read_text(encoding="utf-8")
    [line] = re.findall(rf"^(?:const )?((?:\w+, )*{name}(?:, \w+)* = .*)", text, re.MULTILINE)
    exec(line, values := {})
    return values[name]


def test_each_stated_limit_is_the_codes():
    table = read("docs/limits.md").partition("| At most |\n|---|---|---|\n")[2].partition("\n\n")[0]
    files = tracked("bus/*", "actors/*", "runtime/*")
    for row, source in zip(table.splitlines(), SOURCES, strict=True):
        ending, *names = source.split()
        [path] = [file for file in files if file.endswith(f"/{ending}")]
        stated = [amount(figure.strip()) for figure in row.split("|")[3].split(";")]
        assert stated == [constant(path, name) for name in names], (row, path)
