"""The exit statuses of commands."""

DONE, FAILED, WRONG, WAITING, INTERRUPTED = 0, 1, 2, 3, 130
