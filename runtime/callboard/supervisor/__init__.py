"""The supervision of tasks: admitting, recording, dispatching, retrying and cancelling calls."""
