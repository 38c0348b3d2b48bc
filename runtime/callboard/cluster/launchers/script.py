"""Builds the bash script that sets a machine up, waits until it is ready, and joins it.

The script contains a secret key, so it is sent on standard input and never on a command line.
"""

import sys
from shlex import join, quote

from ..invites import Invite
from .base import Launch, Launcher

GRACE = 60
"""This is short because no later supervisor accepts the machine. It only covers network faults."""

# The work runs in its own process group, which includes what the set-up lines leave running. The
# group is killed when the work ends, or as soon as the launcher closes the standard input.
# The work is a function because bash prints the command of a job that has ended, and the text of
# the work contains the key.
_STOP_ON_EOF = """\
callboard_work() {{ {work}; }}
exec 3<&0; set -m
(callboard_work) </dev/null 3<&- & work=$!
(cat <&3; kill -- -$work) >/dev/null 2>&1 & watcher=$!
set +m; wait $work; status=$?
kill -- -$work -$watcher 2>/dev/null; exit $status"""


def script(launcher: Launcher, launch: Launch, name: str, invite: Invite) -> str:
    """Return the script for one launch of the machine `name`."""
    work = as_one_line(["set -e", *launch.prologue, *_steps(launcher, name, invite)])
    if launch.release:
        return f"#!/usr/bin/env bash\n{work}\n"
    return f"{as_one_line([_STOP_ON_EOF.format(work=work)])}\n"


def _steps(launcher: Launcher, name: str, invite: Invite) -> list[str]:
    steps = ["trap exit TERM"]  # With a trap, bash waits for the machine to drain.
    for line in launcher.setup:
        message = quote(f"This set-up line failed: {line}")
        steps.append(f"eval {quote(line)} || {{ echo {message} >&2; exit 1; }}")
    if launcher.ready:
        message = quote(f"Not ready after {launcher.ready_timeout} s: {launcher.ready}")
        steps += [
            f"SECONDS=0; until callboard_output=$(eval {quote(launcher.ready)} 2>&1); do",
            f"((SECONDS < {launcher.ready_timeout})) ||",
            f'{{ echo "$callboard_output" >&2; echo {message} >&2; exit 1; }}',
            "sleep 1; done",
        ]
    options = [f"--name={name}", f"--nodes={launcher.nodes}", f"--grace={GRACE}"]
    options += [f"--label={label}" for label in launcher.labels]
    python = launcher.python or quote(sys.executable)
    command = f"{python} -P -m callboard node join /dev/stdin {join(options)}"
    command += f' --until="${{callboard_until-}}" --listen={launcher.interface}'
    return [*steps, f"eval {quote(command)} <<'INVITE'", invite.model_dump_json(), "INVITE"]


def as_one_line(lines: list[str]) -> str:
    """Return a command that runs the lines and contains no line break."""
    text = "\n".join(lines).replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
    return f"eval $'{text}'"
