"""The log that `debug = true` asks for. It goes to standard error, from whichever node."""

import sys


def debug(subject: str, text: str) -> None:
    """One line, in which no character of `text` can act on a terminal."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    sys.stderr.write(f"debug {subject}: {line}\n")
    sys.stderr.flush()
