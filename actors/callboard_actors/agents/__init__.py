"""Agent declarations, and the `react` loop that agents run by default."""
