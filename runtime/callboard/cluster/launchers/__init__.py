"""Launchers, which start machines with ssh, Slurm or Ray. The configuration calls them engines."""
