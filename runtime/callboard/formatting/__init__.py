"""What the command line, the HTTP interface and the MCP server all say to people."""
