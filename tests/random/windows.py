"""Random steps over windows: unfold, convolutions and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.harness.values import Array
from tests.random.program import Value, fixed, is_fixed, need
from tests.random.scope import NUMBERS, REALS, SUMMABLE, Kind, Scope


@dataclass
class Window:
    """How windows move along one axis."""

    size: int
    step: int
    dilation: int
    padding: list[int]

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: int) -> int:
        return max((length + sum(self.padding) - self.reach) // self.step + 1, 0)

    def places(self, count: int) -> Array:
        return np.add.outer(np.arange(count) * self.step, np.arange(self.size) * self.dilation)

    def unfold(self, a: Array, axis: int, repeats_ends: bool = False) -> Array:
        widths = [self.padding if each == axis else [0, 0] for each in range(a.ndim)]
        padded = np.pad(a, widths, "edge") if repeats_ends else np.pad(a, widths)
        return np.moveaxis(padded.take(self.places(self.count(a.shape[axis])), axis), axis + 1, -1)


def choose_window(scope: Scope, x: Value, axis: int, pads: bool = True) -> Window:
    choice = scope.random.choice
    padding = [choice([0, 1, 1, 2]) if pads else 0 for _ in range(2)]
    window = Window(choice([1, 2, 3, 3]), choice([1, 1, 2, 3]), choice([1, 1, 1, 2]), padding)
    counts = tuple(window.count(length) for length in x.shape[axis])
    # Lengths that merely happen to be equal would be mistaken for a constant.
    need(is_fixed(counts) == is_fixed(x.shape[axis]))
    need(not pads or min(*counts, *x.shape[axis]) > 0)
    return window


def choose_image(scope: Scope, elements: Sequence[str]) -> tuple[Value, list[Window]]:
    if scope.chooser.element in elements and scope.random.random() < 0.3:
        shape = tuple(scope.chooser.axis() for _ in range(scope.random.choice([3, 4, 4])))
        scope.values.append(scope.source(scope.chooser.element, shape))
    x = scope.pick(elements, 3, lambda value: value.rank <= 5)
    return x, [choose_window(scope, x, axis) for axis in range(2, x.rank)]


def keywords(windows: list[Window]) -> str:
    steps, dilations = [w.step for w in windows], [w.dilation for w in windows]
    return f"stride = {steps}, padding = {[w.padding for w in windows]}, dilation = {dilations}"


def unfold_all(a: Array, windows: list[Window], repeats_ends: bool = False) -> Array:
    for axis, window in enumerate(windows, 2):
        a = window.unfold(a, axis, repeats_ends)
    return a


def unfold(scope: Scope) -> None:
    x = scope.pick(rank=1, suits=lambda value: value.rank <= 4)
    axis = scope.pick_axis(x)
    window = choose_window(scope, x, axis, pads=False)
    text = f"unfold({x}, {axis}, {window.size}, {window.step}, {window.dilation})"
    scope.compute(text, lambda a: window.unfold(a, axis), x)


def choose_groups(scope: Scope, x: Value) -> tuple[int, int, int]:
    """The number of groups, and the inputs and outputs of each."""
    channels = x.shape[1][0]
    need(is_fixed(x.shape[1]) and channels > 0)
    divisor = scope.random.choice([n for n in range(1, channels + 1) if channels % n == 0])
    groups = scope.random.choice([1, 1, divisor, channels])
    return groups, channels // groups, scope.random.choice([1, 1, 2] if groups > 2 else [1, 5, 17])


def convolve(scope: Scope) -> None:
    x, windows = choose_image(scope, SUMMABLE)
    groups, inputs, outputs = choose_groups(scope, x)
    shape = [groups * outputs, inputs, *(window.size for window in windows)]
    w = scope.operand(x.element, tuple(map(fixed, shape)))
    places, taps = "pqr"[: len(windows)], "tuv"[: len(windows)]

    def function(a: Array, b: Array) -> Array:
        parts = zip(np.split(unfold_all(a, windows), groups, 1), np.split(b, groups), strict=True)
        formula = f"nc{places}{taps},oc{taps}->no{places}"
        return np.concatenate([np.einsum(formula, *part) for part in parts], 1)

    scope.compute(f"nn.conv({x}, {w}, {keywords(windows)}, groups = {groups})", function, x, w)


def convolve_transposed(scope: Scope) -> None:
    x, windows = choose_image(scope, SUMMABLE)
    groups, inputs, outputs = choose_groups(scope, x)
    taps = [window.size for window in windows]
    w = scope.operand(x.element, tuple(map(fixed, [groups * inputs, outputs, *taps])))
    need(len(windows) < 3)  # Each phase of a stride is a kernel to compile.

    def function(a: Array, b: Array) -> Array:
        axes = list(zip(windows, a.shape[2:], strict=True))
        lengths = [(n - 1) * window.step + window.reach for window, n in axes]
        need(all(n > sum(window.padding) for window, n in zip(windows, lengths, strict=True)))
        y = np.zeros((len(a), groups * outputs, *lengths), a.dtype)
        for tap in np.ndindex(*taps):
            parts = zip(np.split(a, groups, 1), np.split(b[..., *tap], groups), strict=True)
            terms = np.concatenate([np.einsum("nc...,co->no...", *part) for part in parts], 1)
            places = [window.places(n)[:, i] for (window, n), i in zip(axes, tap, strict=True)]
            reached: tuple[Any, ...] = (..., *np.ix_(*places))
            y[reached] += terms
        return y[..., *(slice(each.padding[0], -each.padding[1] or None) for each in windows)]

    text = f"nn.conv_transpose({x}, {w}, {keywords(windows)}, groups = {groups})"
    scope.compute(text, function, x, w)


def max_pool(scope: Scope) -> None:
    x, windows = choose_image(scope, NUMBERS)
    # Where each window holds an end that it passes, repeating the ends is as good as -inf.
    need(all(w.dilation == 1 and max(w.padding) < w.size for w in windows))
    text = f"nn.max_pool({x}, {[w.size for w in windows]}, {keywords(windows)})"
    taps = tuple(range(-len(windows), 0))
    scope.compute(text, lambda a: unfold_all(a, windows, repeats_ends=True).max(taps), x)


def avg_pool(scope: Scope) -> None:
    x, windows = choose_image(scope, REALS)
    text = f"nn.avg_pool({x}, {[w.size for w in windows]}, {keywords(windows)})"
    taps = tuple(range(-len(windows), 0))
    scope.compute(text, lambda a: unfold_all(a, windows).mean(taps), x, kind=Kind.ROUNDS)


OPERATIONS: list[Callable[[Scope], object]] = [
    *[unfold, convolve, convolve, max_pool] * 2,
    *[convolve_transposed, avg_pool],
]
