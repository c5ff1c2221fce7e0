"""Holds ONNX models to ONNX Runtime, which defines the operators outside the standard domain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from tests.commands.quantized_models import Writer
from tests.harness import compiler
from tests.harness.values import Array


class Graph(Writer):
    """Many cases side by side, so that they share a compilation."""

    def __init__(self) -> None:
        super().__init__()
        self.axes: dict[str, Sequence[str | int]] = {}

    def given(self, *shape: int, axes: Sequence[str | int] = ()) -> str:
        """A random input. `axes` may name its dimensions."""
        return self.named(self.normal(*shape), axes)

    def named(self, values: Array, axes: Sequence[str | int]) -> str:
        name = self.input(values)
        self.axes[name] = axes
        return name

    def learnt(self, *shape: int, std: float = 0.3) -> str:
        return self.constant(std * self.normal(*shape))

    def case(self, op: str, *inputs: str, results: str = "y", **attributes: Any) -> None:
        """Each letter of `results` is an output, and a dash one that is left out.

        "ml." in front of the operator stands for the domain ai.onnx.ml.
        """
        stem = f"{op.rpartition('.')[2]}_{len(self.nodes)}"
        names = ["" if letter == "-" else f"{stem}_{letter}" for letter in results]
        self.node(op.removeprefix("ml."), *inputs, **attributes)
        if op.startswith("ml."):
            self.nodes[-1].domain = "ai.onnx.ml"
        self.nodes[-1].output[:] = names
        self.wanted.update(dict.fromkeys(filter(None, names)))

    def model(self) -> onnx.ModelProto:
        model = super().model()
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 4))
        for port in model.graph.input:
            sizes = port.type.tensor_type.shape.dim
            for size, axis in zip(sizes, self.axes.get(port.name, ()), strict=False):
                if isinstance(axis, str):
                    size.dim_param = axis
        return model


def peer_results(model: onnx.ModelProto, inputs: Mapping[str, Array]) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(inputs)), strict=True))


def own_results(
    folder: Path, model: onnx.ModelProto, inputs: Mapping[str, Array], *options: str
) -> dict[str, Array]:
    onnx.save(model, folder / "model.onnx")
    given = compiler.save_arrays(folder / "inputs.npz", inputs)
    compiler.snug("run", folder / "model.onnx", given, "-o", folder / "outputs.npz", *options)
    return compiler.load_arrays(folder / "outputs.npz")


def check(found: Mapping[str, Array], wanted: Mapping[str, Array], share: float = 2e-5) -> None:
    """Floats may be off by a share of the largest."""
    faults = []
    for name, array in wanted.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        error = np.abs(found[name].astype(np.float64) - array).max()
        if not error <= (share * np.abs(array).max() if array.dtype.kind == "f" else 0):
            faults.append(f"{name} is off by {error}")
    assert not faults, "\n".join(faults)


def compare(folder: Path, net: Graph, *options: str) -> None:
    model = net.model()
    check(own_results(folder, model, net.inputs, *options), peer_results(model, net.inputs))
