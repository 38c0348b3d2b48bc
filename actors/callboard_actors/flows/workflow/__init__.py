"""Workflows, which are flows written as data."""
