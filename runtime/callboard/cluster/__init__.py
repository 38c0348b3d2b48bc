"""Clusters: how other machines are invited, join a supervisor, and work without shared files."""
