"""Text and exit statuses that the command line, the HTTP API and the MCP server share."""
