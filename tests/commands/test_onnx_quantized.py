"""Quantised ONNX models: their results, and that their weights and activations stay narrow."""

import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.commands import quantized_models
from tests.commands.onnx_models import run, save
from tests.commands.quantized_models import Writer, add_nbits


def wanted_of(net):
    """onnx.reference knows only the standard domain."""
    if all(wanted is not None for wanted in net.wanted.values()):
        return net.wanted
    return dict(zip(net.wanted, ReferenceEvaluator(net.model()).run(None, net.inputs), strict=True))


def check(found, wanted):
    """A code may differ by 1 at a tie, which few lie at."""
    for name, array in wanted.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        error = np.abs(found[name].astype(np.float64) - array)
        if array.dtype.kind == "f":
            share = 1e-3 if array.dtype == np.float16 else 1e-5
            assert error.max() <= share * np.abs(array).max(), name
        else:
            assert len(np.unique(array)) > 4, name
            assert error.max() <= 1, name
            assert error.mean() < 0.005, name


@pytest.mark.parametrize(
    "name", ["qdq_layers", "qdq_network", "weights_only", "microsoft_blocks", "microsoft_integers"]
)
def test_the_results_are_those_of_the_definitions(snug, cpu_or_cuda, name):
    net = getattr(quantized_models, name)()
    check(run(snug, save(snug, net.model()), *cpu_or_cuda, **net.inputs), wanted_of(net))


def test_only_scales_along_the_depth_leave_a_product_in_floats(snug):
    dump = snug("ir", save(snug, quantized_models.qdq_layers().model()), "--after", "qdq").stdout
    types = re.findall(r"(?: @ |prim\.contract\()[^#]*# (\w+)\[", dump)
    assert len(types) > 15
    assert [name for name in types if name != "i32"] == ["f32"]


def test_blocks_come_from_external_data_and_survive_an_import(snug):
    net = quantized_models.weights_only()
    path = snug.folder / "model.onnx"
    onnx.save(net.model(), path, save_as_external_data=True, size_threshold=0)
    snug("import", path, "-o", "model.snug")
    assert (snug.folder / "model.snug").read_text().count("onnx.blocks(") == 7
    check(run(snug, "model.snug", "--weights", "model.safetensors", **net.inputs), wanted_of(net))


@pytest.mark.parametrize(
    ("attribute", "number", "cause"),
    [
        ("K", 200, "needs 21 x 112 bytes of codes"),
        ("N", 1 << 40, "needs 1099511627776 x 64 bytes of codes"),
        ("bits", 3, "`bits` must be one of [2, 4, 8], not 3"),
        ("block_size", 0, "must be positive"),
    ],
)
def test_operands_that_contradict_the_attributes_are_named(snug, attribute, number, cause):
    net = Writer()
    add_nbits(net, 4, 32, 128, "none", np.float32)
    next(each for each in net.nodes[0].attribute if each.name == attribute).i = number
    assert cause in snug("check", save(snug, net.model()), status=1).stderr
