"""ONNX files that are damaged, inconsistent or something else, and their external data."""

import pickle
import random

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import BOOL, constant, function, graph, model, node, port, save
from safetensors.numpy import load_file

W = np.arange(6, dtype=np.float32)


def with_nodes(*nodes, **more):
    return model(nodes, [port("x", [2])], **more).SerializeToString()


def with_tensor(tensor):
    return model([node("Add", "x w", "y")], [port("x", [6])], "y", [tensor])


def with_shape(dims, **data):
    return with_tensor(TensorProto(name="w", data_type=1, dims=dims, **data)).SerializeToString()


def field(tag, payload):
    length, count = bytearray(), len(payload)
    while count >= 128:
        length.append(count & 127 | 128)
        count >>= 7
    return bytes([tag, *length, count]) + payload


def nested(depth):
    """Graphs within attributes within nodes, deeper than the protobuf library would write."""
    inner = b""
    for _ in range(depth):
        inner = field(0x0A, field(0x2A, field(0x32, inner)))
    return b"\x08\x08" + field(0x3A, inner)


def doubling(levels):
    functions = [function("F0", "a", "b", [node("Neg", "a", "b")])]
    for level in range(levels):
        calls = [node(f"F{level}", *ends, domain="local") for ends in ("at", "tb")]
        functions.append(function(f"F{level + 1}", "a", "b", calls))
    return with_nodes(node(f"F{levels}", "x", "y", domain="local"), functions=functions)


GOOD = with_shape([6], raw_data=W.tobytes())
CALL = node("F", "x", "y", domain="local")
CAPTURE = graph([], [], "y")

BAD_FILES = {
    "the file is empty": b"",
    "it is truncated": GOOD[:40],
    "it has no graph": GOOD[:2],
    "it names no opset": GOOD[: GOOD.rindex(b"\x42\x04\x0a\x00")],
    "Git LFS pointer; `git lfs pull`": b"version https://git-lfs.github.com/spec/v1\nsize 1\n",
    "pickle": pickle.dumps({"w": [1.0]}),
    "zip archive": b"PK\x03\x04" + bytes(40),
    "not an ONNX model: it does not start like one": b"entry e() {}\n",
    "has a cycle": with_nodes(node("Add", "x y", "a"), node("Neg", "a", "y")),
    'reads "y", which depends on that node': with_nodes(
        node("If", "x", "y", then_branch=CAPTURE, else_branch=CAPTURE)
    ),
    'nothing defines "z", which the Neg node': with_nodes(node("Neg", "z", "y")),
    'nothing defines "y", which a graph gives': with_nodes(),
    '"y" is defined twice': with_nodes(node("Neg", "x", "y"), node("Abs", "x", "y")),
    "takes 24 bytes, but has 20": with_shape([6], raw_data=bytes(20)),
    "takes 24 bytes, but has 28": with_shape([6], float_data=[0] * 7),
    "an axis of -6, which is negative": with_shape([-6]),
    "which is too large": with_shape([2**32, 2**32, 0]),
    "graphs are nested more than": nested(2000),
    'function "F" calls itself': with_nodes(CALL, functions=[function("F", "x", "y", [CALL])]),
    "is nested more than 48 deep": doubling(60),
    "has 2 outputs, but Neg gives one": with_nodes(node("Neg", "x", "y z")),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_explained(snug, message):
    snug.write(BAD_FILES[message], "model.onnx")
    error = snug("check", "model.onnx", status=1).stderr
    assert message in error
    assert "model.onnx" in error


def test_damage_never_crashes(snug):
    body = graph([node("Mul", "a w", "t")], [], "t")
    nodes = [
        node("Constant", [], "s", value_ints=[2, 3]),
        node("F", "x", "a", domain="local", name="call"),
        node("If", "c", "b", then_branch=body, else_branch=body),
        node("Reshape", "b s", "y", allowzero=0),
    ]
    inputs = [port("x", [6]), port("c", [], BOOL)]
    functions = [function("F", "p", "q", [node("Elu", "p", "q", alpha=0.5)])]
    whole = model(nodes, inputs, "y", [constant("w", W)], functions=functions).SerializeToString()
    snug("check", snug.write(whole, "model.onnx"))
    generator = random.Random(0)
    for trial in range(120):
        damaged, at = bytearray(whole), generator.randrange(len(whole))
        damaged[at] ^= 1 << generator.randrange(8)
        snug.write(bytes(damaged if trial % 6 else whole[:at]), "model.onnx")
        result = snug("check", "model.onnx", status=None)
        assert result.returncode in (0, 1, 2), (trial, result.stderr)
        assert not any(sign in result.stderr for sign in ("internal", "Sanitizer", "runtime error"))


def external(snug, name="folder/model.onnx", **settings):
    tensor = TensorProto(name="w", data_type=1, dims=[6], data_location=TensorProto.EXTERNAL)
    for key, value in settings.items():
        tensor.external_data.add(key=key, value=str(value))
    return save(snug, with_tensor(tensor), name)


def imported_weight(snug, path):
    snug("import", path, "-o", "out.snug")
    return load_file(snug.folder / "out.safetensors")["w"]


def test_external_data_beyond_4_gib(snug):
    path = external(snug, location="data/w.bin", offset=2**32 + 1, length=24)
    with snug.write(b"", "folder/data/w.bin").open("wb") as sparse:
        sparse.seek(2**32 + 1)
        sparse.write(W.tobytes())
    assert np.array_equal(imported_weight(snug, path), W)


def test_links_into_a_folder_of_blobs(snug):
    external(snug, "blobs/1a", location="model.data")
    snug.write(W.tobytes(), "blobs/2b")
    (snug.folder / "snapshot").mkdir()
    (snug.folder / "snapshot/model.onnx").symlink_to("../blobs/1a")
    (snug.folder / "snapshot/model.data").symlink_to("../blobs/2b")
    assert np.array_equal(imported_weight(snug, "snapshot/model.onnx"), W)


def test_changed_external_data_is_compiled_again(snug):
    path = external(snug, location="w.bin")
    for first in (1, 2):
        snug.write((W + first).tobytes(), "folder/w.bin")
        assert f"[{first}.0, " in snug("run", path, "x=[0,0,0,0,0,0]").stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"location": "../folder2/w.bin"}, "outside the model's folder"),
        ({"location": "{root}/folder2/w.bin"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "absent.bin"}, "No such file"),
        ({"location": "."}, "outside the model's folder"),
        ({"location": "w.bin", "offset": 1}, "it has 24 bytes, too few for 24 at offset 1"),
        ({"location": "w.bin", "offset": -1}, 'has the offset "-1"'),
        ({"location": "w.bin", "length": 20}, "takes 24 bytes, but its external data has 20"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({}, "has no location"),
    ],
)
def test_bad_external_data(snug, settings, message):
    snug.write(W.tobytes(), "folder/w.bin")
    snug.write("version https://git-lfs.github.com/spec/v1\nsize 24\n", "folder/pointer")
    (snug.folder / "folder/link").symlink_to(snug.write(W.tobytes(), "folder2/w.bin"))
    settings = {key: str(value).format(root=snug.folder) for key, value in settings.items()}
    path = external(snug, **settings)
    assert message in snug("import", path, "-o", "out.snug", status=1).stderr
    assert sorted(path.name for path in snug.folder.iterdir()) == ["folder", "folder2"]


def test_a_plan_needs_no_external_data(snug):
    assert '"weight_bytes"' in snug("plan", external(snug, location="absent.bin"), "--json").stdout


def test_import_spares_the_data_that_it_reads(snug):
    data = snug.write(W.tobytes(), "out.safetensors")
    snug("import", external(snug, "model.onnx", location=data.name), "-o", "out.snug", status=2)
    assert data.read_bytes() == W.tobytes()
