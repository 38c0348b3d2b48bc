"""Machines that are Slurm batch jobs, one job each, so that each starts as soon as it can."""

import os
import re
import shutil
from pathlib import Path
from shlex import quote

from callboard_actors.core.nodes.reaper import NODE_VARIABLE
from callboard_actors.execution.environment import looks_secret
from callboard_actors.models.config import PROVIDERS, read_config

from .base import Launch, Scheduler

# Slurm sets SLURM_JOB_END_TIME only since 23.02. A job with no limit has a word for its end.
_FIND_THE_END = [
    'callboard_until=$(SLURM_TIME_FORMAT=%s timeout 30 squeue -h -j "$SLURM_JOB_ID" -o %e) || true',
    "[[ $callboard_until =~ ^[0-9]+$ ]] || callboard_until=${SLURM_JOB_END_TIME-}",
]


class Slurm(Scheduler):
    argument = "partition"

    partition: str = ""
    account: str = ""
    time: str = ""
    gpus: str = ""
    cpus: str = ""
    memory: str = ""
    options: list[str] = []

    def is_installed(self) -> bool:
        return bool(shutil.which("sbatch"))

    def launch(self, number: int, tag: str, log: Path) -> Launch:
        wishes = {
            "partition": self.partition,
            "account": self.account,
            "time": self.time,
            "gpus-per-node": self.gpus,
            "cpus-per-task": self.cpus,
            "mem": self.memory,
        }
        options = [f"--{name}={value}" for name, value in wishes.items() if value]
        # Slurm fails a job whose --output cannot be opened, and the node may not share the home.
        fixed = [f"--job-name={tag}", "--nodes=1", "--no-requeue", "--output=/dev/null", "--wait"]
        to_log = f"mkdir -p -m 700 {quote(str(log.parent))} && exec >>{quote(str(log))} 2>&1"
        return Launch(
            ["sbatch", *options, *self.options, *fixed],
            environment=_environment(),
            prologue=[f"{to_log} || true", *_FIND_THE_END],
            release=["scancel", f"--user={os.getuid()}", f"--name={tag}", *self._clusters()],
        )

    def _clusters(self) -> list[str]:
        """`scancel` looks only at this cluster, unless it is told what `sbatch` was."""
        found = re.findall(r"(?:^| )(?:-M ?|--clusters?[= ])(\S+)", " ".join(self.options))
        return [f"--clusters={names}" for names in found]


def _environment() -> dict[str, str]:
    """A job inherits it. With no keys or endpoints, its model calls come back here.

    A user's defaults for `scancel` and `squeue` are filters, which could hide the job from them.
    """
    withheld = {NODE_VARIABLE, *(f"{provider.upper()}_BASE_URL" for provider in PROVIDERS)}
    withheld |= {endpoint.api_key_env for endpoint in read_config().endpoints.values()}
    withheld |= {name for name in os.environ if looks_secret(name)} - {"SBATCH_WCKEY"}
    withheld |= {name for name in os.environ if name.startswith(("SCANCEL_", "SQUEUE_"))}
    return {name: value for name, value in os.environ.items() if name not in withheld}
