"""The PyTorch modules of the corpus: a layer or two at a usual width, with random weights."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

DETECTIONS = 30
FEWEST_SAMPLES = 16  # For a variance.


class Formula(nn.Module):
    """Calls `formula(*parts, *inputs)`."""

    def __init__(self, formula: Callable[..., Any], *parts: nn.Module) -> None:
        super().__init__()
        self.formula = formula
        self.parts = nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Any:
        return self.formula(*self.parts, *inputs)


def roughen(module: nn.Module) -> None:
    """Fresh biases and gains are all 0 or 1, which would hide a mistake in their use."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.squeeze().ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)


def calibrate(module: nn.Module, examples: Sequence[Tensor]) -> None:
    """Gives batch norms the examples' statistics, without which a deep network's signal fades."""

    def adopt(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        if inputs[0][:, 0].numel() >= FEWEST_SAMPLES:
            norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))
            norm.running_var += 0.1 * norm.running_var.mean()

    norms = [part for part in module.modules() if isinstance(part, nn.BatchNorm2d)]
    with contextlib.ExitStack() as hooks, torch.no_grad():
        for norm in norms:
            hooks.enter_context(norm.register_forward_pre_hook(adopt))
        if norms:
            module(*examples)


def transformer(kind: str, inputs: Sequence[str], task: str = "", **settings: Any) -> nn.Module:
    import transformers

    config = transformers.AutoConfig.for_model(kind, **settings)
    config.use_cache = False
    model = getattr(transformers, f"AutoModel{task}").from_config(config)
    return Formula(lambda model, *given: model(**dict(zip(inputs, given, strict=True)))[0], model)


def vision(name: str, **settings: Any) -> nn.Module:
    import torchvision

    model = torchvision.models.get_model(name, **settings)
    return Formula(lambda model, x: y["out"] if isinstance(y := model(x), dict) else y, model)


def timm_model(name: str, **settings: Any) -> nn.Module:
    import timm

    return timm.create_model(name, num_classes=100, **settings)


def small_pyramid() -> nn.Module:
    from torchvision.models import resnet
    from torchvision.models.detection.backbone_utils import BackboneWithFPN

    layers = {f"layer{number + 1}": str(number) for number in range(4)}
    body = resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1])
    return BackboneWithFPN(body, layers, [64, 128, 256, 512], 64)


def detector(name: str, threshold: float) -> nn.Module:
    """Heads start out giving every box the same score, so theirs are drawn again, wider."""
    from torchvision.models import detection

    common = {"num_classes": 10, "min_size": 256, "max_size": 384}
    if name == "SSDLite":
        model = detection.ssdlite320_mobilenet_v3_large(
            weights_backbone=None, num_classes=10, score_thresh=threshold
        )
        model.detections_per_img = DETECTIONS
    elif name.endswith("RCNN"):
        limits = {"rpn_post_nms_top_n_test": 100, "box_detections_per_img": DETECTIONS}
        model = getattr(detection, name)(
            small_pyramid(), box_score_thresh=threshold, **limits, **common
        )
    else:
        model = getattr(detection, name)(
            small_pyramid(), score_thresh=threshold, detections_per_img=DETECTIONS, **common
        )
    for path, part in model.named_modules():
        if "head" in path and isinstance(part, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(part.weight, nonlinearity="linear")
    return Formula(lambda model, image: tuple(model([image])[0].values()), model)


class Residual(nn.Module):
    """The block of diffusion models."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, after, 3, padding=1))
            for width in (before, after)
        )
        self.skip = nn.Conv2d(before, after, 1) if before != after else nn.Identity()

    def forward(self, x: Tensor, shift: Tensor | None = None) -> Tensor:
        y = self.first(x)
        return self.skip(x) + self.second(y if shift is None else y + shift[:, :, None, None])


class SpatialAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.GroupNorm(32, width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        batch, width = x.shape[:2]
        pixels = self.norm(x).flatten(2).transpose(1, 2)
        source = pixels if context is None else context
        parts = self.query(pixels), self.key(source), self.value(source)
        heads = (y.view(batch, -1, self.heads, width // self.heads).transpose(1, 2) for y in parts)
        mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return x + self.out(mixed).transpose(1, 2).reshape(x.shape)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Linear(64, 64)
        self.enter, self.leave = nn.Conv2d(4, 64, 3, padding=1), nn.Conv2d(64, 4, 3, padding=1)
        self.early, self.middle, self.late = Residual(64, 64), Residual(64, 128), Residual(192, 64)
        self.down = nn.Conv2d(64, 64, 3, stride=2, padding=1)
        self.attention = SpatialAttention(128, 4)

    def forward(self, latent: Tensor, step: Tensor, context: Tensor) -> Tensor:
        angles = step[:, None] * torch.exp(torch.arange(32) * -0.25)
        shift = self.time(torch.cat([angles.sin(), angles.cos()], 1))
        skipped = self.early(self.enter(latent), shift)
        low = self.attention(self.middle(self.down(skipped)), context)
        high = functional.interpolate(low, scale_factor=2.0)
        return self.leave(self.late(torch.cat([high, skipped], 1), shift))


def vae_decoder() -> nn.Module:
    middle = nn.Conv2d(4, 128, 3, padding=1), Residual(128, 128), SpatialAttention(128, 1)
    end = nn.GroupNorm(32, 64), nn.SiLU(), nn.Conv2d(64, 3, 3, padding=1)
    return nn.Sequential(*middle, nn.Upsample(scale_factor=2.0), Residual(128, 64), *end)


def vae_encoder() -> nn.Module:
    down = nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(64, 64, 3, stride=2)
    start = nn.Conv2d(3, 64, 3, padding=1), Residual(64, 64)
    return nn.Sequential(*start, *down, Residual(64, 128), nn.Conv2d(128, 8, 1))


def group_norm() -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, 128), nn.SiLU())


def resize(mode: str) -> nn.Module:
    return Formula(lambda x: functional.interpolate(x, (224, 224), mode=mode, antialias=True))


def letterbox() -> nn.Module:
    def formula(x: Tensor) -> Tensor:
        """When tracing, sizes are tensors."""
        height, width = (torch.as_tensor(size).float() for size in x.shape[2:])
        scale = 320 / torch.maximum(height, width)
        rows, columns = (height * scale).long(), (width * scale).long()
        smaller = functional.interpolate(x, (rows, columns), mode="bilinear")
        return functional.pad(smaller, (0, 320 - columns, 0, 320 - rows), value=0.5)

    return Formula(formula)


def vocoder() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv1d(80, 256, 7, padding=3)]
    for width in (128, 64):
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(2 * width, width, 16, 8, 4)]
        layers += [nn.LeakyReLU(0.1), nn.Conv1d(width, width, 3, dilation=3, padding=3)]
    return nn.Sequential(*layers, nn.Conv1d(64, 1, 7, padding=3), nn.Tanh())


def spectral_filter(hop: int) -> nn.Module:
    """A short-time transform and its inverse, as the convolutions that speech models export."""
    forth, back = nn.Conv1d(1, 514, 2 * hop, hop), nn.ConvTranspose1d(514, 1, 2 * hop, hop)
    return nn.Sequential(forth, nn.Tanh(), back)


def mel_spectrogram() -> nn.Module:
    def formula(bank: nn.Linear, samples: Tensor) -> Tensor:
        parts = torch.stft(samples, 400, 160, window=torch.hann_window(400), return_complex=False)
        return bank(parts.square().sum(-1).transpose(1, 2)).abs().add(1).log10()

    return Formula(formula, nn.Linear(201, 80))


def tagger(cell: str) -> nn.Module:
    recurrent = getattr(nn, cell)(128, 256, 2, batch_first=True, bidirectional=True)
    parts = nn.Embedding(1000, 128), recurrent, nn.Linear(512, 20)
    return Formula(lambda embed, cells, head, ids: head(cells(embed(ids))[0]), *parts)


def super_resolution() -> nn.Module:
    layers = nn.Conv2d(3, 64, 5, padding=2), nn.PReLU(64), nn.Conv2d(64, 27, 3, padding=1)
    return nn.Sequential(*layers, nn.PixelShuffle(3))


def style_transfer() -> nn.Module:
    down = nn.ReflectionPad2d(4), nn.Conv2d(3, 32, 9, 2), nn.InstanceNorm2d(32, affine=True)
    return nn.Sequential(*down, nn.ReLU(), nn.ConvTranspose2d(32, 3, 3, 2, 1, 1), nn.Tanh())


def warp() -> nn.Module:
    def formula(flow: nn.Conv2d, x: Tensor) -> Tensor:
        return functional.grid_sample(x, flow(x).tanh().permute(0, 2, 3, 1), align_corners=False)

    return Formula(formula, nn.Conv2d(3, 2, 7, padding=3))
