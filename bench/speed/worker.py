"""Holds one contender in a process of its own, and times it on request.

python3 -m bench.speed.worker ENGINE ARGUMENTS_AS_JSON

Requests and replies are lines of JSON. The first reply comes unasked, after the first result.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time

import numpy as np

from bench.speed.engines import Task


def burst(task: Task, seconds: float, clock: str = "perf_counter") -> list[float]:
    """The times of the work, after a call that wakes the threads and fills the caches."""
    (task.warm_up or task.call)()
    times: list[float] = []
    now = getattr(time, clock)
    end = now() + seconds
    while not times or now() < end:
        start = now()
        task.call()
        times.append((now() - start) / task.repeats)
    return times


def main(engine: str, arguments: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a peer prints is no reply.
    module = importlib.import_module(f"bench.speed.engines.{engine}")
    imported = time.monotonic()
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGESIZE")
    tasks: list[Task] = module.load(**json.loads(arguments))
    tasks[0].call()
    print(json.dumps([imported, time.monotonic(), resident]), file=replies)
    for line in sys.stdin:
        action, number, argument, *more = json.loads(line)
        if action == "burst":
            print(json.dumps(burst(tasks[number], argument, *more)), file=replies)
        else:
            np.savez(argument, *tasks[number].outputs())
            print("null", file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
