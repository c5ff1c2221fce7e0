"""Writes the text of a program with small inputs and outputs, and N x N values between them."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

SMALL_N = 29  # Where programs are run. It is a prime, so that tiles have tails.
WIDTH = 8

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Size:
    """A length: `base + offset` in the program, and `small` if N is SMALL_N."""

    base: str
    small: int
    offset: int = 0

    def __str__(self) -> str:
        sign = "+" if self.offset > 0 else "-"
        return f"{self.base} {sign} {abs(self.offset)}" if self.offset else self.base

    @property
    def factor(self) -> str:
        return f"({self})" if " " in str(self) else str(self)

    def __add__(self, amount: int) -> Size:
        return replace(self, small=self.small + amount, offset=self.offset + amount)

    def __sub__(self, amount: int) -> Size:
        return self + -amount

    def __mul__(self, times: int) -> Size:
        return Size(f"{times} * {self.factor}", self.small * times)

    def __floordiv__(self, divisor: int) -> Size:
        return self if divisor == 1 else Size(f"{self.factor} // {divisor}", self.small // divisor)


N = Size("N", SMALL_N)


def fixed(length: int) -> Size:
    return Size(str(length), length)


@dataclass(frozen=True)
class Matrix:
    name: str
    shape: tuple[Size, Size]

    def __str__(self) -> str:
        return self.name

    @property
    def is_square(self) -> bool:
        return self.shape[0] == self.shape[1]

    def at(self, axis: int, subscript: str) -> str:
        return f"{self}[{':, ' * axis}{subscript}]"

    def resized(self, axis: int, size: Size) -> tuple[Size, Size]:
        return (self.shape[0], size) if axis else (size, self.shape[1])


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[Size, ...]
    extent: Size | None = None  # If it holds indices, that of the axis that they index.

    def __str__(self) -> str:
        return f"{self.name}: {'i32' if self.extent else 'f32'}[{', '.join(map(str, self.shape))}]"


@dataclass
class Writer:
    generator: random.Random = field(default_factory=lambda: random.Random(0))
    inputs: list[Input] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)  # Those that are in scope.
    outputs: list[str] = field(default_factory=list)
    has_gradient: bool = False
    name_count: int = 0
    depth: int = 1

    def choose(self, *choices: Choice) -> Choice:
        return self.generator.choice(choices)

    def axis(self) -> int:
        return self.choose(0, 1)

    def name(self, prefix: str) -> str:
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        """Indents what is written meanwhile. A head that starts with `else` continues the last."""
        if head.startswith("else"):
            self.lines[-1] += f" {head} {{"
        else:
            self.line(f"{head} {{")
        outer = list(self.matrices)
        self.depth += 1
        yield
        self.depth -= 1
        self.matrices = outer
        self.line("}")

    def let(self, text: str, prefix: str = "t") -> str:
        name = self.name(prefix)
        self.line(f"let {name} = {text}")
        return name

    def matrix(self, text: str, shape: tuple[Size, Size]) -> Matrix:
        self.matrices.append(Matrix(self.let(text, "s"), shape))
        return self.matrices[-1]

    def floats(self, *shape: Size | int) -> str:
        """A float input of this shape, which may be one that the program has already."""
        sizes = tuple(fixed(size) if isinstance(size, int) else size for size in shape)
        known = [given.name for given in self.inputs if given.shape == sizes and not given.extent]
        if known and self.generator.random() < 0.25:
            return self.choose(*known)
        self.inputs.append(Input(self.name("x"), sizes))
        return self.inputs[-1].name

    def indices(self, count: Size, extent: Size) -> str:
        self.inputs.append(Input(self.name("i"), (count,), extent))
        return self.inputs[-1].name

    def along(self, s: Matrix, axis: int) -> str:
        """An input that has a number for each position on the axis, and meets the matrix."""
        return spread(self.floats(s.shape[axis]), axis)


def spread(vector: str, axis: int) -> str:
    """The vector, laid along this axis of a matrix."""
    return vector if axis else f"{vector}[:, none]"
