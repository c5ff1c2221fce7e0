"""ONNX's products, convolutions, norms, losses and layers over sequences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tests.audit.case import Case, N, Operand, between, booleans, data, indices, weights
from tests.audit.layers import affine
from tests.audit.onnx_operators import flat, op, result, unmasked, written
from tests.audit.prelude import COUNT, Reference, linear_maps
from tests.harness.values import Array


def triple_product(x: Tensor) -> Tensor:
    return (x[:, 0] * torch.linalg.cross(x[:, 1], x[:, 2])).sum(1)


PRODUCTS = [
    op("MatMul", "", torch.matmul, a=data(3, N), b=between(0, 1, N, 5)),
    op("MatMul of many rows", "", torch.matmul, a=data(N, 3), b=weights(3, 5)),
    op("Gemm", "alpha = 0.001, beta = 0.3, transB = 1",
       lambda a, b, c: torch.addmm(c, a, b.T, alpha=0.001, beta=0.3),
       a=data(3, N), b=between(0, 1, 5, N), c=data(5)),
    op("Gemm of many rows", "", lambda a, b, c: torch.addmm(c, a, b),
       a=data(N, 3), b=weights(3, 5), c=data(5)),
    op("Einsum", 'equation = "ij,jk,k->i"', partial(torch.einsum, "ij,jk,k->i"),
       a=data(3, N), b=between(0, 1, N, 5), c=between(0, 0.1, 5)),
    op("GroupedMatMul", "", lambda x, w, i, b: torch.einsum("mk,mskn->msn", x, w[i]) + b[i],
       x=data(N, 4), w=weights(3, 4, 2), i=indices(3, N, 2), b=weights(3, 2)),
    written("Det", "Det(x + 3 * eye(3, T) * s)",
            lambda x, s: torch.linalg.det(x + 3 * torch.eye(3, dtype=x.dtype) * s),
            x=weights(5, 3, 3), s=between(1, 2)),
    written("Det singular", "Det(x * tensor([0, 1, 1], T) + z)",
            lambda x, z: triple_product(x * torch.tensor([0, 1, 1]) + z), x=weights(5, 3, 3),
            z=between(0, 0, 5, 3, 3)),
    op("Det of pairs", "", lambda x: x[:, 0, 0] * x[:, 1, 1] - x[:, 0, 1] * x[:, 1, 0],
       x=unmasked(9, 2, 2)),
]  # fmt: skip


def causal_convolution(x: Tensor, w: Tensor, b: Tensor, past: Tensor) -> Tensor:
    return functional.silu(functional.conv1d(torch.cat([past, x], 2), w, b, groups=3))


def unpooled(x: Tensor) -> Tensor:
    return functional.max_unpool1d(x, torch.tensor([[[1, 2, 5]]]), 2)


def p_norm(x: Tensor, p: int, axis: int = -1) -> Tensor:
    return torch.linalg.vector_norm(x, p, axis, keepdim=True)


CONVOLUTIONS = [
    op("Conv", "pads = [1, 1]", partial(functional.conv1d, padding=1),
       x=data(1, 3, N), w=weights(4, 3, 3), b=data(4)),
    op("Conv of images", "strides = [2, 1], group = 2",
       partial(functional.conv2d, stride=(2, 1), groups=2),
       x=data(2, 4, 7, 6), w=weights(4, 2, 3, 3), b=weights(4)),
    op("ConvTranspose", "strides = [2]", partial(functional.conv_transpose1d, stride=2),
       x=data(1, 3, N), w=weights(3, 2, 5), b=data(2)),
    result(op("CausalConvWithState", 'activation = "silu"', causal_convolution,
              x=data(1, 3, N), w=weights(3, 1, 4), b=weights(3), past=data(1, 3, 3)), 0),
    op("Col2Im", "tensor([9, 9]), tensor([5, 5])", lambda x: functional.fold(x, 9, 5),
       x=data(1, 50, 25)),
]  # fmt: skip

POOLS = [
    op("MaxPool", "kernel_shape = [3], pads = [1, 1]", lambda x: functional.max_pool1d(x, 3, 1, 1),
       x=data(1, 2, N)),
    op("MaxUnpool", "tensor([[[1, 2, 5]]]), kernel_shape = [2], strides = [2]", unpooled,
       x=data(1, 1, 3)),
    op("AveragePool", "kernel_shape = [7], pads = [2, 2]",
       lambda x: functional.avg_pool1d(x, 7, 1, 2, count_include_pad=False), x=data(1, 2, N)),
    op("GlobalAveragePool", "", lambda x: x.mean(2, keepdim=True), x=data(1, 3, N)),
    op("GlobalMaxPool", "", lambda x: x.gather(2, x.argmax(2, keepdim=True)), x=data(1, 3, N)),
    *[op(f"LpPool {p}", f"kernel_shape = [3], p = {p}",
         partial(lambda p, x: p_norm(x.unfold(2, 3, 1), p)[..., 0], p), x=data(1, 2, N))
      for p in (1, 2, 3)],
    *[op(f"GlobalLpPool {p}", f"p = {p}", partial(p_norm, p=p), x=data(1, 3, N)) for p in (2, 3)],
]  # fmt: skip


def tested(x: Tensor, w: Tensor, b: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.batch_norm(x, mean.detach(), variance.detach(), w, b)


def standardized(x: Tensor) -> Tensor:
    centred = x - x.mean(1, keepdim=True)
    return centred / (p_norm(centred, 2) / x.shape[1] ** 0.5 + 1e-9)


def unit_length(x: Tensor, p: int) -> Tensor:
    length = p_norm(x, p)
    return torch.where(length == 0, 0, x / torch.where(length == 0, 1, length))


TRAINING = "BatchNormalization(x, w, b, b, w, training_mode = 1, outputs = 3)"

NORMS = [
    written("BatchNormalization", "BatchNormalization(x, w, b, *stop_gradient([mean, variance]))",
            tested, x=data(2, 3, N), **affine(3), mean=data(3), variance=between(0.5, 2, 3)),
    written("BatchNormalization training", f"{TRAINING}[0]",
            lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
            x=data(2, 3, N), **affine(3)),
    replace(written("BatchNormalization variance", f"{TRAINING}[2]",
                    lambda x, w, b: 0.9 * w + 0.1 * x.var((0, 2), correction=0),
                    x=data(2, 3, N), **affine(3)), has_gradient=False),
    op("InstanceNormalization", "", lambda x, w, b: functional.instance_norm(x, weight=w, bias=b),
       x=data(2, 3, N), **affine(3)),
    op("GroupNormalization", "num_groups = 2", lambda x, w, b: functional.group_norm(x, 2, w, b),
       x=data(2, 4, N), **affine(4)),
    op("LayerNormalization", "", lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
       x=data(3, N), **affine(N)),
    *linear_maps(result(op("LayerNormalization deviation", "outputs = 3",
                           lambda x, w: torch.rsqrt(x.var(1, correction=0, keepdim=True) + 1e-5),
                           x=data(3, N), w=between(0.5, 1.5, N)), 2)),
    op("RMSNormalization", "", lambda x, w: functional.rms_norm(x, w.shape, w, 1e-5),
       x=data(3, N), w=between(0.5, 1.5, N)),
    op("MeanVarianceNormalization", "axes = [1]", standardized, x=data(3, N)),
    *[op(f"LpNormalization {p}", f"p = {p}", partial(unit_length, p=p), x=data(3, N))
      for p in (1, 2)],
    op("LRN", "size = 3", lambda x: functional.local_response_norm(x, 3), x=data(1, 5, N)),
]  # fmt: skip


def logarithms(x: Array) -> Array:
    return -abs(x)


def loss_cases(name: str, loss: Reference, x: Callable[..., Operand]) -> list[Case]:
    def case(reduction: str, rows: int, classes: int) -> Case:
        def reference(x: Tensor, target: Tensor, w: Tensor) -> Any:
            return loss(x, target, w.detach(), ignore_index=1, reduction=reduction)

        more = f'stop_gradient(w), ignore_index = 1, reduction = "{reduction}"'
        return written(f"{name} {reduction}", f"{name}(x, target, {more})", reference,
                       x=x(rows, classes), target=indices(classes, rows),
                       w=between(0.5, 1.5, classes))  # fmt: skip

    return [case("mean", N, 5), case("sum", N, 5), case("none", 5, N)]


LOSSES = [
    *loss_cases("NegativeLogLikelihoodLoss", functional.nll_loss, partial(data, into=logarithms)),
    *loss_cases("SoftmaxCrossEntropyLoss", functional.cross_entropy, data),
    op("NegativeLogLikelihoodLoss weights", 'reduction = "sum"',
       lambda x, target, w: (functional.nll_loss(x, target, reduction="none") * w[target]).sum(),
       x=data(N, 5, into=logarithms), target=indices(5, N), w=between(0.5, 1.5, 5)),
]  # fmt: skip


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, cap: int = 0) -> Tensor:
    """PyTorch's own has no cap."""
    if not cap:
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    scores = torch.tanh(q @ k.mT / (q.shape[-1] ** 0.5 * cap)) * cap
    return (scores + mask).softmax(-1) @ v


def delta_rule(q: Tensor, k: Tensor, v: Tensor, past: Tensor, fade: Tensor, rate: Tensor) -> Tensor:
    state, readings = past[0, 0], []
    for t in range(q.shape[1]):
        state = state * fade[0, t].exp()
        state = state + torch.outer(k[0, t], rate[0, t] * (v[0, t] - k[0, t] @ state))
        readings.append(q[0, t] @ state / 2)
    return torch.stack(readings)[None]


def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The definition adds token after token to a state of f32."""
    wide = torch.promote_types(q.dtype, torch.float32)
    states = accumulate(k[0, :, :, None].to(wide) * v[0, :, None].to(wide))
    return (q[..., None] * torch.stack(list(states)) / 2).sum(2).to(q.dtype)


def rotated(x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([cosine * a - sine * b, sine * a + cosine * b], -1)


ONE_HEAD = "q_num_heads = 1, kv_num_heads = 1, outputs = 1"

ATTENTION = [
    op("Attention", "", attention, q=data(1, 4, 3, 16), k=data(1, 2, N, 16), v=data(1, 2, N, 4)),
    op("Attention with a bias", "", attention, q=weights(1, 2, 3, 16), k=weights(1, 2, N, 16),
       v=between(0, 1, 1, 2, N, 4), mask=data(3, N)),
    op("Attention with a mask", "", attention, q=weights(1, 2, 3, 16), k=weights(1, 2, N, 16),
       v=data(1, 2, N, 4), mask=booleans(3, N)),
    op("Attention with a cap", "softcap = 5.0", partial(attention, cap=5), q=data(1, 2, 3, 16),
       k=weights(1, 2, N, 16), v=between(0, 1, 1, 2, N, 4), mask=data(3, N)),
    op("Attention causal", "is_causal = 1",
       partial(functional.scaled_dot_product_attention, is_causal=True),
       q=data(1, 2, 9, 16), k=weights(1, 2, 9, 16), v=data(1, 2, 9, 4)),
    op("LinearAttention", ONE_HEAD, delta_rule, q=weights(1, 9, 4), k=weights(1, 9, 4),
       v=data(1, 9, 3), past=data(1, 1, 4, 3), fade=between(-1, 0, 1, 9, 1),
       rate=between(0, 1, 1, 9, 1)),
    replace(op("LinearAttention plain", f'update_rule = "linear", {ONE_HEAD}', linear_attention,
               q=between(0, 1, 1, N, 4), k=between(0, 1, 1, N, 4), v=data(1, N, 3)), long=3001),
    op("RotaryEmbedding", "", rotated, x=data(1, 2, N, 4), cosine=between(-1, 1, 1, N, 2),
       sine=between(-1, 1, 1, N, 2)),
]  # fmt: skip


def recurrent(name: str, order: list[int], more: str = "") -> Case:
    """`order` gives the place in ONNX of each of PyTorch's gates."""

    def reference(x: Tensor, w: Tensor, r: Tensor, b: Tensor) -> Tensor:
        layer = getattr(torch.nn, name)(3, 4, dtype=x.dtype)
        names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
        parts = [each.unflatten(0, (-1, 4))[order] for each in (w[0], r[0], *b[0].chunk(2))]
        parameters = {key: part.flatten(0, 1) for key, part in zip(names, parts, strict=True)}
        return torch.func.functional_call(layer, parameters, x)[0][:, None]

    gates = 4 * len(order)
    operands = {"w": weights(1, gates, 3), "r": weights(1, gates, 4), "b": weights(1, 2 * gates)}
    return replace(result(op(name, more, reference, x=data(N, 2, 3), **operands), 0), long=3001)


RECURRENT = [
    recurrent("RNN", [0]),
    recurrent("GRU", [1, 0, 2], "linear_before_reset = 1"),
    recurrent("LSTM", [0, 2, 3, 1]),
]


def dynamic_scale(x: Tensor) -> Tensor:
    return (x.max().clamp(min=0) / 255 - x.min().clamp(max=0) / 255).where(x.any(), 1)


def bytes_of(*shape: int) -> Operand:
    return replace(indices(256, *shape), element="u8")


def requantized(a: Tensor, b: Tensor, scale: Tensor) -> Tensor:
    return ((a.double() @ b.double()) * scale.double() / 2**14).round().clamp(0, 255)


UNIT = "ones([], T), zeros([], u8)"

QUANTIZED = [
    replace(written("QuantizeLinear", "QuantizeLinear(x, tensor(0.125, T), zeros([], i16))",
                    lambda x: (x * 8).round().clamp(-32768, 32767), x=data(COUNT)),
            has_gradient=False, is_pointwise=True),
    op("DequantizeLinear", "", lambda x, scale: x * scale, x=bytes_of(N), scale=data()),
    result(flat("DynamicQuantizeLinear", "", dynamic_scale, x=data(N)), 1),
    replace(written("QLinearMatMul", f"QLinearMatMul(a, s, zeros([], u8), b, {UNIT}, "
                    "tensor(16384, T), zeros([], u8))", requantized,
                    a=bytes_of(3, 37), b=bytes_of(37, 5), s=between(0.5, 4)), has_gradient=False),
]  # fmt: skip

CASES = [*linear_maps(*PRODUCTS, *CONVOLUTIONS, *ATTENTION, *RECURRENT), *POOLS]
CASES += [*NORMS, *LOSSES, *QUANTIZED]
