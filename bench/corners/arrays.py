"""The cases of functions that move, reduce, order and multiply tensors."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from bench.corners.case import FLOATS, NUMBERS, Case, Operand, between, case, indices, mask, weight
from tests.harness.values import Array

# Moving elements depends only on their width.
WIDTHS = ("f32", "f64", "bf16", "u8")
moving = partial(case, elements=WIDTHS)


def alike(name: str, source: str, peer: object, **operands: str | Operand) -> Case:
    """A case that PyTorch and NumPy spell in the same way."""
    assert callable(peer)
    return case(name, source, peer, peer, WIDTHS, True, True, **operands)


def padding(mode: str, torch_mode: str) -> Case:
    widths = [[0, 0], [0, 0], [2, 2], [2, 2]]
    return case(
        f"pad, {mode}",
        f'pad(x, {widths}, "{mode}")',
        lambda x: functional.pad(x, (2, 2, 2, 2), torch_mode),
        lambda x: np.pad(x, widths, mode),  # type: ignore[call-overload, unused-ignore]
        x="B I H W",
    )


def numpy_scatter_add(x: Array, picks: Array, updates: Array) -> Array:
    x = x.copy()
    np.add.at(x, picks, updates)
    return x


MOVES = [
    alike("transpose", "x.T", lambda x: x.T, x="R C"),
    alike("transpose points", "x.T", lambda x: x.T, x="P 3"),
    alike("interleave planes", "x.T", lambda x: x.T, x="3 P"),
    alike("swapaxes", "swapaxes(x, 1, 2)", lambda x: x.swapaxes(1, 2), x="B T 8 64"),
    alike("reshape", "reshape(x, [-1]) + 1", lambda x: x.reshape(-1) + 1, x="R C"),
    alike("slice", "x[1:, 3:-2]", lambda x: x[1:, 3:-2], x="R C"),
    alike("slice with a step", "x[:, ::2]", lambda x: x[:, ::2], x="R C"),
    alike("slice a column", "x[:, 1]", lambda x: x[:, 1], x="P 3"),
    alike("split", "split(x, [20], 1)", lambda x: (x[:, :20], x[:, 20:]), x="R C"),
    alike("unstack", "unstack(x, 1)", lambda x: (x[:, 0], x[:, 1], x[:, 2]), x="P 3"),
    alike("take rows", "x[i]", lambda x, i: x[i], x="V 64", i=indices("B T", below="V")),
    alike("take elements", "x[i]", lambda x, i: x[i], x="V", i=indices("N", below="V")),
    alike("take pairs", "x[i, j]", lambda x, i, j: x[i, j], x="R C",
          i=indices("P", below="R"), j=indices("P", below="C")),
    moving("moveaxis", "moveaxis(x, 1, 3)", lambda x: x.movedim(1, 3).contiguous(),
           lambda x: np.moveaxis(x, 1, 3), x="B I H W"),
    moving("broadcast_to", "broadcast_to(x, [len(x), 700])", lambda x: x.expand(-1, 700),
           lambda x: np.broadcast_to(x, (len(x), 700)), x="R 1"),
    moving("concat rows", "concat([x, y])", lambda *p: torch.cat(p), lambda *p: np.concatenate(p),
           x="R C", y="R C"),
    moving("concat columns", "concat([x, y], 1)", lambda *p: torch.cat(p, 1),
           lambda *p: np.concatenate(p, 1), x="R C", y="R K"),
    moving("stack", "stack([x, y, z], 1)", lambda *p: torch.stack(p, 1), lambda *p: np.stack(p, 1),
           x="P", y="P", z="P"),
    padding("constant", "constant"),
    padding("edge", "replicate"),
    padding("reflect", "reflect"),
    padding("wrap", "circular"),
    moving("flip", "flip(x, 1)", lambda x: x.flip(1), lambda x: x[:, ::-1], x="R C"),
    moving("roll", "roll(x, 5, 1)", lambda x: x.roll(5, 1), lambda x: np.roll(x, 5, 1), x="R C"),
    moving("tile", "tile(x, [2, 3])", lambda x: x.tile(2, 3), lambda x: np.tile(x, (2, 3)),
           x="R K"),
    moving("repeat", "repeat(x, 3, 1)", lambda x: x.repeat_interleave(3, 1),
           lambda x: x.repeat(3, 1), x="R K"),
    moving("tril", "tril(x)", torch.tril, np.tril, x="R C"),
    moving("triu", "triu(x)", torch.triu, np.triu, x="R C"),
    moving("diag", "diag(x)", torch.diag, np.diag, x="R"),
    moving("diagonal", "diagonal(x)", torch.diagonal, np.diagonal, x="R R"),
    moving("diff", "diff(x)", torch.diff, np.diff, x="R C"),
    moving("unfold", "unfold(x, 0, 5, 2)", lambda x: x.unfold(0, 5, 2), x="P"),
    moving("take columns", "take(x, i, 1)", lambda x, i: x.index_select(1, i),
           lambda x, i: x.take(i, 1), x="R C", i=indices("K", below="C")),
    moving("take_along_axis", "take_along_axis(x, i)", lambda x, i: x.gather(1, i),
           lambda x, i: np.take_along_axis(x, i, 1), x="R C", i=indices("R K", below="C")),
    moving("take_along_axis, down", "take_along_axis(x, i, 0)", lambda x, i: x.gather(0, i),
           lambda x, i: np.take_along_axis(x, i, 0), x="R C", i=indices("K C", below="R")),
    moving("select by a mask", "x[m]", lambda x, m: x[m], lambda x, m: x[m], gradient=False,
           x="N", m=mask("N")),
    case("nonzero", "nonzero(m)", lambda m: m.nonzero(as_tuple=True), np.nonzero, ("bool",),
         m=mask("R C")),
    case("flatnonzero", "flatnonzero(m)", lambda m: m.nonzero()[:, 0], np.flatnonzero, ("bool",),
         m=mask("N")),
    case("scatter_add rows", "scatter_add(x, i, u)", lambda x, i, u: x.index_add(0, i, u),
         numpy_scatter_add, x="K C", i=indices("R", below="K"), u="R C"),
    case("scatter_add elements", "scatter_add(x, i, u)", lambda x, i, u: x.scatter_add(0, i, u),
         numpy_scatter_add, (*FLOATS, "i32", "i64"), x="V", i=indices("N", below="V"), u="N"),
    case("histogram", "scatter_add(zeros([256], i64), i, ones_like(i))",
         lambda i: i.bincount(minlength=256), lambda i: np.bincount(i, minlength=256), ("i64",),
         i=indices("N", below="256")),
]  # fmt: skip

# Where a reduction or a running total goes: the operand's axes, and the one that it takes.
DIRECTIONS = {
    "rows": ("R C", 1),
    "columns": ("R C", 0),
    "one row": ("N", 0),
    "short rows": ("P 3", 1),
    "few columns": ("P 3", 0),
}
Along = dict[str, tuple[object, object]]


def along(
    functions: Along,
    directions: tuple[str, ...],
    elements: tuple[str, ...] = FLOATS,
    gradient: bool = True,
    limits: tuple[float, float] | None = None,
) -> list[Case]:
    """Each peer takes the operand and the axis."""

    def with_axis(peer: object, axis: int) -> object:
        return (lambda x: peer(x, axis)) if callable(peer) else None

    cases = []
    for name, peers in functions.items():
        for direction in directions:
            axes, axis = DIRECTIONS[direction]
            for_torch, for_numpy = (with_axis(peer, axis) for peer in peers)
            assert callable(for_torch) and (for_numpy is None or callable(for_numpy))
            # Totals of 16 bits overflow along a long axis.
            types = elements if len(axes) > 1 and direction != "few columns" else elements[:2]
            source = f"{name}(x, axis = {axis})"
            operand = Operand(axes, limits)
            cases.append(
                case(f"{name}, {direction}", source, for_torch, for_numpy, types, gradient,
                     x=operand)
            )  # fmt: skip
    return cases


EVERY = tuple(DIRECTIONS)
BOTH = ("rows", "columns")
NEAR_ONE = (0.99, 1.01)

REDUCTIONS = [
    *along({"sum": (torch.sum, np.sum)}, EVERY, (*FLOATS, "i64")),
    *along({"max": (lambda x, axis: x.max(axis)[0], np.max)}, EVERY[:1], NUMBERS),
    *along({"amax": (torch.amax, np.max)}, EVERY[1:], NUMBERS, gradient=False),
    *along({"min": (torch.amin, np.min)}, BOTH, gradient=False),
    *along({"argmax": (torch.argmax, np.argmax)}, EVERY, NUMBERS, gradient=False),
    *along({"argmin": (torch.argmin, np.argmin)}, BOTH, gradient=False),
    *along({"prod": (torch.prod, np.prod)}, BOTH, FLOATS[:2], limits=NEAR_ONE),
    *along({"mean": (torch.mean, np.mean)}, BOTH),
    *along({"var": (lambda x, axis: x.var(axis, correction=0), np.var)}, EVERY),
    *along({"std": (lambda x, axis: x.std(axis, correction=0), np.std)}, BOTH[:1]),
    *along({"norm": (lambda x, axis: x.norm(dim=axis), None)}, EVERY),
    *along({"logsumexp": (torch.logsumexp, None)}, BOTH),
    *along({"softmax": (torch.softmax, None)}, EVERY),
    *along({"log_softmax": (torch.log_softmax, None)}, BOTH),
    *along({"all": (torch.all, np.all), "any": (torch.any, np.any)}, BOTH, ("bool",)),
    *along({"count_nonzero": (torch.count_nonzero, np.count_nonzero)}, BOTH, ("bool", "f32"),
           gradient=False),
    case("sum, channels", "sum(x, [0, 2, 3])", lambda x: x.sum((0, 2, 3)),
         lambda x: x.sum((0, 2, 3)), x="B I H W"),
    case("sum, middle", "sum(x, 1)", lambda x: x.sum(1), lambda x: x.sum(1), x="B I H W"),
    case("sum of pixels", "sum(x, 1)", lambda x: x.sum(1), lambda x: x.sum(1), ("u8",), x="R C"),
    *along({"cumsum": (torch.cumsum, np.cumsum)}, EVERY, (*FLOATS, "i64")),
    *along({"cumprod": (torch.cumprod, np.cumprod)}, BOTH, FLOATS[:2], limits=NEAR_ONE),
    *along({"cummax": (lambda x, axis: x.cummax(axis)[0], np.maximum.accumulate)}, BOTH,
           FLOATS[:2]),
    *along({"cummin": (lambda x, axis: x.cummin(axis)[0], np.minimum.accumulate)}, BOTH[:1],
           FLOATS[:2]),
    *along({"logcumsumexp": (torch.logcumsumexp, np.logaddexp.accumulate)}, BOTH, FLOATS[:2]),
]  # fmt: skip

ORDERS = [
    *along({"sort": (lambda x, axis: x.sort(dim=axis, stable=True)[0], np.sort)}, EVERY[:4],
           ("f32", "i32", "f64", "i64", "f16", "u8")),
    *along({"argsort": (lambda x, axis: x.argsort(dim=axis, stable=True),
                        partial(np.argsort, kind="stable"))}, EVERY[:3],
           ("f32", "i64", "f64", "i32"), gradient=False),
    *(
        case(f"topk of {k}, {direction}", f"topk(x, {k})", partial(torch.topk, k=k), None,
             FLOATS[:2], compared=False, x=DIRECTIONS[direction][0])
        for direction, k in (("rows", 5), ("rows", 50), ("one row", 10), ("one row", 400))
    ),
]  # fmt: skip


def product(name: str, **operands: str | Operand) -> Case:
    return case(name, "a @ b", torch.matmul, np.matmul, FLOATS, True, True, **operands)


def einsum(name: str, equation: str, **operands: str | Operand) -> Case:
    return case(
        f"einsum, {name}",
        f'einsum("{equation}", {", ".join(operands)})',
        partial(torch.einsum, equation),
        partial(np.einsum, equation, optimize=True),
        FLOATS[:2],
        True,
        True,
        **operands,
    )


PRODUCTS = [
    product("matmul", a="R K", b="K K"),
    product("matmul by a weight", a="R K", b=weight("K K")),
    product("matmul, batched", a="B T 64", b="B 64 T"),
    product("matmul, many small", a="R 8 8", b="R 8 8"),
    product("matmul, 3 x 3", a="P 3 3", b="P 3 3"),
    product("matmul, points", a="P 3", b="3 3"),
    product("matmul, deep", a="8 P", b="P 8"),
    product("matrix by vector", a="R C", b="C"),
    product("vector by matrix", a="R", b="R C"),
    case("matmul of integers", "a @ b", torch.matmul, np.matmul, ("i32", "i64"),
         a="R 64", b="64 D"),
    case("gram matrix", "a.T @ a", lambda a: a.T @ a, lambda a: a.T @ a, a="R K"),
    case("dot", "dot(a, b)", torch.dot, np.dot, FLOATS[:2], a="N", b="N"),
    case("outer", "outer(a, b)", torch.outer, np.outer, a="R", b="C"),
    case("trace", "trace(a)", torch.trace, np.trace, FLOATS[:2], a="R R"),
    case("chain of products", "a @ b @ c @ v", lambda *m: torch.linalg.multi_dot(m),
         lambda *m: np.linalg.multi_dot(m), FLOATS[:2], a="R K", b="K K", c="K K", v="K"),
    einsum("chain", "ij,jk,kl->il", a="R K", b="K C", c="C 4"),
    einsum("bilinear", "bi,oij,bj->bo", x="T 64", w="32 64 64", y="T 64"),
    einsum("rows", "ij,ij->i", a="R C", b="R C"),
    einsum("heads", "bqhd,bkhd->bhqk", q="B T 4 64", k="B T 4 64"),
    einsum("trace of a product", "ij,ji->", a="R K", b=between(0, 1, "K R")),
]  # fmt: skip

CASES = MOVES + REDUCTIONS + ORDERS + PRODUCTS
