"""What a model loses to busy cores and to too many threads, and what it takes when idle."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import measure
from bench.speed import report
from bench.speed.building import snug_contender
from bench.speed.contest import Contender
from bench.speed.rows import ROWS, Row
from bench.speed.settings import Settings
from tests.harness.library import compile_library

USUAL_ROWS = ("mobilenetv2-1", "resnet18-1", "minilm-1x128")
CROWDING = 4
BURST_SECONDS = 0.3  # Many of the scheduler's time slices.
SETTLING_SECONDS, IDLE_SECONDS = 0.05, 1


@dataclass
class Sharing:
    label: str
    seconds: dict[str, list[float]]
    crowd: int  # The threads that the crowded process had.
    settling_cpu_seconds: float
    idle_cpu_seconds: float


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    """With a process that never sleeps on each core that this one may use."""
    with contextlib.ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            process = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(process.kill)
            os.sched_setaffinity(process.pid, [core])
        yield


def mean_time(contender: Contender) -> float:
    """A median would leave out the calls that had to wait for a core."""
    return statistics.fmean(contender.times(0, BURST_SECONDS))


def mean_time_when_busy(contender: Contender) -> float:
    with busy_cores():
        return mean_time(contender)


def idle_cpu_seconds(contender: Contender) -> tuple[float, float]:
    """Just after a call, while its threads may spin; and for a second from then on."""
    with contender.running():
        contender.ask("burst", 0, 0)
        readings = [contender.cpu_seconds()]
        for seconds in SETTLING_SECONDS, IDLE_SECONDS:
            time.sleep(seconds)
            readings.append(contender.cpu_seconds())
    return readings[1] - readings[0], readings[2] - readings[1]


def share(row: Row, cores: int, settings: Settings, folder: Path) -> Sharing:
    model, crowd = row.model(settings.exporter), CROWDING * cores
    usual = compile_library(model, folder / "usual", *settings.snug_flags)
    wide = compile_library(model, folder / "wide", *settings.snug_flags, "--max-threads", crowd)
    with (
        measure.on_cores(cores),
        snug_contender(usual, row, cores) as contender,
        snug_contender(wide, row, crowd) as crowded,
    ):
        turns = {
            "alone": lambda: mean_time(contender),
            "busy": lambda: mean_time_when_busy(contender),
            "crowded": lambda: mean_time(crowded),
        }
        samples = measure.alternate(turns, settings.rounds)
        return Sharing(row.label, samples, len(crowded.threads()), *idle_cpu_seconds(contender))


def show(found: list[Sharing], cores: int) -> None:
    busy, crowded = (
        [report.ratio(item.seconds[case], item.seconds["alone"]) for item in found]
        for case in ("busy", "crowded")
    )
    rows = [
        [item.label, report.milliseconds(item.seconds["alone"]), *slowdowns]
        + [1e3 * item.settling_cpu_seconds, 1e3 * item.idle_cpu_seconds]
        for item, *slowdowns in zip(found, busy, crowded, strict=True)
    ]
    header = ["model", "alone ms", "times that, on busy cores", f"with {found[0].crowd} threads"]
    header += [f"CPU ms in the {1e3 * SETTLING_SECONDS:.0f} ms after a call", "in the next second"]
    caption = f"On {report.threads_in_words(cores)} and as many cores, best / median of means."
    report.show(header, rows, caption)
    print(report.verdict("At most 3 times as long on busy cores", report.most(busy), high=3))
    print(report.verdict("The same with too many threads", report.most(crowded), high=3))
    idle = 1e3 * max(item.idle_cpu_seconds for item in found)
    print(report.verdict("No CPU time when idle, in ms", idle, high=0))


def run(settings: Settings, folder: Path) -> list[Sharing]:
    names = [name for name in ROWS if settings.selects(name)] if settings.rows else USUAL_ROWS
    cores = max(settings.threads)
    found = [share(ROWS[name], cores, settings, folder) for name in names]
    if found:
        show(found, cores)
    else:
        print(f"\nNo row is selected. They are {', '.join(ROWS)}.")
    return found
