"""Stable ids for Callboard's own code.

Stored data names Callboard's functions and classes by these ids and never by module path, so the
code can move. An id is part of the stored format: never change or remove one.
"""

PREFIX = "builtin:"

LOCATIONS = {
    "builtin:shell_hook": "callboard.plugins.formats.project.shell_hook:shell_hook",
    "builtin:command_hook": "callboard.plugins.formats.claude.command_hook:command_hook",
    "builtin:flux_names": "callboard.plugins.formats.project.flux_api:install_names",
    "builtin:compact": "callboard_actors.agents.compaction:Compact",
    "builtin:react": "callboard_actors.agents.react:React",
    "builtin:workflow_flow": "callboard_actors.flows.workflow.runner:WorkflowFlow",
    "builtin:workflow": "callboard_actors.flows.workflow.model:Workflow",
    "builtin:call_tool": "callboard.cli.tool_flow:CallTool",
    "builtin:bench": "callboard.bench.agents:Load",
}
"""For each id, where its code is, as `module:name`."""

IDS = {location: id for id, location in LOCATIONS.items()}

OUTPUT_CHECK = "builtin:output_check"
"""The function that validates `output=`. It has no location, because each caller makes its own."""

PROJECT_PACKAGE = b"# builtin:flux_names\n"
"""The `__init__.py` of a project's snapshot. The loader calls that function in place of it."""
