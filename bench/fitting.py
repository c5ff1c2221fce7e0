"""The search for a budget: python3 -m bench.fitting [FIGURE ...]

How long it takes, in how much of the compiler's memory, and how well it foresees a plan's time.
"""

from __future__ import annotations

import argparse
import functools
import json
import shlex
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import measure
from bench.measure import MIB
from tests.harness import machine
from tests.harness.compiler import (
    ROOT,
    Executable,
    Word,
    attempt,
    compiler_path,
    plan,
    run,
    save_arrays,
)
from tests.random.large.recipe import Recipe
from tests.random.large.run import LARGE_N

ADAPTERS, DEEP = (ROOT / f"bench/budget_{name}.snug" for name in ("adapters", "deep"))

# Small enough that each plan is compiled and timed in a few seconds.
SWEPT = {
    "bench/budget_adapters.snug": "-D LAYERS=1 -D V=4096 --max-dim T=512 --random-weights",
    "bench/budget_deep.snug": "-D L=1 --max-dim B=8",
    "bench/budget_lstm.snug": "-D H=128 -D LAYERS=1 --max-dim T=128",
    "examples/attention/attention.snug": "--max-dim T=1024",
    "examples/nearest/direct.snug": "-D N=20000 --random-weights",
}


@dataclass(frozen=True)
class Planning:
    seconds: float
    cpu_seconds: float  # Of the compiler and its trials.
    peak_bytes: int  # Of the largest of those processes.

    def __str__(self) -> str:
        times = f"{self.seconds:7.2f} s, {self.cpu_seconds:6.2f} s of CPU"
        return f"{times}, {self.peak_bytes / MIB:5.0f} MiB"


def planning(folder: Path, model: Path, *options: Word, status: int = 0) -> Planning:
    script = f'"$@" >/dev/null 2>&1; [ $? = {status} ]'
    machine.peak_memory(folder, "true")  # So that building the launcher is not timed.
    start, cpu_start = time.perf_counter(), machine.children_seconds()
    peak = machine.peak_memory(
        folder, "sh", "-c", script, "sh", compiler_path(), "plan", model, *options
    )
    return Planning(time.perf_counter() - start, machine.children_seconds() - cpu_start, peak)


def best_seconds(folder: Path, model: Path, seconds: float, *options: Word) -> float:
    executable = Executable.compile(model, folder / "timed", *options)
    timed = json.loads(run(executable.path, "bench", "--seconds", str(seconds), "--json"))
    return float(timed["min_ms"]) / 1000


def adapters(folder: Path) -> None:
    """Fine-tuning on 2,048 tokens, under 1 GiB and without a budget."""
    budget = ["--memory-budget", "1GiB"]
    print(f"planning under 1 GiB  {planning(folder, ADAPTERS, *budget)}", flush=True)
    text = save_arrays(folder / "text.npz", {"text": np.arange(2048)[None] * 23})
    steps = {
        name: Executable.compile(ADAPTERS, folder / name, "--random-weights", *options)
        for name, options in (("free", []), ("limited", budget))
    }
    calls = {
        name: functools.partial(measure.seconds_of, run, step.path, "run", text)
        for name, step in steps.items()
    }
    times = {name: min(samples) for name, samples in measure.alternate(calls, 2).items()}
    for name, step in steps.items():
        total = step.info["planned_bytes"] / MIB
        print(f"{name:12}{total:7.0f} MiB, {times[name]:6.2f} s for a process of one step")
    print(f"{'ratio':12}{times['limited'] / times['free']:19.2f}")


def depth(folder: Path) -> None:
    """Planning 12 and 120 layers, each under 3.25 MiB for a layer and 12 more. Best of three."""
    best = []
    for layers in 12, 120:
        options = ["-D", f"L={layers}", "--memory-budget", f"{3.25 * layers + 12:.0f}MiB"]
        runs = [planning(folder, DEEP, *options) for _ in range(3)]
        best.append(min(runs, key=lambda found: found.seconds))
        print(f"{layers:3} layers  {best[-1]}", flush=True)
    few, many = best
    time_ratio, cpu_ratio = many.seconds / few.seconds, many.cpu_seconds / few.cpu_seconds
    print(f"ratios{time_ratio:13.1f}{cpu_ratio:10.1f}{many.peak_bytes / few.peak_bytes:16.1f}")


def refusals(folder: Path) -> None:
    """Finding the smallest budget: of 120 layers, and of small random programs."""
    deep = planning(folder, DEEP, "-D", "L=120", "--memory-budget", 1, status=3)
    print(f"120 layers  {deep}", flush=True)
    model = folder / "small.snug"
    times = []
    for seed in range(50):
        model.write_text(Recipe.of(seed).program().text(LARGE_N))
        times.append(
            measure.seconds_of(attempt, compiler_path(), "plan", model, "--memory-budget", 1)
        )
    print(
        f"{len(times)} small programs: mean {statistics.mean(times):.3f} s, "
        f"median {statistics.median(times):.3f} s, slowest {max(times):.2f} s"
    )


def estimates(folder: Path) -> None:
    """The slowdown of three plans of each sweep, as estimated and as measured, on one thread."""
    print(f"{'':36}{'MiB':>8}{'estimated':>11}{'measured':>10}")
    for file, words in SWEPT.items():
        model, options = ROOT / file, [*shlex.split(words), "--max-threads", "1"]
        free, *stops = plan(model, *options, "--sweep")["sweep"]
        free_seconds = best_seconds(folder, model, 0.5, *options)
        for at in sorted({len(stops) * third // 3 - 1 for third in (1, 2, 3)} - {-1}):
            total = stops[at]["total_bytes"]
            seconds = best_seconds(folder, model, 0.5, *options, "--memory-budget", total)
            estimate = stops[at]["estimated_seconds"] / free["estimated_seconds"]
            print(
                f"{file:36}{total / MIB:8.2f}{estimate:11.2f}{seconds / free_seconds:10.2f}",
                flush=True,
            )


FIGURES: dict[str, Callable[[Path], None]] = {
    figure.__name__: figure for figure in (adapters, depth, refusals, estimates)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="*", help=f"of {', '.join(FIGURES)} (default: all)")
    given = parser.parse_args()
    for name in set(given.figures) - FIGURES.keys():
        parser.error(f"there is no figure '{name}'")
    print(measure.describe_machine(measure.CORES))
    for name in given.figures or FIGURES:
        print(f"\n== {name}: {FIGURES[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
            FIGURES[name](Path(folder))


if __name__ == "__main__":
    main()
