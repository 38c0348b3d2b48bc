"""Node processes: starting, placing work on, draining and killing them."""
