"""Load tests for the tools of an MCP server or an agent. Start at `generator.py`."""
