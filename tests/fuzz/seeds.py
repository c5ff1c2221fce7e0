"""The inputs that each fuzzing target starts from. All are small, and the same on every run."""

from __future__ import annotations

import io
import json
import re
import struct
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import external_data_helper, helper, numpy_helper

from tests.fuzz.tokenizer_seeds import tokenizers
from tests.harness import gguf_tensors
from tests.harness.compiler import ROOT
from tests.harness.values import Array
from tests.onnx.cases import Case, fed_inputs, node_cases

LONGEST_SEED = 3000


def statements(source: str) -> list[str]:
    """Those of the top level, without comments."""
    text = re.sub(r"^ *#.*\n|  # .*", "", source, flags=re.MULTILINE)
    return [part for part in re.split(r"\n+(?=[a-z])", text) if part.strip()]


def with_what_it_uses(entry: str, others: list[str]) -> str:
    words, used = set(re.findall(r"\w+", entry)), set()
    for _ in others:
        for other in others:
            declared = re.match(r"(?:dim \d+ <=|\w+) (\w+)", other)
            if other not in used and declared and declared[1] in words:
                used.add(other)
                words.update(re.findall(r"\w+", other))
    return "\n".join([*(other for other in others if other in used), entry]) + "\n"


def language(_: Path) -> Iterator[bytes]:
    """Each entry of the model tests and the examples, as a program of its own."""
    paths = [*ROOT.glob("tests/models/**/*.snug"), *ROOT.glob("examples/**/*.snug")]
    for path in sorted(paths):
        parts = statements(path.read_text(errors="replace"))
        others = [part for part in parts if not part.startswith("entry ")]
        entries = [part for part in parts if part.startswith("entry ")]
        yield from (with_what_it_uses(entry, others).encode() for entry in entries)
        yield "\n".join(others).encode()


def with_integers_fixed(case: Case) -> onnx.ModelProto:
    """Inputs of i64 become initializers, since most of them decide a shape."""
    graph = case.model.graph
    for number, port in enumerate(fed_inputs(graph)):
        if port.type.tensor_type.elem_type == onnx.TensorProto.INT64:
            tensor = numpy_helper.from_array(case.input(number), port.name)
            graph.initializer.append(tensor)
            graph.input.remove(port)
    return case.model


def model_with_function() -> onnx.ModelProto:
    """What the conformance cases lack: a function, a named size, and external data."""
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    leaky = helper.make_node("LeakyRelu", ["sum"], ["c"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    body = [helper.make_node("Add", ["a", "b"], ["sum"]), leaky]
    function = helper.make_function("local", "Layer", ["a", "b"], ["c"], body, opsets, ["slope"])
    weight = numpy_helper.from_array(np.ones(4, np.float32), "w")
    external_data_helper.set_external_data(weight, "model.onnx", offset=8, length=16)
    weight.ClearField("raw_data")
    graph = helper.make_graph(
        [helper.make_node("Layer", ["x", "w"], ["y"], domain="local", slope=0.5)],
        "graph",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 4])],
        [helper.make_empty_tensor_value_info("y")],
        [weight],
    )
    return helper.make_model(graph, opset_imports=opsets, functions=[function])


def onnx_models(_: Path) -> Iterator[bytes]:
    yield model_with_function().SerializeToString()
    for case in node_cases():
        if case.model.ByteSize() <= LONGEST_SEED:
            yield with_integers_fixed(case).SerializeToString()


def arrays() -> dict[str, Array]:
    codes = ["f4", "f8", "f2", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
    found: dict[str, Array] = {code: np.arange(-2, 4).reshape(2, 3).astype(code) for code in codes}
    return {**found, "scalar": np.array(1.5), "empty": np.zeros([0, 3])}


def npy_bytes(array: Array, version: int = 1) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, (version, 0))
    return file.getvalue()


def npy(_: Path) -> Iterator[bytes]:
    for number, array in enumerate(arrays().values()):
        yield npy_bytes(array)
        yield npy_bytes(array.T.astype(array.dtype.newbyteorder()), 1 + number % 3)
    for refused in ("U2", "c8", "M8[s]", [("a", "f4"), ("b", "i2", (2,))]):
        yield npy_bytes(np.zeros(2, refused))


def npz(_: Path) -> Iterator[bytes]:
    for number, (name, array) in enumerate(arrays().items()):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = b'{"snug.version": "1", "snug.checksum": "7"}' * (number % 3 == 0)
            for member, value in ((f"{name}.npy", array), ("x.npy", array.T)):
                info = zipfile.ZipInfo(member)
                info.compress_type = zipfile.ZIP_DEFLATED if number % 2 else zipfile.ZIP_STORED
                with archive.open(info, "w", force_zip64=number % 4 == 0) as stream:
                    stream.write(npy_bytes(value))
        yield file.getvalue()
    yield from (seed for seed in checkpoint(_) if seed.startswith(b"PK"))  # These are all zip64.


def safetensors_files(_: Path) -> Iterator[bytes]:
    for name, array in arrays().items():
        yield safetensors.numpy.save({name: array})
        yield safetensors.numpy.save({name: array, "x": array}, {"snug.states": "x y"})


def gguf_files(_: Path) -> Iterator[bytes]:
    """Each type, under metadata of every kind; and the first part of a split file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "seed.gguf"
        for kind in [*gguf_tensors.KINDS, "IQ2_XS"]:
            tensor = gguf_tensors.random_tensor(kind, (2, 256 if kind != "F32" else 8))
            metadata = gguf_tensors.METADATA if kind.endswith("K") else {}
            gguf_tensors.write(path, {"x": tensor, "y": tensor.rows(1)}, metadata)
            yield path.read_bytes()
        gguf_tensors.write(path, {"x": tensor, "y": tensor}, split_max_tensors=1)
        yield min(path.parent.glob("seed-*")).read_bytes()


def checkpoint(targets: Path) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(targets / "checkpoint"), f"--seeds={folder}"]
        subprocess.run(command, check=True, capture_output=True)
        yield from (path.read_bytes() for path in sorted(Path(folder).rglob("*.*")))


def chunk(name: bytes, content: bytes) -> bytes:
    return name + struct.pack("<I", len(content)) + content


def dataset(_: Path) -> Iterator[bytes]:
    for code, bits, channels in ((1, 8, 1), (1, 16, 2), (1, 24, 3), (3, 32, 2), (3, 64, 1)):
        frame = bits // 8 * channels
        common = struct.pack("<HIIHH", channels, 8000, 8000 * frame, frame, bits)
        guid = bytes.fromhex("000000001000800000aa00389b71")
        extensible = b"\xfe\xff" + common + struct.pack("<HHIH", 22, bits, 0, code) + guid
        for header in (struct.pack("<H", code) + common, extensible):
            chunks = (
                chunk(b"fmt ", header) + chunk(b"LIST", b"ab") + chunk(b"data", b"1" * frame * 4)
            )
            yield chunk(b"RIFF", b"WAVE" + chunks)
    for by in ("words", "characters"):
        marks = {"begin": "<s>", "end": "<s>", "unknown": None, "reserved": ["é"]}
        fields = {"format": "snug vocabulary", "version": 1, "by": by, **marks}
        yield json.dumps({**fields, "tokens": ["é", "<s>", "a", "\n"]}, indent=1).encode()


# Each takes the folder of the built targets.
SEEDS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    "language": language,
    "onnx": onnx_models,
    "gguf": gguf_files,
    "npy": npy,
    "npz": npz,
    "safetensors": safetensors_files,
    "checkpoint": checkpoint,
    "dataset": dataset,
    "tokenizer": tokenizers,
}
