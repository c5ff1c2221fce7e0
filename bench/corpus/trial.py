"""Gives a verdict on one file: compiles it, compares every call, and times the first."""

from __future__ import annotations

import functools
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bench import measure
from bench.corpus import agreement
from bench.corpus.files import File, inputs_path, peer_model
from bench.speed.contest import Contender
from tests.harness.compiler import CheckError, attempt, compiler_path

Verdict = Literal["works", "checks", "undecided", "refused", "wrong", "compiles and then fails"]
Depth = Literal["check", "compare", "time"]

COMPILE_SECONDS = 600
BURST_SECONDS = 0.01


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


def compare_calls(file: File, snug: Contender) -> Result:
    error, place = agreement.worst_call(file, [snug.outputs(call) for call in file.calls])
    return Result(agreement.verdict_on(file, error), f"off by {error:.1e} in {place}", error)


def run_calls(file: File, threads: int, rounds: int) -> Result:
    """One thread is timed by the CPU time that it uses, which other work disturbs less."""
    inputs = [inputs_path(file.folder, call) for call in file.calls]
    arguments = {"model": file.model, "options": file.options(), "inputs": inputs}
    with Contender("snug_package", None, threads=threads, **arguments) as snug:
        result = compare_calls(file, snug)
        if result.verdict != "wrong" and rounds:
            model = peer_model(file.folder)
            with Contender("onnx_runtime", threads=threads, model=model, inputs=inputs[0]) as peer:
                clock = "process_time" if threads == 1 else "perf_counter"
                turns = {
                    name: functools.partial(contender.burst, 0, BURST_SECONDS, clock)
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
