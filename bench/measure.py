"""Measurements that the benchmarks share."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from tests.harness.compiler import ROOT, run
from tests.harness.machine import C_COMPILER
from tests.harness.values import Array

MIB = 2**20
CORES = len(os.sched_getaffinity(0))


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def alternate(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    names = list(contenders)
    for number in range(rounds):
        turn = number % len(names)  # So that none always follows the same other.
        for name in names[turn:] + names[:turn]:
            samples[name].append(contenders[name]())
        if sys.stderr.isatty():
            print(f"round {number + 1} of {rounds}", end="\r", file=sys.stderr)
    return samples


def best_and_median(seconds: list[float]) -> Array:
    return np.asarray(np.percentile(seconds, [0, 50]))


def show_contest(
    samples: Mapping[str, list[float]],
    memory: Mapping[str, int],
    gigaflop: float,
    ratios: Mapping[str, Array],
) -> None:
    """The samples are the seconds of "Snug" and the others in `memory`, and the FMA "peak"."""
    peaks = np.percentile(samples["peak"], [100, 50])
    times = {name: best_and_median(samples[name]) for name in memory}
    print(f"\n{'':32}{'best':>10}{'median':>10}{'peak MiB':>10}")
    for name, (best, median) in times.items():
        print(f"{name + ', ms':32}{best * 1e3:10.1f}{median * 1e3:10.1f}{memory[name] / MIB:10.0f}")
    share = 100 * gigaflop / times["Snug"] / peaks
    rows = {"FMA peak, GFLOP/s": peaks, "Snug's share of it, %": share, **ratios}
    for name, (best, median) in rows.items():
        print(f"{name:32}{best:10.2f}{median:10.2f}")


def use_empty_cache(folder: Path) -> None:
    """So that the first compilation pays for the runtime, as a new user's does."""
    os.environ["SNUG_CACHE"] = str(folder / "cache")


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keeps the processes that are started meanwhile to the same few cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def probe(source: Path, folder: Path, cpu: str, *arguments: int) -> float:
    """The figure that a small C program prints. It is compiled on first use."""
    program = folder / f"{source.stem}-{cpu}"
    if not program.exists():
        flags = ["-O2", f"-march={cpu}", "-ffp-contract=fast", "-pthread", f"-I{ROOT}"]
        run(C_COMPILER, *flags, source, "-o", program)
    return float(run(program, *arguments))


def fma_peak(folder: Path, threads: int, cpu: str = "native") -> float:
    """The GFLOP/s that the machine can do just now."""
    return probe(Path(__file__).with_name("fma_peak.c"), folder, cpu, threads)


def int8_peak(folder: Path, threads: int, cpu: str = "native") -> float:
    """The GOP/s that the machine can do just now on exact products of bytes."""
    return probe(Path(__file__).with_name("int8_peak.c"), folder, cpu, threads)


def describe_machine(threads: int) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, os.uname().machine)}, {threads} threads"
