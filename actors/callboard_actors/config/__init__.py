"""What a node finds on its machine: state, configuration, files and plugins' code."""
