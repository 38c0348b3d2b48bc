"""Plugins and marketplaces: reading, storing and trusting them, and resolving them into agents.

Each subpackage imports only those before it: `formats` reads files into `records`, `store` keeps
installed marketplaces, and `resolution` works out what an agent gets. `commands` uses all three.
"""
