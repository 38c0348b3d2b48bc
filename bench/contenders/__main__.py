"""`python -m bench.contenders MODULE:FUNCTION WORKLOAD SCALE` measures into `figures.json`."""

import importlib
import json
import sys

from bench.workloads import WORKLOADS

if __name__ == "__main__":
    module, function = sys.argv[1].split(":")
    entry = getattr(importlib.import_module(f"bench.contenders.{module}"), function)
    workload = WORKLOADS[sys.argv[2]].scaled(float(sys.argv[3]))
    if module.startswith(("callboard", "bare")):
        import trio

        figures = trio.run(entry, workload)
    else:
        import uvloop

        figures = uvloop.run(entry(workload))
    with open("figures.json", "w") as file:
        json.dump(figures, file)
