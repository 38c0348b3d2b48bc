"""The module paths that release 0.1.0 stored, which are read as the ids of `builtin_ids`.

These strings are data in users' files. They must stay as they are when the code moves.
"""

IDS = {
    ("callboard.projects.shell_hook", "shell_hook"): "builtin:shell_hook",
    ("callboard.plugins.command_hook", "command_hook"): "builtin:command_hook",
    ("callboard_actors.agent.compaction", "Compact"): "builtin:compact",
    ("callboard_actors.agent.react", "React"): "builtin:react",
    ("callboard_actors.flows.workflow_flow", "WorkflowFlow"): "builtin:workflow_flow",
    ("callboard_actors.flows.workflow", "Workflow"): "builtin:workflow",
    ("callboard.cli.calling", "CallTool"): "builtin:call_tool",
    ("callboard.lab.load.agents", "Load"): "builtin:bench",
}
"""The id for each stored pair of a module and a name."""

OUTPUT_CHECK = "callboard.options"
"""The module of the function that validated `output=`."""

PROJECT_PACKAGE = b"from callboard.projects.flux import install_names\n\ninstall_names()\n"
"""The `__init__.py` of a project's snapshot."""
