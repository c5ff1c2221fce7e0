"""What the benchmark times: a formula in Snug, the same for its peers, and its operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tests.harness.values import Array

SHAPES = ("small", "large", "odd", "bounded")
FLOATS = ("f32", "f64", "f16", "bf16")
INTEGERS = ("i32", "i64", "u8")
NUMBERS = FLOATS + INTEGERS

# The length of each named axis in the small, the large and the odd shape.
AXES = {
    "R": (16, 1024, 1001),  # Rows of a matrix.
    "C": (64, 1536, 773),  # Its columns.
    "K": (32, 512, 301),  # The depth of a product, or a count of picks.
    "N": (1000, 1_500_000, 777_773),  # One long axis.
    "P": (100, 300_000, 200_003),  # Points of a few coordinates.
    "V": (100, 30_000, 10_007),  # Rows of a table.
    "B": (1, 8, 3),  # A batch.
    "I": (16, 64, 40),  # Channels of an image.
    "O": (16, 64, 72),  # Those of a layer's result.
    "G": (4, 16, 10),  # A quarter of I.
    "H": (16, 56, 45),  # Its height.
    "W": (16, 56, 37),  # Its width.
    "T": (16, 256, 197),  # Positions of a sequence.
    "D": (32, 256, 200),  # Their features.
    "D3": (96, 768, 600),
    "D4": (128, 1024, 800),
    "S": (4000, 80_000, 44_101),  # Samples of sound.
}
# The bounded shape is the odd one, but the compiler knows these only to within a factor of 2.
VARYING = ("R", "N", "P", "B", "H", "W", "T", "S")

Peer = Callable[..., Any]


def length(axis: str, shape: str) -> int:
    column = SHAPES.index("odd" if shape == "bounded" else shape)
    return AXES[axis][column] if axis in AXES else int(axis)


@dataclass(frozen=True)
class Operand:
    axes: str  # Names from AXES and numbers, between spaces.
    limits: tuple[float, float] | None = None  # Without them, floats are normal.
    below: str | None = None  # For indices: the axis that they lie on.
    element: str | None = None  # Without one, the trial's.
    is_weight: bool = False

    def draw(self, random: np.random.Generator, shape: str, element: str) -> Array:
        sizes = tuple(length(axis, shape) for axis in self.axes.split())
        if self.below:
            return random.integers(length(self.below, shape), size=sizes)
        if element == "bool":
            return random.random(sizes) < 0.5
        if element in INTEGERS:
            return random.integers(1, 256 if element == "u8" else 30_000, sizes)
        if self.limits:
            return random.uniform(*self.limits, sizes)
        fan_in = np.prod(sizes[1:]) if self.is_weight else 1
        return np.asarray(random.standard_normal(sizes) / np.sqrt(fan_in))


def between(low: float, high: float, axes: str) -> Operand:
    return Operand(axes, limits=(low, high))


def positive(axes: str) -> Operand:
    return between(0.5, 2, axes)


def mask(axes: str) -> Operand:
    return Operand(axes, element="bool")


def indices(axes: str, below: str) -> Operand:
    return Operand(axes, below=below, element="i64")


def weight(operand: str | Operand) -> Operand:
    """It is constant, except where a gradient is taken."""
    return replace(Operand(operand) if isinstance(operand, str) else operand, is_weight=True)


@dataclass(frozen=True)
class Case:
    name: str
    source: str  # Statements, then an expression. T is the element type.
    torch: Peer
    numpy: Peer | None
    operands: Mapping[str, Operand]
    elements: tuple[str, ...]
    has_gradient: bool
    is_compared: bool  # Not so for random draws, or where ties make the result ambiguous.


def case(
    name: str,
    source: str,
    torch: Peer,
    numpy: Peer | None = None,
    elements: tuple[str, ...] = FLOATS,
    gradient: bool = True,
    compared: bool = True,
    **operands: str | Operand,
) -> Case:
    described = {key: Operand(o) if isinstance(o, str) else o for key, o in operands.items()}
    return Case(name, source, torch, numpy, described, elements, gradient, compared)


@dataclass(frozen=True)
class Trial:
    case: Case
    element: str
    shape: str
    is_gradient: bool

    @property
    def name(self) -> str:
        result = "gradient" if self.is_gradient else "value"
        return f"{self.case.name}, {self.element} {self.shape} {result}"

    def element_of(self, operand: Operand) -> str:
        return operand.element or self.element


def trials_of(case: Case, crossed: bool) -> list[Trial]:
    """Unless `crossed`, only the first type meets every shape, and the others the large one."""
    return [
        Trial(case, element, shape, is_gradient)
        for element in case.elements
        for shape in (SHAPES if crossed or element == case.elements[0] else ("large",))
        for is_gradient in (False, True)
        if not is_gradient or (case.has_gradient and element in FLOATS)
        if crossed or not is_gradient or (shape != "odd" and element != "f16")
    ]
