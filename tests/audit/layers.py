"""The functions of the modules `nn`, `optim`, `fft` and `audio`."""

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
from torch.nn.attention import SDPBackend, sdpa_kernel

from tests.audit.case import Case, N, Operand, between, booleans, data, indices, weights
from tests.audit.prelude import COUNT, Reference, case, linear_maps, log_sum_exp, unary


def gelu_by_tanh(x: Tensor) -> Tensor:
    """In PyTorch's form, 1 + tanh cancels for a negative x, even in f64."""
    return x * torch.sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


ACTIVATIONS = [
    # The slopes of these three pass through 0, where no error is small beside the value.
    case("nn.gelu", "nn.gelu(x)", functional.gelu, x=data(COUNT)),
    case("nn.gelu by tanh", "nn.gelu(x, true)", gelu_by_tanh, x=data(COUNT)),
    case("nn.silu", "nn.silu(x)", functional.silu, x=data(COUNT)),
    unary("nn.softplus", partial(functional.softplus, threshold=40)),
    unary("nn.log_sigmoid", functional.logsigmoid),
    unary("nn.leaky_relu", functional.leaky_relu),
    unary("nn.elu", partial(functional.elu, alpha=1.1), more=", 1.1"),
    # The same draws scale x and a tensor of ones, so the largest quotient is x / (1 - rate).
    case("nn.dropout", "max(abs(nn.dropout(broadcast_to(x, [200, 9]), 0.3)), 0)",
         lambda x: x.abs() / 0.7, x=data(9)),
]  # fmt: skip


def running_variance(x: Tensor, old: Tensor) -> Tensor:
    new = old.detach().clone()
    functional.batch_norm(x, torch.zeros_like(old), new, training=True)
    return new


def affine(channels: int) -> dict[str, Operand]:
    return {"w": between(0.5, 1.5, channels), "b": weights(channels)}


STATISTICS = "{running_mean: zeros([3], T), running_var: %s}"

NORMS = [
    case("nn.layer_norm", "nn.layer_norm(x, w, b)",
         lambda x, w, b: functional.layer_norm(x, w.shape, w, b), x=data(3, N), **affine(N)),
    case("nn.layer_norm of many rows", "nn.layer_norm(x, w, b)",
         lambda x, w, b: functional.layer_norm(x, w.shape, w, b), x=data(N, 9), **affine(9)),
    case("nn.rms_norm", "nn.rms_norm(x, w)", lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6),
         x=data(3, N), w=between(0.5, 1.5, N)),
    case("nn.normalize", "nn.normalize(x)", functional.normalize, x=data(3, N)),
    case("nn.cosine_similarity", "nn.cosine_similarity(a, b)", functional.cosine_similarity,
         a=data(3, N), b=between(0, 1, 3, N)),
    case("nn.group_norm", "nn.group_norm(x, 2, w, b)",
         lambda x, w, b: functional.group_norm(x, 2, w, b), x=data(2, 4, N), **affine(4)),
    case("nn.instance_norm", "nn.instance_norm(x, w, b)",
         lambda x, w, b: functional.instance_norm(x, weight=w, bias=b),
         x=data(2, 3, N), **affine(3)),
    case("nn.batch_norm", "nn.batch_norm(x, stop_gradient(m), stop_gradient(v), w, b)",
         lambda x, m, v, w, b: functional.batch_norm(x, m.detach(), v.detach(), w, b),
         x=data(2, 3, N), m=data(3), v=between(0.5, 2, 3), **affine(3)),
    case("nn.batch_norm_training",
         f"nn.batch_norm_training(x, {STATISTICS % 'ones([3], T)'}, w, b)[0]",
         lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
         x=data(2, 3, N), **affine(3)),
    Case("nn.batch_norm_training statistics",
         f"nn.batch_norm_training(x, {STATISTICS % 'v'})[1].running_var", running_variance,
         {"x": data(2, 3, N), "v": between(0.5, 2, 3)}, has_gradient=False),
]  # fmt: skip


def each(function: Reference, **options: Any) -> Reference:
    return partial(function, reduction="none", **options)


def shares(*shape: int) -> Operand:
    return Operand(shape, lambda draw: draw.uniform(0.1, 1.9) / draw.shape[-1])


def transducer_loss(logits: Tensor, labels: Tensor) -> Tensor:
    scores = logits.log_softmax(-1)
    _, frames, places, _ = logits.shape
    writes = scores[:, :, :-1].gather(3, labels[:, None, :, None].expand(-1, frames, -1, 1))[..., 0]
    paths = {(0, 0): scores.new_zeros(len(logits))}
    for t, u in list(np.ndindex(frames, places))[1:]:
        ways = [paths[t - 1, u] + scores[:, t - 1, u, 0]] if t else []
        ways += [paths[t, u - 1] + writes[:, t, u - 1]] if u else []
        paths[t, u] = log_sum_exp(torch.stack(ways), 0)
    return -paths[frames - 1, places - 1] - scores[:, -1, -1, 0]


LOSSES = [
    case("nn.cross_entropy", "nn.cross_entropy(x, t)", each(functional.cross_entropy),
         x=data(5, N), t=indices(N, 5)),
    case("nn.cross_entropy with smoothing", "nn.cross_entropy(x, t, 0.1)",
         each(functional.cross_entropy, label_smoothing=0.1), x=data(5, N), t=indices(N, 5)),
    case("nn.cross_entropy of shares", "nn.cross_entropy(x, t, 0.1)",
         each(functional.cross_entropy, label_smoothing=0.1), x=data(5, N), t=shares(5, N)),
    case("nn.nll", "nn.nll(x, t)", each(functional.nll_loss), x=data(5, N), t=indices(N, 5)),
    case("nn.binary_cross_entropy", "nn.binary_cross_entropy(x, t, 1.7)",
         lambda x, t: each(functional.binary_cross_entropy_with_logits)(
             x, t, pos_weight=x.new_tensor(1.7)),
         x=data(COUNT), t=between(0, 1, COUNT)),
    case("nn.kl_div", "nn.kl_div(x, t)", each(functional.kl_div), x=data(3, 37), t=shares(3, 37)),
    case("nn.mse", "nn.mse(x, t)", functional.mse_loss, x=data(N), t=weights(N)),
    case("nn.l1", "nn.l1(x, t)", functional.l1_loss, x=data(N), t=weights(N)),
    case("nn.huber", "nn.huber(x, t, 0.7)", partial(functional.huber_loss, delta=0.7),
         x=data(N), t=weights(N)),
    case("nn.smooth_l1", "nn.smooth_l1(x, t, 30.0)", partial(functional.smooth_l1_loss, beta=30),
         x=data(N), t=weights(N)),
    case("nn.transducer_loss", "nn.transducer_loss(x, t)", transducer_loss,
         x=data(2, 6, 4, 7), t=indices(7, 2, 3)),
]  # fmt: skip


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, **options: Any) -> Any:
    """The gradient of PyTorch's fused kernel subtracts a rounded log-sum-exp, even in f64."""
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, mask, **options)


def self_attention(x: Tensor, w: Tensor, b: Tensor, out: Tensor, is_causal: bool = False) -> Any:
    parts = functional.linear(x, w, b).chunk(3, -1)
    heads = [part.unflatten(-1, (2, -1)).transpose(0, 1) for part in parts]
    return attention(*heads, is_causal=is_causal).transpose(0, 1).flatten(1) @ out.T


def heads(name: str, formula: str, is_causal: bool = False) -> Case:
    parameters = "{in_proj_weight: w, in_proj_bias: b, out_proj: {weight: out}}"
    reference = partial(self_attention, is_causal=is_causal)
    return case(name, formula.replace("P", parameters), reference, x=data(9, 16),
                w=weights(48, 16, scale=0.1), b=weights(48), out=weights(16, 16))  # fmt: skip


ATTENTION = [
    case("nn.attention", "nn.attention(q, k, v)", attention,
         q=data(1, 5, 16), k=data(1, N, 16), v=data(1, N, 16)),
    case("nn.attention that is causal", "nn.attention(q, k, v, causal = true)",
         partial(attention, is_causal=True), q=data(2, 9, 64), k=data(2, 9, 64), v=data(2, 9, 64)),
    case("nn.attention with a bias", "nn.attention(q, k, v, m)", attention,
         q=weights(2, 5, 16), k=weights(2, 9, 16), v=weights(2, 9, 16), m=data(5, 9)),
    *linear_maps(case("nn.attention with a mask", "nn.attention(q, k, v, m)", attention,
                      q=data(2, 5, 16), k=weights(2, 9, 16), v=weights(2, 9, 16),
                      m=booleans(5, 9))),
    heads("nn.multi_head_attention", "nn.multi_head_attention(x, x, x, P, 2)"),
    heads("nn.cached_attention", "nn.cached_attention(x, nn.attention_cache(x, x, P), P, 2)"),
    heads("nn.incremental_attention",
          "nn.incremental_attention(x, nn.empty_attention_cache([9, 16], T), 0, P, 2)[0]", True),
]  # fmt: skip


def recurrent(name: str, gates: int) -> list[Case]:
    """A layer of PyTorch's over some steps, and its cell."""

    def layer(x: Tensor, wx: Tensor, wh: Tensor, b: Tensor) -> Any:
        h = x.new_zeros(1, 2, 8)
        start = (h, h) if name == "lstm" else h
        parameters = [wx, wh, b, torch.zeros_like(b)]
        return getattr(torch, name)(x, start, parameters, True, 1, 0.0, True, False, False)[0]

    def cell(x: Tensor, h: Tensor, wx: Tensor, wh: Tensor, b: Tensor) -> Any:
        if name == "gru":
            return torch.gru_cell(x, h, wx, wh, b, torch.zeros_like(b))
        return torch.lstm_cell(x, (h, h), wx, wh, b, torch.zeros_like(b))[0]

    given = {"wx": weights(8 * gates, 6), "wh": weights(8 * gates, 8), "b": weights(8 * gates)}
    step = (
        "gru_cell(x, h, wx.T, wh.T, b)" if name == "gru" else "lstm_cell(x, h, h, wx.T, wh.T, b)[0]"
    )
    whole = f"nn.{name}(x, {{weight_ih_l0: wx, weight_hh_l0: wh, bias_ih_l0: b}})[0]"
    return [
        replace(case(f"nn.{name}", whole, layer, x=data(N, 2, 6), **given), long=1500),
        case(f"nn.{name}_cell", f"nn.{step}", cell, x=data(5, 6), h=weights(5, 8), **given),
    ]


def image(name: str, more: str, reference: Reference, **operands: Operand) -> Case:
    formula = f"{name.split()[0]}({', '.join(['x', *operands])}, {more})"
    return case(name, formula, reference, x=data(2, 4, 11, 12), **operands)


LAYERS = linear_maps(
    case("nn.linear", "nn.linear(x, w.T, b)", functional.linear,
         x=data(N, 9), w=weights(7, 9), b=weights(7)),
    case("nn.embedding", "nn.embedding(i, x, 1)", partial(functional.embedding, padding_idx=1),
         i=indices(5, N), x=data(5, 4)),
    *recurrent("lstm", 4),
    *recurrent("gru", 3),
    case("nn.conv", "nn.conv1d(x, w, b, padding = 1)", partial(functional.conv1d, padding=1),
         x=data(1, 3, N), w=weights(4, 3, 3), b=weights(4)),
    image("nn.conv2d", "2, 1", partial(functional.conv2d, stride=2, padding=1),
          w=weights(6, 4, 3, 3), b=weights(6)),
    image("nn.conv2d in groups", "groups = 2", partial(functional.conv2d, groups=2),
          w=weights(6, 2, 3, 3), b=weights(6)),
    image("nn.conv2d by depth", "groups = 4", partial(functional.conv2d, groups=4),
          w=weights(4, 1, 5, 5), b=weights(4)),
    image("nn.conv_transpose", "2, 1", partial(functional.conv_transpose2d, stride=2, padding=1),
          w=weights(4, 3, 3, 3), b=weights(3)),
    image("nn.avg_pool", "5, 1, 2, count_include_pad = false",
          partial(functional.avg_pool2d, kernel_size=5, stride=1, padding=2,
                  count_include_pad=False)),
    case("nn.avg_pool of a long window", "nn.avg_pool(x, size(x, 2))", lambda x: x.mean(2, True),
         x=data(1, 3, N)),
    case("nn.adaptive_avg_pool", "nn.adaptive_avg_pool(x, 2)",
         partial(functional.adaptive_avg_pool1d, output_size=2), x=data(1, 3, N)),
    image("nn.adaptive_avg_pool of images", "[4, 3]",
          partial(functional.adaptive_avg_pool2d, output_size=(4, 3))),
    *[image(f"nn.interpolate by {mode}", f'[75, 7], mode = "{mode}"',
            partial(functional.interpolate, size=(75, 7), mode=mode))
      for mode in ["nearest", "bilinear", "bicubic"]],
)  # fmt: skip


LAYERS += [image("nn.max_pool", "3, 1", partial(functional.max_pool2d, kernel_size=3, stride=1))]


def optimiser(name: str, theirs: Any, more: str, **options: float) -> Case:
    """The weights after a step."""

    def step(w: Tensor, slope: Tensor) -> Tensor:
        w = w.clone()
        w.grad = slope
        theirs([w], 0.01, foreach=False, **options).step()
        return w

    formula = f"optim.{name}(w, slope, optim.{name}_state(w), 0.01, {more})[0]"
    return Case(f"optim.{name}", formula, step, {"w": weights(COUNT), "slope": data(COUNT)},
                has_gradient=False)  # fmt: skip


def clipped_by_norm(x: Tensor) -> Tensor:
    return x * (0.7 / (torch.linalg.vector_norm(x) + 1e-6)).clamp(max=1)


OPTIMISERS = [
    optimiser("sgd", torch.optim.SGD, "0.9, weight_decay = 0.1", momentum=0.9, weight_decay=0.1),
    optimiser("adam", torch.optim.Adam, "weight_decay = 0.1", weight_decay=0.1),
    optimiser("adamw", torch.optim.AdamW, "weight_decay = 0.1", weight_decay=0.1),
    optimiser("adadelta", torch.optim.Adadelta, "rho = 0.8", rho=0.8),
    unary("optim.clip_by_value", lambda x: x.clamp(-0.3, 0.3), more=", 0.3"),
    case("optim.clip_by_norm", "optim.clip_by_norm(x, 0.7)", clipped_by_norm, x=data(N)),
    case("optim.global_norm", "optim.global_norm([x])", torch.linalg.vector_norm, x=data(N)),
]


def power_spectrum(x: Tensor) -> Tensor:
    """PyTorch has no transform of 16-bit floats on a CPU."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    window = torch.hann_window(32, dtype=wide.dtype)
    spectrum = torch.stft(wide, 32, 16, window=window, pad_mode="constant", return_complex=True)
    return torch.view_as_real(spectrum).square().sum(-1).T


def mel_filters() -> Tensor:
    corners = 700 * torch.logspace(0, math.log10(1 + 640 / 700), 6, dtype=torch.float64) - 700
    hertz = 40 * torch.arange(17)[:, None]
    rising = (hertz - corners[:-2]) / corners.diff()[:-1]
    return torch.minimum(rising, (corners[2:] - hertz) / corners.diff()[1:]).relu()


def slaney_filters() -> Tensor:
    """Six bands up to 3,200 Hz, on both sides of the scale's knee."""
    mels = torch.linspace(0, 15 + 27 * math.log(3.2, 6.4), 8, dtype=torch.float64)
    corners = torch.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27)).numpy()
    heights = 2 / (corners[2:] - corners[:-2])
    bands = [np.interp(200 * np.arange(17), corners[i : i + 3], [0, 1, 0]) for i in range(6)]
    return torch.tensor(np.stack(bands, 1) * heights)


def resample(x: Tensor) -> Tensor:
    """From 3 samples to 2, as one product with the whole filter."""
    distances = torch.arange(200.0).double() * 2 / 3 - torch.arange(134)[:, None]
    window = (9 * ((1 - (distances / 64) ** 2).sqrt() - 1)).exp().nan_to_num()
    return (0.955 * 2 / 3 * (0.955 * distances).sinc() * window).to(x.dtype) @ x


def log_mel(x: Tensor) -> Tensor:
    power = power_spectrum(x)
    return (power @ mel_filters().to(power.dtype)).clamp(min=1e-10).log()


def noisy(*shape: int) -> Operand:
    """A constant signal has no power in most bands, where the logarithm would show only noise."""
    signs = np.random.default_rng(0).choice([-1, 1], shape)
    return data(*shape, into=lambda x: x * signs)


def made(name: str, formula: str, values: Reference) -> Case:
    operands = {"x": weights()}
    return Case(name, f"{formula} + 0 * x", lambda x: values(x.dtype), operands, has_gradient=False)


def widened(transform: Callable[..., Tensor], *parts: Tensor) -> Tensor:
    """A transform in at least f32. A complex result has its parts on a last axis."""
    wide = [part.to(torch.promote_types(part.dtype, torch.float32)) for part in parts]
    result = transform(torch.complex(*wide) if len(wide) == 2 else wide[0])
    return (torch.view_as_real(result) if result.is_complex() else result).to(parts[0].dtype)


def fourier(name: str, formula: str, **operands: Operand) -> Case:
    reference = partial(widened, getattr(torch.fft, name))
    made = case(f"fft.{name}", formula, reference, **operands)
    return replace(made, skipped_regimes=("equal", "masked", "all the lowest"))


AUDIO = [
    fourier("fft", "stack(fft.fft([a, b]), -1)", a=data(2, 105), b=data(2, 105)),
    fourier("ifft", "stack(fft.ifft([a, b]), -1)", a=data(401), b=data(401)),
    fourier("rfft", "stack(fft.rfft(x), -1)", x=data(2, 2048)),
    fourier("irfft", "fft.irfft([a, b])", a=data(2, 201), b=data(2, 201)),
    case("audio.power_spectrum", "audio.power_spectrum(x, audio.hann_window(32, dtype = f64), 16)",
         power_spectrum, x=data(200)),
    case("audio.log_mel", "audio.log_mel(x, 1280, 4, hop = 16)[0]", log_mel, x=noisy(200)),
    case("audio.normalize", "audio.normalize(x)",
         lambda x: functional.instance_norm(x.T[None])[0].T, x=data(N, 3)),
    case("audio.frames", "audio.frames(x, 40, 2, center = false)", lambda x: x.unfold(0, 40, 2),
         x=data(200)),
    made("audio.hann_window", "audio.hann_window(3001, dtype = T)",
         lambda dtype: torch.hann_window(3001, dtype=dtype)),
    made("audio.hamming_window", "audio.hamming_window(3001, dtype = T)",
         lambda dtype: torch.hamming_window(3001, dtype=dtype)),
    made("audio.mel_filters", "audio.mel_filters(4, 32, 1280, dtype = T)",
         lambda dtype: mel_filters().to(dtype)),
    made("audio.mel_filters by Slaney",
         'audio.mel_filters(6, 32, 6400, dtype = T, scale = "slaney", norm = "slaney")',
         lambda dtype: slaney_filters().to(dtype)),
    case("audio.resample", "audio.resample(x, 24000, 16000)", resample, x=data(200)),
]  # fmt: skip

CASES = [*ACTIVATIONS, *NORMS, *LOSSES, *ATTENTION, *LAYERS, *OPTIMISERS, *AUDIO]
