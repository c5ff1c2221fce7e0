"""The examples that are benchmarked, their data, and the files that their measurements share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.harness.compiler import ROOT, Word
from tests.harness.values import Array

# Each example's constants and, last, the bound of its one dimension.
FULL_SIZES = {
    "analogy": {"V": 111066, "D": 300, "K": 1, "B": 1024},
    "nearest": {"N": 1000000, "D": 32, "K": 10, "Q": 2048},
    "attention": {"H": 4, "D": 64, "T": 16384},
}
TINY_SIZES = {
    "analogy": {"V": 300, "D": 16, "K": 1, "B": 8},
    "nearest": {"N": 200, "D": 8, "K": 3, "Q": 8},
    "attention": {"H": 2, "D": 8, "T": 24},
}
NAMES = ("analogy", "analogy-tf32", "nearest", "attention")

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Workload:
    name: str
    is_tiny: bool
    root: Path

    @property
    def example(self) -> str:
        return self.name.removesuffix("-tf32")

    @property
    def allows_tf32(self) -> bool:
        return self.name != self.example

    @property
    def source(self) -> Path:
        return ROOT / "examples" / self.example / f"{self.example}.snug"

    @property
    def sizes(self) -> dict[str, int]:
        return (TINY_SIZES if self.is_tiny else FULL_SIZES)[self.example]

    def file(self, name: str) -> Path:
        (self.root / self.name).mkdir(exist_ok=True)
        return self.root / self.name / name

    def options(self) -> list[Word]:
        *constants, bound = (f"{name}={size}" for name, size in self.sizes.items())
        tf32 = ["--tf32"] if self.allows_tf32 else []
        return [*(f"-D{constant}" for constant in constants), "--max-dim", bound, *tf32]

    def data(self) -> tuple[Arrays, Arrays]:
        """The weights and the inputs, which are the same every time."""
        generator = np.random.default_rng(0)

        def normal(*axes: str) -> Array:
            return generator.standard_normal([self.sizes[axis] for axis in axes], np.float32)

        if self.example == "analogy":
            words = generator.integers(0, self.sizes["V"], (3, self.sizes["B"]), np.int32)
            return {"vectors": normal("V", "D")}, dict(zip("abc", words, strict=True))
        if self.example == "nearest":
            return {"points": normal("N", "D")}, {"queries": normal("Q", "D")}
        queries = normal("H", "T", "D") / np.float32(self.sizes["D"] ** 0.5)
        return {}, {"q": queries, "k": normal("H", "D", "T"), "v": normal("H", "T", "D")}
