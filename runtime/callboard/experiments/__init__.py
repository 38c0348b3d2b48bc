"""Experiments: a dataset, times a grid, times repeats. Start reading at `conduct.py`."""
