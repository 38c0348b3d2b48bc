"""Stable ids for Callboard's own code.

Stored data names Callboard's functions and classes by these ids and never by module path, so the
code can move. An id is part of the stored format: never change or remove one.
"""

PREFIX = "builtin:"

LOCATIONS = {
    "builtin:shell_hook": "callboard.projects.shell_hook:shell_hook",
    "builtin:command_hook": "callboard.plugins.command_hook:command_hook",
    "builtin:flux_names": "callboard.projects.flux:install_names",
    "builtin:compact": "callboard_actors.agent.compaction:Compact",
    "builtin:react": "callboard_actors.agent.react:React",
    "builtin:workflow_flow": "callboard_actors.flows.workflow_flow:WorkflowFlow",
    "builtin:workflow": "callboard_actors.flows.workflow:Workflow",
    "builtin:call_tool": "callboard.cli.calling:CallTool",
    "builtin:bench": "callboard.lab.load.agents:Load",
}
"""For each id, where its code is, as `module:name`."""

IDS = {location: id for id, location in LOCATIONS.items()}

OUTPUT_CHECK = "builtin:output_check"
"""The function that validates `output=`. It has no location, because each caller makes its own."""

PROJECT_PACKAGE = b"# builtin:flux_names\n"
"""The `__init__.py` of a project's snapshot. The loader calls that function in place of it."""
