"""Snug's side of the sweep of products: an entry for each shape."""

from __future__ import annotations

import ctypes
from pathlib import Path

from bench.speed.engines import Task
from bench.speed.shapes import SHAPES, Shape
from tests.harness.library import Context, addresses
from tests.harness.values import Array


def task_of(shape: Shape, entry: int, context: Context, loops: ctypes.CDLL) -> Task:
    a, b, c = shape.operands()
    inputs = [a] if shape.constant else [a, b]
    ports = addresses(inputs), addresses([c])
    arguments = context.functions.snug_call, shape.repeats, context.handle, entry, *ports

    def found() -> list[Array]:
        context.call(entry, [], inputs, [c])
        return [c]

    return Task(lambda: context.check(loops.repeat_snug(*arguments)), found, shape.repeats)


def load(threads: int, library: str, loops: str, numbers: list[int]) -> list[Task]:
    shared = Context(Path(library), threads), ctypes.CDLL(loops)
    return [task_of(SHAPES[number], entry, *shared) for entry, number in enumerate(numbers)]
