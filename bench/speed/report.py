"""Ratios, Markdown tables, and verdicts on targets."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Samples = Sequence[float]


class Pair(NamedTuple):
    """A figure from the best samples, and the same from the medians."""

    best: float
    median: float

    @staticmethod
    def of_times(samples: Samples) -> Pair:
        return Pair(min(samples), statistics.median(samples))

    @staticmethod
    def of_rates(samples: Samples) -> Pair:
        return Pair(max(samples), statistics.median(samples))

    def times(self, factor: float) -> Pair:
        return Pair(self.best * factor, self.median * factor)

    def over(self, other: Pair) -> Pair:
        return Pair(self.best / other.best, self.median / other.median)


def ratio(times: Samples, other_times: Samples) -> Pair:
    return Pair.of_times(times).over(Pair.of_times(other_times))


def milliseconds(times: Samples) -> Pair:
    return Pair.of_times(times).times(1e3)


def percent_of_limit(work: float, times: Samples, giga_rates: Samples) -> Pair:
    """The work is operations or bytes, and the limit's rates are in 1e9 of those a second."""
    return Pair.of_rates([100 * work / 1e9 / time for time in times]).over(
        Pair.of_rates(giga_rates)
    )


def geometric_mean(pairs: Iterable[Pair]) -> Pair:
    return Pair(*map(statistics.geometric_mean, zip(*pairs, strict=True)))


def least(pairs: Iterable[Pair]) -> Pair:
    return Pair(*map(min, zip(*pairs, strict=True)))


def most(pairs: Iterable[Pair]) -> Pair:
    return Pair(*map(max, zip(*pairs, strict=True)))


def spell(cell: object) -> str:
    """A float gets three digits, but never more than two decimals from 0.1 up."""
    if isinstance(cell, Pair):
        return " / ".join(spell(float(figure)) for figure in cell)
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    if cell == 0 or not math.isfinite(cell):
        return f"{cell:g}"
    if abs(cell) < 0.1:
        return f"{cell:.2g}"
    return f"{cell:,.{0 if abs(cell) >= 99.95 else 1 if abs(cell) >= 9.995 else 2}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A short row gets empty cells."""
    cells = [header, *([*map(spell, row), *[""] * (len(header) - len(row))] for row in rows)]
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in cells]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def show(header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> None:
    print(f"\n{caption}\n" if caption else "", table(header, rows), "", sep="\n", flush=True)


def verdict(target: str, figure: Pair | float, low: float = 0, high: float = math.inf) -> str:
    """Of a pair, both figures must lie within the limits."""
    figures = figure if isinstance(figure, Pair) else [figure]
    met = all(low <= item <= high for item in figures)
    return f"- {target}: {spell(figure)}, {'met' if met else 'MISSED'}"


def threads_in_words(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"
