"""The bash script that turns a machine into a member: set up, wait until ready, join.

It holds a secret key, so it travels on standard input, and never in a command line.
"""

import sys
from shlex import join, quote

from ..invites import Invite
from .base import Launch, Launcher

GRACE = 60
"""Short, since no later supervisor admits the machine: this only has to outlast a network fault."""

# The work gets a process group, which takes in whatever the set-up lines leave running. The group
# is ended when the work is over, or as soon as the launcher's end of the standard input closes.
_TETHERED = """\
exec 3<&0; set -m
({work}) </dev/null 3<&- & work=$!
(cat <&3; kill -- -$work) >/dev/null 2>&1 & tether=$!
set +m; wait $work; status=$?
kill -- -$work -$tether 2>/dev/null; exit $status"""


def script(engine: Launcher, launch: Launch, name: str, invite: Invite) -> str:
    work = as_one_line(["set -e", *launch.prologue, *_steps(engine, name, invite)])
    if launch.release:
        return f"#!/usr/bin/env bash\n{work}\n"
    return f"{as_one_line([_TETHERED.format(work=work)])}\n"


def _steps(engine: Launcher, name: str, invite: Invite) -> list[str]:
    steps = ["trap exit TERM"]  # With a trap, bash waits for the machine to drain.
    for line in engine.setup:
        complaint = quote(f"This set-up line failed: {line}")
        steps.append(f"eval {quote(line)} || {{ echo {complaint} >&2; exit 1; }}")
    if engine.ready:
        complaint = quote(f"Not ready after {engine.ready_timeout} s: {engine.ready}")
        steps += [
            f"SECONDS=0; until callboard_said=$(eval {quote(engine.ready)} 2>&1); do",
            f"((SECONDS < {engine.ready_timeout})) ||",
            f'{{ echo "$callboard_said" >&2; echo {complaint} >&2; exit 1; }}',
            "sleep 1; done",
        ]
    terms = [f"--name={name}", f"--nodes={engine.nodes}", f"--grace={GRACE}"]
    terms += [f"--label={label}" for label in engine.labels]
    python = engine.python or quote(sys.executable)
    joining = f"{python} -P -m callboard node join /dev/stdin {join(terms)}"
    joining += f' --until="${{callboard_until-}}" --listen={engine.interface}'
    return [*steps, f"eval {quote(joining)} <<'INVITE'", invite.model_dump_json(), "INVITE"]


def as_one_line(lines: list[str]) -> str:
    """A command that runs the lines, and has no line break of its own."""
    text = "\n".join(lines).replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
    return f"eval $'{text}'"
