"""Compiles Snug's side of a contest, and measures what that and a cold start cost."""

from __future__ import annotations

import contextlib
import re
import shutil
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import measure
from bench.speed.contest import Contender, check_agreement
from bench.speed.rows import Row
from tests.harness.compiler import Word, compiler_path, plan, run, variables
from tests.harness.machine import peak_memory

STARTS = 5


@dataclass
class Compilation:
    seconds: float
    peak_bytes: int  # Of the largest process: snug, the C compiler, the assembler or the linker.
    weight_bytes: int
    arena_bytes: int
    lower_bound_bytes: int


def compile_afresh(model: Path, executable: Path, flags: Sequence[Word]) -> Compilation:
    """With an empty cache, so that it pays for the runtime, as a new user's compilation does."""
    folder = executable.parent
    peak_memory(folder, "true")  # Builds the launcher.
    with variables({"SNUG_CACHE": str(folder / "cache")}):
        start = time.perf_counter()
        peak = peak_memory(folder, compiler_path(), "compile", model, *flags, "-o", executable)
        seconds = time.perf_counter() - start
    shutil.rmtree(folder / "cache")
    planned = plan(model, *flags)
    sizes = (planned[f"{name}_bytes"] for name in ("weight", "arena", "lower_bound"))
    return Compilation(seconds, peak, *sizes)


def one_call(executable: Path, row: Row, threads: int) -> list[Word]:
    output = executable.with_suffix(".npz")
    return [executable, "run", row.inputs(), "--threads", threads, "-o", output]


def start_seconds(command: Sequence[Word]) -> float:
    """Until the process has ended, which is later than its first result."""
    return statistics.median(measure.seconds_of(run, *command) for _ in range(STARTS))


def snug_contender(library: Path, row: Row, threads: int) -> Contender:
    """Its outputs are checked. The library's header tells which sizes the entry takes."""
    names = re.findall(r"^//\s+size\s+(\w+):", header_of(library).read_text(), re.MULTILINE)
    sizes = [{"batch": row.batch, "length": row.length}[name] for name in names]
    files = {"library": library, "inputs": row.inputs(), "outputs": row.outputs()}
    with contextlib.ExitStack() as on_failure:
        contender = Contender("snug_model", None, threads=threads, sizes=sizes, **files)
        on_failure.enter_context(contender)
        check_agreement(f"{library.name} on {row.name}", contender.outputs(), row.wanted())
        on_failure.pop_all()
    return contender


def header_of(library: Path) -> Path:
    return library.with_name(f"{library.stem.removeprefix('lib')}.h")
