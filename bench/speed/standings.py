"""The results of the part `models`, and their tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.measure import MIB
from bench.speed import report
from bench.speed.building import Compilation
from bench.speed.report import Pair

SNUG = "Snug"


@dataclass
class Result:
    """One contender's."""

    way: str
    error: float
    compile_seconds: float
    start_seconds: float
    peak_bytes: int
    seconds: list[float] = field(default_factory=list)


@dataclass
class Standing:
    """One row's, at one number of threads."""

    label: str
    threads: int
    multiply_adds: int
    compilation: Compilation | None
    fma_peaks: list[float]
    results: dict[str, Result]

    def peer_times(self) -> list[Pair]:
        return [Pair.of_times(item.seconds) for name, item in self.results.items() if name != SNUG]

    def speed_up(self) -> Pair:
        """The best peer by best times may not be the best by medians."""
        return report.least(self.peer_times()).over(Pair.of_times(self.results[SNUG].seconds))

    def percent_of_peak(self) -> Pair:
        seconds = self.results[SNUG].seconds
        return report.percent_of_limit(2 * self.multiply_adds, seconds, self.fma_peaks)

    def times(self) -> list[Pair]:
        return [report.milliseconds(result.seconds) for result in self.results.values()]


def show_times(standings: Sequence[Standing]) -> None:
    first = standings[0]
    header = ["model", *(f"{name} ms" for name in first.results), "Snug's % of peak"]
    rows: list[list[object]] = [
        [item.label, *item.times(), item.percent_of_peak()] for item in standings
    ]
    peak = Pair.of_rates([peak for item in standings for peak in item.fma_peaks])
    caption = f"On {report.threads_in_words(first.threads)}, best / median."
    caption += f" The FMA peak alongside was {report.spell(peak)} GFLOP/s."
    if not first.peer_times():
        report.show(header, rows, caption)
        return
    ratios = [item.speed_up() for item in standings]
    mean = report.geometric_mean(ratios)
    rows = [[*row, ratio] for row, ratio in zip(rows, ratios, strict=True)]
    rows.append(["Geometric mean", *[None] * (len(header) - 1), mean])
    report.show([*header, "speed-up over the best peer"], rows, caption)
    print(report.verdict("A geometric mean of at least 1.35", mean, low=1.35))
    print(report.verdict("No row under 1.0", report.least(ratios), low=1.0))


def show_costs(standings: Sequence[Standing]) -> None:
    names = list(standings[0].results)
    rows = []
    for item in standings:
        results = item.results.values()
        columns = [
            [f"{result.peak_bytes / MIB:,.0f}" for result in results],
            [report.spell(result.compile_seconds) for result in results],
            [report.spell(result.start_seconds) for result in results],
            [result.way for result in results],
        ]
        rows.append([item.label, *(" / ".join(column) for column in columns)])
    header = ["model", "peak MiB", "compile s", "first result s", "fastest way"]
    caption = f"On {report.threads_in_words(standings[0].threads)}: {' / '.join(names)}."
    report.show(header, rows, caption)


def show_compilations(standings: Sequence[Standing]) -> None:
    rows = []
    for item in standings:
        built = item.compilation
        assert built
        sizes = built.weight_bytes / MIB, built.peak_bytes / MIB, built.arena_bytes / MIB
        over_bound = built.arena_bytes / built.lower_bound_bytes
        rows.append([item.label, item.multiply_adds / 1e9, *sizes, over_bound])
    sizes_header = ["weights MiB", "compiler's peak MiB", "arena MiB", "arena / lower bound"]
    report.show(["model", "G multiply-adds", *sizes_header], rows)


def show(standings: Sequence[Standing]) -> None:
    counts = sorted({item.threads for item in standings})
    for threads in counts:
        show_times([item for item in standings if item.threads == threads])
    error = max(result.error for item in standings for result in item.results.values())
    print(f"All outputs are within {error:.1e} of PyTorch's, as a share of the largest value.")
    widest = [item for item in standings if item.threads == counts[-1]]
    if widest[0].compilation:
        show_costs(widest)
        show_compilations(widest)
