"""Well-known networks at fixed sizes in f32, beside each peer at its best."""

from __future__ import annotations

import contextlib
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import measure
from bench.speed import building, chart, peers, report, standings
from bench.speed.contest import check_agreement
from bench.speed.rows import ROWS, Row
from bench.speed.settings import PEERS, Settings
from bench.speed.standings import SNUG, Result, Standing
from tests.harness.library import compile_library
from tests.harness.machine import peak_memory


@dataclass
class Built:
    """The library is timed. The executable shows Snug's memory and start without Python."""

    library: Path
    executable: Path
    compilation: building.Compilation | None  # With --times-only there is no executable.


def build(row: Row, settings: Settings, folder: Path) -> Built:
    model, executable = row.model(settings.exporter), folder / "executable"
    compilation = None
    if not settings.times_only:
        compilation = building.compile_afresh(model, executable, settings.snug_flags)
    library = compile_library(model, folder / "model", *settings.snug_flags)
    return Built(library, executable, compilation)


def costs_of(row: Row, built: Built, threads: int, folder: Path) -> tuple[float, float, int]:
    """The seconds to compile and to start, and the peak memory."""
    if not built.compilation:
        return 0, 0, 0
    call = building.one_call(built.executable, row, threads)
    return built.compilation.seconds, building.start_seconds(call), peak_memory(folder, *call)


def race(row: Row, built: Built, threads: int, settings: Settings, folder: Path) -> Standing:
    results: dict[str, Result] = {}
    with contextlib.ExitStack() as stack:
        contenders = {
            SNUG: stack.enter_context(building.snug_contender(built.library, row, threads))
        }
        error = check_agreement(f"Snug on {row.name}", contenders[SNUG].outputs(), row.wanted())
        results[SNUG] = Result(settings.exporter, error, *costs_of(row, built, threads, folder))
        for peer in settings.peers:
            name, entrant = PEERS[peer], peers.enter(peer, row, threads, settings)
            contender = contenders[name] = stack.enter_context(entrant.contender)
            error = check_agreement(f"{name} on {row.name}", contender.outputs(), row.wanted())
            costs = entrant.compile_seconds, contender.start_seconds, contender.peak_bytes()
            results[name] = Result(entrant.way, error, *costs)
        turns: dict[str, Callable[[], float]] = {key: one.burst for key, one in contenders.items()}
        turns["peak"] = lambda: measure.fma_peak(folder, threads, settings.cpu)
        samples = measure.alternate(turns, settings.rounds)
    for name, result in results.items():
        result.seconds = samples[name]
    work = row.multiply_adds()
    return Standing(row.label, threads, work, built.compilation, samples["peak"], results)


def note_progress(standing: Standing) -> None:
    times = zip(standing.results, standing.times(), strict=True)
    words = ", ".join(f"{name} {report.spell(pair)}" for name, pair in times)
    threads = report.threads_in_words(standing.threads)
    print(f"{standing.label}, {threads}, ms: {words}", file=sys.stderr)


def run(settings: Settings, folder: Path) -> list[Standing]:
    found = []
    for row in (row for row in ROWS.values() if settings.selects(row.name)):
        with tempfile.TemporaryDirectory(dir=folder) as place:
            built = build(row, settings, Path(place))
            for threads in settings.threads:
                with measure.on_cores(threads):
                    found.append(race(row, built, threads, settings, folder))
                note_progress(found[-1])
    if not found:
        print(f"\nNo row is selected. They are {', '.join(ROWS)}.")
        return found
    standings.show(found)
    if settings.chart and settings.peers:
        chart.draw(found, settings.chart)
    return found
