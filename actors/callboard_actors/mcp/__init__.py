"""MCP servers as supervised actors. Only `hosting` is light enough to import anywhere."""
