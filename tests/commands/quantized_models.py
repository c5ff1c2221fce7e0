"""Writes quantised ONNX models, each with many outputs so that they share a compilation."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from tests.harness.values import Array


@dataclass
class Codes:
    """The names of a quantised tensor and its parameters, and the floats that they stand for."""

    names: list[str]
    real: Array


class Writer:
    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.names = (f"v{number}" for number in itertools.count())
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, Array] = {}
        self.wanted: dict[str, Array | None] = {}

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), next(self.names)))
        return str(self.constants[-1].name)

    def input(self, values: Any, dtype: DTypeLike | None = None) -> str:
        name = next(self.names)
        self.inputs[name] = np.asarray(values, dtype)
        return name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """A dot in front stands for the domain com.microsoft."""
        domain = "com.microsoft" if op.startswith(".") else ""
        name = next(self.names)
        self.nodes.append(
            helper.make_node(op.lstrip("."), inputs, [name], domain=domain, **attributes)
        )
        return name

    def output(self, label: str, name: str, wanted: Array | None = None) -> None:
        self.nodes.append(helper.make_node("Identity", [name], [label]))
        self.wanted[label] = wanted

    def normal(self, *shape: int) -> Array:
        return self.random.standard_normal(shape).astype(np.float32)

    def integers(self, dtype: Any, *shape: int) -> Array:
        limits = ml_dtypes.iinfo(dtype)
        return np.asarray(self.random.integers(limits.min, limits.max + 1, shape).astype(dtype))

    def scales(self, size: float, *shape: int) -> Array:
        return np.asarray(size * self.random.uniform(0.5, 1.5, shape), np.float32)

    def activation(self, dtype: Any, *shape: int) -> Codes:
        codes, scale = self.integers(dtype, *shape), self.scales(0.02)
        zero = np.asarray(self.random.integers(100, 150) + np.iinfo(dtype).min, dtype)
        names = [self.input(codes), self.constant(scale), self.constant(zero)]
        return Codes(names, (codes.astype(np.float32) - zero) * scale)

    def weight(
        self, dtype: Any, shape: list[int], axis: int | None, is_symmetric: bool = False
    ) -> str:
        """Dequantised, with a scale for each index of the axis, or one for all."""
        each = [] if axis is None else [shape[axis]]
        zero = np.zeros(each, dtype) if is_symmetric else self.integers(dtype, *each)
        size = 0.3 / ml_dtypes.iinfo(dtype).max
        operands = self.integers(dtype, *shape), self.scales(size, *each), zero
        return self.node("DequantizeLinear", *map(self.constant, operands), axis=axis or 0)

    def real(self, codes: Codes) -> str:
        return self.node("DequantizeLinear", *codes.names)

    def parameters(self, scale: float, zero: int, dtype: Any = np.uint8) -> list[str]:
        return [self.constant(scale, np.float32), self.constant(zero, dtype)]

    def rounded(self, name: str, parameters: list[str]) -> str:
        codes = self.node("QuantizeLinear", name, *parameters)
        return self.node("DequantizeLinear", codes, *parameters)

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.wanted]
        graph = helper.make_graph(self.nodes, "graph", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def quantize(real: Array, scale: float, zero: int, dtype: Any = np.uint8) -> Array:
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.round(real / scale) + zero, limits.min, limits.max).astype(dtype))


def pack(codes: Array, bits: int) -> Array:
    """Along the last axis, the low bits first."""
    per_byte = 8 // bits
    margins = [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)]
    groups = np.pad(codes, margins).reshape(*codes.shape[:-1], -1, per_byte)
    return np.asarray((groups << bits * np.arange(per_byte)).sum(-1).astype(np.uint8))


def qdq_layers() -> Writer:
    """Each output is one layer away from the inputs, so that no tie is magnified."""
    net = Writer()
    for dtype, weight_type, is_per_channel in [
        (np.uint8, np.int8, True),
        (np.int8, np.uint8, False),
    ]:
        name = np.dtype(dtype).name
        result = net.parameters(0.11, 37, dtype)
        image = net.real(net.activation(dtype, 2, 8, 9, 7))
        layers: dict[str, tuple[list[int], dict[str, Any]]] = {
            "dense": ([20, 8, 3, 3], {"pads": [1, 1, 1, 0], "strides": [2, 1]}),
            "pointwise": ([24, 8, 1, 1], {}),
            "depthwise": ([8, 1, 3, 3], {"pads": [1, 1, 1, 1], "group": 8}),
            "grouped": ([6, 4, 2, 2], {"group": 2, "dilations": [2, 2], "pads": [1, 0, 0, 1]}),
        }
        for label, (shape, attributes) in layers.items():
            weight = net.weight(weight_type, shape, 0 if is_per_channel else None, label == "dense")
            bias = net.constant(net.normal(shape[0]))
            y = net.node("Relu", net.node("Conv", image, weight, bias, **attributes))
            net.output(f"{label}_{name}", net.node("QuantizeLinear", y, *result))
        weight = net.weight(weight_type, [8, 5, 3, 3], 1 if is_per_channel else None)
        y = net.node("ConvTranspose", image, weight, strides=[2, 2])
        net.output(f"transposed_{name}", net.node("QuantizeLinear", y, *result))
        rows = net.real(net.activation(dtype, 11, 37))
        weight = net.weight(weight_type, [70, 37], 0 if is_per_channel else None)
        y = net.node("Gemm", rows, weight, net.constant(net.normal(70)), transB=1, alpha=0.5)
        net.output(f"gemm_{name}", net.node("QuantizeLinear", y, *result))
        keys = net.node(
            "Transpose", net.real(net.activation(weight_type, 2, 8, 5, 7)), perm=[0, 1, 3, 2]
        )
        net.output(f"activations_{name}", net.node("MatMul", image, keys))
    rows = net.real(net.activation(np.uint8, 5, 40))
    net.output("scales_along_depth", net.node("MatMul", rows, net.weight(np.int8, [40, 6], 0)))
    parameters = net.constant(net.scales(0.02, 6)), net.constant(np.zeros(6, np.int8))
    trained = net.node("QuantizeLinear", net.constant(net.normal(40, 6)), *parameters)
    trained = net.node("DequantizeLinear", trained, *parameters)
    net.output("weights_stored_as_floats", net.node("MatMul", rows, trained))
    net.output("four_bits", net.node("MatMul", rows, net.weight(ml_dtypes.int4, [40, 6], 1)))
    return net


def qdq_network() -> Writer:
    """A residual block, pooling, a concat and a classifier, with all activations quantised."""
    net = Writer()

    def convolution(x: str, shape: list[int], parameters: list[str]) -> str:
        weight = net.weight(np.int8, shape, 0, is_symmetric=True)
        return net.rounded(net.node("Conv", x, weight, pads=[shape[2] // 2] * 4), parameters)

    same = net.parameters(0.05, 120)
    x = convolution(net.rounded(net.input(net.normal(1, 3, 48, 48)), same), [16, 3, 3, 3], same)
    y = convolution(convolution(x, [16, 16, 3, 3], net.parameters(0.06, 0)), [16, 16, 1, 1], same)
    y = net.rounded(net.node("Add", y, convolution(x, [16, 16, 1, 1], same)), same)
    y = net.rounded(net.node("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4), same)
    y = net.rounded(net.node("Concat", y, x, axis=1), net.parameters(0.07, 110))
    y = convolution(y, [16, 32, 1, 1], same)
    y = net.rounded(net.node("Transpose", y, perm=[0, 2, 3, 1]), same)
    y = net.rounded(net.node("Reshape", y, net.constant([-1, 64], np.int64)), same)
    y = net.node("MatMul", y, net.weight(np.int8, [64, 10], 1, is_symmetric=True))
    net.output("y", net.node("QuantizeLinear", y, *net.parameters(0.3, 128)))
    return net


def weights_only() -> Writer:
    net = Writer()
    x = net.input(net.normal(3, 300))
    kinds = [(np.int8, 1, True), (np.int8, 1, False), (np.uint8, None, False)]
    kinds += [
        (ml_dtypes.int4, 1, True),
        (ml_dtypes.uint4, 1, False),
        (ml_dtypes.uint4, None, False),
    ]
    for number, (dtype, axis, is_symmetric) in enumerate(kinds):
        weight = net.weight(dtype, [300, 50], axis, is_symmetric)
        net.output(f"unblocked{number}", net.node("MatMul", x, weight))
    for dtype, size, has_zeros in [
        (ml_dtypes.int4, 32, False),
        (ml_dtypes.int4, 48, True),
        (ml_dtypes.uint4, 128, True),
        (np.int8, 64, True),
        (ml_dtypes.uint4, 10, True),
    ]:
        count = -(-300 // size)
        operands = [net.integers(dtype, 300, 50), net.scales(0.01, count, 50)]
        operands += [net.integers(dtype, count, 50)] if has_zeros else []
        weight = net.node("DequantizeLinear", *map(net.constant, operands), axis=0, block_size=size)
        net.output(f"blocks_of_{size}", net.node("MatMul", x, weight))
    return net


def add_nbits(
    net: Writer, bits: int, size: int, depth: int, zeros: str, dtype: Any, **more: Any
) -> None:
    """`zeros` is "none", "packed" or "floats"."""
    columns, count = more.pop("columns", 21), -(-depth // size)
    codes = net.random.integers(0, 1 << bits, (columns, count, size))
    scales = net.scales(1 / (1 << bits), columns, count).astype(dtype)
    drawn = net.random.integers(0, 1 << bits, (columns, count))
    points: Any = {"none": 0 * drawn + (1 << bits - 1), "packed": drawn, "floats": drawn + 0.5}[
        zeros
    ]
    stored = pack(points, bits) if zeros == "packed" else points.astype(dtype)
    x, bias = net.normal(2, 3, depth).astype(dtype), net.normal(columns).astype(dtype)
    weights = ((codes - points[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth]
    source = net.input if more.pop("is_input", False) else net.constant
    operands = [net.input(x), source(pack(codes, bits)), net.constant(scales)]
    operands += ["" if zeros == "none" else net.constant(stored), "", net.constant(bias)]
    y = net.node(".MatMulNBits", *operands, K=depth, N=columns, bits=bits, block_size=size, **more)
    net.output(f"nbits{len(net.wanted)}", y, (x @ weights.T + bias).astype(dtype))


def add_gather(net: Writer, dtype: Any, bits: int, has_zeros: bool, is_input: bool = False) -> None:
    is_packed = dtype == np.uint8
    low, high = (-8, 8) if dtype == ml_dtypes.int4 else (0, 1 << bits)
    codes, points = (net.random.integers(low, high, (9, length)) for length in (80, 3))
    points = points if has_zeros else 0 * points + is_packed * (1 << bits - 1)
    scales, ids = net.scales(0.1, 9, 3), np.array([[8, 0], [-2, 3]])
    table = (codes - points.repeat(32, 1)[:, :80]) * scales.repeat(32, 1)[:, :80]
    stored = [pack(each, bits) if is_packed else each.astype(dtype) for each in (codes, points)]
    operands = [net.constant(stored[0]), net.input(ids)]
    operands += [(net.input if is_input else net.constant)(scales)]
    operands += [net.constant(stored[1])] if has_zeros else []
    y = net.node(".GatherBlockQuantized", *operands, bits=bits, block_size=32)
    net.output(f"gather{len(net.wanted)}", y, table[ids].astype(np.float32))


def microsoft_blocks() -> Writer:
    net = Writer()
    add_nbits(net, 4, 32, 128, "none", np.float32)
    add_nbits(net, 4, 16, 75, "packed", np.float32)
    add_nbits(net, 4, 128, 300, "packed", np.float16)
    add_nbits(net, 4, 64, 100, "floats", np.float32)
    add_nbits(net, 8, 256, 520, "packed", np.float32)
    add_nbits(net, 2, 32, 150, "packed", np.float32)
    add_nbits(net, 4, 32, 70, "packed", np.float32, is_input=True)
    add_nbits(net, 2, 16, 20, "none", np.float32)
    for is_input in (False, True):
        add_gather(net, ml_dtypes.int4, 4, False, is_input)
        add_gather(net, ml_dtypes.uint4, 4, is_input, is_input)
        add_gather(net, np.uint8, 4, True, is_input)
        add_gather(net, np.uint8, 8, False, is_input)
    return net


def add_linear_operators(net: Writer) -> None:
    a, b = net.activation(np.uint8, 2, 4, 6, 6), net.activation(np.uint8, 2, 4, 6, 6)
    result, fine = (0.04, 120), (1 / 256, 0)
    powers, picks = np.exp(a.real), net.normal(6, 6) > 0
    windows = a.real.reshape(2, 4, 3, 2, 3, 2)
    cases: dict[str, tuple[list[str], Array, dict[str, Any]]] = {
        "Add": ([*a.names, *b.names], a.real + b.real, {}),
        "Mul": ([*a.names, *b.names], a.real * b.real, {}),
        "Where": ([net.input(picks), *a.names, *b.names], np.where(picks, a.real, b.real), {}),
        "Sigmoid": (a.names, powers / (1 + powers), {}),
        "LeakyRelu": (a.names, np.maximum(a.real, 0.2 * a.real), {"alpha": 0.2}),
        "Softmax": (a.names, powers / powers.sum(1, keepdims=True), {"axis": 1, "opset": 13}),
        "AveragePool": (a.names, windows.mean((3, 5)), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        "GlobalAveragePool": (a.names, a.real.mean((1, 2), keepdims=True), {"channels_last": 1}),
    }
    for name, (operands, real, attributes) in cases.items():
        scale, zero = fine if name in ("Sigmoid", "Softmax") else result
        y = net.node(f".QLinear{name}", *operands, *net.parameters(scale, zero), **attributes)
        net.output(name, y, quantize(real, scale, zero))
    y = net.node(".QLinearConcat", *net.parameters(*result), *a.names, *b.names, axis=1)
    net.output("Concat", y, quantize(np.concatenate([a.real, b.real], 1), *result))
    y = net.node(
        ".QuantizeLinear", net.node(".DequantizeLinear", *a.names), *net.parameters(*result)
    )
    net.output("Conversions", y, quantize(a.real, *result))


def microsoft_integers() -> Writer:
    net = Writer()
    add_linear_operators(net)
    a = net.activation(np.uint8, 7, 45)
    codes, scales, bias = net.integers(np.int8, 45, 33) // 2, net.scales(0.004, 33), net.normal(33)
    b, b_scale, b_zero = map(net.constant, (codes, scales, np.zeros(33, np.int8)))
    real = a.real @ (codes * scales)
    y = net.node(".QGemm", *a.names, net.constant(codes.T), b_scale, b_zero, transB=1, alpha=0.5)
    net.output("GemmToFloat", y, 0.5 * real)
    y = net.node(".QGemm", *a.names, b, b_scale, b_zero, "", *net.parameters(0.05, 131))
    net.output("Gemm", y, quantize(real, 0.05, 131))
    operands = a.names[0], b, a.names[1], b_scale, a.names[2], b_zero, net.constant(bias)
    net.output("IntegerToFloat", net.node(".MatMulIntegerToFloat", *operands), real + bias)
    x = net.normal(7, 45)
    y = net.node(".DynamicQuantizeMatMul", net.input(x), b, b_scale, b_zero, net.constant(bias))
    net.output("Dynamic", y, rounded(x) @ (codes * scales) + bias)
    add_dynamic_lstm(net)
    return net


def rounded(x: Array) -> Array:
    """What dynamic quantisation makes of numbers of both signs."""
    step = (x.max() - x.min()) / 255
    zero = np.round(-x.min() / step)
    return np.asarray((quantize(x, step, zero) - zero) * step)


def add_dynamic_lstm(net: Writer) -> None:
    """The inputs of all steps are rounded together, and each step's state by itself."""
    x, h, c = net.normal(3, 2, 5), net.normal(1, 2, 4), 0
    w, r = (net.random.integers(-127, 128, (1, rows, 16)) for rows in (5, 4))
    weights = net.constant(w, np.int8), net.constant(r, np.int8)
    operands = net.input(x), *weights, "", "", net.input(h), "", ""
    parameters = net.constant([0.01], np.float32), net.constant([0], np.int8)
    y = net.node(".DynamicQuantizeLSTM", *operands, *parameters, *parameters, hidden_size=4)
    states = []
    for step in rounded(x):
        *gates, new = np.split(0.01 * (step @ w + rounded(h) @ r), 4, axis=-1)
        enter, leave, keep = 1 / (1 + np.exp(-np.array(gates)))
        c = keep * c + enter * np.tanh(new)
        states.append(h := leave * np.tanh(c))
    net.output("DynamicLSTM", y, np.array(states, np.float32))
