"""Makes the entries of a program from a seed, and writes them as a model test."""

from __future__ import annotations

import itertools
import random
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tests.harness.values import Array
from tests.random import control, movement
from tests.random.program import (
    MAX_ELEMENTS,
    Entry,
    Source,
    UnsuitableError,
    Value,
    block,
    fixed,
    is_fixed,
    need,
    new_runs,
)
from tests.random.scope import ELEMENTS, LENGTHS, REALS, Chooser, Kind, Scope

MAX_OUTPUTS = 4


def add_state(scope: Scope) -> Value:
    shape = tuple(fixed(scope.random.choice(LENGTHS)) for _ in range(scope.random.randint(1, 2)))
    element = scope.chooser.element
    state = Value(scope.chooser.name("s"), element, element not in REALS, shape)
    first = scope.chooser.data(element, [axis[0] for axis in shape])
    scope.values.append(scope.declare(Source(state, "state", (first,) * len(scope.runs))))
    return state


def add_draw(scope: Scope) -> Value:
    """A positive value with a draw in it. NumPy takes the draw's mean, to give the shape."""
    x = scope.pick(["f32"], 1)
    axis = scope.pick_axis(x)
    text = f"sum((abs({x}) + 1) * uniform(shape({x})), axis = {axis})"
    return scope.compute(text, lambda a: ((np.abs(a) + 1) / 2).sum(axis), x, kind=Kind.ROUNDS)


def try_entry(generator: random.Random, numbers: Iterator[int], steps: int) -> Entry:
    element = generator.choice(["f32"] * 3 * len(ELEMENTS) + [*ELEMENTS])
    chooser = Chooser(generator, numbers, element)
    for _ in range(generator.randint(0, 3)):
        chooser.add_dim()
    scope = Scope(chooser, new_runs())
    movement.fresh(scope)
    states = [add_state(scope) for _ in range(generator.choice([0, 0, 0, 1, 2]))]
    scope.grow(control.OPERATIONS, steps)
    writes = {state: control.successor(scope, state) for state in states}

    read = {value.name for step in scope.steps for value in step.operands}
    results = [value for step in scope.steps for value in step.results]
    need(results)
    ends = [value for value in results if value.name not in read]
    drawn = [add_draw(scope)] if element == "f32" and generator.random() < 0.2 else []
    outputs = [*ends[-MAX_OUTPUTS:], generator.choice(results), *states, *drawn]
    name = chooser.name("entry")
    entry = Entry(name, chooser.dims, chooser.sources, scope.steps, [], writes, frozenset(drawn))
    entry = entry.pruned(outputs)
    entry.evaluate()  # State may make later calls ill conditioned.
    return entry


def generate(seed: int, entry_count: int, steps: int) -> list[Entry]:
    generator, numbers = random.Random(seed), itertools.count()
    entries: list[Entry] = []
    while len(entries) < entry_count:
        try:
            entries.append(try_entry(generator, numbers, steps))
        except UnsuitableError:
            continue
    return entries


def type_text(entry: Entry, value: Value) -> str:
    """A length that no dimension has is given a name of its own, which only outputs may do."""
    axes = (
        str(axis[0]) if is_fixed(axis) else entry.dims.get(axis, f"{value}_{number}")
        for number, axis in enumerate(value.shape)
    )
    return f"{value.element}[{', '.join(axes)}]"


def literal(array: Array) -> str:
    return str(array.tolist()) if array.size else f"np.zeros({array.shape})"


def source_text(entry: Entry) -> Iterator[str]:
    inputs = [source.value for source in entry.sources if source.kind == "input"]
    dims = {axis: name for axis, name in entry.dims.items() if any(axis in v.shape for v in inputs)}
    entry = replace(entry, dims=dims)
    for axis, name in dims.items():
        yield f"dim {'' if min(axis) else '0 <= '}{name} <= {max(axis)}"
    for value in dict.fromkeys(entry.outputs):
        for number, axis in enumerate(value.shape):
            if not is_fixed(axis) and axis not in dims:
                yield f"dim 0 <= {value}_{number} <= {MAX_ELEMENTS}"
    for source in entry.sources:
        if source.kind != "input":
            origin = f' from "{source.value}"' if source.kind == "state" else ""
            yield f"{source.kind} {source.value}: {type_text(entry, source.value)}{origin}"
    parameters = ", ".join(f"{value}: {type_text(entry, value)}" for value in inputs)
    results = ", ".join(f"y{n}: {type_text(entry, v)}" for n, v in enumerate(entry.outputs))
    lines = [step.text for step in entry.steps]
    lines.append(f"let results = [{', '.join(map(str, entry.outputs))}]")
    if entry.writes:
        sides = (", ".join(map(str, side)) for side in (entry.writes, entry.writes.values()))
        lines.append(" = ".join(sides))
    lines.append("return " + ", ".join(f"results[{n}]" for n in range(len(entry.outputs))))
    yield block(f"entry {entry.name}({parameters}) -> ({results})", lines)


def script_text(entry: Entry) -> Iterator[str]:
    for source in entry.sources:
        if source.kind != "input":
            data = f"typed({literal(source.data[0])}, {source.value.element!r})"
            yield f"weights({source.value}={data})"
    for run in entry.evaluate():
        inputs = (f"{s.value}={literal(run[s.value])}" for s in entry.sources if s.kind == "input")
        known = [(n, v) for n, v in enumerate(entry.outputs) if v not in entry.drawn]
        outputs = ", ".join(f"y{n}={literal(run[value])}" for n, value in known)
        yield f"call({', '.join([repr(entry.name), *inputs])}).gives({outputs})"


def program_text(entries: Sequence[Entry]) -> str:
    texts = ("\n".join(source_text(entry)) for entry in entries)
    return "\n\n".join(["import nn", *texts]) + "\n"


def model_test_text(entries: Sequence[Entry], options: str) -> str:
    script = [f"options({options!r})", 'configurations("native")']
    script += (line for entry in entries for line in script_text(entry))
    return program_text(entries) + "\n" + textwrap.indent("\n".join(script), "#: ") + "\n"
