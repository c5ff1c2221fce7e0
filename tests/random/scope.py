"""Grows a list of steps: chooses operands, invents inputs, and keeps only steps that are sound."""

from __future__ import annotations

import enum
import itertools
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tests.harness.values import DTYPES, Array
from tests.random.program import (
    CALLS,
    MAX_ELEMENTS,
    Axis,
    Run,
    Shape,
    Source,
    Step,
    UnsuitableError,
    Value,
    fixed,
    is_fixed,
    need,
    need_stable,
)

REALS = ("f32", "f64")
FLOATS = (*REALS, "f16", "bf16")
SIGNED = ("i8", "i16", "i32", "i64")
INTEGERS = (*SIGNED, "u8", "u16", "u32", "u64")
NUMBERS = (*FLOATS, *INTEGERS)
SUMMABLE = (*REALS, *INTEGERS)  # The partial sums of 16-bit floats would not be exact.
ELEMENTS = (*NUMBERS, "bool")

# Around the widths of vectors and panels.
LENGTHS = (1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 12, 16, 17, 33, 64, 67)


class Kind(enum.Enum):
    EXACT = "exact where its operands are"
    ROUNDS = "never exact"
    JUMPS = "discontinuous, so its operands must be exact"


@dataclass
class Chooser:
    """What all the scopes of one entry share."""

    random: random.Random
    numbers: Iterator[int]  # For names that are unique in the program.
    element: str  # The most common one.
    dims: dict[Axis, str] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    def add_dim(self) -> None:
        """Bounds are often equal, which must not be taken for equal sizes."""
        taken = [max(axis) for axis in self.dims]
        repeats = taken and self.random.random() < 0.6
        bound = self.random.choice(taken if repeats else [4, 6, 9, 20, 40, 70])
        lengths = [self.random.choice([0, 1, 1, 1]), self.random.randrange(1, bound, 2), bound]
        self.random.shuffle(lengths)
        self.dims[tuple(lengths)] = self.name("N")

    def axis(self) -> Axis:
        if self.dims and self.random.random() < 0.4:
            return self.random.choice(list(self.dims))
        return fixed(self.random.choice(LENGTHS))

    def can_declare(self, axis: Axis) -> bool:
        return is_fixed(axis) or axis in self.dims

    def data(self, element: str, shape: Sequence[int]) -> Array:
        """Small exact values, with many ties; integers sometimes span their whole range."""
        need(np.prod(shape) <= MAX_ELEMENTS)
        generator = np.random.default_rng(self.random.getrandbits(32))
        if element in FLOATS:
            return generator.integers(-4, 5, shape) / 2
        if element == "bool":
            return generator.integers(0, 2, shape) == 1
        if self.random.random() < 0.2:
            return generator.integers(-(2**63), 2**63, shape).astype(DTYPES[element])
        return generator.integers(-5 if element in SIGNED else 0, 9, shape).astype(DTYPES[element])


@dataclass
class Scope:
    """An entry's body or a block inside it. `runs` hold a sample of every visible value."""

    chooser: Chooser
    runs: list[list[Run]]
    parent: Scope | None = None
    values: list[Value] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @property
    def random(self) -> random.Random:
        return self.chooser.random

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    def all_runs(self) -> Iterator[Run]:
        return itertools.chain.from_iterable(self.runs)

    def inner(self) -> Scope:
        runs = [[run.copy() for run in runs] for runs in self.runs]
        return Scope(self.chooser, runs, self, list(self.values))

    # Operands

    def pick(
        self,
        elements: Collection[str] = ELEMENTS,
        rank: int = 0,
        suits: Callable[[Value], bool] = lambda _: True,
    ) -> Value:
        """A visible value of at least this rank. Recent ones are likelier, to make long chains."""
        found = [v for v in self.values if v.element in elements and v.rank >= rank and suits(v)]
        need(found)
        return found[-1 - int(self.random.expovariate(0.8)) % len(found)]

    def pick_exact(self, elements: Collection[str] = ELEMENTS, rank: int = 0) -> Value:
        return self.pick(elements, rank, lambda value: value.is_exact)

    def pick_axis(self, value: Value) -> int:
        return self.random.randrange(value.rank)

    def declare(self, source: Source) -> Value:
        self.chooser.sources.append(source)
        scope: Scope | None = self
        while scope:
            for run in scope.all_runs():
                run[source.value] = source.data[run.call]
            scope = scope.parent
        return source.value

    def source(
        self, element: str, shape: Shape, kind: Literal["input", "weight", "state"] = "input"
    ) -> Value:
        need(all(self.chooser.can_declare(axis) for axis in shape))
        data = [self.chooser.data(element, [axis[call] for axis in shape]) for call in range(CALLS)]
        value = Value(self.chooser.name(kind), element, True, shape)
        return self.declare(
            Source(value, kind, tuple(data if kind == "input" else data[:1] * CALLS))
        )

    def indices(self, shape: Shape, extent: Axis) -> Value:
        """An input of valid indices, negative and repeated ones among them."""
        need(min(extent) > 0 and all(self.chooser.can_declare(axis) for axis in shape))
        element = self.random.choice(["i32", "i64", "i16", "u32"])
        generator = np.random.default_rng(self.random.getrandbits(32))
        data = tuple(
            generator.integers(-end if element in SIGNED else 0, end, [a[call] for a in shape])
            for call, end in enumerate(extent)
        )
        return self.declare(
            Source(Value(self.chooser.name("input"), element, True, shape), "input", data)
        )

    def scalar(self, element: str, numbers: Sequence[int]) -> Value:
        """An input with the given number in each call."""
        value = Value(self.chooser.name("input"), element, True)
        return self.declare(Source(value, "input", tuple(np.array(number) for number in numbers)))

    def operand(self, element: str, shape: Shape) -> Value:
        """A value of just this shape: a visible one, a weight or an input."""
        found = [value for value in self.values if (value.element, value.shape) == (element, shape)]
        can_declare = all(self.chooser.can_declare(axis) for axis in shape)
        if found and (not can_declare or self.random.random() < 0.6):
            return self.random.choice(found)
        if all(map(is_fixed, shape)) and self.random.random() < 0.5:
            return self.source(element, shape, "weight")
        return self.source(element, shape)

    def partner(self, element: str, shape: Shape) -> Value:
        """A value that broadcasts to this shape."""
        found = [v for v in self.values if v.element == element and stretches(v.shape, shape)]
        if found and self.random.random() < 0.6:
            return self.random.choice(found)
        axes = shape[self.random.choice([0, 0, self.random.randint(0, len(shape))]) :]
        keeps = [self.chooser.can_declare(axis) and self.random.random() < 0.8 for axis in axes]
        kept = (axis if keep else fixed(1) for axis, keep in zip(axes, keeps, strict=True))
        return self.operand(element, tuple(kept))

    # Steps

    def new_value(self, element: str, is_exact: bool) -> Value:
        return Value(self.chooser.name("v"), element, is_exact)

    def measured(self, value: Value) -> Value:
        """The value with the shape that its samples have."""
        return replace(
            value, shape=tuple(zip(*(r[0][value].shape for r in self.runs), strict=True))
        )

    def add(self, step: Step) -> tuple[Value, ...]:
        for runs in self.runs:
            for run in runs:
                step.evaluate(run)
            for value in step.results:
                need_stable(value, runs)
        results = tuple(self.measured(value) for value in step.results)
        self.steps.append(replace(step, results=results))
        self.values.extend(results)
        return results

    def compute(
        self,
        text: str,
        function: Callable[..., Any],
        *operands: Value,
        element: str | None = None,
        kind: Kind = Kind.EXACT,
    ) -> Value:
        """Adds `let NAME = text`, whose value is the function of the operands' arrays.

        The element type is by default the first operand's. In further lines, `$` stands for NAME.
        """
        operands_exact = all(operand.is_exact for operand in operands)
        need(operands_exact or kind != Kind.JUMPS)
        result = self.new_value(element or operands[0].element, operands_exact)
        text = f"let {result} = {text}".replace("$", result.name)
        if operands_exact and kind != Kind.ROUNDS:
            try:
                return self.add(plain_step(text, function, operands, result, kind))[0]
            except UnsuitableError:
                need(kind != Kind.JUMPS)
        need(result.is_float)
        return self.add(
            plain_step(text, function, operands, replace(result, is_exact=False), kind)
        )[0]

    def grow(self, operations: Sequence[Callable[[Scope], object]], count: int) -> None:
        """Adds about `count` steps, undoing each attempt that turns out unsuitable."""
        goal = len(self.steps) + count
        for _ in range(20 * count):
            steps, values = len(self.steps), len(self.values)
            try:
                self.random.choice(operations)(self)
            except UnsuitableError:
                del self.steps[steps:], self.values[values:]
            if len(self.steps) >= goal:
                return


def stretches(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(axis in (goal, fixed(1)) for axis, goal in pairs)


def plain_step(
    text: str, function: Callable[..., Any], operands: tuple[Value, ...], result: Value, kind: Kind
) -> Step:
    def evaluate(run: Run) -> None:
        if result.is_exact:
            run[result] = function(*(run[value] for value in operands))
            return
        array = np.asarray(function(*(run.shaken(run[value], value.element) for value in operands)))
        run[result] = run.shaken(array, result.element, absolutely=kind == Kind.ROUNDS)

    return Step(text, operands, (result,), evaluate)
