"""The server of known behaviour, and levels made up for the pure functions."""

import json
import shlex
import sys
from pathlib import Path

from callboard.bench.metrics import Level, TimeStats

SERVER = str(Path(__file__).with_name("known_server.py"))
KNOWN = shlex.join([sys.executable, "-S", SERVER])
NO_ERRORS = {"tool": 0, "protocol": 0, "transport": 0, "timeout": 0}


def logged():
    """What the server saw, in the order that it read it."""
    calls = map(json.loads, Path("calls.jsonl").read_text().splitlines())
    return sorted(calls, key=lambda call: call["read"])


def level(per_s=100, ms=10, errors=None, **fields):
    """Ten seconds in which every successful call took `ms`."""
    times = dict.fromkeys(TimeStats.model_fields, ms)
    usual = {"ok": round(per_s * 10), "seconds": 10, "in_flight": per_s * (ms or 0) / 1000}
    errors = NO_ERRORS | (errors or {})
    return Level(per_s=per_s, errors=errors, service=TimeStats(**times), **(times | usual | fields))
