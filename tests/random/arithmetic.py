"""Random steps that compute: elementwise functions, reductions, products and orderings."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tests.harness.values import Array
from tests.random.program import Shape, Value, is_fixed, need
from tests.random.scope import (
    ELEMENTS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    SUMMABLE,
    Kind,
    Scope,
)

Rule = tuple[str, Callable[..., Any], Collection[str], Kind]

UNARY: list[Rule] = [
    ("-{}", np.negative, (*FLOATS, *SIGNED), Kind.EXACT),
    ("abs({})", np.abs, NUMBERS, Kind.EXACT),
    ("relu({})", lambda x: np.maximum(x, 0), NUMBERS, Kind.EXACT),
    ("clip({}, 1, 3)", lambda x: np.clip(x, 1, 3), NUMBERS, Kind.EXACT),
    ("{} * 2", lambda x: x + x, NUMBERS, Kind.EXACT),
    ("{} * 1 + 0", np.copy, NUMBERS, Kind.EXACT),
    ("1 - {}", lambda x: np.ones_like(x) - x, NUMBERS, Kind.EXACT),
    ("{} * 0.5", lambda x: x / 2, FLOATS, Kind.EXACT),
    ("{} / 3", lambda x: x / 3, REALS, Kind.ROUNDS),
    ("exp({} / 4)", lambda x: np.exp(x / 4), REALS, Kind.ROUNDS),
    ("log(abs({}) + 2)", lambda x: np.log(np.abs(x) + 2), REALS, Kind.ROUNDS),
    ("sqrt(abs({}) + 1)", lambda x: np.sqrt(np.abs(x) + 1), REALS, Kind.ROUNDS),
    ("tanh({})", np.tanh, REALS, Kind.ROUNDS),
    ("sigmoid({})", lambda x: 1 / (1 + np.exp(-x)), REALS, Kind.ROUNDS),
    ("erf({})", np.vectorize(math.erf, otypes=[float]), REALS, Kind.ROUNDS),
    ("sin({})", np.sin, REALS, Kind.ROUNDS),
    ("floor({})", np.floor, FLOATS, Kind.JUMPS),
    ("round({})", np.round, FLOATS, Kind.JUMPS),
    ("sign({})", np.sign, NUMBERS, Kind.JUMPS),
    ("{} // 3", lambda x: x // np.array(3, x.dtype), NUMBERS, Kind.JUMPS),
    ("{} % 4", lambda x: x % np.array(4, x.dtype), NUMBERS, Kind.JUMPS),
    ("~{}", np.invert, (*INTEGERS, "bool"), Kind.EXACT),
]

BINARY: list[Rule] = [
    *[("{} + {}", np.add, NUMBERS, Kind.EXACT)] * 2,
    *[("{} * {}", np.multiply, NUMBERS, Kind.EXACT)] * 2,
    ("{} - {}", np.subtract, NUMBERS, Kind.EXACT),
    ("maximum({}, {})", np.maximum, NUMBERS, Kind.EXACT),
    ("minimum({}, {})", np.minimum, NUMBERS, Kind.EXACT),
    ("{} / (abs({}) + 1)", lambda a, b: a / (np.abs(b) + 1), REALS, Kind.ROUNDS),
    ("{} // {}", np.floor_divide, INTEGERS, Kind.JUMPS),
    ("{} % {}", np.mod, INTEGERS, Kind.JUMPS),
    ("{} & {}", np.bitwise_and, (*INTEGERS, "bool"), Kind.EXACT),
    ("{} | {}", np.bitwise_or, (*INTEGERS, "bool"), Kind.EXACT),
    ("{} ^ {}", np.bitwise_xor, (*INTEGERS, "bool"), Kind.EXACT),
]

COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def unary(scope: Scope) -> None:
    x = scope.pick()
    text, function, _, kind = scope.random.choice([r for r in UNARY if x.element in r[2]])
    scope.compute(text.format(x), function, x, kind=kind)


def binary(scope: Scope) -> None:
    x = scope.pick()
    operands = scope.random.sample([x, scope.partner(x.element, x.shape)], 2)
    text, function, _, kind = scope.random.choice([r for r in BINARY if x.element in r[2]])
    scope.compute(text.format(*operands), function, *operands, kind=kind)


def outer(scope: Scope) -> None:
    """A result larger than both operands, which is what streaming looks for."""
    x = scope.pick(NUMBERS, 1)
    y = scope.operand(x.element, (scope.chooser.axis(),))
    text = f"{x}[{':, ' * x.rank}none] - {y}"
    scope.compute(text, lambda a, b: a[..., None] - b, x, y)


def compare(scope: Scope) -> Value:
    x = scope.pick_exact(NUMBERS)
    y = scope.partner(x.element, x.shape)
    sign, function = scope.random.choice(list(COMPARISONS.items()))
    return scope.compute(f"{x} {sign} {y}", function, x, y, element="bool", kind=Kind.JUMPS)


def select(scope: Scope) -> None:
    test = compare(scope)
    a, b = (scope.partner(scope.chooser.element, test.shape) for _ in range(2))
    scope.compute(f"where({test}, {a}, {b})", np.where, test, a, b, element=a.element)


def cast(scope: Scope) -> None:
    x = scope.pick()
    element = scope.random.choice([scope.chooser.element, scope.random.choice(ELEMENTS)])
    need(not (x.is_float and element.startswith("u")))  # Negative floats have no unsigned value.
    kind = Kind.EXACT if x.is_float and element in FLOATS else Kind.JUMPS
    scope.compute(f"cast({x}, {element})", np.copy, x, element=element, kind=kind)


def logsumexp(x: Array, axis: int | tuple[int, ...], keepdims: bool = True) -> Array:
    return np.asarray(np.log(np.exp(x).sum(axis, keepdims=keepdims)))


def extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Array, axis: int | tuple[int, ...], keepdims: bool = False) -> Any:
        need(all(x.shape[index] for index in np.atleast_1d(axis)))
        return function(x, axis, keepdims=keepdims)

    return apply


def total_element(element: str) -> str:
    return "i64" if element in ("i8", "u8", "i16", "u16") else element


def total(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Array, axis: int | tuple[int, ...], **options: bool) -> Any:
        is_narrow = x.dtype.kind in "iu" and x.itemsize <= 2
        return function(x, axis, np.int64 if is_narrow else x.dtype, **options)

    return apply


REDUCTIONS: list[Rule] = [
    *[("sum", total(np.sum), SUMMABLE, Kind.EXACT)] * 3,
    ("prod", total(np.prod), INTEGERS, Kind.EXACT),
    ("max", extreme(np.max), NUMBERS, Kind.EXACT),
    ("min", extreme(np.min), NUMBERS, Kind.EXACT),
    ("mean", extreme(np.mean), REALS, Kind.ROUNDS),
    ("logsumexp", logsumexp, REALS, Kind.ROUNDS),
]


def reduce(scope: Scope) -> None:
    x = scope.pick(NUMBERS, 1)
    name, function, _, kind = scope.random.choice([r for r in REDUCTIONS if x.element in r[2]])
    count = scope.random.choice([1, 1, scope.random.randint(1, x.rank)])
    axes = scope.random.sample(range(-x.rank, 0), count)
    keeps = scope.random.random() < 0.5
    text = f"{name}({x}, axis = {axes}, keepdims = {str(keeps).lower()})"
    element = total_element(x.element) if name in ("sum", "prod") else x.element
    scope.compute(
        text, lambda a: function(a, tuple(axes), keepdims=keeps), x, element=element, kind=kind
    )


def cumsum(scope: Scope) -> None:
    x = scope.pick(SUMMABLE, 1)
    axis = scope.pick_axis(x)
    text = f"cumsum({x}, axis = {axis})"
    scope.compute(text, lambda a: total(np.cumsum)(a, axis), x, element=total_element(x.element))


def attend(scope: Scope) -> None:
    """A product with weights that a band of positions masks. Every row has some."""
    x = scope.pick(REALS, 2)
    need(min(x.shape[-1]) > 0)
    before, after = scope.random.randint(0, 5), scope.random.randint(0, 2)
    has_softmax = scope.random.random() < 0.7
    rows = f"minimum(arange(size({x}, -2)), size({x}, -1) - 1)[:, none]"
    offsets = f"(arange(size({x}, -1)) - {rows})"
    band = f"({offsets} >= -{before}) & ({offsets} <= {after})"
    weights = f"softmax(where({band}, {x}, -inf))" if has_softmax else f"where({band}, {x}, 0)"

    def product(a: Array) -> Any:
        height, width = a.shape[-2:]
        offset = np.arange(width) - np.minimum(np.arange(height), width - 1)[:, None]
        kept = np.where((offset >= -before) & (offset <= after), a, -np.inf if has_softmax else 0)
        return (np.exp(kept - logsumexp(kept, -1)) if has_softmax else kept) @ a.swapaxes(-1, -2)

    scope.compute(f"{weights} @ {x}.mT", product, x, kind=Kind.ROUNDS)


def normalise(scope: Scope) -> None:
    x = scope.pick(REALS, 1)
    axis = scope.random.choice([-1, scope.pick_axis(x)])
    form = scope.random.choice(["softmax", "log_softmax", "norm"])
    if form == "softmax":
        text = f"softmax({x}, axis = {axis})"
        scope.compute(text, lambda a: np.exp(a - logsumexp(a, axis)), x, kind=Kind.ROUNDS)
    elif form == "log_softmax":
        text = f"log_softmax({x}, axis = {axis})"
        scope.compute(text, lambda a: a - logsumexp(a, axis), x, kind=Kind.ROUNDS)
    else:
        need(min(x.shape[axis]) > 0)
        along = f"axis = {axis}, keepdims = true"
        text = f"{x} - mean({x}, {along})\n$ = $ / sqrt(mean($ * $, {along}) + 1)"

        def norm(a: Array) -> Any:
            return (a - a.mean(axis, keepdims=True)) / np.sqrt(a.var(axis, keepdims=True) + 1)

        scope.compute(text, norm, x, kind=Kind.ROUNDS)


def turned(scope: Scope, x: Value) -> Value:
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return scope.compute(f"transpose({x}, {order})", lambda a: a.transpose(order), x)


def matrices(scope: Scope, element: str, shape: Shape) -> Value:
    """An operand of this shape, stored either way round."""
    if scope.random.random() < 0.6:
        return scope.operand(element, shape)
    return turned(scope, scope.operand(element, (*shape[:-2], shape[-1], shape[-2])))


def product(scope: Scope) -> None:
    x = scope.pick(SUMMABLE, 1)
    batch = x.shape[scope.random.randint(0, x.rank) : -2]
    form = scope.random.choice(["right", "right", "right", "left", "itself", "vector"])
    if form == "right":
        a, b = x, matrices(scope, x.element, (*batch, x.shape[-1], scope.chooser.axis()))
    elif form == "left":
        a, b = matrices(scope, x.element, (*batch, scope.chooser.axis(), x.shape[-2:][0])), x
    elif form == "itself":
        a, b = scope.random.sample([x, turned(scope, x) if x.rank > 1 else x], 2)
    else:
        a, b = x, scope.operand(x.element, x.shape[-1:])
    scope.compute(f"{a} @ {b}", np.matmul, a, b)


def einsum(scope: Scope) -> None:
    x = scope.pick(SUMMABLE, 2)
    axes = dict(zip("abcde", x.shape, strict=False)) | {"z": scope.chooser.axis()}
    left = "abcde"[: x.rank]
    shared = scope.random.sample(left, scope.random.randint(1, min(x.rank, 3)))
    right = scope.random.sample([*shared, "z"], len(shared) + 1)
    kept = [name for name in axes if name not in shared or scope.random.random() < 0.3]
    y = scope.operand(x.element, tuple(axes[name] for name in right))
    formula = f"{left},{''.join(right)}->{''.join(scope.random.sample(kept, len(kept)))}"
    scope.compute(f'einsum("{formula}", {x}, {y})', lambda a, b: np.einsum(formula, a, b), x, y)


def order(x: Array, axis: int, largest: bool) -> Array:
    """Indices from best to worst, ties to the lower index."""
    if not largest:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


def topk(scope: Scope) -> None:
    x = scope.pick(NUMBERS, 1)
    axis = scope.random.choice([x.rank - 1, scope.pick_axis(x)])
    most = min(x.shape[axis])
    need(most > 0)
    k = scope.random.choice([1, min(3, most), scope.random.randint(1, most)])
    largest = scope.random.random() < 0.7
    text = f"topk({x}, {k}, axis = {axis}, largest = {str(largest).lower()})"

    def indices(a: Array) -> Array:
        return order(a, axis, largest).take(range(k), axis)

    scope.compute(f"{text}[0]", lambda a: np.take_along_axis(a, indices(a), axis), x)
    if x.is_exact:
        scope.compute(f"{text}[1]", indices, x, element="i64", kind=Kind.JUMPS)


def sort(scope: Scope) -> None:
    x = scope.pick(NUMBERS, 1)
    axis = scope.pick_axis(x)
    if scope.random.random() < 0.5:
        scope.compute(f"sort({x}, axis = {axis})", lambda a: np.sort(a, axis), x)
    else:
        text = f"argsort({x}, axis = {axis})"
        scope.compute(text, lambda a: order(a, axis, False), x, element="i64", kind=Kind.JUMPS)


def argmax(scope: Scope) -> None:
    x = scope.pick_exact(NUMBERS, 1)
    axis = scope.pick_axis(x)
    name = scope.random.choice(["argmax", "argmin"])
    function = extreme(getattr(np, name))
    text = f"{name}({x}, axis = {axis})"
    at = scope.compute(text, lambda a: function(a, axis), x, element="i64", kind=Kind.JUMPS)
    if is_fixed(x.shape[axis]) and scope.random.random() < 0.5:
        count = x.shape[axis][0]
        scope.compute(f"one_hot({at}, {count})", lambda i: np.eye(count)[i], at, element="f32")


def iota(scope: Scope) -> None:
    x = scope.pick(SUMMABLE, 1)
    axis = scope.pick_axis(x)
    spread = ", none" * (x.rank - 1 - axis)
    text = f"{x} + cast(arange(shape({x})[{axis}])[:{spread}] % 5, {x.element})"
    scope.compute(text, lambda a: a + (np.indices(a.shape)[axis] % 5).astype(a.dtype), x)


OPERATIONS: list[Callable[[Scope], object]] = [
    *[unary, binary, reduce, product] * 4,
    *[outer, attend, normalise, topk, cast] * 2,
    *[compare, select, cumsum, einsum, sort, argmax, iota],
]
