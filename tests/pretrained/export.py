"""Exports a network to ONNX, beside the inputs of some calls and the outputs that PyTorch gives.

python3 -m tests.pretrained.export resnet50-dynamo bert-small-torchscript
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

import torch

from tests.harness.compiler import save_arrays
from tests.pretrained.cases import Case
from tests.pretrained.networks import Fields, Network, seeded


def write_calls(network: Network, folder: Path) -> None:
    for number, inputs in enumerate(network.calls):
        results = network.module(*inputs.values())
        results = results if isinstance(results, tuple) else (results,)
        outputs = dict(zip(network.outputs, results, strict=True))
        for side, tensors in ("inputs", inputs), ("outputs", outputs):
            arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
            save_arrays(folder / f"{side}_{number}.npz", arrays)


def write_model(network: Network, path: Path, dynamo: bool, opset: int | None = None) -> None:
    example = network.calls[0]
    options: dict[str, object] = {"dynamic_axes": network.dims}
    if dynamo:
        shapes = tuple(network.dims.get(name) for name in example)
        gathers_inputs = isinstance(network.module, Fields)
        options = {"dynamic_shapes": (shapes,) if gathers_inputs else shapes, "verbose": False}
    torch.onnx.export(
        network.module,
        tuple(example.values()),
        path,
        input_names=list(example),
        output_names=network.outputs,
        dynamo=dynamo,
        opset_version=opset,
        **options,
    )


def export(case: Case) -> None:
    """The folder appears whole or not at all."""
    draft = case.folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    network = seeded(case.network, case.small)
    with torch.no_grad():
        write_calls(network, draft)
        write_model(network, draft / "model.onnx", case.exporter == "dynamo")
    shutil.rmtree(case.folder, ignore_errors=True)
    draft.rename(case.folder)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        export(Case.named(name))
