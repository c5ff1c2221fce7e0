"""Compiles one step under several budgets, and measures each in a process of its own."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from bench.measure import MIB, alternate
from tests.harness.compiler import Executable, Word, attempt, compiler_path, require, run
from tests.harness.machine import SLACK_BYTES, peak_memory

DOES_NOT_FIT = 3
MOST_BYTES = 8 * 1024 * MIB  # A program that plans more is not run.


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def try_plan(model: Path, *options: Word) -> dict[str, Any]:
    """The plan for the budget among the options, or else the smallest."""
    outcome = attempt(compiler_path(), "plan", model, "--json", *options)
    return dict(json.loads(require(outcome, DOES_NOT_FIT * (outcome.returncode != 0)).stdout))


def printed_and_peak(folder: Path, *command: Word) -> tuple[str, int]:
    printed = folder / "printed"
    peak = peak_memory(folder, "sh", "-c", 'exec "$@" > "$0"', printed, *command)
    return printed.read_text(), peak


@dataclass
class Contender:
    """A command that times a few steps, and prints them as `bench --json` does."""

    name: str
    folder: Path
    command: Sequence[Word]
    plan: dict[str, Any] = field(default_factory=dict)
    reports: list[dict[str, Any]] = field(default_factory=list)
    peak: int = 0
    loss: float = math.nan
    results: Path | None = None  # The state after one step, or its outputs if it has no state.

    def measure(self) -> float:
        printed, peak = printed_and_peak(self.folder, *self.command)
        self.reports.append(json.loads(printed))
        self.peak = max(self.peak, peak)
        self.loss = self.reports[-1].get("loss", self.loss)
        return self.median

    @property
    def best(self) -> float:
        return float(min((report["min_ms"] for report in self.reports), default=math.nan) / 1e3)

    @property
    def median(self) -> float:
        medians = [report["median_ms"] for report in self.reports] or [math.nan]
        return float(statistics.median(medians) / 1e3)


def prepare(
    name: str, folder: Path, model: Path, options: Sequence[Word], inputs: Sequence[Word]
) -> Contender:
    """Compiles for the budget among the options, or the smallest there is, and takes one step."""
    plan = try_plan(model, *options)
    if not plan["fits"]:
        print(f"{name}: MISSED, the smallest budget is {plan['total_bytes'] / MIB:.1f} MiB")
        options = [*options, "--memory-budget", plan["total_bytes"]]
    if plan["total_bytes"] > MOST_BYTES:
        return Contender(name, folder, [], plan)
    path = folder / "".join(filter(str.isalnum, name))
    Executable.compile(model, path, *options)
    contender = Contender(name, folder, [path, "bench", *inputs, "--json", "--seconds", 1], plan)
    outputs, state = (path.with_suffix(f".{kind}.safetensors") for kind in ("out", "state"))
    saving: list[Word] = ["--save", state] if plan["state_bytes"] else []
    contender.peak = peak_memory(folder, path, "run", *inputs, "-o", outputs, *saving)
    contender.results = state if saving else outputs
    with safe_open(outputs, "numpy") as file:
        if "loss" in list(file.keys()):
            contender.loss = float(file.get_tensor("loss"))
    run("sync")  # So that writing these files back does not disturb a timing.
    return contender


def gradient_error(found: Path, wanted: Path) -> float:
    """The length of the difference over that of the whole, in an optimiser's moments or outputs."""
    error = size = 0.0
    with safe_open(found, "numpy") as ours, safe_open(wanted, "numpy") as theirs:
        for key in list(theirs.keys()):
            if key.startswith("moments.") and key != "moments.step" or key.endswith("_gradient"):
                value = theirs.get_tensor(key)
                error += np.square(ours.get_tensor(key) - value).sum(dtype=np.float64)
                size += np.square(value).sum(dtype=np.float64)
    return math.sqrt(error / size)


def compare(contenders: Sequence[Contender], rounds: int, alike: Sequence[Contender] = ()) -> None:
    """Times them in turn and prints a table. Those `alike` must compute what the first does."""
    alternate({each.name: each.measure for each in contenders if each.command}, rounds)
    print(f"\n{'':24}{'plan MiB':>10}{'arena':>10}{'peak':>10}{'best s':>10}{'median':>10}  loss")
    for each in contenders:
        sizes = [each.plan.get("total_bytes"), each.plan.get("arena_bytes"), each.peak]
        cells = [f"{size / MIB:10.1f}" if size else f"{'-':>10}" for size in sizes]
        cells += [f"{time:10.3f}" for time in (each.best, each.median)]
        print(f"{each.name:24}{''.join(cells)}  {each.loss:.6f}".replace("nan", "  -"))
    ran = [each for each in contenders if each.plan and each.command]
    holds = all(each.peak <= each.plan["total_bytes"] + SLACK_BYTES for each in ran)
    print(f"every peak is within its plan + 16 MiB: {verdict(holds)}")
    results = [(each.name, each.results) for each in alike if each.results]
    for name, path in results[1:]:
        error = gradient_error(path, results[0][1])
        print(f"gradients of '{name}' differ from those of '{results[0][0]}' by {error:.1e}")


def judge(what: str, value: float, most: float) -> None:
    print(f"{what}: {value:.2f}, at most {most:g}: {verdict(value <= most)}")


def judge_time(what: str, ours: Contender, theirs: Contender, most: float, work: int = 1) -> None:
    """`work` says how many times more ours does in a step."""
    best, median = ours.best / theirs.best / work, ours.median / theirs.median / work
    print(
        f"{what}: {best:.2f} best, {median:.2f} median, at most {most:g}: "
        f"{verdict(max(best, median) <= most)}"
    )
