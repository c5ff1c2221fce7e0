"""Uses an installed package and its command, in a folder that holds only analogy.snug."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import snug

COMMAND = Path(sys.executable).with_name("snug")
PACKAGE = Path(snug.__file__).parent
RANDOM = np.random.default_rng(0)


def by_command(model, *options, **inputs):
    np.savez("inputs.npz", **inputs)
    subprocess.run([COMMAND, "compile", model, *options, "-o", "program"], check=True)
    subprocess.run(["./program", "run", "inputs.npz", "-o", "output.npy"], check=True)
    return np.load("output.npy")


def check_files():
    assert PACKAGE.is_relative_to(sys.prefix)
    assert (PACKAGE / "py.typed").exists() and (PACKAGE / "_native.pyi").exists()
    for path in COMMAND, PACKAGE / "bin" / "snug", PACKAGE / "_native.abi3.so":
        libraries = subprocess.check_output(["ldd", path], text=True)
        assert "jansson" not in libraries and "libz" not in libraries


def check_analogy():
    vectors = RANDOM.normal(size=(2000, 300)).astype(np.float32)
    a, b, c = RANDOM.integers(2000, size=(3, 16))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    near_a, near_b, near_c = ((unit[word] @ unit.T + 1) / 2 for word in (a, b, c))
    score = near_b * near_c / (near_a + 1e-10)
    score[np.arange(16), [a, b, c]] = 0
    wanted = score.argmax(axis=1)[:, None]

    model = snug.compile("analogy.snug", weights={"vectors": vectors}, defines={"V": 2000})
    np.testing.assert_array_equal(model.analogy(a, b, c), wanted)
    np.savez("vectors.npz", vectors=vectors)
    found = by_command("analogy.snug", "-DV=2000", "--weights=vectors.npz", a=a, b=b, c=c)
    np.testing.assert_array_equal(found, wanted)


def check_onnx():
    x, w = (RANDOM.normal(size=shape).astype(np.float32) for shape in [(3, 8), (8, 4)])
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Tanh", ["h"], ["y"])],
        "layer",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 8])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(w, "w")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), "layer.onnx")
    model = snug.compile("layer.onnx", max_dims={"batch": 4})
    for found in model(x), by_command("layer.onnx", "--max-dim=batch=4", x=x):
        np.testing.assert_allclose(found, np.tanh(x @ w), atol=1e-5)


for check in check_files, check_analogy, check_onnx:
    check()
    print(check.__name__, "passed")
