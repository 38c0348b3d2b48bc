"""Terminal output for running tasks and benchmarks."""
