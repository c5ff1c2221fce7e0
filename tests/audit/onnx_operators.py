"""ONNX's elementwise operators, its reductions, and those that move or select data."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tests.audit import prelude
from tests.audit.case import Case, N, Operand, between, booleans, data, indices, weights
from tests.audit.layers import gelu_by_tanh
from tests.audit.prelude import COUNT, Reference, linear_maps


def op(title: str, more: str, reference: Reference, **operands: Operand) -> Case:
    """The title starts with the operator's name. It takes the operands, and then `more`."""
    arguments = ", ".join([*operands, *filter(None, [more])])
    return Case(f"onnx.{title}", f"onnx.{title.split()[0]}({arguments})", reference, operands)


def pointwise(title: str, more: str, reference: Reference, **operands: Operand) -> Case:
    return replace(op(title, more, reference, **operands), is_pointwise=True)


def flat(title: str, more: str, reference: Reference, **operands: Operand) -> Case:
    """An operator without a gradient."""
    return replace(pointwise(title, more, reference, **operands), has_gradient=False)


def written(title: str, formula: str, reference: Reference, **operands: Operand) -> Case:
    return Case(f"onnx.{title}", f"onnx.{formula}", reference, operands)


def result(case: Case, number: int) -> Case:
    """One output of several."""
    return replace(case, formula=f"{case.formula}[{number}]")


def unary(title: str, reference: Reference, more: str = "") -> Case:
    return pointwise(title, more, reference, x=data(COUNT))


def unmasked(*shape: int) -> Operand:
    """For operators in which one infinity leaves no element of the result defined."""
    return data(*shape, into=partial(np.nan_to_num, neginf=0))


def shrink(x: Tensor) -> Tensor:
    return torch.where(x < -0.5, x + 0.25, torch.where(x > 0.5, x - 0.25, 0))


def clip(x: Tensor, low: float, high: float) -> Tensor:
    return torch.where(x < low, low, torch.where(x > high, high, x))


def first_of(choose: Reference, a: Tensor, b: Tensor) -> Tensor:
    """A tie gives its gradient to the first."""
    return torch.where(choose(a, b) == a, a, b)


def pair() -> dict[str, Operand]:
    return {"a": data(COUNT), "b": data(COUNT)}


PLAIN = "Abs Neg Sign Floor Ceil Round Reciprocal Exp Erf Sin Cos Tan Atan Sinh Cosh Tanh"
DOMAINS: dict[str, Reference] = {"Sqrt": np.abs, "Log": np.abs, "Log1p": np.abs}
DOMAINS |= {"Acosh": lambda x: 1 + np.abs(x)}
DOMAINS |= {name: lambda x: x / (1 + np.abs(x)) for name in ("Asin", "Acos", "Atanh")}
COMPARISONS = {"Equal": torch.eq, "Less": torch.lt, "Greater": torch.gt}
COMPARISONS |= {"LessOrEqual": torch.le, "GreaterOrEqual": torch.ge}

ELEMENTWISE = [
    *[unary(name, getattr(torch, name.lower())) for name in [*PLAIN.split(), "Asinh"]],
    unary("Expm1", lambda x: torch.where(x < -1, x.clamp(max=0).exp() - 1, x.expm1())),
    *[pointwise(name, "", getattr(torch, name.lower()), x=data(COUNT, into=into))
      for name, into in DOMAINS.items()],
    *[pointwise(name, "", getattr(torch, name.lower()), **pair())
      for name in ("Add", "Sub", "Mul", "Div")],
    *[op(f"{name} broadcast", "", getattr(torch, name.lower()), a=data(N, 3), b=between(1, 2, 3))
      for name in ("Add", "Mul", "Div")],
    *[flat(name, "", reference, **pair()) for name, reference in COMPARISONS.items()],
    flat("IsNaN", "", torch.isnan, x=data(COUNT)),
    flat("IsInf", "", torch.isinf, x=data(COUNT)),
    pointwise("Mod", "", torch.remainder, a=data(COUNT), b=between(1, 9, COUNT)),
    pointwise("Mod toward zero", "fmod = 1", torch.fmod, a=data(COUNT), b=between(1, 9, COUNT)),
    pointwise("Pow", "", torch.pow, x=data(COUNT, into=np.abs), e=between(-0.9, 1.2, COUNT)),
    pointwise("Pow steep", "", torch.pow, x=between(1, 1.5, COUNT), e=data(COUNT, into=np.abs)),
    *[unary(f"Pow {word}", partial(torch.pow, exponent=e), f"tensor({e}, T)")
      for word, e in {"square": 2, "cube": 3, "inverse": -1}.items()],
    pointwise("Pow root", "tensor(0.5, T)", torch.sqrt, x=data(COUNT, into=np.abs)),
    op("Sum", "", lambda a, b, c: torch.stack([a, b, c]).sum(0), **pair(), c=data(COUNT)),
    op("Mean", "", lambda a, b, c: torch.stack([a, b, c]).mean(0), **pair(), c=data(COUNT)),
    pointwise("Max", "", partial(first_of, torch.maximum), **pair()),
    pointwise("Min", "", partial(first_of, torch.minimum), **pair()),
    unary("Clip", lambda x: clip(x, -1, 6), "tensor(-1, T), tensor(6, T)"),
    pointwise("Where", "", torch.where, c=booleans(COUNT), **pair()),
    unary("Cast", lambda x: x.float(), "to = f32"),
    unary("CastLike", lambda x: x.float(), "zeros([], f32)"),
    flat("BitCast", "to = T", torch.clone, x=data(COUNT)),
]  # fmt: skip

ACTIVATIONS = [
    unary("Relu", torch.relu),
    unary("Sigmoid", torch.sigmoid),
    unary("Softplus", partial(functional.softplus, threshold=40)),
    # PyTorch's gradient of the quotient cancels, even in f64.
    unary("Softsign", lambda x: torch.where(
        x.abs() > 1, x.sign() * (1 - 1 / (1 + x.abs())), functional.softsign(x.clamp(-1, 1)))),
    unary("LeakyRelu", functional.leaky_relu),
    unary("ThresholdedRelu", lambda x: functional.threshold(x, 1, 0)),
    unary("Elu", partial(functional.elu, alpha=1.1), "alpha = 1.1"),
    unary("Celu", partial(functional.celu, alpha=0.7), "alpha = 0.7"),
    unary("Selu", functional.selu),
    unary("HardSigmoid", lambda x: clip(x / 4 + 0.5, 0, 1), "alpha = 0.25"),
    unary("HardSwish", lambda x: torch.where(x.abs() == 3, x * clip((x + 3) / 6, 0, 1),
                                             functional.hardswish(x))),
    # These slopes pass through 0, where no formula keeps their own digits.
    op("Swish", "", functional.silu, x=data(COUNT)),
    op("Swish scaled", "alpha = 0.75", lambda x: functional.silu(x * 0.75) / 0.75, x=data(COUNT)),
    op("Mish", "", functional.mish, x=data(COUNT)),
    op("Gelu", "", functional.gelu, x=data(COUNT)),
    op("Gelu by tanh", 'approximate = "tanh"', gelu_by_tanh, x=data(COUNT)),
    *linear_maps(op("GeGLU", "", lambda a, b: functional.gelu(a) * b, **pair()),
                 op("SwiGLU", "", lambda a, b: functional.silu(a) * b, **pair())),
    unary("Shrink", shrink, "bias = 0.25"),
    op("PRelu", "", lambda x, w: torch.where(x < 0, x * w, x), x=data(N, 3), w=weights(3)),
    op("Softmax", "", lambda x: x.softmax(-1), x=data(3, N)),
    op("Softmax of columns", "axis = 0", lambda x: x.softmax(0), x=data(N, 5)),
    op("LogSoftmax", "", lambda x: x.log_softmax(-1), x=data(3, N)),
    op("LogSoftmax of columns", "axis = 0", lambda x: x.log_softmax(0), x=data(N, 5)),
    flat("Hardmax", "", lambda x: functional.one_hot(x.argmax(1), x.shape[1]), x=data(3, N)),
]  # fmt: skip

REDUCERS: dict[str, Reference] = {
    "Sum": torch.sum,
    "Mean": torch.mean,
    "Max": prelude.first_best,
    "Min": partial(prelude.first_best, sign=-1),
    "L1": lambda x, axis: torch.linalg.vector_norm(x, 1, axis),
    "L2": lambda x, axis: torch.linalg.vector_norm(x, 2, axis),
    "SumSquare": lambda x, axis: (x * x).sum(axis),
    "LogSumExp": prelude.log_sum_exp,
}


def reductions(name: str, reference: Reference, x: Reference = data) -> list[Case]:
    more = "tensor([%d]), keepdims = 0"
    return [
        op(f"Reduce{name} of rows", more % 1, lambda x: reference(x, 1), x=x(3, N)),
        op(f"Reduce{name} of columns", more % 0, lambda x: reference(x, 0), x=x(N, 5)),
    ]


def sum_of_later(x: Tensor) -> Tensor:
    return functional.pad(x[:, 1:], (0, 1)).flip(1).cumsum(1).flip(1)


def best_three(x: Tensor) -> Tensor:
    return x.sort(dim=1, descending=True, stable=True).values[:, :3]


REDUCTIONS = [
    *[case for name, reference in REDUCERS.items() for case in reductions(name, reference)],
    *reductions("Prod", torch.prod, prelude.near_one),
    *reductions("LogSum", lambda x, axis: x.sum(axis).log(), partial(data, into=np.abs)),
    flat("ArgMax", "axis = 1", lambda x: x.argmax(1, keepdim=True), x=data(3, N)),
    flat("ArgMin", "axis = 1", lambda x: x.argmin(1, keepdim=True), x=data(3, N)),
    result(op("TopK", "tensor([3])", best_three, x=data(3, N)), 0),
    op("CumSum", "tensor(1)", lambda x: x.cumsum(1), x=data(3, N)),
    op("CumSum of later", "tensor(1), exclusive = 1, reverse = 1", sum_of_later, x=data(3, N)),
    op("CumProd", "tensor(1)", lambda x: x.cumprod(1), x=prelude.near_one(3, N)),
    op("LogCumSumExp", "axis = 1", lambda x: prelude.running_log_sum_exp(x, 1), x=data(3, N)),
]


def moved(title: str, more: str, reference: Reference) -> Case:
    return pointwise(title, more, reference, x=data(1, 4, 2, 6))


def scattered(reduction: str, theirs: str, draw: Reference = data) -> list[Case]:
    """Many updates meet in each element."""

    def reference(x: Tensor, i: Tensor, updates: Tensor) -> Tensor:
        return x.scatter_reduce(0, i.flatten(), updates, theirs)

    more = f'reduction = "{reduction}"'
    cases = [
        op(f"{name} {reduction}", more, reference, x=draw(3), i=indices(3, *shape), u=draw(N))
        for name, shape in {"ScatterElements": (N,), "ScatterND": (N, 1)}.items()
    ]
    # PyTorch shares the gradient of a tie.
    return [replace(case, has_gradient=reduction not in ("max", "min")) for case in cases]


def cached(cache: Tensor, update: Tensor) -> Tensor:
    return torch.cat([cache[:, :1], update, cache[:, 3:]], 1)


def steps(x: Tensor) -> Tensor:
    return (torch.arange(3000, dtype=torch.float64) * 0.375 - 8).to(x.dtype)


# What reads an element many times sums its gradient.
MOVEMENT = [
    moved("Identity", "", torch.clone),
    moved("Reshape", "tensor([0, -1])", lambda x: x.flatten(1)),
    moved("Flatten", "", lambda x: x.flatten(1)),
    moved("Squeeze", "", torch.squeeze),
    moved("Unsqueeze", "tensor([0])", lambda x: x[None]),
    moved("Transpose", "", lambda x: x.permute(3, 2, 1, 0)),
    moved("Slice", "tensor([1]), tensor([5]), tensor([3]), tensor([2])", lambda x: x[..., 1:5:2]),
    result(moved("Split", "axis = 1, num_outputs = 2", lambda x: x[:, 2:]), 1),
    moved("CenterCropPad", "tensor([2]), axes = [3]", lambda x: x[..., 2:4]),
    moved("DepthToSpace", 'blocksize = 2, mode = "CRD"', lambda x: functional.pixel_shuffle(x, 2)),
    moved("SpaceToDepth", 'blocksize = 2, mode = "CRD"',
          lambda x: functional.pixel_unshuffle(x, 2)),
    moved("Trilu", "", torch.triu),
    moved("Compress", "tensor([false, true]), axis = 2", lambda x: x[:, :, 1:]),
    moved("Dropout", "", torch.clone),
    pointwise("ReverseSequence", "tensor([3, 3])", lambda x: x.flip(0), x=data(3, 2)),
    pointwise("Concat", "axis = 0", lambda a, b: torch.cat([a, b]), **pair()),
    pointwise("TensorScatter", "tensor([1])", cached, cache=data(1, 4, 3), update=data(1, 2, 3)),
    pointwise("Scatter", "", lambda x, i, u: x.scatter(0, i, u), x=data(5), i=indices(5, 1),
              u=data(1)),
    op("Expand", "tensor([5000, 3])", lambda x: x.expand(5000, 3), x=data(3)),
    op("Tile", "tensor([5000])", lambda x: x.repeat(5000), x=data(3)),
    written("Pad", "Pad(x, tensor([2, 3000]), value)", lambda x, value: torch.cat(
        [value.expand(2), x, value.expand(3000)]), x=data(5), value=data()),
    *[op(f"Pad {mode}", f'tensor([0, 3, 0, {width}]), mode = "{mode}"',
         partial(functional.pad, pad=(3, width), mode=theirs), x=data(2, 5))
      for mode, theirs, width in [("edge", "replicate", 3000), ("reflect", "reflect", 4),
                                  ("wrap", "circular", 4)]],
    op("Gather", "", lambda x, i: x[i], x=data(3, 2), i=indices(3, N)),
    op("GatherElements", "", lambda x, i: x.gather(0, i), x=data(3, 2), i=indices(3, N, 2)),
    op("GatherND", "", lambda x, i: x[i[:, 0]], x=data(3, 2), i=indices(3, N, 1)),
    written("OneHot", "OneHot(i, tensor(3), v)", lambda i, v: v[functional.one_hot(i, 3)],
            i=indices(3, N), v=data(2)),
    *scattered("add", "sum"),
    *scattered("mean", "mean"),
    *scattered("mul", "prod", prelude.near_one),
    *scattered("max", "amax"),
    *scattered("min", "amin"),
    replace(written("Unique", "Unique(x, outputs = 1)[-1]", torch.max, x=data(COUNT)),
            has_gradient=False),
    replace(written("NonZero", "NonZero(concat([x, ones([1], T)]))[0, 0]",
                    lambda x: functional.pad(x, (0, 1), value=1).nonzero()[0, 0], x=data(COUNT)),
            has_gradient=False),
    replace(written("Range", "Range(tensor(-8, T), tensor(1200, T), tensor(0.375, T))[:3000]",
                    steps, x=weights()), has_gradient=False, is_pointwise=True),
]  # fmt: skip


def window(name: str, *coefficients: float) -> Case:
    def reference(like: Tensor) -> Tensor:
        angles = torch.arange(3001, dtype=torch.float64) * 2 * math.pi / 3001
        terms = [each * torch.cos(k * angles) for k, each in enumerate(coefficients)]
        return torch.stack(terms).sum(0).to(like.dtype)

    formula = f"{name}Window(tensor(3001), output_datatype = T)"
    return replace(written(f"{name}Window", formula, reference, x=weights()), has_gradient=False)


def mel_filters(like: Tensor) -> Tensor:
    """Four bands from 0 to 4,000 Hz, for 32 samples at 8,000 Hz."""
    hertz = 700 * (10 ** (np.arange(6) / 6 * np.log10(1 + 4000 / 700)) - 1)
    corners = np.floor(33 * hertz / 8000)
    bands = [np.interp(np.arange(17), corners[i : i + 3], [0, 1, 0]) for i in range(4)]
    return torch.tensor(np.stack(bands, 1), dtype=like.dtype)


MEL = "MelWeightMatrix(tensor(4), tensor(32), tensor(8000), tensor(0, T), tensor(4000, T), T)"

WINDOWS = [
    replace(written("MelWeightMatrix", MEL, mel_filters, x=weights()), has_gradient=False),
    window("Hann", 0.5, -0.5),
    window("Hamming", 0.54, -0.46),
    window("Blackman", 0.42, -0.5, 0.08),
]


def each_round(body: Reference, rounds: Tensor, shared: Tensor) -> Tensor:
    """A loop adds up the gradient of what its rounds share one by one, in f32 at least."""
    wide = shared.to(torch.promote_types(shared.dtype, torch.float32))
    return torch.stack([body(row, wide.to(shared.dtype)) for row in rounds])


# A body is the model's own code.
CONTROL = [
    written("If", "If(c, fn() { [a] }, fn() { [-a] })[0]", lambda c, a: torch.where(c, a, -a),
            c=booleans(), a=data(COUNT)),
    replace(written("Scan", "Scan(x, body = fn(row) { [row * w] }, num_scan_inputs = 1)[0]",
                    partial(each_round, torch.mul), x=data(N, 3), w=between(0, 1, 3)), long=3001),
    written("Loop", "Loop(tensor(600), body = fn(_, go) { [go, x] })[0]",
            partial(each_round, lambda _, x: x.clone(), torch.arange(600)), x=data(3)),
]  # fmt: skip

CASES = [*ELEMENTWISE, *ACTIVATIONS, *REDUCTIONS, *MOVEMENT, *WINDOWS, *CONTROL]
