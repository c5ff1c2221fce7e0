"""Measurements that the benchmarks share."""

from __future__ import annotations

import json
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.harness.compiler import Executable, Word, run
from tests.harness.machine import C_COMPILER

MIB = 2**20
CORES = len(os.sched_getaffinity(0))


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def use_empty_cache(folder: Path) -> None:
    """So that the first compilation pays for the runtime, as a new user's does."""
    os.environ["SNUG_CACHE"] = str(folder / "cache")


def call_seconds(executable: Executable, threads: int, *inputs: Word) -> float:
    """The time of one call after a first, as the executable measures it."""
    words = ["bench", *inputs, "--threads", threads, "--seconds", 0, "--json"]
    return float(json.loads(run(executable.path, *words))["median_ms"]) / 1000


def fma_peak(folder: Path, threads: int) -> float:
    """The GFLOP/s that the machine can do just now."""
    program = folder / "fma_peak"
    if not program.exists():
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        run(C_COMPILER, *flags, Path(__file__).with_name("fma_peak.c"), "-o", program)
    return float(run(program, threads))


def best_and_median(times: Sequence[float]) -> tuple[float, float]:
    return min(times), statistics.median(times)


def describe_machine(threads: int) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, os.uname().machine)}, {threads} threads"
