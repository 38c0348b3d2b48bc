"""Agents: how they are declared, and the `react` loop that they run by default."""
