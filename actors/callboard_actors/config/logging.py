"""The debug log that `debug = true` enables. Every node writes it to standard error."""

import sys


def debug(subject: str, text: str) -> None:
    """Write one line to the log. Control characters in `text` are escaped."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    sys.stderr.write(f"debug {subject}: {line}\n")
    sys.stderr.flush()
