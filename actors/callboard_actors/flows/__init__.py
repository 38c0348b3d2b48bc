"""Flows: procedures whose calls are recorded, so that they continue after a crash."""
