"""The cases of the modules `nn`, `optim`, `search`, `fft` and `audio`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as nn
from torch.optim import adadelta, adam, sgd

from bench.corners.case import FLOATS, Case, between, case, indices, mask, positive, weight

# PyTorch's CPU kernels of these layers take seconds in the other types.
USUAL = ("f32", "bf16")
IMAGE = "B I H W"
TOKENS = "B T D"
HEADS = "B 4 T 64"


def rotary(x: Tensor) -> Tensor:
    angles = torch.arange(x.shape[-2])[:, None] * 10000 ** (-torch.arange(32) / 32)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def multi_head_attention(x: Tensor, w: Tensor, out: Tensor) -> Tensor:
    q, k, v = (t.unflatten(-1, (4, -1)).transpose(1, 2) for t in nn.linear(x, w).chunk(3, -1))
    return nn.linear(nn.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2), out)


def route(logits: Tensor) -> tuple[Tensor, Tensor]:
    best, chosen = logits.topk(4)
    return best.softmax(-1), chosen


def recurrent(layer: Any, states: int, x: Tensor, *weights: Tensor) -> Tensor:
    first = [x.new_zeros(1, x.shape[1], x.shape[2])] * states
    trains = x.requires_grad
    return layer(x, first if states > 1 else first[0], weights, False, 1, 0, trains, False, False)[
        0
    ]


RECURRENT = "{weight_ih_l0: wx, weight_hh_l0: wh}"

SEQUENCES = [
    case("nn.linear", "nn.linear(x, {weight: w, bias: b})", nn.linear, None, USUAL,
         x=TOKENS, w=weight("D D"), b=weight("D")),
    case("nn.embedding", "nn.embedding(i, w)", nn.embedding, lambda i, w: w[i],
         i=indices("B T", below="V"), w=weight("V 64")),
    case("nn.layer_norm", "nn.layer_norm(x, w, b)", lambda x, w, b: nn.layer_norm(x, w.shape, w, b),
         x=TOKENS, w=weight("D"), b=weight("D")),
    case("nn.rms_norm", "nn.rms_norm(x, w)", lambda x, w: nn.rms_norm(x, w.shape, w, 1e-6),
         x=TOKENS, w=weight("D")),
    case("nn.normalize", "nn.normalize(x)", nn.normalize, x="R C"),
    case("nn.cosine_similarity", "nn.cosine_similarity(x, y)", nn.cosine_similarity,
         x="R C", y="R C"),
    case("nn.attention", "nn.attention(q, k, v)", nn.scaled_dot_product_attention, None,
         ("f32", "f64", "bf16"), q=HEADS, k=HEADS, v=HEADS),
    case("nn.attention, causal", "nn.attention(q, k, v, causal = true)",
         partial(nn.scaled_dot_product_attention, is_causal=True), None, USUAL,
         q=HEADS, k=HEADS, v=HEADS),
    case("nn.attention, masked", "nn.attention(q, k, v, m)", nn.scaled_dot_product_attention, None,
         USUAL, q=HEADS, k=HEADS, v=HEADS, m=mask("B 1 1 T")),
    case("nn.attention, one query", "nn.attention(q, k, v)", nn.scaled_dot_product_attention, None,
         USUAL, q="B 4 1 64", k=HEADS, v=HEADS),
    case("nn.multi_head_attention",
         "nn.multi_head_attention(x, x, x, {in_proj_weight: w, out_proj: {weight: out}}, 4)",
         multi_head_attention, None, USUAL, x=TOKENS, w=weight("D3 D"), out=weight("D D")),
    case("nn.rotary", "nn.rotary(x, arange(shape(x)[2]))", rotary, None, USUAL, x=HEADS),
    case("nn.route", "nn.route(x, 4)", route, None, FLOATS[:1], x="R 64"),
    case("nn.causal_conv", "nn.causal_conv(x, s, w)[0]",
         lambda x, s, w: nn.conv1d(torch.cat([s, x], 1).mT, w, groups=len(w)).mT, None, USUAL,
         x=TOKENS, s="B 3 D", w=weight("D 1 4")),
    case("nn.lstm_cell", "nn.lstm_cell(x, h, c, wx.T, wh.T)",
         lambda x, h, c, wx, wh: torch.lstm_cell(x, (h, c), wx, wh), None, USUAL,
         x="T D", h="T D", c="T D", wx=weight("D4 D"), wh=weight("D4 D")),
    case("nn.gru_cell", "nn.gru_cell(x, h, wx.T, wh.T)", torch.gru_cell, None, USUAL,
         x="T D", h="T D", wx=weight("D3 D"), wh=weight("D3 D")),
    case("nn.lstm", f"nn.lstm(x, {RECURRENT})[0]", partial(recurrent, torch.lstm, 2), None,
         FLOATS[:1], x="H B D", wx=weight("D4 D"), wh=weight("D4 D")),
    case("nn.gru", f"nn.gru(x, {RECURRENT})[0]", partial(recurrent, torch.gru, 1), None,
         FLOATS[:1], x="H B D", wx=weight("D3 D"), wh=weight("D3 D")),
]  # fmt: skip

TARGETS = indices("R", below="C")
EACH = {"reduction": "none"}

LOSSES = [
    case("nn.cross_entropy", "nn.cross_entropy(x, t)", partial(nn.cross_entropy, **EACH),
         x="R C", t=TARGETS),
    case("nn.cross_entropy, smoothed", "nn.cross_entropy(x, t, 0.1)",
         partial(nn.cross_entropy, label_smoothing=0.1, **EACH), None, USUAL, x="R C", t=TARGETS),
    case("nn.cross_entropy, 3 classes", "nn.cross_entropy(x, t)", partial(nn.cross_entropy, **EACH),
         None, FLOATS[:1], x="P 3", t=indices("P", below="3")),
    case("nn.nll", "nn.nll(x, t)", partial(nn.nll_loss, **EACH), None, USUAL, x="R C", t=TARGETS),
    case("nn.binary_cross_entropy", "nn.binary_cross_entropy(x, t)",
         partial(nn.binary_cross_entropy_with_logits, **EACH), x="R C", t=between(0, 1, "R C")),
    case("nn.kl_div", "nn.kl_div(x, t)", partial(nn.kl_div, **EACH), x="R C", t=positive("R C")),
    *(
        case(f"nn.{name}", f"nn.{name}(x, y)", getattr(nn, f"{name}_loss"), None, FLOATS[:2],
             x="R C", y="R C")
        for name in ("mse", "l1", "huber", "smooth_l1")
    ),
]  # fmt: skip


def layer(name: str, function: str, x: str, w: str | None = None, **settings: object) -> Case:
    """A layer that PyTorch has under the same name, with the same settings."""
    spelt = {key: str(value).lower().replace("'", "") for key, value in settings.items()}
    spelt |= {key: f'"{value}"' for key, value in settings.items() if isinstance(value, str)}
    operands = {"x": x} if w is None else {"x": x, "w": weight(w)}
    arguments = [*operands, *(f"{key} = {value}" for key, value in spelt.items())]
    own = function.removesuffix("2d") if "pool" in function else function
    peer = partial(getattr(nn, function), **settings)
    source = f"nn.{own}({', '.join(arguments)})"
    return case(f"nn.{name}", source, peer, None, USUAL, True, True, **operands)


def grouped(name: str, function: str, w: str, **settings: object) -> Case:
    """The groups follow from the weight's shape."""
    arguments = "".join(f", {key} = {value}" for key, value in settings.items())
    return case(
        f"nn.{name}",
        f"nn.{function}(x, w, groups = shape(x)[1] // shape(w)[1]{arguments})",
        lambda x, w: getattr(nn, function)(x, w, groups=int(x.shape[1] // w.shape[1]), **settings),
        elements=USUAL,
        x=IMAGE,
        w=weight(w),
    )


CONVOLUTIONS = [
    layer("conv, 3 x 3", "conv2d", IMAGE, "O I 3 3", padding=1),
    layer("conv, 1 x 1", "conv2d", IMAGE, "O I 1 1"),
    layer("conv, strided", "conv2d", IMAGE, "O I 3 3", stride=2, padding=1),
    layer("conv, dilated", "conv2d", IMAGE, "O I 3 3", padding=2, dilation=2),
    layer("conv, of pixels", "conv2d", "B 3 T T", "O 3 7 7", stride=2, padding=3),
    layer("conv, to pixels", "conv2d", IMAGE, "3 I 5 5", padding=2),
    layer("conv, 9 x 9 of pixels", "conv2d", "1 3 T T", "32 3 9 9", padding=4),
    layer("conv, pixels to pixels", "conv2d", "B 3 T T", "3 3 3 3", padding=1),
    layer("conv, blur of pixels", "conv2d", "B 3 T T", "3 1 11 11", padding=5, groups=3),
    layer("conv, one plane", "conv2d", "1 1 R C", "1 1 5 5", padding=2),
    layer("conv, of a sequence", "conv1d", "B D T", "D D 5", padding=2),
    layer("conv, of sound", "conv1d", "1 1 S", "1 1 64"),
    layer("conv, of a volume", "conv3d", "1 G 8 H W", "G G 3 3 3", padding=1),
    grouped("conv, depthwise", "conv2d", "I 1 3 3", padding=1),
    grouped("conv, depthwise 7 x 7", "conv2d", "I 1 7 7", padding=3),
    grouped("conv, depthwise strided", "conv2d", "I 1 3 3", padding=1, stride=2),
    grouped("conv, groups of 4", "conv2d", "I 4 3 3", padding=1),
    grouped("conv, groups of 8", "conv2d", "I 8 3 3", padding=1),
    grouped("conv, 4 groups of 3 x 3", "conv2d", "I G 3 3", padding=1),
    grouped("conv, 4 groups", "conv2d", "I G 1 1"),
    layer("conv_transpose, 2 x 2", "conv_transpose2d", IMAGE, "I G 2 2", stride=2),
    layer("conv_transpose, 4 x 4", "conv_transpose2d", IMAGE, "I G 4 4", stride=2, padding=1),
    layer("conv_transpose, 3 x 3", "conv_transpose2d", IMAGE, "I G 3 3", stride=2, padding=1),
    layer("conv_transpose, of a sequence", "conv_transpose1d", "B D T", "D I 16", stride=8),
]

IMAGES = [
    layer("max_pool, 2 x 2", "max_pool2d", IMAGE, kernel_size=2),
    layer("max_pool, 3 x 3", "max_pool2d", IMAGE, kernel_size=3, stride=2, padding=1),
    layer("avg_pool, 2 x 2", "avg_pool2d", IMAGE, kernel_size=2),
    layer("avg_pool, 3 x 3", "avg_pool2d", IMAGE, kernel_size=3, stride=1, padding=1),
    layer("adaptive_avg_pool, to 1", "adaptive_avg_pool2d", IMAGE, output_size=1),
    layer("adaptive_avg_pool, to 7", "adaptive_avg_pool2d", IMAGE, output_size=7),
    layer("interpolate, nearest", "interpolate", IMAGE, scale_factor=2),
    layer("interpolate, bilinear", "interpolate", IMAGE, scale_factor=2, mode="bilinear"),
    layer("interpolate, of pixels", "interpolate", "1 3 R C", size=[224, 224], mode="bilinear"),
    layer("interpolate, bicubic", "interpolate", "B G H W", size=[70, 70], mode="bicubic"),
    case("nn.batch_norm", "nn.batch_norm(x, stop_gradient(m), stop_gradient(v), w, b)",
         lambda x, m, v, w, b: nn.batch_norm(x, m.detach(), v.detach(), w, b), None, USUAL,
         x=IMAGE, m=weight("I"), v=weight(positive("I")), w=weight("I"), b=weight("I")),
    case("nn.batch_norm_training",
         "nn.batch_norm_training(x, nn.batch_norm_statistics(len(w), T), w, b)[0]",
         lambda x, w, b: nn.batch_norm(x, None, None, w, b, True), None, USUAL,
         x=IMAGE, w=weight("I"), b=weight("I")),
    case("nn.group_norm", "nn.group_norm(x, 8, w, b)", lambda x, w, b: nn.group_norm(x, 8, w, b),
         None, USUAL, x=IMAGE, w=weight("I"), b=weight("I")),
    case("nn.instance_norm", "nn.instance_norm(x)", nn.instance_norm, None, USUAL, x=IMAGE),
]  # fmt: skip


def torch_adam(w: Tensor, g: Tensor, m: Tensor, v: Tensor, decay: float) -> list[Tensor]:
    w, m, v = w.clone(), m.clone(), v.clone()
    adam.adam(
        [w], [g], [m], [v], [], [torch.zeros(())], fused=True, decoupled_weight_decay=True,
        amsgrad=False, beta1=0.9, beta2=0.999, lr=0.01, weight_decay=decay, eps=1e-8,
         maximize=False,
    )  # fmt: skip
    return [w, m, v]


def torch_sgd(w: Tensor, g: Tensor) -> Tensor:
    w = w.clone()
    sgd.sgd(
        [w], [g], [None], weight_decay=0, momentum=0, lr=0.01, dampening=0, nesterov=False,
        maximize=False,
    )  # fmt: skip
    return w


def torch_adadelta(w: Tensor, g: Tensor) -> Tensor:
    w = w.clone()
    adadelta.adadelta(
        [w], [g], [torch.zeros_like(w)], [torch.zeros_like(w)], [torch.zeros(())], lr=1, rho=0.9,
        eps=1e-6, weight_decay=0, maximize=False,
    )  # fmt: skip
    return w


def torch_top_p(logits: Tensor) -> Tensor:
    ordered = logits.sort(descending=True)[0]
    before = ordered.softmax(-1).cumsum(-1) - ordered.softmax(-1)
    least = ordered.masked_fill(before >= 0.9, torch.inf).amin(-1, keepdim=True)
    return logits.masked_fill(logits < least, -torch.inf)


def without(keeps: Tensor, logits: Tensor) -> Tensor:
    return logits.masked_fill(~keeps, -torch.inf)


plain = partial(case, elements=FLOATS[:1], gradient=False)

OPTIMISERS = [
    *(
        plain(f"optim.{name}",
              "let before = {step: tensor(0), first: m, second: v}\n"
              f"let next, after = optim.{name}(w, g, before, 0.01)\n"
              "[next, after.first, after.second]",
              partial(torch_adam, decay=decay), w="R C", g="R C", m="R C", v=positive("R C"))
        for name, decay in (("adam", 0), ("adamw", 0.01))
    ),
    plain("optim.sgd", "optim.sgd(w, g, optim.sgd_state(w), 0.01)[0]", torch_sgd, w="R C", g="R C"),
    plain("optim.adadelta", "optim.adadelta(w, g, optim.adadelta_state(w), 1)[0]", torch_adadelta,
          w="R C", g="R C"),
    plain("optim.clip_by_norm", "optim.clip_by_norm(g, 1)",
          lambda g: g * (1 / (g.norm() + 1e-6)).clamp(max=1), g="R C"),
    plain("search.top_k", "search.top_k(x, 40)", lambda x: without(x >= x.topk(40)[0][:, -1:], x),
          x="B V"),
    plain("search.top_p", "search.top_p(x, 0.9)", torch_top_p, compared=False, x="B V"),
    plain("search.min_p", "search.min_p(x, 0.1)",
          lambda x: without(x >= x.amax(-1, keepdim=True) + np.log(0.1), x), x="B V"),
    plain("search.sample", "search.sample(x, 0.8)",
          lambda x: (x / 0.8).softmax(-1).multinomial(1)[:, 0], compared=False, x="B V"),
]  # fmt: skip


def power_spectrum(x: Tensor, size: int) -> Tensor:
    window = torch.hann_window(size, dtype=x.dtype)
    bins = torch.stft(x, size, size // 4, window=window, pad_mode="constant", return_complex=True)
    return (bins.real.square() + bins.imag.square()).mT


def transform(name: str, axes: str) -> Case:
    """The peers' complex numbers have their parts side by side, which costs Snug a copy."""
    return case(
        f"fft.{name} of {axes}",
        f"stack(fft.{name}(x), -1)",
        lambda x: torch.view_as_real(getattr(torch.fft, name)(x)),
        lambda x: getattr(np.fft, name)(x)[..., None].view(x.dtype),
        FLOATS[:2],
        x=axes,
    )


def spectrum(size: int) -> Case:
    source = f"audio.power_spectrum(x, audio.hann_window({size}, dtype = T), {size // 4})"
    peer = partial(power_spectrum, size=size)
    return case(f"audio.power_spectrum of {size}", source, peer, None, FLOATS[:2], x="B S")


def log_mel(x: Tensor, filters: Tensor) -> Tensor:
    window = torch.hann_window(400)
    bins = torch.stft(x, 512, 160, 400, window, pad_mode="constant", return_complex=True)
    return ((bins.real.square() + bins.imag.square()).mT @ filters).clamp(min=1e-10).log()


SOUND = [
    spectrum(400),
    spectrum(2048),
    transform("rfft", "R 1024"),
    transform("rfft", "R K"),
    transform("rfft", "N"),
    transform("fft", "R 1000"),
    case("fft.irfft", "fft.irfft([x, y])", lambda x, y: torch.fft.irfft(torch.complex(x, y)),
         lambda x, y: np.fft.irfft(x + 1j * y), FLOATS[:2], x="R 257", y="R 257"),
    # Filters of any values cost the peer the same.
    plain("audio.log_mel", "audio.log_mel(x, 16000)[0]",
          partial(log_mel, filters=torch.ones(257, 80)), compared=False, x="B S"),
    plain("audio.normalize", "audio.normalize(x)",
          lambda x: (x - x.mean(1, True)) * (x.var(1, False, True) + 1e-5).rsqrt(), x="B R 80"),
    plain("audio.frames", "audio.frames(x, 400, 160, false)", lambda x: x.unfold(1, 400, 160),
          x="B S"),
]  # fmt: skip

CASES = SEQUENCES + LOSSES + CONVOLUTIONS + IMAGES + OPTIMISERS + SOUND
