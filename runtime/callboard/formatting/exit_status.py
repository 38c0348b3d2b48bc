"""The exit statuses of commands."""

DONE, FAILED, USAGE_ERROR, WAITING, INTERRUPTED = 0, 1, 2, 3, 130
