"""A model that Snug compiled, called through its shared library."""

from __future__ import annotations

import ctypes
from pathlib import Path

from bench.speed.engines import Task, aligned, read_inputs
from tests.harness.library import Context, addresses
from tests.harness.values import Array


def load(threads: int, library: str, inputs: str, outputs: str, sizes: list[int]) -> list[Task]:
    """The file `outputs` serves only for its shapes."""
    context = Context(Path(library), threads)
    given = list(read_inputs(inputs).values())
    results = [aligned(array.shape, array.dtype) for array in read_inputs(outputs).values()]
    lengths = (ctypes.c_int64 * len(sizes))(*sizes)
    arguments = context.handle, 0, lengths, addresses(given), addresses(results), None

    def call() -> None:
        context.check(context.functions.snug_call(*arguments))

    def found() -> list[Array]:
        context.call(0, sizes, given, results)
        return results

    return [Task(call, found)]
