"""The default agent."""

from callboard.sdk import Agent


class Standard(Agent):
    """The agent that runs when no other is named."""

    id = "standard"
    version = "1.0.0"
    name = "Callboard"
    role = "a careful assistant"
    plugins = ["core", "workspace", "shell", "web", "memory", "delegation", "orchestration"]
