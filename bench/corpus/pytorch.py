"""Files from PyTorch's two exporters: the one that traces TorchScript, and the one on dynamo."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.corpus.files import TOKENS, File, Shape, size_of

SCRIPT, DYNAMO = "script", "dynamo"
BOTH = SCRIPT, DYNAMO

ENCODER = {
    "vocab_size": 2000,
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_attention_heads": 6,
    "num_hidden_layers": 1,
}
DECODER = ENCODER | {"num_key_value_heads": 2, "pad_token_id": 0, "eos_token_id": 2}
WAV2VEC2 = ENCODER | {"conv_dim": [128] * 7, "vocab_size": 32}
WHISPER = {"encoder_layers": 1, "decoder_layers": 1, "vocab_size": 2000, "pad_token_id": 0}


@dataclass(frozen=True)
class Inputs:
    shapes: Mapping[str, Shape]
    sizes: Mapping[str, Sequence[int]]  # The second call's are the exporter's example.


def images(*sizes: tuple[int, int], channels: int = 3, name: str = "pixel_values") -> Inputs:
    heights, widths = zip(*sizes, strict=True)
    shape = "batch", channels, "height", "width"
    return Inputs({name: shape}, {"batch": (1, 2), "height": heights, "width": widths})


def signals(name: str, *lengths: int, channels: Sequence[int] = ()) -> Inputs:
    return Inputs({name: ("batch", *channels, "length")}, {"batch": (1, 2), "length": lengths})


TEXT = Inputs(
    {"input_ids": ("batch", "length"), "attention_mask": ("batch", "length")},
    {"batch": (1, 3, 1), "length": (128, 17, 1)},
)
IMAGE = images((224, 224), (96, 160))
SQUARE_IMAGE = Inputs({"pixel_values": ("batch", 3, 224, 224)}, {"batch": (1, 2)})
PHOTOGRAPH = images((720, 1280), (300, 200))
SCENE = Inputs({"image": (3, "height", "width")}, {"height": (240, 300), "width": (320, 200)})
SPEECH = signals("input_values", 32000, 5003)
LATENT = Inputs(
    {"latent": ("batch", 4, "height", "width"), "step": ("batch",), "context": ("batch", 77, 128)},
    {"batch": (1, 2), "height": (32, 12), "width": (32, 20)},
)


@dataclass(frozen=True)
class Network:
    """`maker` names a function of networks.py, which is imported only if a file is missing."""

    name: str
    inputs: Inputs
    maker: str
    arguments: Sequence[object] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    exporters: Sequence[str] = (SCRIPT,)
    max_size: int | None = None


def export(network: Network, exporter: str, path: Path) -> None:
    import torch

    from bench.corpus import networks

    torch.manual_seed(0)
    shapes, sizes = network.inputs.shapes, {k: v[1] for k, v in network.inputs.sizes.items()}
    examples = []
    for name, shape in shapes.items():
        example = torch.randn([size_of(axis, sizes) for axis in shape])
        if name.endswith(("ids", "mask")):
            example = torch.full(example.shape, TOKENS.start if name.endswith("ids") else 1)
        examples.append(example)
    inner = getattr(networks, network.maker)(*network.arguments, **network.settings)
    module = networks.Formula(lambda inner, *inputs: inner(*inputs), inner).eval()
    networks.roughen(module)
    networks.calibrate(module, examples)
    axes = {
        name: {place: axis for place, axis in enumerate(shape) if isinstance(axis, str)}
        for name, shape in shapes.items()
    }
    settings: dict[str, Any] = {"dynamo": False, "dynamic_axes": axes, "opset_version": 17}
    if exporter == DYNAMO:
        settings = {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),), "verbose": False}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(module, tuple(examples), path, input_names=list(shapes), **settings)


def files_of(networks: Sequence[Network]) -> list[File]:
    return [
        File(
            f"{exporter}-{network.name}",
            functools.partial(export, network, exporter),
            network.inputs.sizes,
            network.inputs.shapes,
            max_size=network.max_size,
            gives_detections=network.maker == "detector",
        )
        for network in networks
        for exporter in network.exporters
    ]


def transformer(
    kind: str,
    inputs: Inputs,
    settings: Mapping[str, Any],
    task: str = "",
    exporters: Sequence[str] = (SCRIPT,),
) -> Network:
    arguments = kind, list(inputs.shapes), task
    return Network(kind.replace("_", "-"), inputs, "transformer", arguments, settings, exporters)


def detector(name: str, threshold: float) -> Network:
    return Network(name.lower(), SCENE, "detector", (name, threshold), max_size=5000)


CLIP = {"eos_token_id": 2, "bos_token_id": 1, "max_position_embeddings": 256}
SWIN = {"depths": [2, 1], "num_heads": [3, 6]}
CONVNEXT = {"depths": [1, 1], "hidden_sizes": [96, 192], "num_stages": 2}
SEGFORMER = {"depths": [1, 1, 1, 1], "num_labels": 20}
NETWORKS = [
    detector("SSDLite", 0.3),
    detector("RetinaNet", 0.08),
    detector("FasterRCNN", 0.12),
    transformer("swin", IMAGE, SWIN, exporters=BOTH),
    transformer("wav2vec2", SPEECH, WAV2VEC2, "ForCTC", BOTH),
    transformer("bert", TEXT, ENCODER, exporters=BOTH),
    transformer("llama", TEXT, DECODER, "ForCausalLM", BOTH),
    transformer("roberta", TEXT, ENCODER, "ForTokenClassification"),
    transformer("deberta-v2", TEXT, ENCODER | {"relative_attention": True, "pos_att_type": "c2p"}),
    transformer("mpnet", TEXT, ENCODER),
    transformer("clip_text_model", TEXT, ENCODER | CLIP),
    transformer("gpt2", TEXT, ENCODER, "ForCausalLM", [DYNAMO]),
    transformer("vit", SQUARE_IMAGE, ENCODER, exporters=BOTH),
    transformer("dinov2", images((224, 224), (98, 154)), ENCODER),
    transformer("convnext", IMAGE, CONVNEXT, exporters=BOTH),
    transformer("segformer", IMAGE, SEGFORMER, "ForSemanticSegmentation"),
    Network("resnet", IMAGE, "timm_model", ["resnet10t"], exporters=BOTH),
    Network("mobilenet", IMAGE, "vision", ["mobilenet_v3_small"]),
    Network("shufflenet", IMAGE, "vision", ["shufflenet_v2_x0_5"]),
    Network("squeezenet", IMAGE, "vision", ["squeezenet1_1"]),
    Network("unet", LATENT, "UNet", exporters=BOTH),
    Network("vae-decoder", images((32, 32), (9, 14), channels=4), "vae_decoder", exporters=BOTH),
    Network("vae-encoder", images((64, 64), (34, 50)), "vae_encoder"),
    Network("group-norm", images((64, 64), (9, 14), channels=128), "group_norm", exporters=BOTH),
    Network("antialias-bilinear", PHOTOGRAPH, "resize", ["bilinear"], exporters=[DYNAMO]),
    Network("antialias-bicubic", PHOTOGRAPH, "resize", ["bicubic"], exporters=[DYNAMO]),
    Network("letterbox", PHOTOGRAPH, "letterbox"),
    Network("super-resolution", images((128, 128), (31, 50)), "super_resolution", exporters=BOTH),
    Network("style-transfer", IMAGE, "style_transfer", exporters=BOTH),
    Network("warp", IMAGE, "warp"),
    Network("vocoder", signals("mel", 100, 13, channels=[80]), "vocoder", exporters=BOTH),
    Network("stride-256", signals("sound", 32000, 5003, channels=[1]), "spectral_filter", [256]),
    Network("stride-1024", signals("sound", 64000, 5003, channels=[1]), "spectral_filter", [1024]),
    Network("mel-spectrogram", SPEECH, "mel_spectrogram"),
    Network("lstm", signals("ids", 64, 9), "tagger", ["LSTM"]),
    Network("gru", signals("ids", 64, 9), "tagger", ["GRU"]),
]
FILES = files_of(NETWORKS)
