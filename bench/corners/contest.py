"""Checks and times the trials of one case."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import measure
from bench.corners import contenders
from bench.corners.case import Trial
from bench.corners.contenders import Call, Problem, leaves

BURST_SECONDS = 0.002
SPIN_SECONDS = 0.002  # After so long, the threads of every contender sleep.
DOUBTFUL = 0.9  # A trial that seems slower is timed again, for longer.
# Of a result's norm. The audit holds Snug to more; this only shows that all do the same work.
TOLERANCES = {"f64": 1e-9, "f32": 1e-3, "f16": 3e-2, "bf16": 1e-1}


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    options: Mapping[str, Any]  # Of snug.compile.
    folder: Path


@dataclass(frozen=True)
class Result:
    name: str
    seconds: dict[str, float]  # Each contender's median.

    @property
    def best_peer(self) -> str:
        return min((name for name in self.seconds if name != "Snug"), key=self.seconds.__getitem__)

    def speed_up(self, peer: str | None = None) -> float:
        return self.seconds[peer or self.best_peer] / self.seconds["Snug"]


def as_doubles(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = contenders.array_of(value)
    return np.asarray(value).astype(np.float64)


def agrees(trial: Trial, found: Any, wanted: Any) -> bool:
    found, wanted = ([as_doubles(leaf) for leaf in leaves(tree)] for tree in (found, wanted))
    if [leaf.shape for leaf in found] != [leaf.shape for leaf in wanted]:
        return False
    tolerance = TOLERANCES.get(trial.element, 1e-6)
    return not trial.case.is_compared or all(
        np.array_equal(one, other, equal_nan=True)
        or np.linalg.norm(one - other) <= tolerance * np.linalg.norm(other)
        for one, other in zip(found, wanted, strict=True)
    )


def burst(call: Call, count: int, threads: int) -> float:
    """Seconds for one call. With one thread they are the CPU's, so a busy machine will do."""
    clock = time.thread_time if threads == 1 else time.perf_counter
    if threads > 1:
        time.sleep(SPIN_SECONDS)
    if count > 1:
        call()  # Wakes the threads.
    start = clock()
    for _ in range(count):
        call()
    return (clock() - start) / count


def race(calls: Mapping[str, Call], threads: int, rounds: int) -> dict[str, float]:
    first = {name: burst(call, 1, threads) for name, call in calls.items()}
    least = min(seconds for name, seconds in first.items() if name != "Snug")
    # A contender that is both far behind and slow would take most of the benchmark's time.
    bursts: dict[str, Callable[[], float]] = {
        name: partial(burst, calls[name], 1 + int(BURST_SECONDS / seconds), threads)
        for name, seconds in first.items()
        if seconds < max(0.01, 4 * min(least, first["Snug"]))
    }
    samples = measure.alternate(bursts, rounds)
    return first | {name: float(np.median(seconds)) for name, seconds in samples.items()}


def run_trial(problem: Problem, snug: Call, settings: Settings) -> Result | str:
    trial = problem.trial
    calls = {"Snug": snug, "PyTorch": contenders.torch_call(problem)}
    wanted = calls["PyTorch"]()
    found = snug()
    if not agrees(trial, found, wanted) and not agrees(trial, found, exact_result(problem)):
        return f"{trial.name}: Snug and PyTorch disagree"
    others = {
        "NumPy": contenders.numpy_call(problem),
        "ONNX Runtime": contenders.runtime_call(problem, settings.threads),
    }
    calls |= {name: call for name, call in others.items() if call and agrees(trial, call(), wanted)}
    result = Result(trial.name, race(calls, settings.threads, settings.rounds))
    if DOUBTFUL / 3 < result.speed_up() < DOUBTFUL:
        result = Result(trial.name, race(calls, settings.threads, 3 * settings.rounds))
    return result


def exact_result(problem: Problem) -> Any:
    """PyTorch's in f64, for where its own rounding is what differs."""
    tensors = {n: t.double() if t.is_floating_point() else t for n, t in problem.tensors.items()}
    cotangent = None if problem.cotangent is None else problem.cotangent.double()
    return contenders.torch_call(Problem(problem.trial, tensors, cotangent))()


def run_case(trials: Sequence[Trial], settings: Settings) -> Iterator[Result | str]:
    """Gives a result or a fault for each trial."""
    problems = [Problem.draw(trial) for trial in trials]
    path = settings.folder / "case.snug"
    options = {"threads": settings.threads, **settings.options}
    for problem, call in zip(problems, contenders.snug_calls(problems, path, options), strict=True):
        yield run_trial(problem, call, settings)
