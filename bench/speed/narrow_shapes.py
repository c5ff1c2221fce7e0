"""The shapes of the sweep of i8 and bf16 products. Both operands are inputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.speed.engines import aligned, aligned_copy


@dataclass(frozen=True)
class NarrowShape:
    element: str
    m: int
    n: int
    k: int
    batch: int = 1
    transposed: bool = False  # The right operand is stored as [n, k], as a layer's weights are.

    @property
    def name(self) -> str:
        batch = f"{self.batch}x" * (self.batch > 1)
        return f"{self.element}-{batch}{self.m}x{self.n}x{self.k}{'t' * self.transposed}"

    @property
    def operations(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    def shapes(self) -> list[list[int]]:
        """Of both operands as they are stored, and of the result."""
        right = [self.n, self.k] if self.transposed else [self.k, self.n]
        lead = [self.batch] * (self.batch > 1)
        return [lead + shape for shape in ([self.m, self.k], right, [self.m, self.n])]

    def source(self, entry: int) -> str:
        left, right, _ = self.shapes()
        b = "swapaxes(b, -1, -2)" if self.transposed else "b"
        product = f"i32(a) @ i32({b})" if self.element == "i8" else f"a @ {b}"
        inputs = f"a: {self.element}{left}, b: {self.element}{right}"
        return f"entry product{entry}({inputs}) -> (c) {{ return {product} }}\n"

    def operands(self) -> list[NDArray[Any]]:
        """With room for the result. A bf16 is its bits, and so small that all sums are exact."""
        generator = np.random.default_rng(math.prod([self.m, self.n, self.k]))
        *inputs, result = self.shapes()
        if self.element == "i8":
            arrays = [generator.integers(-128, 128, shape, np.int8) for shape in inputs]
            return [*map(aligned_copy, arrays), aligned(result, np.int32)]
        floats = [generator.integers(-8, 9, shape).astype(np.float32) for shape in inputs]
        halves = [(array.view(np.int32) >> 16).astype(np.int16) for array in floats]
        return [*map(aligned_copy, halves), aligned(result, np.int16)]

    def numbers(self, result: NDArray[Any]) -> NDArray[Any]:
        return result if self.element == "i8" else (result.astype(np.int32) << 16).view(np.float32)


# m, n, k, the batch, and whether the right operand is transposed.
SIZES = [
    (256, 1024, 1024, 1, False),
    (1024, 1024, 1024, 1, True),
    (999, 777, 555, 1, False),
    (127, 513, 1025, 1, True),
    (97, 101, 103, 1, False),
    (1, 4096, 4096, 1, False),
    (1, 4096, 4096, 1, True),
    (4, 3072, 768, 1, False),
    (8, 2048, 2048, 1, True),
    (16, 4096, 1024, 1, False),
    (33, 1000, 2048, 1, False),
    (4096, 1, 1024, 1, False),
    (4096, 24, 512, 1, False),
    (2048, 512, 27, 1, False),
    (64, 64, 16384, 1, False),
    (128, 128, 64, 12, True),
    (197, 64, 197, 12, False),
    (32, 32, 32, 64, False),
]
SHAPES = [NarrowShape(element, *size) for element in ("i8", "bf16") for size in SIZES]
