"""What the audit asks about: a formula in Snug, the same in PyTorch, and its operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tests.harness.values import Array

# In a shape, the axis that the long regimes make long.
N = -1
SHORT = 37

LARGEST = {"f16": 65504.0, "bf16": 3.3895313892515355e38, "f32": 3.4028234663852886e38}


@dataclass(frozen=True)
class Draw:
    """The occasion on which an operand is drawn."""

    random: np.random.Generator
    shape: tuple[int, ...]
    length: int  # That of N.
    element: str
    regime: str

    def normal(self) -> Array:
        return self.random.standard_normal(self.shape)

    def uniform(self, low: float, high: float) -> Array:
        return self.random.uniform(low, high, self.shape)

    def by_range(self, narrow: float, wide: float) -> float:
        """The first number for f16, and the second for the types with the range of f32."""
        return narrow if self.element == "f16" else wide

    def hidden(self, filler: float) -> Array:
        """A third of the elements are the filler, but never the first of a row."""
        is_hidden = self.uniform(0, 3) < 1
        if self.shape:
            is_hidden[..., 0] = False
        return np.where(is_hidden, filler, self.normal())


REGIMES: dict[str, Callable[[Draw], Array]] = {
    "ordinary": lambda draw: draw.normal(),
    "wide": lambda draw: 8 * draw.normal(),
    "large": lambda draw: 300 * draw.normal(),
    "offset": lambda draw: (1e5 if draw.element == "f32" else 100) + 2 * draw.normal(),
    "huge": lambda draw: draw.by_range(6e4, 1e30) * draw.uniform(-1, 1),
    "tiny": lambda draw: draw.by_range(1e-4, 1e-25) * draw.normal(),
    "zero": lambda draw: np.zeros(draw.shape),
    "equal": lambda draw: np.full(draw.shape, draw.by_range(40.1, -1.1e9)),
    "masked": lambda draw: draw.hidden(-np.inf),
    "masked by the lowest": lambda draw: draw.hidden(-LARGEST[draw.element]),
    "all the lowest": lambda draw: np.full(draw.shape, -LARGEST[draw.element]),
    "long": lambda draw: draw.uniform(0, 0.5),
    "long and equal": lambda draw: np.full(draw.shape, 0.1),
}


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    draw: Callable[[Draw], Array]
    element: str | None = None  # Without one it has the audited type, and a gradient.


def data(*shape: int, into: Callable[[Array], Array] = np.asarray) -> Operand:
    """It follows the regime. `into` maps the values into the function's domain."""
    return Operand(shape, lambda draw: into(REGIMES[draw.regime](draw)))


def weights(*shape: int, scale: float = 0.3) -> Operand:
    return Operand(shape, lambda draw: scale * draw.normal())


def between(low: float, high: float, *shape: int) -> Operand:
    return Operand(shape, lambda draw: draw.uniform(low, high))


def indices(count: int, *shape: int) -> Operand:
    """Integers from 0 to below `count`, which may be N."""

    def draw_them(draw: Draw) -> Array:
        return draw.random.integers(0, draw.length if count == N else count, draw.shape)

    return Operand(shape, draw_them, "i64")


def booleans(*shape: int) -> Operand:
    return Operand(shape, lambda draw: np.isfinite(draw.hidden(np.inf)), "bool")


@dataclass(frozen=True)
class Case:
    name: str  # That of the function, and then any words that tell its cases apart.
    formula: str  # One tensor, from the operands' names. `T` is the audited type.
    reference: Callable[..., Any]  # Takes the operands in order, as PyTorch's tensors of any type.
    operands: Mapping[str, Operand] = field(default_factory=dict)
    # Each element is then held to its own size, and otherwise to that of the whole result.
    is_pointwise: bool = False
    has_gradient: bool = True
    # Terms of both signs near the largest f32 overflow or not by the order of their sum.
    sums_signed_terms: bool = False
    # In these its terms cancel to a 0, or make a NaN, only in some orders of the sum.
    skipped_regimes: tuple[str, ...] = ()
    long: int = 200_003

    @property
    def function(self) -> str:
        return self.name.split()[0]

    def length(self, regime: str) -> int:
        return self.long if regime.startswith("long") else SHORT

    def regimes(self, element: str) -> list[str]:
        can_be_long = any(N in operand.shape for operand in self.operands.values())
        can_be_lowest = element == "f16" or not self.sums_signed_terms
        return [
            regime
            for regime in REGIMES
            if (can_be_long or "long" not in regime) and (can_be_lowest or "lowest" not in regime)
            if regime not in self.skipped_regimes
        ]
