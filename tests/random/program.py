"""A random program: steps that each have a text in Snug and a meaning in NumPy.

An entry is called three times, at different sizes. Each call is evaluated in double, and twice
more with noise of the size of rounding errors. A value that the noise moves by a third of the
tolerance is ill conditioned and is refused, so a mismatch is always the compiler's fault.

A value is *exact* if every correct compilation gives the same number: integers, booleans, and
floats that are small multiples of 1/4, whose sums and products need no rounding in any order. Only
exact values may be compared, ordered or truncated.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tests.harness.values import DTYPES, TOLERANCES, Array, allowance

CALLS = 3
NOISY_RUNS = 2
MAX_ELEMENTS = 20_000
MAX_RANK = 5
MAX_EXACT = 32
MAX_INEXACT = 1000

Axis = tuple[int, ...]  # Its length in each call.
Shape = tuple[Axis, ...]


class UnsuitableError(Exception):
    """A choice that would not make a valid, well-conditioned program. Another is tried."""


def need(condition: object) -> None:
    if not condition:
        raise UnsuitableError


def fixed(length: int) -> Axis:
    return (length,) * CALLS


def is_fixed(axis: Axis) -> bool:
    return min(axis) == max(axis)


@dataclass(frozen=True)
class Value:
    name: str
    element: str
    is_exact: bool
    shape: Shape = ()

    def __str__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.element in TOLERANCES


@dataclass
class Run:
    """The values of one evaluation of one call."""

    call: int
    noise: np.random.Generator | None
    arrays: dict[str, Array] = field(default_factory=dict)

    def __getitem__(self, value: Value) -> Array:
        return self.arrays[value.name]

    def __setitem__(self, value: Value, data: ArrayLike) -> None:
        array = np.asarray(data).astype(np.float64 if value.is_float else DTYPES[value.element])
        need(array.size <= MAX_ELEMENTS and array.ndim <= MAX_RANK)
        if value.is_float and value.is_exact:
            need(np.all(np.abs(array) <= MAX_EXACT) and np.all(array * 4 % 1 == 0))
        elif value.is_float:
            need(value.element in ("f32", "f64") and np.all(np.abs(array) <= MAX_INEXACT))
            need(np.all((array == 0) | (np.abs(array) > 1e-15)))  # Far from the subnormals.
        self.arrays[value.name] = array

    def shaken(self, array: Array, element: str, absolutely: bool = False) -> Array:
        """The array as rounding might leave it, relative to each element or also to the whole."""
        if self.noise is None or element not in ("f32", "f64"):
            return array
        reach = allowance(array, element) / 2 if absolutely else TOLERANCES[element] * array
        return np.asarray(array + reach / 50 * self.noise.choice([-1, 1], array.shape))

    def copy(self) -> Run:
        return replace(self, arrays=dict(self.arrays))


def new_runs() -> list[list[Run]]:
    """For each call, the true evaluation and then the noisy ones."""
    noises = [None, *(np.random.default_rng(seed) for seed in range(NOISY_RUNS))]
    return [[Run(call, noise) for noise in noises] for call in range(CALLS)]


def need_stable(value: Value, runs: Sequence[Run]) -> None:
    if not value.is_exact:
        truth, *noisy = (run[value] for run in runs)
        limit = allowance(truth, value.element) / 3
        need(all(np.all(np.abs(array - truth) <= limit) for array in noisy))


@dataclass(frozen=True)
class Step:
    text: str
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    evaluate: Callable[[Run], None]


def needed_steps(steps: Sequence[Step], results: Iterable[Value]) -> tuple[list[Step], set[str]]:
    """The steps that the results depend on, and the names of all the values involved."""
    names = {value.name for value in results}
    kept = []
    for step in reversed(steps):
        if any(value.name in names for value in step.results):
            kept.append(step)
            names |= {value.name for value in step.operands}
    return kept[::-1], names


def block(head: str, lines: Iterable[str]) -> str:
    return head + " {\n" + textwrap.indent("\n".join(lines), "  ") + "\n}"


@dataclass(frozen=True)
class Source:
    """A value from outside an entry, with its data for each call. A state's is its first."""

    value: Value
    kind: Literal["input", "weight", "state"]
    data: tuple[Array, ...]


@dataclass(frozen=True)
class Entry:
    name: str
    dims: dict[Axis, str]
    sources: list[Source]
    steps: list[Step]
    outputs: list[Value]
    writes: dict[Value, Value]  # From a state to its next value.
    drawn: frozenset[Value]  # NumPy cannot know these; the interpreter does.

    def pruned(self, outputs: Sequence[Value]) -> Entry:
        """The entry with these outputs, and only what they need."""
        _, names = needed_steps(self.steps, outputs)
        writes = self.writes if any(state.name in names for state in self.writes) else {}
        steps, names = needed_steps(self.steps, [*outputs, *writes, *writes.values()])
        sources = [source for source in self.sources if source.value.name in names]
        return replace(self, sources=sources, steps=steps, outputs=list(outputs), writes=writes)

    def evaluate(self) -> list[Run]:
        """The true evaluation of each call, with state passed from one to the next."""
        calls = new_runs()
        for number, runs in enumerate(calls):
            for index, run in enumerate(runs):
                for source in self.sources:
                    run[source.value] = source.data[number]
                for state, value in self.writes.items() if number else ():
                    run[state] = calls[number - 1][index][value]
                for step in self.steps:
                    step.evaluate(run)
            for output in self.outputs:
                need_stable(output, runs)
        return [runs[0] for runs in calls]
