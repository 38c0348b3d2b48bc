"""Runs the simulator: `python -m tests.simulation --help`."""

import argparse
import sys
import traceback
from contextlib import nullcontext
from multiprocessing import Pool

from tests.simulation.bugs import BUGS
from tests.simulation.scenario import simulate


def failure_of(job):
    seed, bug = job
    try:
        with BUGS[bug] if bug else nullcontext():
            simulate(seed)
    except Exception as error:
        return seed, traceback.format_exception_only(error)[-1].strip()[:400]
    return seed, ""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--seed", type=int, help="replay one seed, and print what happens")
    parser.add_argument("--seeds", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--plant", choices=BUGS, help="plant a bug, and stop when it is found")
    options = parser.parse_args()
    if options.seed is not None:
        with BUGS[options.plant] if options.plant else nullcontext():
            simulate(options.seed, print)
        return 0
    jobs = [(options.first + number, options.plant) for number in range(options.seeds)]
    ran = failed = 0
    with Pool(options.jobs, maxtasksperchild=100) as pool:
        for seed, failure in pool.imap(failure_of, jobs, chunksize=5):
            ran, failed = ran + 1, failed + bool(failure)
            if failure:
                print(f"seed {seed}: {failure}", flush=True)
                if options.plant:
                    break
            elif not ran % 5000:
                print(f"{ran} seeds so far", flush=True)
    print(f"{ran} seeds, {failed} with a violation")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
