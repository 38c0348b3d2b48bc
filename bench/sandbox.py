"""Runs one trial in isolation: a pinned environment, a scratch home, and only loopback."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from bench.measures import Figures
from bench.workloads import Contender, Workload

BENCH = Path(__file__).resolve().parent
ENVIRONMENTS = Path(os.environ.get("BENCH_ENVS") or BENCH / ".envs").resolve()

NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "RESTATE_DISABLE_TELEMETRY": "true",
}
# Restate's package depends on Scarf, whose install script reports each installation.
NPM_CI = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]


class TrialFailed(Exception):
    """The trial gave no figures. The text says why."""


@cache
def namespace() -> list[str]:
    """The prefix that runs a command in new network and PID namespaces; empty if none can be."""
    prefix = [
        *("unshare", "-n" if os.geteuid() == 0 else "-rn"),
        *("--pid", "--mount-proc", "--kill-child"),
        *("sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"),
    ]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return prefix


def install_npm_packages(pins: Path, home: Path) -> None:
    """Install the packages that the folder `pins` locks into `home`. Raises `TrialFailed`."""
    if not shutil.which("npm"):
        raise TrialFailed(f"npm is needed to install {pins}: install Node.js")
    shutil.copytree(pins, home, dirs_exist_ok=True)
    if subprocess.run(NPM_CI, cwd=home, stdout=sys.stderr).returncode:
        raise TrialFailed(f"npm could not install {pins}")


def interpreter(env: str) -> str:
    """The Python of a peer's environment, which is made anew whenever its pins have changed."""
    if not env:
        return sys.executable
    pins, home = BENCH / "pins" / f"{env}.txt", ENVIRONMENTS / env
    python, stamp = home / "bin" / "python", home / "installed.txt"
    lock = BENCH / "pins" / env / "package-lock.json"
    wanted = f"{sys.version}\n{pins.read_text()}{lock.read_text() if lock.exists() else ''}"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {env}", file=sys.stderr)
        for arguments in (
            ["venv", "--clear", "--python", sys.executable, home],
            ["pip", "sync", "--compile-bytecode", "--python", python, pins],
        ):
            if subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments]).returncode:
                raise TrialFailed(f"uv could not install {pins}")
        if lock.exists():
            install_npm_packages(lock.parent, home)
        stamp.write_text(wanted)
    return str(python)


def run_trial(
    workload: Workload, contender: Contender, scale: float, wrapper: Sequence[str]
) -> Figures:
    """Measure once, in new processes, none of which is left. Raises `TrialFailed`.

    `wrapper` is a command, such as a profiler, that is put before the contender's own.
    """
    if contender.needs_namespace and not namespace():
        raise TrialFailed(f"refused: {contender.name} runs only in a network namespace")
    command = [*wrapper, interpreter(contender.env), "-m", "bench.contenders", contender.entry]
    trial = ["-m", "bench.trial", workload.name, str(scale), *command]
    # /tmp is often in memory, where a database's fsync would cost nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp") as scratch:
        environment = {
            **NO_TELEMETRY,
            **dict.fromkeys(("HOME", "TMPDIR"), scratch),
            "CALLBOARD_HOME": f"{scratch}/callboard",
            "OPENAI_API_KEY": "unused",
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(BENCH.parent),
        }
        log = Path(scratch, "output.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*namespace(), sys.executable, *trial],
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            status = process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        figures = Path(scratch, "figures.json")
        if status or not figures.exists():  # A wrapper may hide the contender's exit status.
            raise TrialFailed(f"exit status {status}\n{log.read_text(errors='replace')[-4000:]}")
        return json.loads(figures.read_text())
