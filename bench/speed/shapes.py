"""The forty matrix products of the sweep, their operands, and the program that has them all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bench.speed.engines import aligned, aligned_copy
from tests.harness.values import Array

LARGE_SIDE = 1024
LEAST_TIMED_OPERATIONS = 100_000_000


@dataclass(frozen=True)
class Shape:
    """A is m x k and B is k x n, whichever way they are stored."""

    kind: str
    m: int
    n: int
    k: int
    transposed: str = ""  # Which of A and B are stored so.
    batch: int = 1
    constant: bool = False  # B is a weight, which Snug may pack when it compiles.

    @property
    def label(self) -> str:
        label = f"{self.m} x {self.n} x {self.k}"
        label = f"{self.batch} of {label}" if self.batch > 1 else label
        notes = [f"{name}.T" for name in self.transposed] + ["constant B"] * self.constant
        return ", ".join([label, *notes])

    @property
    def operations(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def large(self) -> bool:
        return min(self.m, self.n, self.k) >= LARGE_SIDE

    @property
    def repeats(self) -> int:
        """Enough for one timing that Python's part in it does not count."""
        return max(1, LEAST_TIMED_OPERATIONS // self.operations)

    def stored(self, name: str) -> list[int]:
        sides = {"A": [self.m, self.k], "B": [self.k, self.n], "C": [self.m, self.n]}[name]
        sides = sides[::-1] if name in self.transposed else sides
        return [self.batch, *sides] if self.batch > 1 else sides

    def operands(self) -> tuple[Array, Array, Array]:
        """A and B, which are the same in every process, and room for the result."""
        draws = np.random.default_rng(self.operations)
        a, b = (draws.random(self.stored(name), np.float32) - 0.5 for name in "AB")
        return aligned_copy(a), aligned_copy(b), aligned(self.stored("C"), np.float32)

    def source(self, number: int) -> str:
        a, b, c = (f"f32{self.stored(name)}" for name in "ABC")
        weight, ports, right = "", f"a: {a}, b: {b}", "b"
        if self.constant:
            weight, ports, right = f"weight w{number}: {b}\n", f"a: {a}", f"w{number}"
        left = "a.mT" if "A" in self.transposed else "a"
        right += ".mT" if "B" in self.transposed else ""
        return f"{weight}entry p{number}({ports}) -> (c: {c}) {{ return {left} @ {right} }}\n"


SHAPES = [
    Shape("square", 16, 16, 16),
    Shape("square", 64, 64, 64),
    Shape("square", 128, 128, 128),
    Shape("square", 256, 256, 256),
    Shape("square", 512, 512, 512),
    Shape("square", 1024, 1024, 1024),
    Shape("square", 2048, 2048, 2048),
    Shape("square", 3072, 3072, 3072),
    Shape("skinny", 1, 1024, 1024),
    Shape("skinny", 4, 2048, 512),
    Shape("skinny", 16, 1024, 1024),
    Shape("skinny", 2048, 1, 1024),
    Shape("skinny", 4096, 8, 256),
    Shape("skinny", 4096, 32, 512),
    Shape("skinny", 1024, 1024, 16),
    Shape("skinny", 32, 32, 16384),
    Shape("odd", 7, 13, 29),
    Shape("odd", 33, 65, 17),
    Shape("odd", 97, 101, 103),
    Shape("odd", 255, 257, 129),
    Shape("odd", 501, 67, 999),
    Shape("odd", 1025, 1031, 1027),
    Shape("transposed", 256, 256, 256, "A"),
    Shape("transposed", 256, 256, 256, "B"),
    Shape("transposed", 384, 200, 520, "AB"),
    Shape("transposed", 8, 2048, 768, "B"),
    Shape("transposed", 768, 768, 128, "A"),
    Shape("transposed", 1024, 1024, 1024, "A"),
    Shape("transposed", 1024, 1024, 1024, "B"),
    Shape("batched", 8, 8, 8, batch=512),
    Shape("batched", 32, 32, 32, batch=64),
    Shape("batched", 128, 128, 64, "B", batch=12),
    Shape("batched", 197, 64, 197, batch=12),
    Shape("batched", 256, 256, 256, batch=8),
    Shape("weights", 1, 3072, 768, constant=True),
    Shape("weights", 8, 1000, 2048, "B", constant=True),
    Shape("weights", 49, 512, 2048, constant=True),
    Shape("weights", 128, 3072, 768, "B", constant=True),
    Shape("weights", 3136, 64, 576, constant=True),
    Shape("weights", 1024, 1024, 1024, constant=True),
]
