"""Load on the tools of an MCP server or of an agent. Start reading at `generator.py`."""
