"""Describes a file of the corpus, and builds its folder, which is kept for the next run.

The folder holds `model.onnx`, the inputs of each call, ONNX Runtime's outputs for them, and the
bounds that Snug is given. The bounds follow from the calls, so nothing is tuned for a file.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.drafts import draft_of
from bench.speed.engines import onnx_runtime
from tests.harness.compiler import save_arrays
from tests.harness.values import Array
from tests.pretrained.cases import models_folder

Shape = Sequence[int | str]
Writer = Callable[[Path], None]

HEADROOM = 2  # A bound is this many times the largest size that a call has.
TOKENS = range(4, 100)  # Every vocabulary here has these, and gives them no special meaning.


def kept(name: str) -> Path:
    folder = models_folder() / "corpus"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


@dataclass(frozen=True)
class File:
    name: str
    write: Writer
    sizes: Mapping[str, Sequence[int]]  # A dimension's size in each call. The first call is timed.
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # Where the model's do not serve.
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # Likewise, for each call.
    max_size: int | None = None
    rounds_activations: bool = False  # Then a value at a tie may go either way.
    gives_detections: bool = False  # Its outputs are boxes, scores and labels.

    @property
    def folder(self) -> Path:
        return kept(self.name)

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def calls(self) -> range:
        return range(max(map(len, self.sizes.values()), default=1))

    def options(self) -> list[str]:
        return list(json.loads((self.folder / "options.json").read_text()))


def inputs_path(folder: Path, call: int) -> Path:
    return folder / f"inputs-{call}.npz"


def outputs_path(folder: Path, call: int) -> Path:
    return folder / f"outputs-{call}.npz"


def peer_model(folder: Path) -> Path:
    return folder / "peer.onnx"


def declared_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in weights]


def declared_shape(port: onnx.ValueInfoProto) -> Shape:
    """An axis without a name or a size is "?"."""
    axes = port.type.tensor_type.shape.dim
    return [axis.dim_value if axis.dim_value > 0 else axis.dim_param or "?" for axis in axes]


def size_of(axis: int | str, sizes: Mapping[str, int]) -> int:
    if isinstance(axis, int):
        return axis
    return sizes[axis] if axis in sizes else sum(sizes[term] for term in axis.split(" + "))


def made_up(name: str, shape: Sequence[int], past: int, random: np.random.Generator) -> Array:
    """Integers that suit an input of this name."""
    if name.endswith("mask"):
        mask = np.ones(shape)
        mask[1:, shape[-1] - shape[-1] // 4 :] = past > 0  # Later prompts are padded.
        return mask
    if name == "position_ids":
        return np.broadcast_to(past + np.arange(shape[-1]), shape)
    if name == "token_type_ids":
        return random.integers(0, 2, shape)
    return random.integers(TOKENS.start, TOKENS.stop, shape)


def make_inputs(file: File, ports: Sequence[onnx.ValueInfoProto], call: int) -> dict[str, Array]:
    random = np.random.default_rng(call)
    sizes = {name: each[call] for name, each in file.sizes.items()}
    inputs = {}
    for port in ports:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        shape = [size_of(axis, sizes) for axis in file.shapes.get(port.name, declared_shape(port))]
        if port.name in file.values:
            array = np.broadcast_to(file.values[port.name][call], shape)
        elif dtype.kind == "f":
            array = random.standard_normal(shape)
        else:
            array = made_up(port.name, shape, sizes.get("past_sequence_length", 0), random)
        inputs[port.name] = np.array(array, dtype, order="C")
    return inputs


def bounds(
    file: File, ports: Sequence[onnx.ValueInfoProto], calls: Sequence[Mapping[str, Array]]
) -> list[str]:
    words: list[str] = []
    largest: dict[str, int] = {}
    for port in ports:
        shape = declared_shape(port)
        if "?" in shape:
            shape = file.shapes[port.name]
            words += ["--shape", f"{port.name}={','.join(map(str, shape))}"]
        for place, axis in enumerate(shape):
            if isinstance(axis, str):
                sizes = [inputs[port.name].shape[place] for inputs in calls]
                largest[axis] = max(largest.get(axis, 1), *sizes)
    for name, size in largest.items():
        words += ["--max-dim", f"{name}={HEADROOM * size}"]
    return words + (["--max-size", str(file.max_size)] if file.max_size else [])


def write_peer_model(model: onnx.ModelProto, folder: Path) -> None:
    """Snug gives a ZipMap as a tensor, so ONNX Runtime is spared building its dictionaries."""
    maps = [node for node in model.graph.node if node.op_type == "ZipMap"]
    if not maps:
        peer_model(folder).hardlink_to((folder / "model.onnx").resolve())
        return
    for node in maps:
        node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
        [port] = (port for port in model.graph.output if port.name == node.output[0])
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, None))
    onnx.save(model, peer_model(folder))


def build(file: File) -> None:
    if file.folder.exists():
        return
    with draft_of(file.folder) as draft:
        draft.mkdir()
        file.write(draft / "model.onnx")
        model = onnx.load(draft / "model.onnx", load_external_data=False)
        ports = declared_inputs(model)
        calls = [make_inputs(file, ports, call) for call in file.calls]
        (draft / "options.json").write_text(json.dumps(bounds(file, ports, calls)))
        write_peer_model(model, draft)
        session = onnx_runtime.open_session(1, str(peer_model(draft)))
        names = [port.name for port in session.get_outputs()]
        for call, inputs in enumerate(calls):
            save_arrays(inputs_path(draft, call), inputs)
            outputs = dict(zip(names, session.run(None, inputs), strict=True))
            save_arrays(outputs_path(draft, call), outputs)
