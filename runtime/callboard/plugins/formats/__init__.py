"""Readers that turn plugin files into records. Reading never runs a plugin's code."""
