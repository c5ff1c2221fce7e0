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


def test_activations_stay_in_bytes(snug):
    path = save(snug, quantized_models.qdq_network().model())
    dump = snug("ir", path, "--after", "plan", "--cpu", "x86-64-v4-vnni").stdout
    stored = re.findall(r"^ *arena \S+: (\w+)\[([\d, ]+)\]", dump, re.MULTILINE)
    large = {name for name, shape in stored if np.prod([*map(int, shape.split(","))]) > 10000}
    assert large == {"u8"}


def test_weights_stay_as_narrow_as_in_the_file(snug):
    net = Writer()
    x = net.input(net.normal(40, 256))
    net.output("signed", net.node("MatMul", x, net.weight(np.int8, [256, 256], 1, True)))
    net.output("unsigned", net.node("MatMul", x, net.weight(np.uint8, [256, 256], None)))
    add_nbits(net, 4, 32, 4096, "packed", np.float32, columns=64)
    path = save(snug, net.model())
    plan = snug.plan(path, "--cpu", "x86-64-v3", "--max-threads", "1")
    assert plan["weight_bytes"] < 1.25 * path.stat().st_size
    assert plan["arena_bytes"] < 256 * 256 * 4


@pytest.mark.parametrize(
    ("level", "option", "rounds"), [(4, None, True), (4, "f32", False), (0, None, False)]
)
def test_accuracy_level_4_asks_for_rounded_activations(snug, level, option, rounds):
    net = Writer()
    add_nbits(net, 4, 32, 256, "packed", np.float32, accuracy_level=level)
    options = ["--precision", option] if option else []
    found = run(snug, save(snug, net.model()), *options, **net.inputs)["nbits0"]
    error = np.abs(found - net.wanted["nbits0"]).max() / np.abs(found).max()
    assert 1e-4 < error < 2e-2 if rounds else error < 1e-5
    snug("import", "model.onnx", "-o", "imported.snug")
    options += ["--weights", "imported.safetensors"]
    assert np.array_equal(run(snug, "imported.snug", *options, **net.inputs)["nbits0"], found)


def test_a_planar_image_is_read_where_it_lies(snug):
    path = save(snug, quantized_models.qdq_network().model())
    dump = snug("ir", path, "--after", "plan", "--cpu", "x86-64-v4-vnni").stdout
    assert "depth 36" in dump
    assert "map copy" not in dump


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
