"""The Slurm launcher."""

import os
import re
import shutil
from pathlib import Path
from shlex import quote

from callboard_actors.core.nodes.reaper import NODE_VARIABLE
from callboard_actors.execution.environment import looks_secret
from callboard_actors.models.config import PROVIDERS, read_config

from .base import Launch, Scheduler

# Slurm sets SLURM_JOB_END_TIME only since 23.02. With no time limit, squeue prints a word.
_FIND_DEADLINE = [
    'callboard_until=$(SLURM_TIME_FORMAT=%s timeout 30 squeue -h -j "$SLURM_JOB_ID" -o %e) || true',
    "[[ $callboard_until =~ ^[0-9]+$ ]] || callboard_until=${SLURM_JOB_END_TIME-}",
]


class Slurm(Scheduler):
    """Runs each machine as its own batch job, so that each starts as early as it can."""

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
        resources = {
            "partition": self.partition,
            "account": self.account,
            "time": self.time,
            "gpus-per-node": self.gpus,
            "cpus-per-task": self.cpus,
            "mem": self.memory,
        }
        options = [f"--{name}={value}" for name, value in resources.items() if value]
        # Slurm fails a job whose --output cannot be opened, and the node may not share the home.
        fixed = [f"--job-name={tag}", "--nodes=1", "--no-requeue", "--output=/dev/null", "--wait"]
        to_log = f"mkdir -p -m 700 {quote(str(log.parent))} && exec >>{quote(str(log))} 2>&1"
        return Launch(
            ["sbatch", *options, *self.options, *fixed],
            environment=_environment(),
            prologue=[f"{to_log} || true", *_FIND_DEADLINE],
            release=["scancel", f"--user={os.getuid()}", f"--name={tag}", *self._clusters()],
        )

    def _clusters(self) -> list[str]:
        """Return the `--clusters` options of `sbatch`, which `scancel` needs to find the job."""
        found = re.findall(r"(?:^| )(?:-M ?|--clusters?[= ])(\S+)", " ".join(self.options))
        return [f"--clusters={names}" for names in found]


def _environment() -> dict[str, str]:
    """Return the environment that a job inherits.

    It has no API keys or endpoints, so the job's model calls go through the supervisor's machine.
    It also lacks the user's defaults for `scancel` and `squeue`, which are filters that could hide
    the job.
    """
    withheld = {NODE_VARIABLE, *(f"{provider.upper()}_BASE_URL" for provider in PROVIDERS)}
    withheld |= {endpoint.api_key_env for endpoint in read_config().endpoints.values()}
    withheld |= {name for name in os.environ if looks_secret(name)} - {"SBATCH_WCKEY"}
    withheld |= {name for name in os.environ if name.startswith(("SCANCEL_", "SQUEUE_"))}
    return {name: value for name, value in os.environ.items() if name not in withheld}
