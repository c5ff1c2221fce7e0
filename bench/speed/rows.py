"""The models that are timed, and their files, which are made once and kept under SNUG_MODELS."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from tests.harness.compiler import ROOT, CheckError, load_arrays
from tests.harness.values import Array
from tests.pretrained.cases import models_folder


@dataclass(frozen=True)
class Row:
    network: str  # In tests/pretrained/networks.py.
    title: str
    batch: int = 1
    length: int = 0  # Of a text.
    attention: str = ""  # What ONNX Runtime's transformer optimiser calls this kind of model.

    @property
    def name(self) -> str:
        return f"{self.network}-{self.batch}" + (f"x{self.length}" if self.length else "")

    @property
    def label(self) -> str:
        size = f"{self.batch} x {self.length}" if self.length else f"batch {self.batch}"
        return f"{self.title}, {size}"

    @property
    def folder(self) -> Path:
        return models_folder() / "speed" / self.name

    def made(self, form: str) -> Path:
        """The folder of one of the forms in export.py. PyTorch stays out of this process."""
        folder = self.folder / form
        if not folder.exists():
            print(f"exporting {self.name}: {form}", file=sys.stderr)
            command = [sys.executable, "-m", "bench.speed.export", self.name, form]
            outcome = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
            if outcome.returncode:
                raise CheckError(f"cannot export {self.name}: {form}\n{outcome.stderr[-3000:]}")
        return folder

    def model(self, form: str) -> Path:
        return self.made(form) / "model.onnx"

    def inputs(self) -> Path:
        return self.made("reference") / "inputs_0.npz"

    def outputs(self) -> Path:
        return self.made("reference") / "outputs_0.npz"

    def wanted(self) -> list[Array]:
        return list(load_arrays(self.outputs()).values())

    def multiply_adds(self) -> int:
        return int((self.made("reference") / "multiply_adds").read_text())


MINILM = Row("minilm", "MiniLM-L6", 1, 128, "bert")
ROWS = {
    row.name: row
    for row in [
        MINILM,
        replace(MINILM, batch=16, length=64),
        Row("bert", "BERT-base", 1, 128, "bert"),
        Row("vit", "ViT-B/16", attention="vit"),
        Row("resnet18", "ResNet-18"),
        Row("resnet18", "ResNet-18", 8),
        Row("resnet50", "ResNet-50"),
        Row("resnet50", "ResNet-50", 8),
        Row("mobilenetv2", "MobileNetV2"),
        Row("efficientnet", "EfficientNet-B0"),
        Row("whisper", "Whisper-tiny's encoder", attention="bart"),
        Row("squeezenet", "SqueezeNet 1.1"),
        Row("densenet", "DenseNet-121"),
        Row("diffusion", "Diffusion U-Net"),
    ]
}
