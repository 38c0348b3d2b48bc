"""The MCP client, with one supervised actor for each server.

Only `routing` is cheap to import. The other modules load the MCP SDK or serve those that do.
"""
