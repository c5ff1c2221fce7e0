"""Random steps with blocks: scan, while and if. Their bodies are random steps too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tests.random import arithmetic, movement, windows
from tests.random.program import CALLS, Run, Step, Value, block, need, needed_steps
from tests.random.scope import REALS, Kind, Scope

MAX_DEPTH = 2
MAX_ROUNDS = 40
WHILE_LIMIT = 4


@dataclass(frozen=True)
class Body:
    """A block that ends by assigning its variables all at once."""

    steps: list[Step]
    assignments: dict[Value, Value]

    @staticmethod
    def close(inner: Scope, variables: Sequence[Value], *results: Value) -> Body:
        assignments = {variable: successor(inner, variable) for variable in variables}
        return Body(needed_steps(inner.steps, [*assignments.values(), *results])[0], assignments)

    def reads(self) -> list[Value]:
        return [*(v for step in self.steps for v in step.operands), *self.assignments.values()]

    def lines(self) -> list[str]:
        sides = (
            ", ".join(map(str, side)) for side in (self.assignments, self.assignments.values())
        )
        return [step.text for step in self.steps] + [" = ".join(sides)] * bool(self.assignments)

    def evaluate(self, run: Run) -> None:
        for step in self.steps:
            step.evaluate(run)
        for variable, array in [(v, run[value]) for v, value in self.assignments.items()]:
            run[variable] = array


def successor(scope: Scope, variable: Value) -> Value:
    """A next value for a loop's variable or a state: of its type, and no less exact."""

    def suits(value: Value) -> bool:
        return value != variable and (value.is_exact or not variable.is_exact)

    def fits(value: Value) -> bool:
        return suits(value) and value.shape == variable.shape

    if scope.random.random() < 0.5:
        new = scope.pick([variable.element], suits=fits)
    else:
        other = scope.partner(variable.element, variable.shape)
        need(variable.element != "bool")
        new = scope.compute(f"{other} - {variable}", np.subtract, other, variable)
    need(suits(new))
    if variable.element in REALS and not variable.is_exact:
        return scope.compute(f"tanh({new})", np.tanh, new, kind=Kind.ROUNDS)
    return new


def open_block(scope: Scope) -> tuple[Scope, dict[Value, Value]]:
    """A scope with new variables, and the first value of each."""
    need(scope.depth < MAX_DEPTH)
    inner, firsts = scope.inner(), {}
    for _ in range(scope.random.randint(1, 2)):
        first = scope.pick()
        is_exact = first.is_exact and (first.element not in REALS or scope.random.random() < 0.5)
        variable = replace(first, name=scope.chooser.name("c"), is_exact=is_exact)
        firsts[variable] = first
        inner.values.append(variable)
    for run in inner.all_runs():
        start(run, firsts)
    return inner, firsts


def start(run: Run, firsts: dict[Value, Value]) -> None:
    for variable, first in firsts.items():
        run[variable] = run[first]


def declarations(firsts: dict[Value, Value]) -> str:
    return "".join(f"let {variable} = {first}\n" for variable, first in firsts.items())


def fill(inner: Scope) -> None:
    inner.grow(OPERATIONS, inner.random.randint(1, 4))


def scan(scope: Scope) -> None:
    xs = scope.pick(rank=1)
    need(max(xs.shape[0]) <= MAX_ROUNDS // (1 + 4 * scope.depth))
    inner, firsts = open_block(scope)
    x = replace(xs, name=scope.chooser.name("x"), shape=xs.shape[1:])
    for run in inner.all_runs():
        run[x] = run[xs][0] if len(run[xs]) else np.zeros(run[xs].shape[1:])
    inner.values.append(x)
    fill(inner)
    y = inner.pick()
    body = Body.close(inner, list(firsts), y)
    ys = scope.new_value(y.element, y.is_exact)

    def evaluate(run: Run) -> None:
        start(run, firsts)
        rows = []
        for row in run[xs]:
            run[x] = row
            body.evaluate(run)
            rows.append(run[y])
        run[ys] = np.reshape(rows, [len(rows), *(axis[run.call] for axis in y.shape)])

    text = block(f"let {ys} = scan {x} in {xs}", [*body.lines(), f"yield {y}"])
    operands = (xs, y, *firsts.values(), *body.reads())
    scope.add(Step(declarations(firsts) + text, operands, (*firsts, ys), evaluate))


def repeat(scope: Scope) -> None:
    rounds = scope.scalar("i32", scope.random.sample([0, 1, 3, WHILE_LIMIT + 2], CALLS))
    inner, firsts = open_block(scope)
    fill(inner)
    body = Body.close(inner, list(firsts))
    left = scope.chooser.name("left")

    def evaluate(run: Run) -> None:
        start(run, firsts)
        for _ in range(min(int(run[rounds]), WHILE_LIMIT)):
            body.evaluate(run)

    loop = block(f"while {left} > 0 limit {WHILE_LIMIT}", [*body.lines(), f"{left} = {left} - 1"])
    text = f"{declarations(firsts)}let {left} = {rounds}\n{loop}"
    scope.add(Step(text, (rounds, *firsts.values(), *body.reads()), tuple(firsts), evaluate))


def branch(scope: Scope) -> None:
    test = scope.scalar("bool", scope.random.sample([0, 1, scope.random.randint(0, 1)], CALLS))
    outer, firsts = open_block(scope)
    bodies = []
    for variables in list(firsts), list(firsts)[: scope.random.randint(0, 1)]:
        inner = replace(outer.inner(), parent=scope)
        fill(inner)
        bodies.append(Body.close(inner, variables))

    def evaluate(run: Run) -> None:
        start(run, firsts)
        bodies[0 if run[test] else 1].evaluate(run)

    text = declarations(firsts) + block(f"if {test}", bodies[0].lines())
    if bodies[1].assignments:
        text += block(" else", bodies[1].lines())
    operands = (test, *firsts.values(), *bodies[0].reads(), *bodies[1].reads())
    scope.add(Step(text, operands, tuple(firsts), evaluate))


OPERATIONS: list[Callable[[Scope], object]] = [
    *arithmetic.OPERATIONS,
    *movement.OPERATIONS,
    *windows.OPERATIONS,
    *[movement.fresh, scan, scan, scan, repeat, branch, branch],
]
