"""The cases of elementwise functions, of casts and of random draws."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from bench.corners.case import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    Case,
    Operand,
    between,
    case,
    indices,
    mask,
    positive,
)

ANY = Operand("R C")
POSITIVE = positive("R C")
UNIT = between(-0.9, 0.9, "R C")
FLAGS = mask("R C")
# Where the peers have other names.
TORCH_NAMES = {"modulo": "remainder", "power": "pow", "xor": "bitwise_xor", "equal": "eq"}
NUMPY_NAMES = {"modulo": "mod", "xor": "bitwise_xor"}


def named(
    names: str, *operands: Operand, elements: tuple[str, ...] = FLOATS, gradient: bool = True
) -> list[Case]:
    given = dict(zip("xy", operands, strict=False))
    return [
        Case(
            name,
            f"{name}({', '.join(given)})",
            getattr(torch, TORCH_NAMES.get(name, name)),
            getattr(np, NUMPY_NAMES.get(name, name), None),
            given,
            elements,
            gradient,
            is_compared=True,
        )
        for name in names.split()
    ]


FUNCTIONS = [
    *named("add subtract multiply", ANY, ANY, elements=NUMBERS),
    *named("maximum minimum", ANY, ANY, elements=NUMBERS),
    *named("divide power", POSITIVE, POSITIVE),
    *named("floor_divide modulo", ANY, POSITIVE, elements=NUMBERS, gradient=False),
    *named("logaddexp arctan2", ANY, ANY),
    *named("negative abs square relu", ANY, elements=(*FLOATS, "i32")),
    *named("sign floor ceil trunc round", ANY, gradient=False),
    *named("reciprocal sqrt rsqrt log log2 log10 log1p", POSITIVE),
    *named("exp exp2 expm1 sigmoid erf sin cos arctan sinh cosh tanh arcsinh nan_to_num", ANY),
    *named("tan arcsin arccos arctanh", UNIT),
    *named("arccosh", between(1.1, 9, "R C")),
    *named("equal less", ANY, ANY, elements=NUMBERS, gradient=False),
    *named("not_equal less_equal greater greater_equal isclose", ANY, ANY, gradient=False),
    *named("isnan isinf isfinite", ANY, gradient=False),
    *named("logical_and logical_or logical_xor", FLAGS, FLAGS, elements=("bool",)),
    *named("logical_not", FLAGS, elements=("bool",)),
    *named("xor", ANY, ANY, elements=INTEGERS),
]

FORMS = [
    case("shift_left", "shift_left(x, 3)", lambda x: x << 3, lambda x: x << 3, INTEGERS, x=ANY),
    case("shift_right", "shift_right(x, 3)", lambda x: x >> 3, lambda x: x >> 3, INTEGERS, x=ANY),
    case("modulo by a number", "x % 7", lambda x: x % 7, lambda x: x % 7, INTEGERS, x=ANY),
    case("power of a number", "x ** 1.7", lambda x: x**1.7, lambda x: x**1.7, x=POSITIVE),
    case("inverse square", "x ** -2", lambda x: x**-2, lambda x: x**-2, x=POSITIVE),
    case("a number to a power", "2 ** x", lambda x: 2**x, lambda x: 2**x, x=ANY),
    case("divide by a number", "x // 7", lambda x: x // 7, lambda x: x // 7, INTEGERS, x=ANY),
    case("cube", "x ** 3", lambda x: x**3, lambda x: x**3, x=ANY),
    case("sin of large angles", "sin(x)", torch.sin, np.sin, FLOATS[:2], x=between(0, 1e5, "R C")),
    case("clip", "clip(x, -1, 1)", lambda x: x.clip(-1, 1), lambda x: x.clip(-1, 1), x=ANY),
    case("where", "where(m, x, y)", torch.where, np.where, NUMBERS, m=FLAGS, x=ANY, y=ANY),
    case("copy", "copy(x)", torch.clone, np.copy, NUMBERS, x=ANY),
    case("add a row", "x + y", torch.add, np.add, NUMBERS, x=ANY, y="C"),
    case("scale rows", "x * y", torch.multiply, np.multiply, x=ANY, y="R 1"),
    case("scale points", "x * y", torch.multiply, np.multiply, x="P 3", y="3"),
    case("scale channels", "x * y", torch.multiply, np.multiply, x="B I H W", y="I 1 1"),
    case("cast to f32", "cast(x, f32)", lambda x: x.float(), lambda x: x.astype(np.float32),
         NUMBERS[1:], gradient=False, x=ANY),
    case("cast to f16", "cast(x, f16)", lambda x: x.half(), lambda x: x.astype(np.float16),
         FLOATS[:2], gradient=False, compared=False, x=ANY),
    case("cast to bf16", "cast(x, bf16)", lambda x: x.bfloat16(), None, FLOATS[:1],
         gradient=False, x=ANY),
    case("cast to i64", "cast(x, i64)", lambda x: x.long(), lambda x: x.astype(np.int64),
         (*FLOATS, "i32"), gradient=False, x=ANY),
    case("cast to u8", "cast(x, u8)", lambda x: x.byte(), lambda x: x.astype(np.uint8),
         gradient=False, x=between(0, 250, "R C")),
]  # fmt: skip

ACTIVATIONS = [
    case(f"nn.{name}", f"nn.{name}(x)", getattr(functional, name.replace("_sig", "sig")), x=ANY)
    for name in ("gelu", "silu", "softplus", "log_sigmoid", "leaky_relu", "elu")
] + [
    case("nn.gelu by tanh", "nn.gelu(x, true)", partial(functional.gelu, approximate="tanh"), x=ANY)
]

RANDOM = np.random.default_rng(0)
making = partial(case, elements=FLOATS[:1], gradient=False)
drawing = partial(making, compared=False)

# An operand gives these their shape.
SOURCES = [
    making("zeros", "zeros_like(x)", torch.zeros_like, np.zeros_like, x=ANY),
    making("full", "full_like(x, 3)", lambda x: torch.full_like(x, 3), x=ANY),
    making("arange", "arange(len(x))", lambda x: torch.arange(len(x)),
           lambda x: np.arange(len(x)), x="N"),
    making("linspace", "linspace(0, 1, len(x))", lambda x: torch.linspace(0, 1, len(x)),
           lambda x: np.linspace(0, 1, len(x), dtype=x.dtype), x="N"),
    making("eye", "eye(len(x))", lambda x: torch.eye(len(x)),
           lambda x: np.eye(len(x), dtype=x.dtype), x="R"),
    making("one_hot", "one_hot(i, 100)", lambda i: functional.one_hot(i, 100).float(),
           i=indices("B T", below="100")),
    drawing("uniform", "uniform(shape(x), dtype = T)", torch.rand_like,
            lambda x: RANDOM.random(x.shape, x.dtype), elements=FLOATS[:2], x=ANY),
    drawing("normal", "normal(shape(x), dtype = T)", torch.randn_like,
            lambda x: RANDOM.standard_normal(x.shape, x.dtype), elements=FLOATS[:2], x=ANY),
    drawing("randint", "randint(shape(x), 1000)", lambda x: torch.randint(1000, x.shape),
            lambda x: RANDOM.integers(1000, size=x.shape), x=ANY),
    drawing("bernoulli", "bernoulli(shape(x), 0.3)", lambda x: torch.rand_like(x) < 0.3,
            lambda x: RANDOM.random(x.shape, x.dtype) < 0.3, x=ANY),
    drawing("random_bits", "random_bits(shape(x))", lambda x: torch.randint(2**62, x.shape),
            lambda x: RANDOM.bit_generator.random_raw(x.shape), x=ANY),
    drawing("categorical", "categorical(x)", lambda x: x.softmax(-1).multinomial(1)[:, 0], x=ANY),
    drawing("permutation", "permutation(len(x))", lambda x: torch.randperm(len(x)),
            lambda x: RANDOM.permutation(len(x)), x="N"),
    case("nn.dropout", "nn.dropout(x, 0.1)", partial(functional.dropout, p=0.1), compared=False,
         x=ANY),
]  # fmt: skip

CASES = FUNCTIONS + FORMS + ACTIVATIONS + SOURCES
