"""Cases for the forms that operators had in older opsets, for which the package has none.

Most are node cases whose inputs become the attributes that they once were. Operators that had
another meaning are written out."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from tests.harness.values import Array
from tests.onnx.cases import Case, as_array

LIST_TYPES = (onnx.defs.OpSchema.AttrType.INTS, onnx.defs.OpSchema.AttrType.FLOATS)

# For each operator, the last opset in which it took attributes, and their names by input.
FORMER_ATTRIBUTES: dict[str, tuple[int, dict[int, str]]] = {
    "Clip": (10, {1: "min", 2: "max"}),
    "Dropout": (10, {1: "ratio"}),
    "Pad": (10, {1: "pads", 2: "value"}),
    "Slice": (9, {1: "starts", 2: "ends", 3: "axes"}),
    "TopK": (9, {1: "k"}),
    "Upsample": (8, {1: "scales"}),
    "Split": (12, {1: "split"}),
    **{name: (12, {1: "axes"}) for name in ("Squeeze", "Unsqueeze", "ReduceSum")},
    **{
        f"Reduce{name}": (17, {1: "axes"})
        for name in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
    },
}


def with_attributes(case: Case) -> Case | None:
    """None if the older opset cannot say the same."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    (node,) = model.graph.node
    opset, names = FORMER_ATTRIBUTES[node.op_type]
    schema = onnx.defs.get_schema(node.op_type, opset)
    given = dict(zip((port.name for port in model.graph.input), case.inputs, strict=True))
    for number, name in list(enumerate(node.input))[1:]:
        if name and number not in names:
            return None
        if name and (values := as_array(given[name]).ravel().tolist()):
            is_list = schema.attributes[names[number]].type in LIST_TYPES
            node.attribute.append(
                helper.make_attribute(names[number], values if is_list else values[0])
            )
    del node.input[1:], model.graph.input[1:]
    model.opset_import[0].version = opset
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    name = case.name.replace("node/", "older/")
    return dataclasses.replace(case, name=name, model=model, inputs=case.inputs[:1])


def port(name: str, array: Array) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


def narrowed(value: ArrayLike) -> Array:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def written(title: str, inputs: Sequence[ArrayLike], y: ArrayLike, **attributes: Any) -> Case:
    """The title is "Operator-opset what". All inputs but the first are initializers."""
    operator, opset = title.split()[0].split("-")
    x, *others = map(narrowed, inputs)
    constants = [numpy_helper.from_array(each, f"c{i}") for i, each in enumerate(others)]
    node = helper.make_node(operator, ["x", *(c.name for c in constants)], ["y"], **attributes)
    graph = helper.make_graph([node], "older", [port("x", x)], [port("y", narrowed(y))], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", int(opset))])
    name = title.lower().replace("-", "_opset").replace(" ", "_")
    return Case(f"older/{name}", model, [x], [narrowed(y)])


def opset_6_cases() -> Iterator[Case]:
    """Without NumPy's broadcasting, `axis` says where the second operand's axes start."""
    x, b = np.arange(-9.0, 9).reshape(2, 3, 3) / 2, np.array([1.0, 2, -4])
    column = b[:, None]
    formulas = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
    for name, formula in {**formulas, "Less": np.less, "Greater": np.greater}.items():
        yield written(f"{name}-6 axis", [x, b], formula(x, column), broadcast=1, axis=1)
    yield written("Add-6 suffix", [x, b], x + b, broadcast=1)
    yield written("Pow-6", [x + 5, b], (x + 5) ** column, broadcast=1, axis=1)
    yield written("Xor-6", [x > 0, b > 0], (x > 0) ^ (column > 0), broadcast=1, axis=1)
    yield written("PRelu-6", [x, b], np.where(x < 0, x * column, x))
    yield written("Gemm-6", [x[0], x[1], b], x[0] @ x[1].T + b, broadcast=1, transB=1)
    yield written("Dropout-6", [x], x, is_test=1)
    statistics = [b, -b, 2 * b, b * b]
    tested = (x - 2 * column) / np.sqrt(column**2 + 1e-5) * column - column
    yield written("BatchNormalization-6 test", [x, *statistics], tested, is_test=1)
    standard = (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-5)
    yield written("BatchNormalization-6 training", [x, *statistics], standard * column - column)


def resizing_cases() -> Iterator[Case]:
    x = np.arange(4.0)[None, None]
    for title in ("Upsample-9", "Resize-10"):
        yield written(f"{title} nearest", [x, [1, 1, 1.5]], [[[0.0, 0, 1, 2, 2, 3]]])
        doubled = [[[0, 0.5, 1, 1.5, 2, 2.5, 3, 3]]]
        yield written(f"{title} linear", [x, [1, 1, 2.0]], doubled, mode="linear")
    yield written("Resize-10 smaller", [x, [1, 1, 0.6]], [[[0.0, 2]]])
    yield written(
        "Resize-12 tf_half_pixel_for_nn",
        [np.stack([x[0], -x[0]]), np.zeros(0), np.zeros(0), [2, 1, 2]],
        [[[1.0, 3]], [[-1.0, -3]]],
        mode="linear",
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    )


def changed_meanings() -> Iterator[Case]:
    x = np.sin(np.arange(16.0)).reshape(2, 4, 2)
    shares = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    yield written("Softmax-12", [x], shares)
    yield written("LogSoftmax-12", [x], np.log(shares))
    yield written("Hardmax-12", [x], (x == x.max((1, 2), keepdims=True)) * 1.0)
    yield written("OneHot-10", [[1, -1], 2, [0.0, 1]], [[0.0, 1], [0.0, 0]])
    each = [x[0], x[1], -x[0], x[1] ** 2]
    normal = (x + x[0]) / np.sqrt(x[1] ** 2 + 1e-5) * x[0] + x[1]
    yield written("BatchNormalization-8", [x, *each], normal, spatial=0)
    groups, scale = x.reshape(2, 2, 4), np.array([2.0, 3])
    groups = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    by_group = ((groups + 1) * scale[:, None]).reshape(x.shape)
    yield written("GroupNormalization-18", [x, scale, scale], by_group, num_groups=2)
    ramp = np.arange(4.0)[None, None, None]
    yield written("RoiAlign-10", [ramp, [[0.0, 0, 2, 0]], [0]], [[[[1.0]]]])


def older_cases(node_cases: Sequence[Case]) -> list[Case]:
    moved = [
        with_attributes(case)
        for case in node_cases
        if len(case.model.graph.node) == 1 and case.operators <= FORMER_ATTRIBUTES.keys()
        if "_expanded" not in case.name
    ]
    return [*filter(None, moved), *opset_6_cases(), *resizing_cases(), *changed_meanings()]
