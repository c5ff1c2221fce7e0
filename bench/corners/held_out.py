"""Programs that were written after all tuning. They show what an unseen program can expect."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.corners.case import FLOATS, between, case, indices, mask, positive, weight
from tests.harness.values import Array


def lennard_jones(x: Tensor) -> Tensor:
    apart = x[:, None] - x
    inverse = 1 / ((apart - apart.round()).square().sum(-1) + 0.1) ** 3
    return (inverse * inverse - inverse).triu(1).sum()


def heat(u: Tensor) -> Tensor:
    around = sum(u.roll(shift, axis) for shift in (1, -1) for axis in range(3))
    return u + 0.1 * (around - 6 * u)


def edges(x: Tensor | Array) -> object:
    down = x[:-2] + 2 * x[1:-1] + x[2:]
    across = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
    return ((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2 + 1) ** 0.5


def pendulums(angle: Tensor, speed: Tensor) -> Tensor:
    for _ in range(30):
        speed = speed - 0.01 * angle.sin()
        angle = angle + 0.01 * speed
    return angle


def conjugate_gradients(a: Tensor | Array, b: Tensor | Array) -> object:
    x, residual, direction = b * 0, b, b
    for _ in range(8):
        image = a.T @ (a @ direction) + 100 * direction
        length = residual @ residual
        step = length / (direction @ image)
        x, residual = x + step * direction, residual - step * image
        direction = residual + (residual @ residual) / length * direction
    return x


def factorise(v: Tensor | Array, w: Tensor | Array, h: Tensor | Array) -> object:
    h = h * (w.T @ v) / (w.T @ w @ h)
    return w * (v @ h.T) / (w @ h @ h.T)


def orthogonalise(x: Tensor) -> Tensor:
    x = x / x.norm()
    for _ in range(3):
        x = 1.5 * x - 0.5 * x @ x.T @ x
    return x


def affinities(y: Tensor) -> Tensor:
    q = 1 / (1 + torch.cdist(y, y, compute_mode="donot_use_mm_for_euclid_dist").square())
    return q / q.sum()


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    squares = (a[:, None] - b).square().sum(-1)
    return squares.min(0)[0].mean() + squares.min(1)[0].mean()


def spheres(rays: Tensor, centres: Tensor) -> Tensor:
    along = functional.normalize(rays) @ centres.T
    gap = along.square() - centres.square().sum(1) + 1
    return torch.where(gap > 0, along - gap.clamp(min=0).sqrt(), 100).amin(1)


def hue(x: Tensor) -> Tensor:
    high, low = x.amax(1), x.amin(1)
    angle = torch.atan2(3**0.5 * (x[:, 1] - x[:, 2]), 2 * x[:, 0] - x[:, 1] - x[:, 2])
    return torch.stack([angle, (high - low) / high, high], 1)


def equalise(x: Tensor) -> Tensor:
    counts = x.flatten().bincount(minlength=256)
    return (counts.cumsum(0) * 255 // x.numel()).byte()[x.long()]


def clipped_policy(logits: Tensor, taken: Tensor, old: Tensor, gain: Tensor) -> Tensor:
    logs = logits.log_softmax(1)
    ratio = (logs.gather(1, taken[:, None])[:, 0] + old).exp()
    entropy = -(logs.exp() * logs).sum(1)
    return -(torch.minimum(ratio * gain, ratio.clamp(0.8, 1.2) * gain) + 0.01 * entropy).mean()


def dice(logits: Tensor, labels: Tensor) -> Tensor:
    p, t = logits.softmax(1), functional.one_hot(labels, 5).movedim(-1, 1).to(logits.dtype)
    return 2 * (p * t).sum((0, 2, 3)) / (p + t).sum((0, 2, 3))


def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k = functional.elu(q) + 1, functional.elu(k) + 1
    return q @ (k.mT @ v) / (q @ k.sum(-2)[..., None])


def codebook(x: Tensor, codes: Tensor) -> Tensor:
    return codes[(codes.square().sum(1) - 2 * x @ codes.T).argmin(1)]


def unpacked(words: Tensor) -> Tensor:
    return torch.stack([words & 15, words >> 4], -1).flatten(1).float() * 0.1 - 0.8


def soft_argmax(x: Tensor) -> Tensor:
    p = x.flatten(2).softmax(-1).view(x.shape)
    rows, columns = (torch.arange(n, dtype=x.dtype) for n in x.shape[2:])
    return torch.stack([p.sum(3) @ rows, p.sum(2) @ columns], -1)


def drawdown(returns: Tensor) -> Tensor:
    wealth = (0.01 * returns).cumsum(1).exp()
    return (1 - wealth / wealth.cummax(1)[0]).amax(1)


def skewness(x: Tensor | Array) -> object:
    centred = x - x.mean(0)
    return (centred * centred * centred).mean(0) / (centred * centred).mean(0) ** 1.5


program = partial(case, elements=FLOATS[:2])
value = partial(program, gradient=False)

CASES = [
    program("lennard-jones energy", """
        let apart = x[:, none] - x
        let inverse = 1 / (sum(square(apart - round(apart)), -1) + 0.1) ** 3
        sum(triu(inverse * inverse - inverse, 1))""",
        lennard_jones, x=between(0, 1, "R 3")),
    program("heat in a torus", """
        let around = sum([roll(u, shift, 0) + roll(u, shift, 1) + roll(u, shift, 2)
                          for shift in [1, -1]])
        u + 0.1 * (around - 6 * u)""",
        heat, u="H W D"),
    program("edge strength", """
        let down = x[:-2] + 2 * x[1:-1] + x[2:]
        let across = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
        sqrt(square(down[:, 2:] - down[:, :-2]) + square(across[2:] - across[:-2]) + 1)""",
        edges, edges, x="R C"),
    program("pendulums", """
        scan _ in arange(30) {
          speed -= 0.01 * sin(angle)
          angle += 0.01 * speed
        }
        angle""",
        pendulums, angle="V", speed="V"),
    value("conjugate gradients", """
        let x, residual, direction = zeros_like(b), b, b
        scan _ in arange(8) {
          let image = a.T @ (a @ direction) + 100 * direction
          let length = residual @ residual
          let step = length / (direction @ image)
          x, residual = x + step * direction, residual - step * image
          direction = residual + (residual @ residual) / length * direction
        }
        x""",
        conjugate_gradients, conjugate_gradients, a="R K", b="K"),
    program("non-negative factors", """
        h = h * (w.T @ v) / (w.T @ w @ h)
        w * (v @ h.T) / (w @ h @ h.T)""",
        factorise, factorise, v=positive("R C"), w=positive("R 10"), h=positive("10 C")),
    program("orthogonalisation", """
        x = x / norm(x)
        for _ in range(3) { x = 1.5 * x - 0.5 * x @ x.T @ x }
        x""",
        orthogonalise, x="T K"),
    program("student affinities", """
        let q = 1 / (1 + sum(square(y[:, none] - y), -1))
        q / sum(q)""",
        affinities, y="R 2"),
    program("chamfer distance", """
        let squares = sum(square(a[:, none] - b), -1)
        mean(min(squares, 0)) + mean(min(squares, 1))""",
        chamfer, a="R 3", b="C 3"),
    value("rays and spheres", """
        let along = nn.normalize(rays) @ centres.T
        let gap = square(along) - sum(square(centres), 1) + 1
        min(where(gap > 0, along - sqrt(maximum(gap, 0)), 100), 1)""",
        spheres, rays="V 3", centres="20 3"),
    program("hue and saturation", """
        let high, low = max(x, 1), min(x, 1)
        let angle = arctan2(sqrt(3) * (x[:, 1] - x[:, 2]), 2 * x[:, 0] - x[:, 1] - x[:, 2])
        stack([angle, (high - low) / high, high], 1)""",
        hue, x=positive("P 3")),
    value("histogram equalisation", """
        let counts = scatter_add(zeros([256], i64), flatten(x), ones([size(x)], i64))
        cast(cumsum(counts) * 255 // size(x), u8)[x]""",
        equalise, elements=("u8",), x="R C"),
    program("clipped policy loss", """
        let logs = log_softmax(logits, 1)
        let ratio = exp(take_along_axis(logs, taken[:, none], 1)[:, 0] + old)
        let entropy = -sum(exp(logs) * logs, 1)
        -mean(minimum(ratio * gain, clip(ratio, 0.8, 1.2) * gain) + 0.01 * entropy)""",
        clipped_policy, logits="V 18", taken=indices("V", below="18"), old=between(2, 4, "V"),
        gain="V"),
    program("dice scores", """
        let p, t = softmax(logits, 1), moveaxis(one_hot(labels, 5, T), -1, 1)
        2 * sum(p * t, [0, 2, 3]) / sum(p + t, [0, 2, 3])""",
        dice, logits="B 5 T D", labels=indices("B T D", below="5")),
    program("linear attention", """
        q, k = nn.elu(q) + 1, nn.elu(k) + 1
        q @ (k.mT @ v) / (q @ sum(k, -2)[..., none])""",
        linear_attention, q="B 4 T 32", k="B 4 T 32", v="B 4 T 32"),
    value("codebook", "codes[argmin(sum(square(codes), 1) - 2 * x @ codes.T, 1)]",
        codebook, x="V 16", codes=weight("256 16")),
    value("nibbles", """
        let codes = flatten(stack([words & 15, words >> 4], -1), 1)
        cast(codes, f32) * 0.1 - 0.8""",
        unpacked, elements=("u8",), words="R K"),
    program("soft argmax", """
        let p = reshape(softmax(flatten(x, 2)), shape(x))
        stack([sum(p, 3) @ arange(shape(x)[2], T), sum(p, 2) @ arange(shape(x)[3], T)], -1)""",
        soft_argmax, x="B 17 H W"),
    program("largest drawdown", """
        let wealth = exp(cumsum(0.01 * returns, 1))
        max(1 - wealth / cummax(wealth, 1), 1)""",
        drawdown, returns="R K"),
    program("skewness", """
        let centred = x - mean(x, 0)
        mean(centred ** 3, 0) / mean(square(centred), 0) ** 1.5""",
        skewness, skewness, x=positive("V 30")),
    program("squeeze and excite",
        "x * sigmoid(relu(mean(x, [2, 3]) @ a) @ b)[:, :, none, none]",
        lambda x, a, b: x * ((x.mean((2, 3)) @ a).relu() @ b).sigmoid()[:, :, None, None],
        x="B I H W", a=weight("I G"), b=weight("G I")),
    program("total variation", "sum(abs(diff(x, -1))) + sum(abs(diff(x, -2)))",
        lambda x: x.diff(dim=-1).abs().sum() + x.diff(dim=-2).abs().sum(), x="B 3 T D"),
    program("cost volume",
        "stack([mean(a[..., 8:] * b[..., 8 - d:shape(b)[3] - d], 1) for d in range(8)], 1)",
        lambda a, b: torch.stack(
            [(a[..., 8:] * b[..., 8 - d : b.shape[3] - d]).mean(1) for d in range(8)], 1),
        a="B I H W", b="B I H W"),
    program("late interaction", 'sum(max(einsum("qd,ntd->nqt", q, texts), -1), -1)',
        lambda q, texts: (q @ texts.mT).max(-1)[0].sum(-1), q="32 128", texts="H T 128"),
    program("skinning", 'einsum("vj,jab,vb->va", w, joints, x)',
        partial(torch.einsum, "vj,jab,vb->va"), w="V 24", joints="24 3 4", x="V 4"),
    program("triangle areas", """
        let a, b = x[faces[:, 1]] - x[faces[:, 0]], x[faces[:, 2]] - x[faces[:, 0]]
        abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])""",
        lambda x, faces: (x[faces[:, 1]] - x[faces[:, 0]]).mul(
            (x[faces[:, 2]] - x[faces[:, 0]]).flip(1)).diff()[:, 0].abs(),
        x="V 2", faces=indices("P 3", below="V")),
    value("trimmed mean", "mean(sort(x, 0)[3:-3], 0)", lambda x: x.sort(0)[0][3:-3].mean(0),
        lambda x: np.sort(x, 0)[3:-3].mean(0), x="25 V"),
    value("top-5 accuracy", "sum(any(topk(x, 5)[1] == labels[:, none], 1))",
        lambda x, labels: (x.topk(5)[1] == labels[:, None]).any(1).sum(),
        x="R C", labels=indices("R", below="C")),
    value("forward fill", """
        let last = cummax(where(is_known, arange(shape(x)[1]), 0), 1)
        take_along_axis(x, last, 1)""",
        lambda x, is_known: x.gather(1, (is_known * torch.arange(x.shape[1])).cummax(1)[0]),
        x="R K", is_known=mask("R K")),
    program("gated feed-forward", """
        let gate, up = split(nn.rms_norm(x) @ w, 2, -1)
        x + (nn.silu(gate) * up)[..., :shape(x)[-1]]""",
        lambda x, w: x + (lambda gate, up: functional.silu(gate) * up)(
            *(functional.rms_norm(x, x.shape[-1:], eps=1e-6) @ w).chunk(2, -1))[..., : x.shape[-1]],
        x="B T D", w=weight("D D4")),
]  # fmt: skip
