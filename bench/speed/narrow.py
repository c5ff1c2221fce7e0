"""A sweep of i8 and bf16 products of two inputs, beside PyTorch on as many threads.

--rows takes a type, such as i8, or single shapes, such as bf16-1x4096x4096t.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

from bench import measure
from bench.speed import report
from bench.speed.contest import Contender, check_agreement
from bench.speed.narrow_shapes import SHAPES, NarrowShape
from bench.speed.settings import Settings
from tests.harness.library import compile_library

BURST_SECONDS = 0.02


@dataclass
class Sweep:
    threads: int
    shapes: list[NarrowShape]
    samples: dict[str, list[float]]  # By the contender and the shape, and the int8 "peak".


def show(sweep: Sweep) -> None:
    rows: list[list[object]] = []
    ratios: dict[str, list[report.Pair]] = {}
    peaks = sweep.samples["peak"]
    for shape in sweep.shapes:
        ours, theirs = (sweep.samples[f"{side} {shape.name}"] for side in ("Snug", "PyTorch"))
        share = report.percent_of_limit(shape.operations, ours, peaks)
        times = (report.Pair.of_times(side).times(1e6) for side in (ours, theirs))
        ratios.setdefault(shape.element, []).append(report.ratio(theirs, ours))
        rows.append([shape.name, *times, share, ratios[shape.element][-1]])
    for element, pairs in ratios.items():
        rows.append([f"Geometric mean, {element}", None, None, None, report.geometric_mean(pairs)])
    caption = f"On {report.threads_in_words(sweep.threads)}, best / median. The int8 peak alongside"
    caption += f" was {report.spell(report.Pair.of_rates(peaks))} GOP/s."
    header = ["batch x m x n x k", "Snug us", "PyTorch us", "Snug's % of int8 peak", "speed-up"]
    report.show(header, rows, caption)
    for element, pairs in ratios.items():
        print(report.verdict(f"None under 0.9 in {element}", report.least(pairs), low=0.9))


def run(settings: Settings, folder: Path) -> list[Sweep]:
    numbers = [number for number, shape in enumerate(SHAPES) if settings.selects(shape.name)]
    shapes, sweeps = [SHAPES[number] for number in numbers], []
    if not shapes:
        print(f"\nNo shape is selected. They are {', '.join(shape.name for shape in SHAPES)}.")
        return []
    model = folder / "narrow.snug"
    model.write_text("".join(shape.source(entry) for entry, shape in enumerate(shapes)))
    library = compile_library(model, folder / "narrow", *settings.snug_flags)
    for threads in settings.threads:
        turns = {"peak": functools.partial(measure.int8_peak, folder, threads, settings.cpu)}
        with (
            measure.on_cores(threads),
            Contender("snug_narrow", library=library, threads=threads, numbers=numbers) as ours,
            Contender("torch_narrow", threads=threads, numbers=numbers) as theirs,
        ):
            for task, shape in enumerate(shapes):
                check_agreement(f"Snug on {shape.name}", ours.outputs(task), theirs.outputs(task))
                for name, side in {"Snug": ours, "PyTorch": theirs}.items():
                    burst = functools.partial(side.burst, task, BURST_SECONDS)
                    turns[f"{name} {shape.name}"] = burst
            sweeps.append(Sweep(threads, shapes, measure.alternate(turns, settings.rounds)))
        show(sweeps[-1])
    return sweeps
