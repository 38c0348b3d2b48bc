"""Experiments, which run each case of a dataset with a grid of options. Start at `runner.py`."""
