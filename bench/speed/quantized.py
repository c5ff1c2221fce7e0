"""Quantised ONNX files, beside ONNX Runtime and OpenVINO on the same file."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import measure
from bench.speed import report
from bench.speed.contest import Contender
from bench.speed.peers import ENGINES
from bench.speed.rows import ROWS, Row
from bench.speed.settings import PEERS, Settings
from bench.speed.standings import SNUG
from tests.harness.library import compile_library
from tests.harness.values import Array

# Each row's form in export.py.
FORMS = {
    "minilm-1x128": "dynamic",
    "bert-1x128": "dynamic",
    "resnet50-1": "qdq",
    "mobilenetv2-1": "qdq",
}
NEARLY = 1.1  # Rounding makes the distances of two correct engines differ by about this factor.


@dataclass
class Race:
    """One row's, at one number of threads."""

    label: str
    threads: int
    multiply_adds: int
    peaks: list[float]
    seconds: dict[str, list[float]]
    distances: dict[str, float]

    def speed_up(self) -> report.Pair:
        times = {name: report.Pair.of_times(samples) for name, samples in self.seconds.items()}
        ours = times.pop(SNUG)
        return report.least(times.values()).over(ours)

    def percent_of_peak(self) -> report.Pair:
        return report.percent_of_limit(2 * self.multiply_adds, self.seconds[SNUG], self.peaks)

    def excess_distance(self) -> float:
        """Over that of the nearest peer."""
        return self.distances[SNUG] / min(d for name, d in self.distances.items() if name != SNUG)


def distance(found: Sequence[Array], wanted: Sequence[Array]) -> float:
    """The length of the error, as a share of that of the f32 model's output."""
    pairs = zip(found, wanted, strict=True)
    return max(float(np.linalg.norm(one - other) / np.linalg.norm(other)) for one, other in pairs)


def entrants(row: Row, library: Path, settings: Settings) -> dict[str, Callable[..., Contender]]:
    """OpenVINO runs twice: with f32 between its products, and with the type that it prefers."""
    ours = functools.partial(Contender, "snug_model", library=library, outputs=row.outputs())
    found: dict[str, Callable[..., Contender]] = {SNUG: functools.partial(ours, sizes=[])}
    model = row.model(FORMS[row.name])
    for peer in (peer for peer in settings.peers if peer in ENGINES):
        found[PEERS[peer]] = functools.partial(Contender, ENGINES[peer], model=model)
    if "openvino" in settings.peers:
        found["OpenVINO's default"] = functools.partial(found["OpenVINO"], forces_f32=False)
    return found


def race(row: Row, library: Path, threads: int, settings: Settings, folder: Path) -> Race:
    turns: dict[str, Callable[[], float]] = {}
    distances = {}
    with measure.on_cores(threads), contextlib.ExitStack() as stack:
        for name, start in entrants(row, library, settings).items():
            contender = stack.enter_context(start(threads=threads, inputs=row.inputs()))
            distances[name] = distance(contender.outputs(), row.wanted())
            turns[name] = contender.burst
        turns["peak"] = functools.partial(measure.int8_peak, folder, threads, settings.cpu)
        samples = measure.alternate(turns, settings.rounds)
    label = f"{row.label}, {FORMS[row.name]}"
    return Race(label, threads, row.multiply_adds(), samples.pop("peak"), samples, distances)


def show(races: Sequence[Race]) -> None:
    names = list(races[0].seconds)
    header = ["model", *(f"{name} ms" for name in names), "Snug's % of int8 peak"]
    rows: list[list[object]] = [
        [item.label, *map(report.milliseconds, item.seconds.values()), item.percent_of_peak()]
        for item in races
    ]
    peak = report.Pair.of_rates([peak for item in races for peak in item.peaks])
    caption = f"On {report.threads_in_words(races[0].threads)}, best / median."
    caption += f" The int8 peak alongside was {report.spell(peak)} GOP/s."
    if names == [SNUG]:
        report.show(header, rows, caption)
        return
    ratios = [item.speed_up() for item in races]
    mean = report.geometric_mean(ratios)
    rows = [[*row, ratio] for row, ratio in zip(rows, ratios, strict=True)]
    rows.append(["Geometric mean", *[None] * (len(header) - 1), mean])
    report.show([*header, "speed-up over the best peer"], rows, caption)
    print(report.verdict("A geometric mean of at least 1.3", mean, low=1.3))
    print(report.verdict("No row under 1", report.least(ratios), low=1))


def show_distances(races: Sequence[Race]) -> None:
    caption = "The distance from the f32 model's output, in % of that output's length."
    rows = [[item.label, *(100 * each for each in item.distances.values())] for item in races]
    report.show(["model", *races[0].distances], rows, caption)
    if len(races[0].distances) > 1:
        excess = max(item.excess_distance() for item in races)
        print(report.verdict(f"At most {NEARLY} times the nearest peer's", excess, high=NEARLY))


def run(settings: Settings, folder: Path) -> list[Race]:
    races = []
    for row in (ROWS[name] for name in FORMS if settings.selects(name)):
        model = row.model(FORMS[row.name])
        library = compile_library(model, folder / row.network, *settings.snug_flags)
        races += [race(row, library, threads, settings, folder) for threads in settings.threads]
    if not races:
        print(f"\nNo row is selected. They are {', '.join(FORMS)}.")
        return races
    for threads in settings.threads:
        show([item for item in races if item.threads == threads])
    show_distances([item for item in races if item.threads == settings.threads[0]])
    return races
