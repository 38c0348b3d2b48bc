"""The first process of a trial: starts the model endpoint if needed, then one contender.

In a PID namespace this is process 1: it reaps orphans, and its exit ends everything inside.
"""

import os
import resource
import signal
import socket
import subprocess
import sys
import time

from bench.workloads import WORKLOADS, Workload


def start_endpoint(workload: Workload) -> str:
    """Return the model endpoint's URL once it is serving."""
    load = workload.load
    settings = map(str, (load.delay, workload.model, load.warmup, load.count))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "bench.servers.chat", *settings]
        subprocess.Popen(command, stdin=listener, stdout=subprocess.PIPE).stdout.readline()
        return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


def main(name: str, scale: str, *command: str) -> int:
    workload = WORKLOADS[name].scaled(float(scale))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"not done after {workload.timeout} s"))
    signal.alarm(workload.timeout)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (most_files if 0 < most_files < 10_240 else 10_240, most_files)
    )
    if workload.model:
        os.environ["OPENAI_BASE_URL"] = start_endpoint(workload)
    if workload.load.busy:
        for _ in range(os.cpu_count()):
            subprocess.Popen([sys.executable, "-c", "while True: pass"])
    os.environ["BENCH_LAUNCHED"] = repr(time.time())
    contender = subprocess.Popen([*command, name, scale])
    while True:
        pid, status = os.wait()
        if pid == contender.pid:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
