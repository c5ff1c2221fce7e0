"""The functions that need no import.

Where PyTorch has another rule for ties than Snug's documented one, the reference spells that out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tests.audit.case import Case, N, Operand, between, booleans, data, indices, weights
from tests.harness.values import Array

COUNT = 67
Reference = Callable[..., Any]


def unary(
    name: str, reference: Reference, into: Callable[[Array], Array] = np.asarray, more: str = ""
) -> Case:
    formula = f"{name.split()[0]}(x{more})"
    return Case(name, formula, reference, {"x": data(COUNT, into=into)}, is_pointwise=True)


def binary(name: str, reference: Reference, a: Operand | None = None, slope: bool = True) -> Case:
    operands = {"a": a or data(COUNT), "b": data(COUNT)}
    return Case(name, f"{name}(a, b)", reference, operands, is_pointwise=True, has_gradient=slope)


def flat(name: str, formula: str, reference: Reference, **operands: Operand) -> Case:
    """A function without a gradient."""
    return Case(name, formula, reference, operands, is_pointwise=True, has_gradient=False)


def case(name: str, formula: str, reference: Reference, **operands: Operand) -> Case:
    return Case(name, formula, reference, operands)


def linear_maps(*cases: Case) -> list[Case]:
    return [replace(each, sums_signed_terms=True) for each in cases]


def along_axes(name: str, reference: Reference, x: Callable[..., Operand] = data) -> list[Case]:
    """Rows and columns have different kernels."""
    return [
        case(f"{name} of rows", f"{name}(x, 1)", lambda x: reference(x, 1), x=x(3, N)),
        case(f"{name} of columns", f"{name}(x, 0)", lambda x: reference(x, 0), x=x(N, 5)),
    ]


def first_best(x: Tensor, axis: int, sign: int = 1) -> Tensor:
    return x.gather(axis, (sign * x).argmax(axis, keepdim=True)).squeeze(axis)


def running_best(x: Tensor, axis: int, sign: int = 1) -> Tensor:
    best = (sign * x).detach().cummax(axis).values
    is_new = best != best.roll(1, axis)
    places = torch.arange(x.shape[axis]).reshape([-1 if i == axis else 1 for i in range(x.ndim)])
    return x.gather(axis, (places * is_new).cummax(axis).values)


def shifted(function: Reference, x: Tensor, axis: int) -> Tensor:
    """PyTorch's gradients subtract the rounded result, which is wrong even in f64 for large x."""
    peak = x.detach().amax(axis, keepdim=True)
    peak = torch.where(peak.isinf(), 0, peak)
    return function(x - peak, axis) + peak


def log_sum_exp(x: Tensor, axis: int) -> Tensor:
    return shifted(partial(torch.logsumexp, keepdim=True), x, axis).squeeze(axis)


def running_log_sum_exp(x: Tensor, axis: int) -> Tensor:
    if x.shape[axis] > COUNT:
        return torch.logcumsumexp(x, axis)
    ends = range(1, x.shape[axis] + 1)
    return torch.stack([log_sum_exp(x.narrow(axis, 0, end), axis) for end in ends], axis)


def near_one(*shape: int) -> Operand:
    """Factors whose long products stay in range."""
    return data(*shape, into=lambda x: 1 + (x - 0.25) / 50 if x.size > 1000 else x)


def floor_quotient(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode="floor")


def unit(x: Array) -> Array:
    return np.asarray(np.tanh(x))


ELEMENTWISE = [
    *[unary(name, getattr(torch, name)) for name in [
        "negative", "abs", "sign", "square", "reciprocal", "relu", "exp", "exp2", "sigmoid", "erf",
        "sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh", "arcsinh", "floor", "ceil", "trunc",
        "round",
    ]],
    *[unary(name, getattr(torch, name), np.abs) for name in [
        "sqrt", "rsqrt", "log", "log2", "log10", "log1p",
    ]],
    *[unary(name, getattr(torch, name), unit) for name in ["arcsin", "arccos", "arctanh"]],
    # PyTorch's gradient is the result plus 1, which is 0 for a very negative x even in f64.
    unary("expm1", lambda x: torch.where(x < -1, x.clamp(max=0).exp() - 1, x.expm1())),
    unary("arccosh", torch.arccosh, lambda x: 1 + np.abs(x)),
    unary("clip", lambda x: torch.clip(x, -0.3, 1e4), more=", -0.3, 1e4"),
    unary("power of 3", lambda x: x**3, more=", 3"),
    unary("power of 7", lambda x: x**7, more=", 7"),
    unary("power of minus 2", lambda x: x**-2, more=", -2"),
    unary("power of a third", lambda x: x**0.3, np.abs, ", 0.3"),
    unary("multiply by a tiny number", lambda x: x * 1e-7, more=", 1e-7"),
    unary("divide by a large number", lambda x: x / 70001, more=", 70001"),
    unary("copy", torch.clone),
    *[binary(name, getattr(torch, name)) for name in [
        "add", "subtract", "multiply", "divide", "arctan2", "logaddexp",
    ]],
    binary("power", torch.pow, data(COUNT, into=np.abs)),
    binary("maximum", lambda a, b: torch.where(a >= b, a, b)),
    binary("minimum", lambda a, b: torch.where(a <= b, a, b)),
    binary("modulo", torch.remainder, slope=False),
    binary("floor_divide", floor_quotient, slope=False),
    binary("isclose", torch.isclose, slope=False),
    *[binary(name, getattr(torch, each), slope=False) for name, each in {
        "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
        "greater_equal": "ge", "logical_and": "logical_and", "logical_or": "logical_or",
        "logical_xor": "logical_xor",
    }.items()],
    *[flat(name, f"{name}(x)", getattr(torch, name), x=data(COUNT)) for name in [
        "isnan", "isinf", "isfinite", "logical_not",
    ]],
    flat("nan_to_num", "nan_to_num(x * (x / x))", lambda x: torch.nan_to_num(x * (x / x)),
         x=data(COUNT)),
    case("where", "where(c, a, b)", torch.where, c=booleans(3, N), a=data(3, N), b=data(3, 1)),
    case("multiply by a scalar", "multiply(x, s)", torch.mul, x=data(N), s=between(1, 2)),
    case("cast", "cast(x, f64)", lambda x: x.to(x.dtype).clone(), x=data(COUNT)),
]  # fmt: skip

REDUCTIONS = [
    *along_axes("sum", torch.sum),
    *along_axes("mean", torch.mean),
    *along_axes("prod", torch.prod, near_one),
    *along_axes("max", first_best),
    *along_axes("min", partial(first_best, sign=-1)),
    *along_axes("var", partial(torch.var, correction=0)),
    *along_axes("std", partial(torch.std, correction=0)),
    *along_axes("norm", lambda x, axis: torch.linalg.vector_norm(x, dim=axis)),
    *along_axes("logsumexp", log_sum_exp),
    *along_axes("softmax", torch.softmax),
    *along_axes("log_softmax", torch.log_softmax),
    *along_axes("cumsum", torch.cumsum),
    *along_axes("cumprod", torch.cumprod, near_one),
    *along_axes("cummax", running_best),
    *along_axes("cummin", partial(running_best, sign=-1)),
    *along_axes("logcumsumexp", running_log_sum_exp),
    case("sum of a list", "sum([a, b, a, b, a])", lambda a, b: torch.stack([a, b, a, b, a]).sum(0),
         a=data(COUNT), b=data(COUNT)),
    case("mean of a list", "mean([a, b, a])", lambda a, b: torch.stack([a, b, a]).mean(0),
         a=data(COUNT), b=data(COUNT)),
    case("topk", "topk(x, 5)[0]", lambda x: x.sort(descending=True, stable=True)[0][:, :5],
         x=data(3, N)),
    case("sort", "sort(x)", lambda x: x.sort(stable=True)[0], x=data(3, COUNT)),
    *[flat(name, f"{name}(x, 1)", partial(getattr(torch, name), dim=1), x=data(3, N)) for name in [
        "argmax", "argmin", "all", "any", "count_nonzero",
    ]],
    flat("argsort", "argsort(x)", partial(torch.argsort, stable=True), x=data(3, COUNT)),
]  # fmt: skip

PRODUCTS = linear_maps(
    case("matmul", "matmul(a, b)", torch.matmul, a=data(7, N), b=data(N, 20)),
    case("matmul of a row", "matmul(a, b)", torch.matmul, a=data(N), b=data(N, 20)),
    case("dot", "dot(a, b)", torch.dot, a=data(N), b=data(N)),
    case("outer", "outer(a, b)", torch.outer, a=data(N), b=weights(5)),
    case("trace", "trace(x)", torch.trace, x=data(COUNT, COUNT)),
    case("einsum", 'einsum("bi,bij,bj->b", a, m, c)', partial(torch.einsum, "bi,bij,bj->b"),
         a=data(3, 9), m=weights(3, 9, 11), c=data(3, 11)),
    case("einsum that sums first", 'einsum("in,j->ij", a, b)', partial(torch.einsum, "in,j->ij"),
         a=data(3, N), b=weights(5, scale=0.01)),
)  # fmt: skip

# Their values are exact, but many of their gradients are sums.
MOVES = [
    case("broadcast_to", "broadcast_to(x, shape(like))", lambda x, like: x.expand(like.shape),
         x=data(3, 1), like=booleans(3, N)),
    case("take", "take(x, i, 0)", lambda x, i: x[i], x=data(5, 3), i=indices(5, N)),
    case("take of few", "take(x, i, 0)", lambda x, i: x[i], x=data(999, 16), i=indices(2, 200)),
    case("take_along_axis", "take_along_axis(x, i)", lambda x, i: x.gather(1, i),
         x=data(3, 5), i=indices(5, 3, N)),
    case("scatter_add", "scatter_add(x, i, u)", lambda x, i, u: x.index_add(0, i, u),
         x=data(5, 3), i=indices(5, N), u=data(N, 3)),
    case("scatter_add of few", "scatter_add(x, i, u)", lambda x, i, u: x.index_add(0, i, u),
         x=data(999, 16), i=indices(2, 200), u=data(200, 16)),
    case("repeat", "repeat(x, 3000, 0)", lambda x: x.repeat_interleave(3000, 0), x=data(3, 2)),
    case("tile", "tile(x, [60, 50])", lambda x: x.tile(60, 50), x=data(3, 2)),
    case("unfold", "unfold(x, 0, 12)", lambda x: x.unfold(0, 12, 1), x=data(COUNT)),
    case("unfold of long windows", "unfold(x, 0, 500)", lambda x: x.unfold(0, 500, 1),
         x=data(1000)),
    *[case(f"pad by {mode}", f'pad(x, [[0, 0], [{width}, 2]], "{mode}")',
           partial(functional.pad, pad=(width, 2), mode=theirs), x=data(2, COUNT))
      for mode, theirs, width in [("edge", "replicate", 3000), ("reflect", "reflect", 9),
                                  ("wrap", "circular", 9), ("constant", "constant", 9)]],
    case("concat", "concat([x for _ in range(40)])", lambda x: x.repeat(40), x=data(5)),
    case("stack", "stack([x, x, x], 1)", lambda x: torch.stack([x, x, x], 1), x=data(5)),
    case("diff", "diff(x)", torch.diff, x=data(3, COUNT)),
    case("diag", "diag(x)", torch.diag, x=data(9)),
    case("diagonal", "diagonal(x)", torch.diagonal, x=data(9, 9)),
    case("tril", "tril(x)", torch.tril, x=data(9, 9)),
    case("triu", "triu(x)", torch.triu, x=data(9, 9)),
    case("roll", "roll(x, 2, 1)", lambda x: x.roll(2, 1), x=data(3, 9)),
    case("flip", "flip(x, 1)", lambda x: x.flip(1), x=data(3, 9)),
]  # fmt: skip

MAKERS = [
    flat("arange", "arange(0.5, 6000, 0.1, T) + 0 * x",
         lambda x: (0.5 + 0.1 * torch.arange(59995, dtype=torch.float64)).to(x.dtype),
         x=weights()),
    flat("arange of integers", "arange(60000, T) + 0 * x",
         lambda x: torch.arange(60000).to(x.dtype), x=weights()),
    flat("linspace", "linspace(0.1, pi, 70001, dtype = T) + 0 * x",
         lambda x: torch.linspace(0.1, math.pi, 70001, dtype=x.dtype), x=weights()),
    flat("one_hot", "one_hot(i, 3000, T)", lambda i: functional.one_hot(i, 3000),
         i=indices(3000, 9)),
    flat("eye", "eye(300, T) + 0 * x", lambda x: torch.eye(300), x=weights()),
]  # fmt: skip

CASES = [*ELEMENTWISE, *REDUCTIONS, *PRODUCTS, *MOVES, *MAKERS]
