"""Programs with loops, edits and integers, and the odd parts of networks."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.corners.case import FLOATS, between, case, indices, mask, positive, weight
from tests.harness.values import Array


def power_iteration(a: Tensor | Array, v: Tensor | Array) -> object:
    for _ in range(20):
        v = a @ v
        v = v / (v @ v) ** 0.5
    return v


def sinkhorn(cost: Tensor) -> Tensor:
    plan = (-cost).exp()
    for _ in range(10):
        plan = plan / plan.sum(1, keepdim=True)
        plan = plan / plan.sum(0, keepdim=True)
    return plan


def jacobi(u: Tensor) -> Tensor:
    for _ in range(10):
        u = u.clone()
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def elimination(a: Tensor) -> Tensor:
    a = a + 100 * torch.eye(len(a))
    for k in range(len(a)):
        row = a[k] / a[k, k]
        a = a - torch.outer(a[:, k], row)
        a[k] = row
    return a


def floyd(d: Tensor) -> Tensor:
    for k in range(len(d)):
        d = torch.minimum(d, d[:, k, None] + d[k])
    return d


def viterbi(emissions: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    scores, parents = torch.zeros_like(emissions[0]), []
    for emission in emissions:
        best, parent = (scores[:, :, None] + moves).max(1)
        scores = best + emission
        parents.append(parent)
    return scores, torch.stack(parents)


def selective_scan(decay: Tensor, x: Tensor, b: Tensor) -> Tensor:
    state, outputs = x.new_zeros(x.shape[1], 16), []
    for t in range(len(x)):
        state = (-decay[t, :, None] * b[t]).exp() * state + x[t, :, None] * b[t]
        outputs.append(state.sum(1))
    return torch.stack(outputs)


def hashed(x: Tensor | Array) -> object:
    x = (x ^ (x >> 15)) * 73244475
    x = (x ^ (x >> 13)) * 73244475
    return (x ^ (x >> 16)) & 1023


def bit_counts(a: Tensor | Array, b: Tensor | Array) -> object:
    x = a[:, None] ^ b
    x = x - ((x >> 1) & 85)
    x = (x & 51) + ((x >> 2) & 51)
    return ((x + (x >> 4)) & 15).sum(-1)


def sample(image: Tensor, points: Tensor) -> Tensor:
    grid = (2 * points - 1).flip(1)[None, None]
    return functional.grid_sample(image[None, None], grid, align_corners=True)[0, 0, 0]


def complex_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(a) * torch.view_as_complex(b))


def rotated(q: Tensor, v: Tensor) -> Tensor:
    t = 2 * torch.linalg.cross(q[:, 1:], v)
    return v + q[:, :1] * t + torch.linalg.cross(q[:, 1:], t)


def focal(x: Tensor, t: Tensor) -> Tensor:
    picked = x.log_softmax(1).gather(1, t[:, None])
    return (-((1 - picked.exp()) ** 2) * picked).mean()


def contrastive(a: Tensor, b: Tensor) -> Tensor:
    logits = 10 * functional.normalize(a) @ functional.normalize(b).T
    return -(logits.log_softmax(0).diagonal() + logits.log_softmax(1).diagonal()).mean()


def segment_softmax(x: Tensor, segment: Tensor) -> Tensor:
    return x.exp() / x.new_zeros(1000).index_add(0, segment, x.exp())[segment]


def mixture_density(x: Tensor, means: Tensor, scales: Tensor) -> Tensor:
    return (-0.5 * ((x[:, None] - means) / scales).square() - scales.log()).sum(-1).logsumexp(1)


def area_under_curve(scores: Tensor, is_true: Tensor) -> Tensor:
    ordered = is_true[scores.argsort(stable=True)].long()
    return ((1 - ordered).cumsum(0) * ordered).sum()


def fake_quantized(x: Tensor) -> Tensor:
    blocks = x.unflatten(1, (-1, 32))
    scale = blocks.abs().amax(-1, keepdim=True) / 7
    return ((blocks / scale).round() * scale).flatten(1)


def local_response(x: Tensor) -> Tensor:
    return functional.local_response_norm(x, 5, alpha=5.0, beta=0.75, k=1.0)


def polynomial(x: Tensor | Array, c: Tensor | Array) -> object:
    y = x * 0
    for i in range(12):
        y = y * x + c[i]
    return y


def grey(x: Tensor) -> Tensor:
    red, green, blue = x.int().unbind(-1)
    return ((77 * red + 150 * green + 29 * blue) >> 8).byte()


def masked_edit(x: Tensor) -> Tensor:
    y = x.clone()
    y[y < 0] = 0
    y[:, 0] = 1
    y[::2] *= 2
    return y


program = partial(case, elements=FLOATS[:2])
value = partial(program, gradient=False)

CASES = [
    value("power iteration", """
        scan _ in arange(20) {
          v = a @ v
          v = v / sqrt(v @ v)
        }
        v""",
        power_iteration, power_iteration, a=positive("K K"), v=positive("K")),
    program("sinkhorn", """
        let plan = exp(-cost)
        for _ in range(10) {
          plan = plan / sum(plan, 1, true)
          plan = plan / sum(plan, 0, true)
        }
        plan""",
        sinkhorn, cost=positive("R K")),
    program("jacobi sweeps", """
        scan _ in arange(10) {
          u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        }
        u""",
        jacobi, u="R K"),
    value("elimination", """
        a += 100 * eye(len(a), dtype = T)
        scan k in arange(len(a)) {
          let row = a[k] / a[k, k]
          a -= outer(a[:, k], row)
          a[k] = row
        }
        a""",
        elimination, a="T T"),
    value("all shortest paths", """
        scan k in arange(len(d)) { d = minimum(d, d[:, k, none] + d[k]) }
        d""",
        floyd, d=positive("T T")),
    value("viterbi", """
        let scores = zeros_like(emissions[0])
        let parents = scan emission in emissions {
          let paths = scores[:, :, none] + moves
          scores = max(paths, 1) + emission
          yield argmax(paths, 1)
        }
        [scores, parents]""",
        viterbi, emissions="H B 40", moves="40 40"),
    program("selective scan", """
        let held = zeros([shape(x)[1], 16], T)
        let outputs = scan t in arange(len(x)) {
          held = exp(-decay[t][:, none] * b[t]) * held + x[t][:, none] * b[t]
          yield sum(held, 1)
        }
        outputs""",
        selective_scan, decay=positive("T D"), x="T D", b=positive("T 16")),
    value("integer hash", """
        x = (x ^ (x >> 15)) * 73244475
        x = (x ^ (x >> 13)) * 73244475
        (x ^ (x >> 16)) & 1023""",
        hashed, hashed, elements=("i32", "i64"), x="N"),
    value("hamming distances", """
        let x = a[:, none] ^ b
        x = x - ((x >> 1) & 85)
        x = (x & 51) + ((x >> 2) & 51)
        sum((x + (x >> 4)) & 15, -1)""",
        bit_counts, bit_counts, elements=("u8",), a="T 32", b="K 32"),
    program("bilinear sampling", """
        let at = points * cast(tensor([len(image) - 1, shape(image)[1] - 1]), T)
        let low = cast(floor(at), i64)
        let i, j, part = low[:, 0], low[:, 1], at - floor(at)
        let across = fn(row) { image[row, j] + part[:, 1] * (image[row, j + 1] - image[row, j]) }
        across(i) + part[:, 0] * (across(i + 1) - across(i))""",
        sample, image="T D", points=between(0, 0.99, "P 2")),
    program("complex product", """
        let real = a[..., 0] * b[..., 0] - a[..., 1] * b[..., 1]
        stack([real, a[..., 0] * b[..., 1] + a[..., 1] * b[..., 0]], -1)""",
        complex_product, a="R K 2", b="R K 2"),
    program("quaternion rotation", """
        let cross = fn(a, b) { roll(a, -1, 1) * roll(b, 1, 1) - roll(a, 1, 1) * roll(b, -1, 1) }
        let t = 2 * cross(q[:, 1:], v)
        v + q[:, :1] * t + cross(q[:, 1:], t)""",
        rotated, q="P 4", v="P 3"),
    program("focal loss of pixels", """
        let picked = take_along_axis(log_softmax(x, 1), t[:, none], 1)
        mean(-square(1 - exp(picked)) * picked)""",
        focal, x="B 21 H W", t=indices("B H W", below="21")),
    value("classes of pixels", "argmax(x, 1)", lambda x: x.argmax(1), lambda x: x.argmax(1),
        x="B 21 T T"),
    program("contrastive loss", """
        let logits = 10 * nn.normalize(a) @ nn.normalize(b).T
        let both = diagonal(log_softmax(logits, 0)) + diagonal(log_softmax(logits, 1))
        -mean(both)""",
        contrastive, a="R 64", b="R 64"),
    program("segment softmax",
        "exp(x) / scatter_add(zeros([1000], T), segment, exp(x))[segment]",
        segment_softmax, x="P", segment=indices("P", below="1000")),
    program("sparse matrix by vector", "scatter_add(zeros_like(x), row, w * x[column])",
        lambda x, row, column, w: torch.zeros_like(x).scatter_add(0, row, w * x[column]),
        x="V", row=indices("P", below="V"), column=indices("P", below="V"), w="P"),
    program("mixture density", """
        let terms = -0.5 * square((x[:, none] - means) / scales) - log(scales)
        logsumexp(sum(terms, -1), 1)""",
        mixture_density, x="V 10", means="12 10", scales=positive("12 10")),
    value("area under a curve", """
        let ordered = cast(is_true[argsort(scores)], i64)
        sum(cumsum(1 - ordered) * ordered)""",
        area_under_curve, scores="P", is_true=mask("P")),
    value("block quantisation", """
        let blocks = reshape(x, [len(x), -1, 32])
        let scale = max(abs(blocks), -1, true) / 7
        flatten(round(blocks / scale) * scale, 1)""",
        fake_quantized, x="R 1024"),
    program("local response norm", """
        let squares = pad(square(x), [[0, 0], [2, 2], [0, 0], [0, 0]])
        x / (1 + sum(unfold(squares, 1, 5), -1)) ** 0.75""",
        local_response, x="B I H W"),
    program("patches", """
        let parts = reshape(x, [len(x), 3, 14, 16, 14, 16])
        reshape(transpose(parts, [0, 2, 4, 3, 5, 1]), [len(x), 196, 768])""",
        lambda x: x.view(-1, 3, 14, 16, 14, 16).permute(0, 2, 4, 3, 5, 1).reshape(-1, 196, 768),
        x="B 3 224 224"),
    program("kronecker product",
        "reshape(a[:, none, :, none] * b[none, :, none], [6 * len(a), -1])",
        torch.kron, np.kron, a="T D", b="6 5"),
    program("polynomial", """
        let y = zeros_like(x)
        for i in range(12) { y = y * x + c[i] }
        y""",
        polynomial, polynomial, x=between(-1, 1, "N"), c="12"),
    program("edits", "x[x < 0] = 0\nx[:, 0] = 1\nx[::2] *= 2\nx", masked_edit, x="R C"),
    program("integral image", "cumsum(cumsum(x, 0), 1)", lambda x: x.cumsum(0).cumsum(1),
        lambda x: x.cumsum(0).cumsum(1), x="R C"),
    value("grey pixels", "cast(sum(cast(x, i32) * tensor([77, 150, 29], i32), -1) >> 8, u8)",
        grey, elements=("u8",), x="R C 3"),
    program("lookup by one-hot", "one_hot(i, len(table), T) @ table",
        lambda i, table: functional.one_hot(i, len(table)).to(table.dtype) @ table,
        i=indices("R", below="K"), table=weight("K 64")),
    program("factorisation machine",
        "sum(square(sum(table[i], 1)) - sum(square(table[i]), 1), 1)",
        lambda i, table: (table[i].sum(1).square() - table[i].square().sum(1)).sum(1),
        i=indices("R 26", below="V"), table=weight("V 10")),
    program("narrow perceptron", "tanh(tanh(x @ a) @ b) @ c",
        lambda x, a, b, c: ((x @ a).tanh() @ b).tanh() @ c,
        x="P 2", a=weight("2 20"), b=weight("20 20"), c=weight("20 1")),
]  # fmt: skip
