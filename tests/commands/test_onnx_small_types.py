"""ONNX's floats of 8 and 4 bits and integers of 4 and 2: their values, and their size in memory."""

import re

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.commands.onnx_models import BOOL, constant, graph, model, node, port, run, save

FLOATS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]
POWERS = "FLOAT8E8M0"


def number_of(name):
    return getattr(TensorProto, name)


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(number_of(name))


def every_value(name):
    return np.arange(16 if "FLOAT4" in name else 256, dtype=np.uint8).view(dtype_of(name))


def check_bits(found, wanted, name):
    """Zeros must have the right sign too."""
    wanted = wanted.astype(np.float32)
    np.testing.assert_array_equal(found, wanted, name)
    assert np.array_equal(np.signbit(found[found == 0]), np.signbit(wanted[found == 0])), name


def around_ties(name, dtype):
    """Each value of the type, each tie, their neighbours, and what lies beyond its range."""
    values = np.unique(every_value(name).astype(np.float64))
    values = values[np.isfinite(values)]
    beyond = values[-1] + (values[-1] - values[-2]) / 2
    points = np.r_[values, (values[1:] + values[:-1]) / 2, beyond, -beyond, -0.0].astype(dtype)
    neighbours = [np.nextafter(points, dtype(side)) for side in (-np.inf, np.inf)]
    return np.r_[points, *neighbours, np.array([np.inf, -np.inf, 1e30], dtype)]


def to_odd_f32(x):
    """ml_dtypes rounds an f64 twice, which does no harm after this."""
    near = x.astype(np.float32)
    other = np.nextafter(near, np.where(x > near, np.float32(np.inf), np.float32(-np.inf)))
    return np.where((near != x) & (near.view(np.uint32) % 2 == 0), other, near)


def test_casts_round_once_and_saturate(snug, cpu_or_cuda):
    nodes, ports, inputs, wanted = [], [], {}, {}
    for name in FLOATS:
        largest = float(ml_dtypes.finfo(dtype_of(name)).max)
        for dtype in np.float32, np.float64:
            source = f"{name}_{dtype.__name__}"
            x = inputs[source] = around_ties(name, dtype)
            ports.append(port(source, x.shape, helper.np_dtype_to_tensor_dtype(x.dtype)))
            for saturate in 0, 1:
                result = f"{source}_{saturate}"
                nodes.append(node("Cast", source, result, to=number_of(name), saturate=saturate))
                within = np.clip(x, -largest, largest) if saturate else x
                wanted[result] = to_odd_f32(within).astype(dtype_of(name))
    path = save(snug, model(nodes, ports, list(wanted), opset=25))
    for name, found in run(snug, path, *cpu_or_cuda, **inputs).items():
        check_bits(found, wanted[name], name)


def test_casts_to_powers_of_two(snug, cpu_or_cuda):
    with np.errstate(over="ignore"):
        x = np.r_[np.abs(around_ties(POWERS, np.float32)), np.float32(np.nan)]
    nodes, wanted = [node("Cast", "x", "wide", to=TensorProto.DOUBLE)], {}
    for mode in "up", "down", "nearest":
        for saturate in 0, 1:
            codes = numpy_helper.to_float8e8m0(x, saturate, mode)
            for source in "x", "wide":
                result = f"{source}_{mode}_{saturate}"
                settings = {"to": number_of(POWERS), "saturate": saturate, "round_mode": mode}
                nodes.append(node("Cast", source, result, **settings))
                # The package makes infinity NaN, against the table in the operator's definition.
                wanted[result] = np.where(
                    np.isinf(x) & (saturate == 1), 2.0**127, codes.astype("f4")
                )
    path = save(snug, model(nodes, [port("x", x.shape)], list(wanted), opset=25))
    for name, found in run(snug, path, *cpu_or_cuda, "--keep-subnormals", x=x).items():
        check_bits(found, wanted[name], name)


def test_every_code_has_its_value_and_comes_back(snug, cpu_or_cuda):
    nodes, wanted = [], {}
    codes = np.arange(256, dtype=np.uint8)
    for name in [*FLOATS, POWERS]:
        source, back = ("low", TensorProto.UINT4) if "FLOAT4" in name else ("x", TensorProto.UINT8)
        nodes.append(node("BitCast", source, name, to=number_of(name)))
        nodes.append(node("BitCast", name, f"{name}_codes", to=back))
        wanted[name] = np.resize(every_value(name), 256)
        wanted[f"{name}_codes"] = wanted[name].view(np.uint8)
    nodes.append(node("Cast", "x", "low", to=TensorProto.UINT4))
    proto = model(nodes, [port("x", [256], TensorProto.UINT8)], list(wanted), opset=26)
    for name, found in run(snug, save(snug, proto), *cpu_or_cuda, x=codes).items():
        check_bits(found, wanted[name], name)


def test_a_type_is_followed_through_moves_and_branches_and_inputs_are_rounded(snug):
    arms = {
        f"{side}_branch": graph([node(op, "like", side)], [], side)
        for side, op in (("then", "Identity"), ("else", "Transpose"))
    }
    nodes = [node("If", "c", "chosen", **arms), node("CastLike", "x chosen", "y")]
    ports = [port("x", [2]), port("like", [2], TensorProto.FLOAT8E5M2), port("c", [], BOOL)]
    x = np.array([1.1, 1e9], np.float32)
    found = run(snug, save(snug, model(nodes, ports, "y chosen", opset=25)), x=x, like=x, c=True)
    assert (found["y"].tolist(), found["chosen"].tolist()) == ([1, 57344], [1, np.inf])


@pytest.mark.parametrize(
    ("name", "scale_type", "bits"),
    [
        ("FLOAT8E4M3FN", "FLOAT", 8),
        ("FLOAT4E2M1", POWERS, 4.25),
        ("FLOAT4E2M1", "FLOAT", 5),
        ("FLOAT4E2M1", None, 4),
        ("INT4", None, 4),
        ("UINT2", None, 2),
    ],
)
def test_weights_stay_small(snug, cpu_or_cuda, name, scale_type, bits):
    random = np.random.default_rng(0)
    w = random.uniform(0 if name[0] == "U" else -4, 4, [256, 511]).astype(dtype_of(name))
    stored = [numpy_helper.from_array(w, "w")]
    decode = node("Cast", "w", "real", to=TensorProto.FLOAT)
    if scale_type:
        block = 32 if "FLOAT4" in name else 0
        scales = random.uniform(0.1, 3, [8, 511] if block else [511])
        stored.append(constant("s", scales, dtype_of(scale_type)))
        settings = {"axis": 0 if block else 1, "block_size": block, "output_dtype": 1}
        decode = node("DequantizeLinear", "w s", "real", **settings)
    proto = model([decode, node("MatMul", "x real", "y")], [port("x", [2, 256])], "y", stored, 25)
    x = random.standard_normal([2, 256], np.float32)
    (wanted,) = ReferenceEvaluator(proto).run(None, {"x": x})
    path = save(snug, proto)
    found = run(snug, path, *cpu_or_cuda, x=x)["y"]
    assert np.abs(found - wanted).max() < 1e-5 * np.abs(wanted).max()
    dump = snug("plan", path, *cpu_or_cuda).stdout
    print(dump)
    kibibytes = float(re.search(r"(?:weights|constants)\s+([\d.]+) KiB", dump)[1])
    assert kibibytes * 1024 * 8 < 1.1 * bits * w.size


def test_a_network_in_eight_bit_floats_also_as_imported_source(snug):
    e4m3 = dtype_of("FLOAT8E4M3FN")
    random = np.random.default_rng(0)
    stored = [constant("w", random.integers(-8, 8, [12, 9]), e4m3), constant("zero", 0, e4m3)]
    stored += [constant("s", 0.25), constant("pads", [0, 1, 0, 1], np.int64)]
    stored += [constant("sizes", [2], np.int64), constant("odd", np.arange(99) % 8, ml_dtypes.int4)]
    nodes = [
        node("QuantizeLinear", "x s zero", "q"),
        node("Pad", "q pads", "padded"),
        node("QLinearMatMul", "padded s zero w s zero s zero", "product"),
        node("DequantizeLinear", "product s zero", "y"),
        node("ConstantOfShape", "sizes", "like", value=constant("", [1.5], e4m3)),
        node("CastLike", "x like", "rounded"),
    ]
    path = save(snug, model(nodes, [port("x", [3, 10])], "y like rounded odd", stored, opset=25))
    x = random.uniform(-2, 2, [3, 10]).astype(np.float32)
    q = np.pad((4 * x).astype(e4m3).astype(np.float32), [(0, 0), (1, 1)])
    y = (q @ numpy_helper.to_array(stored[0]).astype(np.float32) / 4).astype(e4m3)
    wanted = {"y": y.astype(np.float32) / 4, "like": np.full(2, 1.5), "rounded": x.astype(e4m3)}
    snug("import", path, "-o", "model.snug")
    for found in (
        run(snug, path, x=x),
        run(snug, "model.snug", "--weights", "model.safetensors", x=x),
    ):
        for name, array in (wanted | {"odd": np.arange(99) % 8}).items():
            check_bits(found[name], array, name)
