"""Running users' code: loading it, and the threads, event loop and subprocesses that it uses."""
