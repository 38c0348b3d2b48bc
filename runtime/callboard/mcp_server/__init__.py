"""The MCP server of `callboard mcp`, which exposes agents and flows as tools."""
