"""A sweep of matrix products, beside OpenBLAS on as many threads.

--rows takes kinds of shapes, such as skinny, or single ones, such as skinny-4x2048x512.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import measure
from bench.speed import report
from bench.speed.contest import Contender, check_agreement
from bench.speed.settings import Settings
from bench.speed.shapes import SHAPES, Shape
from tests.harness import compiler
from tests.harness.library import compile_library
from tests.harness.machine import C_COMPILER, has

AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")
BURST_SECONDS = 0.02


@dataclass
class Sweep:
    threads: int
    shapes: list[Shape]
    snug: list[list[float]]
    openblas: list[list[float]]
    fma_peaks: list[float]


def describe_openblas(variables: dict[str, str]) -> list[str]:
    with compiler.variables(variables):
        text = compiler.run(sys.executable, "-m", "bench.speed.engines.openblas")
    return text.splitlines()


def choose_kernel(cpu: str) -> dict[str, str]:
    """The variables for it. On a CPU that it does not know, OpenBLAS takes an old kernel."""
    variables = {}
    if cpu == "x86-64-v3":
        variables["OPENBLAS_CORETYPE"] = "Haswell"
    elif has("avx512") and describe_openblas({})[0] not in AVX512_KERNELS:
        variables["OPENBLAS_CORETYPE"] = AVX512_KERNELS[0]
    kernel, version = describe_openblas(variables)
    if cpu == "native" and has("avx512") and kernel not in AVX512_KERNELS:
        raise compiler.CheckError(f"OpenBLAS keeps to its kernel {kernel}, without AVX-512")
    print(f"\n{' '.join(version.split()[:2])}, with its kernel {kernel}.", flush=True)
    return variables


def build(shapes: list[Shape], settings: Settings, folder: Path) -> tuple[Path, Path]:
    """Snug's library, and that of repeat.c."""
    model, loops = folder / "products.snug", folder / "librepeat.so"
    model.write_text("".join(shape.source(entry) for entry, shape in enumerate(shapes)))
    flags: list[compiler.Word] = [*settings.snug_flags]
    if weights := {f"w{i}": item.operands()[1] for i, item in enumerate(shapes) if item.constant}:
        flags += ["--weights", compiler.save_arrays(folder / "products.npz", weights)]
    source = Path(__file__).with_name("repeat.c")
    compiler.run(C_COMPILER, "-O2", "-shared", "-fPIC", source, "-o", loops)
    return compile_library(model, folder / "products", *flags), loops


def take_turns(
    shapes: list[Shape], sides: list[Contender], peak: Callable[[], float], rounds: int
) -> tuple[list[list[float]], list[list[float]], list[float]]:
    """A round goes through all shapes, so that each is sampled over the whole run."""
    turns = {"peak": peak}
    for task, shape in enumerate(shapes):
        check_agreement(f"Snug on {shape.label}", *(side.outputs(task) for side in sides))
        for number, side in enumerate(sides):
            turns[f"{number} {task}"] = functools.partial(side.burst, task, BURST_SECONDS)
        if shape.large:
            turns[f"peak {task}"] = peak
    samples = measure.alternate(turns, rounds)
    ours, theirs = ([samples[f"{side} {task}"] for task in range(len(shapes))] for side in (0, 1))
    return ours, theirs, [item for key in samples if "peak" in key for item in samples[key]]


def show(sweep: Sweep) -> None:
    rows: list[list[object]] = []
    ratios, of_inputs, shares = [], [], []
    for shape, ours, theirs in zip(sweep.shapes, sweep.snug, sweep.openblas, strict=True):
        ratio = report.ratio(theirs, ours)
        share = report.percent_of_limit(shape.operations, ours, sweep.fma_peaks)
        times = (report.Pair.of_times(side).times(1e6) for side in (ours, theirs))
        rows.append([shape.label, *times, share, ratio])
        ratios.append(ratio)
        of_inputs += [] if shape.constant else [ratio]
        shares += [share] if shape.large else []
    mean = report.geometric_mean(ratios)
    rows.append(["Geometric mean", None, None, None, mean])
    if of_inputs:
        rows.append(["The same without constants", *[None] * 3, report.geometric_mean(of_inputs)])
    peak = report.spell(report.Pair.of_rates(sweep.fma_peaks))
    caption = f"On {report.threads_in_words(sweep.threads)}, best / median."
    caption += f" The FMA peak alongside was {peak} GFLOP/s."
    header = ["m x n x k", "Snug us", "OpenBLAS us", "Snug's % of peak", "speed-up"]
    report.show(header, rows, caption)
    print(report.verdict("A geometric mean of at least 1.15", mean, low=1.15))
    print(report.verdict("None under 0.9", report.least(ratios), low=0.9))
    if shares:
        print(report.verdict("Large ones at 80% of the peak or more", report.least(shares), low=80))


def run(settings: Settings, folder: Path) -> list[Sweep]:
    names = [f"{shape.kind}-{shape.m}x{shape.n}x{shape.k}" for shape in SHAPES]
    numbers = [number for number, name in enumerate(names) if settings.selects(name)]
    shapes, sweeps = [SHAPES[number] for number in numbers], []
    if not shapes:
        print(f"\nNo shape is selected. They are {', '.join(dict.fromkeys(names))}.")
        return []
    variables = choose_kernel(settings.cpu)
    print("It runs sgemm, once for each product of a batch, or sgemv where a side is 1.")
    library, loops = build(shapes, settings, folder)
    for threads in settings.threads:
        common = {"threads": threads, "loops": loops, "numbers": numbers}
        peak = functools.partial(measure.fma_peak, folder, threads, settings.cpu)
        with (
            measure.on_cores(threads),
            Contender("snug_products", None, library=library, **common) as ours,
            Contender("openblas", variables, **common) as theirs,
        ):
            samples = take_turns(shapes, [ours, theirs], peak, settings.rounds)
        sweeps.append(Sweep(threads, shapes, *samples))
        show(sweeps[-1])
    return sweeps
