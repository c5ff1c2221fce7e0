"""Snug's side of the sweep of i8 and bf16 products: an entry for each shape."""

from __future__ import annotations

from pathlib import Path

from bench.speed.engines import Task
from bench.speed.narrow_shapes import SHAPES, NarrowShape
from tests.harness.library import Context, addresses
from tests.harness.values import Array


def task_of(shape: NarrowShape, entry: int, context: Context) -> Task:
    a, b, c = shape.operands()
    arguments = context.handle, entry, None, addresses([a, b]), addresses([c]), None

    def found() -> list[Array]:
        context.call(entry, [], [a, b], [c])
        return [shape.numbers(c)]

    return Task(lambda: context.check(context.functions.snug_call(*arguments)), found)


def load(threads: int, library: str, numbers: list[int]) -> list[Task]:
    context = Context(Path(library), threads)
    return [task_of(SHAPES[number], entry, context) for entry, number in enumerate(numbers)]
