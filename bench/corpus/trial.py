"""Gives a verdict on one file: compiles it, compares every call, and times the first."""

from __future__ import annotations

import functools
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bench import measure
from bench.corpus.files import File, inputs_path, outputs_path, peer_model
from bench.speed.contest import Contender
from tests.harness.compiler import CheckError, attempt, compiler_path, load_arrays
from tests.harness.values import Array

Verdict = Literal["works", "checks", "refused", "wrong", "compiles and then fails"]
Depth = Literal["check", "compare", "time"]

COMPILE_SECONDS = 600
BURST_SECONDS = 0.01
TOLERANCE = 1e-3  # The largest error, as a share of the tensor's largest value.
ROUNDED_TOLERANCE = 0.05  # The error's norm as a share of the tensor's, where codes may differ.


@dataclass
class Result:
    verdict: Verdict
    message: str = ""
    error: float | None = None
    compile_seconds: float | None = None
    times: Sequence[float] = ()
    peer_times: Sequence[float] = ()


def command_of(file: File) -> str:
    inputs = str(inputs_path(file.folder, 0))
    return shlex.join(["snug", "run", str(file.model), *file.options(), inputs])


def error_of(found: Array, wanted: Array, rounds_activations: bool) -> float:
    """Integers must be equal, and so must whatever is not finite."""
    exact = ~np.isfinite(wanted) if wanted.dtype.kind == "f" else np.ones(wanted.shape, bool)
    if not np.array_equal(found[exact], wanted[exact], equal_nan=True):
        return np.inf
    found, wanted = (array[~exact].astype(np.float64) for array in (found, wanted))
    if np.array_equal(found, wanted):
        return 0.0
    norm = functools.partial(np.linalg.norm, ord=2 if rounds_activations else np.inf)
    return float(norm(found - wanted) / max(norm(wanted), np.finfo(np.float32).tiny))


def compare(file: File, found: Sequence[Array], wanted: Mapping[str, Array]) -> Result:
    if len(found) != len(wanted):
        return Result("wrong", f"{len(found)} outputs, not {len(wanted)}")
    largest = 0.0
    for one, (name, other) in zip(found, wanted.items(), strict=True):
        if (one.dtype, one.shape) != (other.dtype, other.shape):
            types = (f"{array.dtype}{list(array.shape)}" for array in (one, other))
            return Result("wrong", f"'{name}' is {', not '.join(types)}")
        error = error_of(one, other, file.rounds_activations)
        if not error <= (ROUNDED_TOLERANCE if file.rounds_activations else TOLERANCE):
            return Result("wrong", f"'{name}' is off by {error:.1e}")
        largest = max(largest, error)
    return Result("works", error=largest)


def compare_calls(file: File, snug: Contender) -> Result:
    results = []
    for call in file.calls:
        result = compare(file, snug.outputs(call), load_arrays(outputs_path(file.folder, call)))
        if result.verdict == "wrong":
            return Result("wrong", f"in call {call}, {result.message}")
        results.append(result)
    return max(results, key=lambda result: result.error or 0)


def run_calls(file: File, threads: int, rounds: int) -> Result:
    inputs = [inputs_path(file.folder, call) for call in file.calls]
    arguments = {"model": file.model, "options": file.options(), "inputs": inputs}
    with Contender("snug_package", None, threads=threads, **arguments) as snug:
        result = compare_calls(file, snug)
        if result.verdict == "works" and rounds:
            model = peer_model(file.folder)
            with Contender("onnx_runtime", threads=threads, model=model, inputs=inputs[0]) as peer:
                turns = {
                    name: functools.partial(contender.burst, 0, BURST_SECONDS)
                    for name, contender in (("snug", snug), ("peer", peer))
                }
                result.times, result.peer_times = measure.alternate(turns, rounds).values()
    return result


def judge(file: File, depth: Depth, threads: int, rounds: int) -> Result:
    words = ["check"] if depth == "check" else ["compile", "--cached", "library"]
    start = time.monotonic()
    outcome = attempt(
        "timeout", COMPILE_SECONDS, compiler_path(), *words, file.model, *file.options()
    )
    seconds = time.monotonic() - start
    if outcome.returncode != 0:
        return Result("refused", outcome.stderr or f"status {outcome.returncode}")
    if depth == "check":
        return Result("checks")
    try:
        result = run_calls(file, threads, rounds if depth == "time" else 0)
    except CheckError as error:
        result = Result("compiles and then fails", str(error).strip().splitlines()[-1])
    result.compile_seconds = seconds
    return result
