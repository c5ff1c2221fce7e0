"""Draws Snug's speed-up over the best peer as an SVG file.

Bars start at 1, on a logarithmic scale, so that a loss is as plain as a gain. The background is
clear, and every colour has enough contrast on white and on black.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from pathlib import Path

from bench.speed import report
from bench.speed.standings import Standing

INK, GAIN, LOSS = "#777e86", "#3b82d6", "#d9661f"
LABEL_WIDTH, PANEL_WIDTH, NUMBER_WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT = 220, 270, 44, 58, 22, 14


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def baseline(line: int) -> int:
    return TOP + line * ROW_HEIGHT + BAR_HEIGHT - 2


def panel(left: int, title: str, ratios: list[float], low: float, high: float) -> list[str]:
    """The last ratio is the mean."""

    def place(ratio: float) -> float:
        share = math.log(ratio / low) / math.log(high / low)
        return left + NUMBER_WIDTH + share * (PANEL_WIDTH - 2 * NUMBER_WIDTH)

    one, bottom = place(1), TOP + len(ratios) * ROW_HEIGHT
    shapes = [text(one, TOP - 14, title, "middle", bold=True)]
    for line, ratio in enumerate(ratios):
        end, gain = place(ratio), ratio >= 1
        shapes.append(
            f'<rect x="{min(one, end):.1f}" y="{TOP + line * ROW_HEIGHT}" height="{BAR_HEIGHT}"'
            f' width="{abs(end - one):.1f}" fill="{GAIN if gain else LOSS}"/>'
        )
        x, anchor = (end + 5, "start") if gain else (end - 5, "end")
        shapes.append(text(x, baseline(line), f"{ratio:.2f}", anchor, line == len(ratios) - 1))
    shapes.append(f'<path d="M{one:.1f} {TOP - 6}V{bottom}" stroke="{INK}"/>')
    return [*shapes, text(one, bottom + 15, "as fast", "middle")]


def draw(standings: Sequence[Standing], path: Path) -> None:
    panels: dict[int, list[float]] = {}
    for item in standings:
        panels.setdefault(item.threads, []).append(item.speed_up().median)
    for ratios in panels.values():
        ratios.append(math.prod(ratios) ** (1 / len(ratios)))
    every = [ratio for ratios in panels.values() for ratio in ratios]
    low, high = min(0.9, *every), max(1.25, *every)
    labels = [*dict.fromkeys(item.label for item in standings), "Geometric mean"]
    width, height = LABEL_WIDTH + len(panels) * PANEL_WIDTH, baseline(len(labels)) + 10
    title = "Snug's speed-up over the fastest peer, by median times"
    shapes = [f"<title>{escape(title)}</title>", text(width / 2, 16, title, "middle", bold=True)]
    for line, label in enumerate(labels):
        shapes.append(text(LABEL_WIDTH - 4, baseline(line), label, "end", line == len(labels) - 1))
    for number, (threads, ratios) in enumerate(panels.items()):
        left = LABEL_WIDTH + number * PANEL_WIDTH
        shapes += panel(left, report.threads_in_words(threads), ratios, low, high)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    path.write_text("\n".join([opening, *shapes, "</svg>\n"]))
