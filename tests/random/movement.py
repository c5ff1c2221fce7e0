"""Random steps that move data: views, joins, gathers and assignments to parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tests.harness.values import Array
from tests.random.program import Axis, Shape, Value, fixed, is_fixed, need
from tests.random.scope import NUMBERS, Scope


def replaced(shape: Shape, axis: int, *lengths: Axis) -> Shape:
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def lengths_of(x: Value) -> list[str]:
    return [f"shape({x})[{axis}]" for axis in range(x.rank)]


def transpose(scope: Scope) -> None:
    x = scope.pick(rank=2)
    order = scope.random.sample(range(x.rank), x.rank)
    scope.compute(f"transpose({x}, {order})", lambda a: a.transpose(order), x)


def merge_axes(scope: Scope) -> None:
    x = scope.pick(rank=2)
    first = scope.random.randrange(x.rank - 1)
    end = scope.random.randint(first + 2, x.rank)
    names = lengths_of(x)
    names[first:end] = [" * ".join(names[first:end])]

    def merge(a: Array) -> Array:
        return a.reshape(*a.shape[:first], math.prod(a.shape[first:end]), *a.shape[end:])

    scope.compute(f"reshape({x}, [{', '.join(names)}])", merge, x)


def divide_axis(scope: Scope) -> None:
    x = scope.pick(rank=1)
    axis = scope.pick_axis(x)
    length = x.shape[axis][0]
    need(is_fixed(x.shape[axis]) and length > 0)
    part = scope.random.choice([n for n in range(1, length + 1) if length % n == 0])
    names = lengths_of(x)
    names[axis] = f"{part}, {length // part}"

    def divide(a: Array) -> Array:
        return a.reshape(*a.shape[:axis], part, length // part, *a.shape[axis + 1 :])

    scope.compute(f"reshape({x}, [{', '.join(names)}])", divide, x)


def broadcast(scope: Scope) -> None:
    x = scope.pick()
    axis, length = scope.random.randint(0, x.rank), scope.random.choice([1, 2, 5])
    names = lengths_of(x)
    names.insert(axis, str(length))
    text = f"broadcast_to({x}[{':, ' * axis}none], [{', '.join(names)}])"
    scope.compute(text, lambda a: np.expand_dims(a, axis).repeat(length, axis), x)


def choose_slices(scope: Scope, x: Value) -> tuple[str, tuple[slice, ...], Shape]:
    """Slices of every axis: their text, their meaning and the shape that they leave."""
    slices, shape = [], []
    for axis in x.shape:
        ends = [None, None, None, 1, 2, -1, -2, scope.random.randint(-max(axis), max(axis) + 2)]
        step = scope.random.choice([None, None, None, 2, 3, -1, -1, -2, -3])
        part = slice(scope.random.choice(ends), scope.random.choice(ends), step)
        slices.append(part if scope.random.random() < 0.6 else slice(None))
        shape.append(tuple(len(range(length)[slices[-1]]) for length in axis))
        # Lengths that merely happen to be equal would be mistaken for a constant.
        need(is_fixed(axis) == is_fixed(shape[-1]) and max(shape[-1]) > 0)
    texts = (
        ":".join(str(n) for n in (s.start, s.stop, s.step)).replace("None", "") for s in slices
    )
    return ", ".join(text.removesuffix(":") for text in texts), tuple(slices), tuple(shape)


def slices(scope: Scope) -> None:
    x = scope.pick(rank=1)
    text, parts, _ = choose_slices(scope, x)
    scope.compute(f"{x}[{text}]", lambda a: a[parts], x)


def limited(scope: Scope) -> None:
    """An axis whose length is the value of an input."""
    need(scope.depth == 0)  # Such a length cannot leave a block.
    x = scope.pick(rank=1)
    axis = scope.pick_axis(x)
    ends = [scope.random.choice([n, min(n, 1), scope.random.randint(0, n)]) for n in x.shape[axis]]
    need(not is_fixed(tuple(ends)))
    end = scope.scalar("i32", ends)
    scope.compute(f"{x}[{':, ' * axis}:{end}]", lambda a, n: a.take(range(n), axis), x, end)


def concat(scope: Scope) -> None:
    x = scope.pick(rank=1)
    axis = scope.pick_axis(x)
    parts = [x]
    for _ in range(scope.random.choice([1, 1, 2, 6])):
        length = scope.random.choice([x.shape[axis], scope.chooser.axis()])
        parts.append(scope.operand(x.element, replaced(x.shape, axis, length)))
    scope.random.shuffle(parts)
    text = f"concat([{', '.join(map(str, parts))}], axis = {axis})"
    scope.compute(text, lambda *arrays: np.concatenate(arrays, axis), *parts)


def stack(scope: Scope) -> None:
    x = scope.pick()
    axis = scope.random.randint(0, x.rank)
    parts = [x, *(scope.operand(x.element, x.shape) for _ in range(scope.random.randint(1, 2)))]
    text = f"stack([{', '.join(map(str, parts))}], axis = {axis})"
    scope.compute(text, lambda *arrays: np.stack(arrays, axis), *parts)


def split(scope: Scope) -> None:
    x = scope.pick(rank=1)
    axis, count = scope.pick_axis(x), scope.random.choice([2, 3, 4])
    need(is_fixed(x.shape[axis]) and x.shape[axis][0] % count == 0)
    for index in scope.random.sample(range(count), 2):
        text = f"split({x}, {count}, axis = {axis})[{index}]"
        scope.compute(text, lambda a, index=index: np.split(a, count, axis)[index], x)


def pad(scope: Scope) -> None:
    x = scope.pick(NUMBERS, 1)
    widths = [scope.random.choices([0, 0, 1, 3], k=2) for _ in x.shape]
    scope.compute(f"pad({x}, {widths})", lambda a: np.pad(a, widths), x)


def choose_indices(scope: Scope, x: Value, axis: int) -> Value:
    """Indices for an axis: an input, or what an integer value leaves when divided by its length."""
    if scope.random.random() < 0.7:
        shape = tuple(scope.chooser.axis() for _ in range(scope.random.choice([0, 1, 1, 2])))
        return scope.indices(shape, x.shape[axis])
    need(min(x.shape[axis]) > 0)
    at = scope.pick(("i32", "i64"))
    return scope.compute(f"{at} % shape({x})[{axis}]", lambda i, a: i % a.shape[axis], at, x)


def gather(scope: Scope) -> None:
    x = scope.pick(rank=1)
    axis = scope.pick_axis(x)
    at = choose_indices(scope, x, axis)
    scope.compute(f"{x}[{':, ' * axis}{at}]", lambda a, i: a.take(i, axis), x, at)


def take_along_axis(scope: Scope) -> None:
    x = scope.pick(rank=1)
    axis = scope.pick_axis(x)
    at = scope.indices(replaced(x.shape, axis, scope.chooser.axis()), x.shape[axis])
    text = f"take_along_axis({x}, {at}, axis = {axis})"
    scope.compute(text, lambda a, i: np.take_along_axis(a, i, axis), x, at)


def row(scope: Scope) -> None:
    x = scope.pick(rank=1)
    axis = scope.pick_axis(x)
    need(min(x.shape[axis]) > 0)
    index = scope.random.randrange(-min(x.shape[axis]), min(x.shape[axis]))
    scope.compute(f"{x}[{':, ' * axis}{index}]", lambda a: a.take(index, axis), x)


def assign_slice(scope: Scope) -> None:
    x = scope.pick(rank=1)
    text, parts, shape = choose_slices(scope, x)
    if scope.random.random() < 0.3:  # The part reads what it overwrites.
        new = scope.compute(f"{x}[{text}][::-1]", lambda a: a[parts][::-1], x)
    else:
        new = scope.partner(x.element, shape)

    def assign(a: Array, b: Array) -> Array:
        a = a.copy()
        a[parts] = b
        return a

    scope.compute(f"{x}\n$[{text}] = {new}", assign, x, new)


def scatter(scope: Scope) -> None:
    x = scope.pick(rank=1)
    axis = scope.pick_axis(x)
    at = choose_indices(scope, x, axis)
    new = scope.partner(x.element, replaced(x.shape, axis, *at.shape))
    before: tuple[Any, ...] = (slice(None),) * axis

    def assign(a: Array, indices: Array, b: Array) -> Array:
        b = np.broadcast_to(b, a.take(indices, axis).shape)
        a = a.copy()
        for place in np.ndindex(indices.shape):  # In order, so that the last of equal indices wins.
            a[(*before, indices[place])] = b[(*before, *place)]
        return a

    need(math.prod(max(length) for length in at.shape) <= 500)
    scope.compute(f"{x}\n$[{':, ' * axis}{at}] = {new}", assign, x, at, new)


def fresh(scope: Scope) -> None:
    """Brings in a new input for later steps."""
    shape = tuple(scope.chooser.axis() for _ in range(scope.random.choice([1, 2, 2, 2, 3, 3, 4])))
    need(shape != (fixed(1),) * len(shape))
    scope.values.append(scope.source(scope.chooser.element, shape))


OPERATIONS: list[Callable[[Scope], object]] = [
    *[transpose, slices, concat, gather, assign_slice, split] * 2,
    *[merge_axes, divide_axis, broadcast, limited, stack, pad, take_along_axis, row, scatter],
]
