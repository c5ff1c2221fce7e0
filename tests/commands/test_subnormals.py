"""Which programs flush subnormal numbers, and which keep them for the sake of a constant."""

import numpy as np
import onnx
import pytest
from onnx_models import constant, imported, model, node, port, run, save

from tests.harness.compiler import ROOT


def keeps(snug, path):
    snug("compile", path, "--emit", "source", "-o", "out", "--random-weights")
    source = "".join(file.read_text() for file in (snug.folder / "out").rglob("*.c"))
    assert ".keep_subnormals = " in source
    return ".keep_subnormals = true" in source


@pytest.mark.parametrize(
    ("declarations", "guard"),
    [
        ("", "1e-20 * 1e-20"),
        ("", "tensor([1, 1e-40, 0])"),
        ("", "square(tensor([1, 1e-20, 0]))"),
        ("", "exp(-50 * f32(arange(3)))"),
        ("", "f32(tensor(1e-40, f64))"),
        ("", "full([N, 3], 1e-20) * full([N, 3], 1e-20)"),
        ("weight eps = full([3], 1e-20)", "eps * eps"),
        ("state eps = full([3], 1e-45)\nentry clear() { eps = zeros([3]) }", "eps"),
    ],
)
def test_a_constant_counts_however_it_is_made(snug, declarations, guard):
    entry = f"entry e(x: f32[N, 3]) -> (y: f32[N, 3]) {{ return log(x + {guard}) }}"
    assert keeps(snug, snug.write(f"dim N <= 100000\n{declarations}\n{entry}\n"))


@pytest.mark.parametrize("name", ["char_lstm", "word_lstm"])
def test_the_lstm_examples_flush(snug, name):
    assert not keeps(snug, ROOT / "examples" / name / f"{name}.snug")


@pytest.mark.parametrize("options", [{}, {"save_as_external_data": True, "size_threshold": 0}])
def test_an_onnx_tensor_counts_and_survives_an_import(snug, options):
    nodes = [node("Transpose", "eps", "t"), node("Max", "x t", "m"), node("Log", "m", "y")]
    guards = [constant("eps", np.full(300, 2.0**-149, np.float32))]
    onnx.save(model(nodes, [port("x", [300])], "y", guards), snug.folder / "model.onnx", **options)
    np.testing.assert_allclose(run(snug, "model.onnx", x=np.zeros(300))["y"], -103.27893, 1e-6)
    snug("import", "model.onnx", "-o", "model.snug")
    assert keeps(snug, "model.snug")


def test_onnx_tensors_whose_product_is_subnormal_count(snug):
    nodes = [node("Mul", "eps eps", "square"), node("Add", "x square", "y")]
    save(snug, model(nodes, [port("x", [2])], "y", [constant("eps", [1e-20, 1])]))
    assert keeps(snug, "model.onnx")


def test_parameters_that_have_decayed_do_not_count(snug):
    nodes = [
        node("Transpose", "w", "t"),
        node("MatMul", "x t", "h"),
        node("BatchNormalization", "h v v v v", "y"),
    ]
    decayed = [constant("w", [[1, 1e-40], [0, 1]]), constant("v", [1, 1e-40])]
    assert "tensor(" not in imported(snug, model(nodes, [port("x", [3, 2])], "y", decayed))
    assert not keeps(snug, "model.onnx")
