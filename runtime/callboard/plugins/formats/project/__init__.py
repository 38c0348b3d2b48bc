"""Reads `.callboard/` and `.flux-cli/` folders into the plugins `user` and `project`."""
