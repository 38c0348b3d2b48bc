"""The Python API: `Runtime`, `Task`, `Conversation` and `run_sync`."""
