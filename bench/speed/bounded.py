"""Models compiled with bounded dimensions, beside the same exported and compiled for one size."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import measure
from bench.speed import report
from bench.speed.building import snug_contender
from bench.speed.rows import ROWS, Row
from bench.speed.settings import Settings
from tests.harness.library import compile_library

TEXTS, IMAGES = {"batch": 16, "length": 256}, {"batch": 16}
BOUNDS = {"minilm": TEXTS, "bert": TEXTS, "resnet18": IMAGES, "resnet50": IMAGES}


@dataclass
class Comparison:
    label: str
    bounds: dict[str, int]
    threads: int
    exact: list[float]
    bounded: list[float]


def compare(rows: list[Row], settings: Settings, folder: Path) -> Iterator[Comparison]:
    """The rows are sizes of one network, which one bounded library serves."""
    bounds = BOUNDS[rows[0].network]
    flags = [f"--max-dim={name}={size}" for name, size in bounds.items()]
    first = next(row for row in ROWS.values() if row.network == rows[0].network)
    model = first.model(f"open-{settings.exporter}")
    bounded = compile_library(model, folder / "bounded", *settings.snug_flags, *flags)
    for row in rows:
        exact = compile_library(
            row.model(settings.exporter), folder / "exact", *settings.snug_flags
        )
        for threads in settings.threads:
            with (
                measure.on_cores(threads),
                snug_contender(exact, row, threads) as one,
                snug_contender(bounded, row, threads) as other,
            ):
                turns = {"exact": one.burst, "bounded": other.burst}
                samples = measure.alternate(turns, settings.rounds)
            yield Comparison(row.label, bounds, threads, **samples)


def show(comparisons: list[Comparison]) -> None:
    rows, ratios = [], []
    for item in comparisons:
        bounds = ", ".join(f"{name} <= {size}" for name, size in item.bounds.items())
        times = map(report.milliseconds, (item.exact, item.bounded))
        ratios.append(report.ratio(item.bounded, item.exact))
        rows.append([item.label, bounds, item.threads, *times, ratios[-1]])
    header = ["model", "bounds", "threads", "exact ms", "bounded ms", "bounded / exact"]
    report.show(header, rows, "Best / median.")
    print(report.verdict("Every row within 10% of the exact size", report.most(ratios), high=1.1))


def run(settings: Settings, folder: Path) -> list[Comparison]:
    chosen = [row for row in ROWS.values() if settings.selects(row.name)]
    found: list[Comparison] = []
    for network in BOUNDS:
        if rows := [row for row in chosen if row.network == network]:
            with tempfile.TemporaryDirectory(dir=folder) as place:
                found += compare(rows, settings, Path(place))
    if found:
        show(found)
    else:
        print(f"\nNo row is selected. The networks are {', '.join(BOUNDS)}.")
    return found
