"""Readers of Claude Code's marketplaces, plugins and hooks."""
