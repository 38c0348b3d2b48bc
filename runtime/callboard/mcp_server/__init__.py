"""`callboard mcp`: agents and flows as the tools of an MCP server."""
