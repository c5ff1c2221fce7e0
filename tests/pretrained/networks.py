"""Well-known networks in PyTorch, each at its real size and at one small enough to emulate.

The real ones have their published weights, if any are published. The others are seeded.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

Inputs = dict[str, Tensor]


@dataclass
class Network:
    module: nn.Module
    outputs: list[str]
    calls: list[Inputs]  # The first is the exporter's example.
    dims: dict[str, dict[int, str]] = field(default_factory=dict)  # Of inputs and outputs.


class Fields(nn.Module):
    """Gives the named fields of a transformers model's result, as a tuple."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, inputs, strict=True)))
        return tuple(result[name] for name in self.outputs)


def calibrated(module: nn.Module, size: int) -> nn.Module:
    """A new batch norm does nothing, which would hide a wrong one. These get random scales and
    shifts, and the statistics of what they see."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.normal_(layer.bias, 0.2, 0.2)
            layer.momentum = None
    with torch.no_grad():
        module.train()(torch.randn(4 if size > 64 else 32, 3, size, size))
    return module


def on_images(module: nn.Module, size: int) -> Network:
    return Network(module, ["y"], [{"x": torch.randn(1, 3, size, size)}])


def resnet(depth: int, small: bool) -> Network:
    if not small:
        return on_images(timm.create_model(f"resnet{depth}.a1_in1k", pretrained=True), 224)
    block = timm.models.resnet.Bottleneck if depth >= 50 else timm.models.resnet.BasicBlock
    module = timm.models.ResNet(block, (1, 1, 1, 1), num_classes=10, channels=(4, 4, 8, 8))
    return on_images(calibrated(module, 32), 32)


def mobile_network(name: str, small: bool) -> Network:
    shrink = {"channel_multiplier": 0.1, "depth_multiplier": 0.25, "num_classes": 10}
    size = 32 if small else 224
    make = {
        "mobilenetv2": timm.models.efficientnet._gen_mobilenet_v2,
        "efficientnet": timm.models.efficientnet._gen_efficientnet,
    }[name.partition("_")[0]]
    return on_images(calibrated(make(name, **(shrink if small else {})), size), size)


def of_torchvision(name: str, small: bool) -> Network:
    size = 32 if small else 224
    return on_images(calibrated(torchvision.models.get_model(name), size), size)


def of_transformers(model: nn.Module, outputs: list[str], calls: list[Inputs]) -> Network:
    return Network(Fields(model, list(calls[0]), outputs), outputs, calls)


SMALL_ENCODER: dict[str, Any] = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "initializer_range": 0.2,
}


def vit(small: bool) -> Network:
    kind = transformers.ViTForImageClassification
    if small:
        model = kind(transformers.ViTConfig(image_size=32, patch_size=8, **SMALL_ENCODER))
    else:
        model = kind.from_pretrained("google/vit-base-patch16-224")
    size = model.config.image_size
    return of_transformers(model, ["logits"], [{"pixel_values": torch.randn(1, 3, size, size)}])


def bert(name: str, small: bool) -> Network:
    if small:
        model = transformers.BertModel(transformers.BertConfig(vocab_size=99, **SMALL_ENCODER))
    else:
        model = transformers.BertModel.from_pretrained(name)

    def call(*lengths: int) -> Inputs:
        shape = len(lengths), max(lengths)
        return {
            "input_ids": torch.randint(model.config.vocab_size, shape),
            "attention_mask": (torch.arange(shape[1]) < torch.tensor(lengths)[:, None]).long(),
            "token_type_ids": torch.randint(2, shape),
        }

    calls = [call(9, 5), call(1), call(20, 37, 3), call(128)]
    network = of_transformers(model, ["last_hidden_state", "pooler_output"], calls)
    network.dims = {name: {0: "batch", 1: "length"} for name in [*calls[0], "last_hidden_state"]}
    network.dims["pooler_output"] = {0: "batch"}
    return network


def whisper_encoder(small: bool) -> Network:
    if small:
        sizes = {"d_model": 24, "encoder_layers": 2, "encoder_ffn_dim": 40, "num_mel_bins": 10}
        config = transformers.WhisperConfig(max_source_positions=25, init_std=0.2, **sizes)
        encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    else:
        encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    shape = 1, encoder.config.num_mel_bins, 2 * encoder.config.max_source_positions
    calls = [{"input_features": torch.rand(shape) * 2 - 1}]
    return of_transformers(encoder, ["last_hidden_state"], calls)


def convolutions(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width in inputs, outputs:
        layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNetLevel(nn.Module):
    """The levels go up by transposed convolution and by bilinear resizing in turn."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.before = convolutions(inputs, width)
        below = UNetLevel(width, 2 * width, depth - 1) if depth > 1 else None
        if depth % 2:
            up: nn.Module = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        else:
            resize = nn.Upsample(scale_factor=2, mode="bilinear")
            up = nn.Sequential(resize, nn.Conv2d(2 * width, width, 1))
        self.around = nn.Sequential(nn.MaxPool2d(2), below or convolutions(width, 2 * width), up)
        self.after = convolutions(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.before(x)
        return self.after(torch.cat([x, self.around(x)], dim=1))


def unet(small: bool) -> Network:
    width, depth, size = (4, 2, 16) if small else (32, 4, 128)
    module = nn.Sequential(UNetLevel(3, width, depth), nn.Conv2d(width, 2, 1))
    return on_images(calibrated(module, size), size)


def diffusion(small: bool) -> Network:
    """One step of DDPM's U-Net, with the widths that it has for CIFAR-10, on a larger picture."""
    import diffusers  # Only the benchmarks need it.

    size, width = (8, 32) if small else (64, 128)
    model = diffusers.UNet2DModel(
        block_out_channels=(width, 2 * width, 2 * width, 2 * width),
        down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
        attention_head_dim=None,  # One head.
    )
    for layer in model.modules():
        if isinstance(layer, nn.GroupNorm):  # An exporter would drop a scale of 1 and a shift of 0.
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.normal_(layer.bias, 0.2, 0.2)
    inputs = {"noisy": torch.randn(1, 3, size, size), "timestep": torch.tensor([500.0])}
    return Network(Fields(model, ["sample", "timestep"], ["sample"]), ["noise"], [inputs])


class PackedLSTM(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, num_layers=2, bidirectional=True)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        packed, (h, c) = self.lstm(nn.utils.rnn.pack_padded_sequence(x, lengths, False, False))
        return nn.utils.rnn.pad_packed_sequence(packed)[0], h, c


def bilstm(small: bool) -> Network:
    inputs, width = (6, 8) if small else (80, 256)
    calls = [
        {"x": torch.randn(max(lengths), len(lengths), inputs), "lengths": torch.tensor(lengths)}
        for lengths in ([5, 9, 2], [1], [40, 7, 40, 23])
    ]
    steps = {0: "length", 1: "batch"}
    dims = {"x": steps, "lengths": {0: "batch"}, "y": steps, "h": {1: "batch"}, "c": {1: "batch"}}
    return Network(PackedLSTM(inputs, width), ["y", "h", "c"], calls, dims)


NETWORKS: dict[str, Callable[[bool], Network]] = {
    "resnet18": lambda small: resnet(18, small),
    "resnet50": lambda small: resnet(50, small),
    "mobilenetv2": lambda small: mobile_network("mobilenetv2_100", small),
    "efficientnet": lambda small: mobile_network("efficientnet_b0", small),
    "squeezenet": lambda small: of_torchvision("squeezenet1_1", small),
    "densenet": lambda small: of_torchvision("densenet121", small),
    "diffusion": diffusion,
    "vit": vit,
    "unet": unet,
    "bert": lambda small: bert("google-bert/bert-base-uncased", small),
    "minilm": lambda small: bert("sentence-transformers/all-MiniLM-L6-v2", small),
    "whisper": whisper_encoder,
    "bilstm": bilstm,
}


def seeded(name: str, small: bool) -> Network:
    """Ready for inference, and the same in every process."""
    torch.manual_seed(0)
    network = NETWORKS[name](small)
    network.module.eval()
    return network
