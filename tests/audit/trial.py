"""One case in one type: its entries in Snug, its inputs, and what PyTorch makes of them."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from tests.audit.case import Case, Draw, N
from tests.audit.judge import complaint, errors
from tests.harness.compiler import Executable
from tests.harness.values import Array, typed

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
PEER_DRAWS = 4


def type_text(element: str, shape: tuple[int, ...]) -> str:
    return f"{element}{list(shape)}"


@dataclass(frozen=True)
class Trial:
    case: Case
    element: str
    seed: int

    @cached_property
    def leaves(self) -> list[str]:
        """The operands that get a gradient."""
        floats = [name for name, each in self.case.operands.items() if each.element is None]
        return floats if self.case.has_gradient else []

    def entry(self, regime: str) -> str:
        return re.sub(r"\W", "_", f"{self.case.name}_{self.element}_{self.case.length(regime)}")

    def draw(self, regime: str) -> dict[str, Array]:
        """The operands, and as `g` a gradient for the result."""
        random = np.random.default_rng([self.seed, zlib.crc32(self.case.name.encode())])
        length = self.case.length(regime)
        inputs = {}
        for name, operand in self.case.operands.items():
            shape = tuple(length if size == N else size for size in operand.shape)
            with np.errstate(all="ignore"):
                value = operand.draw(Draw(random, shape, length, self.element, regime))
            inputs[name] = typed(value, operand.element or self.element)
        result = self.evaluate(inputs, torch.float64)["y"]
        gradient = random.uniform(0.5, 1.5, result.shape)
        return {**inputs, "g": typed(np.where(np.isfinite(result), gradient, 0), self.element)}

    def evaluate(self, inputs: dict[str, Array], dtype: torch.dtype) -> dict[str, Array]:
        """PyTorch's result and, if the inputs have `g`, its gradients."""
        tensors = {name: torch.from_numpy(value) for name, value in inputs.items()}
        tensors = {name: x.to(dtype) if x.is_floating_point() else x for name, x in tensors.items()}
        given = tensors.pop("g", None)
        leaves = [tensors[name].requires_grad_() for name in self.leaves if given is not None]
        results = {"y": self.case.reference(*tensors.values())}
        if leaves:
            gradients = torch.autograd.grad(results["y"], leaves, given, materialize_grads=True)
            results |= {f"d{name}": x for name, x in zip(self.leaves, gradients, strict=True)}
        return {name: x.detach().double().numpy() for name, x in results.items()}

    def source(self) -> str:
        """An entry for each length of the long axis."""
        regimes = {self.entry(regime): regime for regime in self.case.regimes(self.element)}
        return "".join(self.entry_source(regime) for regime in regimes.values())

    def entry_source(self, regime: str) -> str:
        elements = {name: operand.element for name, operand in self.case.operands.items()}
        inputs = ", ".join(
            f"{name}: {type_text(elements.get(name) or self.element, value.shape)}"
            for name, value in self.draw(regime).items()
        )
        outputs = ", ".join(["y", *[f"d{name}" for name in self.leaves]])
        gradients = f", *grad(sum(f32(y) * f32(g)), [{', '.join(self.leaves)}])"
        results = f"[y{gradients}]" if self.leaves else "y"
        return (
            f"entry {self.entry(regime)}({inputs}) -> ({outputs}) {{\n"
            f"  let T = {self.element}\n  let y = {self.case.formula}\n  return {results}\n}}\n"
        )

    def peer_errors(self, regime: str, name: str) -> Iterator[Array]:
        """Those of PyTorch's result in the audited type, if it has the function in that type."""
        for seed in range(self.seed, self.seed + PEER_DRAWS):
            inputs = replace(self, seed=seed).draw(regime)
            try:
                theirs = self.evaluate(inputs, TYPES[self.element])[name]
            except RuntimeError as error:
                if "not implemented for" not in str(error):
                    raise
                return
            right = self.evaluate(inputs, torch.float64)[name]
            yield errors(theirs, right, self.element, self.case.is_pointwise)

    def check(self, program: Executable, regime: str) -> Iterator[tuple[str, str | None]]:
        """Each result's name, and what is wrong with it."""
        inputs = self.draw(regime)
        found = program.call(self.entry(regime), **inputs)
        for name, right in self.evaluate(inputs, torch.float64).items():
            peers = self.peer_errors(regime, name)
            yield name, complaint(found[name], right, peers, self.element, self.case.is_pointwise)
