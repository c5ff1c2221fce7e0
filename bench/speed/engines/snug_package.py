"""A model that Snug compiles and calls through its Python package, with a task for each input."""

from __future__ import annotations

from typing import Any

from bench.speed.engines import Task, read_inputs
from tests.harness.package import put_on_path


def load(threads: int, model: str, options: list[str], inputs: list[str]) -> list[Task]:
    put_on_path()
    import snug

    [entry] = snug.compile(model, flags=options, threads=threads).entries.values()

    def task(path: str) -> Task:
        named = read_inputs(path)
        given = [named[tensor.name] for tensor in entry.inputs]

        def outputs() -> Any:
            found = entry(*given)
            return found if isinstance(found, tuple) else [found]

        return Task(lambda: entry(*given), outputs)

    return [task(path) for path in inputs]
