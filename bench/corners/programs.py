"""Ordinary tensor programs of a few lines, as their authors would first write them."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.corners.case import FLOATS, between, case, indices, mask, positive, weight
from tests.harness.values import Array


def k_means(x: Tensor, centres: Tensor) -> Tensor:
    nearest = torch.cdist(x, centres).argmin(1)
    sums = torch.zeros_like(centres).index_add(0, nearest, x)
    return sums / (nearest.bincount(minlength=len(centres))[:, None] + 1)


def forces(x: Tensor, mass: Tensor) -> Tensor:
    apart = x[None] - x[:, None]
    return (apart * (mass * (apart.square().sum(-1) + 0.01) ** -1.5)[..., None]).sum(1)


def call_price(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
    spread = 0.3 * years.sqrt()
    d = ((spot / strike).log() + 0.095 * years) / spread
    return spot * torch.special.ndtr(d) - strike * (-0.05 * years).exp() * torch.special.ndtr(
        d - spread
    )


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    sides = torch.minimum(a[:, None, 2:] + 1, b[:, 2:] + 1) - torch.maximum(
        a[:, None, :2], b[:, :2]
    )
    shared = sides.clamp(min=0).prod(-1)
    areas = [(box[:, 2:] + 1 - box[:, :2]).prod(-1) for box in (a, b)]
    return shared / (areas[0][:, None] + areas[1] - shared)


def life(x: Tensor) -> Tensor:
    around = sum(x.roll((i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
    return (around == 3) | (around == 4) & (x == 1)


def mandelbrot(a: Tensor, b: Tensor) -> Tensor:
    x, y, count = torch.zeros_like(a), torch.zeros_like(a), torch.zeros_like(a)
    for _ in range(8):
        x, y = (x * x - y * y + a).clamp(-9, 9), (2 * x * y + b).clamp(-9, 9)
        count += x * x + y * y < 4
    return count


def discounted(rewards: Tensor) -> Tensor:
    totals = [torch.zeros_like(rewards[0])]
    for reward in rewards:
        totals.append(0.99 * totals[-1] + reward)
    return torch.stack(totals[1:])


def forward_algorithm(emissions: Tensor, moves: Tensor) -> Tensor:
    scores = torch.zeros_like(emissions[0])
    for emission in emissions:
        scores = (scores[:, :, None] + moves).logsumexp(1) + emission
    return scores


def composite(density: Tensor, colour: Tensor) -> Tensor:
    opacity = 1 - (-0.05 * density).exp()
    return ((opacity * (1 - opacity).cumprod(1))[..., None] * colour).sum(1)


def haversine(module: object, a: Tensor | Array, b: Tensor | Array) -> object:
    sin, cos, arcsin, sqrt = (getattr(module, name) for name in ("sin", "cos", "arcsin", "sqrt"))
    half = (a[:, None] - b) / 2
    across = cos(a[:, None, 0]) * cos(b[:, 0]) * sin(half[..., 1]) ** 2
    return 2 * arcsin(sqrt(sin(half[..., 0]) ** 2 + across))


def laplacian(x: Tensor | Array) -> object:
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]


def lookup(x: Tensor, table: Tensor) -> Tensor:
    below = (x * 63).floor()
    return torch.lerp(table[below.long()], table[below.long() + 1], x * 63 - below)


program = partial(case, elements=FLOATS[:2])
value = partial(program, gradient=False)

CASES = [
    value("k-means step", """
        let nearest = argmin(sum(square(x[:, none] - centres), -1), 1)
        let counts = scatter_add(zeros([16], T), nearest, ones([len(x)], T))
        scatter_add(zeros_like(centres), nearest, x) / (counts[:, none] + 1)""",
        k_means, x="P 8", centres="16 8"),
    program("n-body forces", """
        let apart = x[none] - x[:, none]
        sum(apart * (mass * (sum(square(apart), -1) + 0.01) ** -1.5)[..., none], 1)""",
        forces, x="R 3", mass=positive("R")),
    program("option prices", """
        let spread = 0.3 * sqrt(years)
        let d = (log(spot / strike) + 0.095 * years) / spread
        let below = fn(z) { (1 + erf(z / sqrt(2))) / 2 }
        spot * below(d) - strike * exp(-0.05 * years) * below(d - spread)""",
        call_price, spot=positive("P"), strike=positive("P"), years=positive("P")),
    program("overlaps of boxes", """
        let sides = minimum(a[:, none, 2:] + 1, b[:, 2:] + 1) - maximum(a[:, none, :2], b[:, :2])
        let shared = prod(maximum(sides, 0), -1)
        let area = fn(box) { prod(box[:, 2:] + 1 - box[:, :2], -1) }
        shared / (area(a)[:, none] + area(b) - shared)""",
        overlaps, a=between(0, 1, "R 4"), b=between(0, 1, "K 4")),
    value("game of life", """
        let cells = x % 2
        let rows = cells + roll(cells, 1, 0) + roll(cells, -1, 0)
        let around = rows + roll(rows, 1, 1) + roll(rows, -1, 1)
        (around == 3) | ((around == 4) & (cells == 1))""",
        lambda x: life(x % 2), elements=("u8", "i32"), x="R C"),
    value("mandelbrot", """
        let x, y, count = zeros_like(a), zeros_like(a), zeros_like(a)
        for _ in range(8) {
          x, y = clip(x * x - y * y + a, -9, 9), clip(2 * x * y + b, -9, 9)
          count += cast(x * x + y * y < 4, T)
        }
        count""",
        mandelbrot, a="R K", b="R K"),
    program("discounted returns", """
        let total = zeros_like(rewards[0])
        let totals = scan reward in rewards {
          total = 0.99 * total + reward
          yield total
        }
        totals""",
        discounted, rewards="T 64"),
    program("forward algorithm", """
        let scores = zeros_like(emissions[0])
        scan emission in emissions { scores = logsumexp(scores[:, :, none] + moves, 1) + emission }
        scores""",
        forward_algorithm, emissions="H B 24", moves="24 24"),
    program("volume rendering", """
        let opacity = 1 - exp(-0.05 * density)
        sum((opacity * cumprod(1 - opacity, 1))[..., none] * colour, 1)""",
        composite, density=positive("R 128"), colour="R 128 3"),
    program("great-circle distances", """
        let half = (a[:, none] - b) / 2
        let across = cos(a[:, none, 0]) * cos(b[:, 0]) * sin(half[..., 1]) ** 2
        2 * arcsin(sqrt(sin(half[..., 0]) ** 2 + across))""",
        partial(haversine, torch), partial(haversine, np),
        a=between(-1, 0, "R 2"), b=between(0.1, 1, "K 2")),
    program("laplacian",
        "x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]",
        laplacian, laplacian, x="R C"),
    program("table lookup", """
        let below = floor(x * 63)
        let i = cast(below, i64)
        table[i] + (table[i + 1] - table[i]) * (x * 63 - below)""",
        lookup, x=between(0, 0.99, "N"), table="64"),
    program("covariance", "let c = x - mean(x, 0)\nc.T @ c / (len(x) - 1)",
        lambda x: x.T.cov(), lambda x: np.cov(x.T, dtype=x.dtype), x="P 12"),
    program("gaussian kernel", "exp(-0.05 * sum(square(a[:, none] - b), -1))",
        lambda a, b: (-0.05 * torch.cdist(a, b).square()).exp(), a="R 32", b="K 32"),
    program("city-block distances", "sum(abs(a[:, none] - b), -1)",
        partial(torch.cdist, p=1), a="R 32", b="K 32"),
    program("message passing", "scatter_add(zeros_like(x), to, x[sender] * w[:, none])",
        lambda x, sender, to, w: torch.zeros_like(x).index_add(0, to, x[sender] * w[:, None]),
        x="V 16", sender=indices("P", below="V"), to=indices("P", below="V"), w="P"),
    program("bags of embeddings", "mean(table[i], 1)",
        lambda i, table: functional.embedding_bag(i, table), i=indices("R 40", below="V"),
        table=weight("V 64")),
    value("pixels to planes", "moveaxis(cast(x, f32) / 255 - tensor([0.5, 0.4, 0.3]), 2, 0)",
        lambda x: x.permute(2, 0, 1).contiguous() / 255 - torch.tensor([[[0.5]], [[0.4]], [[0.3]]]),
        elements=("u8",), x="R K 3"),
    program("pixel shuffle", """
        let b, c, h, w = shape(x)
        let split = transpose(reshape(x, [b, c // 4, 2, 2, h, w]), [0, 1, 4, 2, 5, 3])
        reshape(split, [b, c // 4, 2 * h, 2 * w])""",
        partial(functional.pixel_shuffle, upscale_factor=2), x="B I H W"),
    program("moving average", "mean(unfold(x, 0, 20), -1)", lambda x: x.unfold(0, 20, 1).mean(-1),
        lambda x: np.convolve(x, np.full(20, 0.05, x.dtype), "valid"), x="N"),
    value("median filter", "sort(unfold(x, 1, 5))[..., 2]",
        lambda x: x.unfold(1, 5, 1).median(-1)[0], x="R K"),
    value("median of rows", "sort(x)[:, (shape(x)[1] - 1) // 2]", lambda x: x.median(1)[0],
        lambda x: np.partition(x, (x.shape[1] - 1) // 2)[:, (x.shape[1] - 1) // 2], x="R C"),
    value("ranks", "argsort(argsort(x))", lambda x: x.argsort(stable=True).argsort(),
        lambda x: x.argsort(kind="stable").argsort(), x="R K"),
    value("buckets", "sum(x[:, none] > sort(edges), 1)",
        lambda x, edges: torch.bucketize(x, edges.sort()[0]),
        lambda x, edges: np.searchsorted(np.sort(edges), x), x="P", edges="64"),
    program("masked mean", "let m = cast(keep, T)[..., none]\nsum(x * m, 1) / (sum(m, 1) + 1)",
        lambda x, keep: (x * keep[..., None]).sum(1) / (keep.sum(1, True) + 1),
        x="B T D", keep=mask("B T")),
    program("cross products",
        "a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]",
        torch.linalg.cross, np.cross, a="P 3", b="P 3"),
    program("fourier features", """
        let angles = reshape(x[..., none] * 2 ** arange(6, T), [len(x), -1])
        concat([sin(angles), cos(angles)], 1)""",
        lambda x: torch.cat([f((x[..., None] * 2 ** torch.arange(6)).flatten(1))
                             for f in (torch.sin, torch.cos)], 1), x="V 3"),
    program("logistic regression", "mean(nn.softplus(x @ w) - y * (x @ w))",
        lambda x, w, y: functional.binary_cross_entropy_with_logits(x @ w, y),
        x="P 20", w=weight("20"), y=between(0, 1, "P")),
    value("confusion matrix", """
        let cells = scatter_add(zeros([100], i64), 10 * labels + argmax(x, 1), ones_like(labels))
        reshape(cells, [10, 10])""",
        lambda x, labels: (10 * labels + x.argmax(1)).bincount(minlength=100).view(10, 10),
        x="P 10", labels=indices("P", below="10")),
    program("shortest paths", "min(x[:, :, none] + x, 1)", lambda x: (x[:, :, None] + x).min(1)[0],
        x=positive("T T")),
]  # fmt: skip
