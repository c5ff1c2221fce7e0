"""The exported networks. Each is made once, and kept in the folder that SNUG_MODELS names."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from tests.harness.compiler import ROOT, load_arrays
from tests.harness.values import Array

NETWORKS = ("resnet50", "mobilenetv2", "efficientnet", "vit", "unet", "bert", "whisper", "bilstm")
EXPORTERS = ("torchscript", "dynamo")
BOUNDS = {"bert": {"batch": 8, "length": 128}, "bilstm": {"batch": 8, "length": 64}}


def models_folder() -> Path:
    return Path(os.environ.get("SNUG_MODELS", ROOT / "build" / "models")).resolve()


@dataclass(frozen=True)
class Case:
    network: str
    exporter: str
    small: bool = False

    def __str__(self) -> str:
        return f"{self.network}{'-small' if self.small else ''}-{self.exporter}"

    @staticmethod
    def named(name: str) -> Case:
        words = name.split("-")
        return Case(words[0], words[-1], "small" in words)

    @property
    def folder(self) -> Path:
        return models_folder() / str(self)

    @property
    def flags(self) -> list[str]:
        bounds = BOUNDS.get(self.network, {})
        return [word for name, size in bounds.items() for word in ("--max-dim", f"{name}={size}")]

    def model(self) -> Path:
        if not self.folder.exists():
            from tests.pretrained.export import export  # Only now is PyTorch needed.

            export(self)
        return self.folder / "model.onnx"

    def calls(self) -> list[tuple[dict[str, Array], dict[str, Array]]]:
        """The inputs of each, and PyTorch's outputs."""
        files = sorted(self.model().parent.glob("inputs_*.npz"))
        return [
            (load_arrays(path), load_arrays(path.with_name(path.name.replace("in", "out", 1))))
            for path in files
        ]


def cases(small: bool) -> list[Case]:
    """torch.export cannot trace a packed sequence."""
    every = (Case(network, exporter, small) for network in NETWORKS for exporter in EXPORTERS)
    return [case for case in every if (case.network, case.exporter) != ("bilstm", "dynamo")]
