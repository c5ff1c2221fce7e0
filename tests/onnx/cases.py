"""A test case, the rule by which it is judged, and the node cases of the onnx package."""

from __future__ import annotations

import functools
import os
import pickle
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.harness.compiler import ROOT
from tests.harness.values import Array

# The least relative tolerance that the package's own runner gives that type.
BFLOAT16_TOLERANCE = 2**-6

CARRIERS = {"bfloat16": "f4", "int4": "i1", "int2": "i1", "uint4": "u1", "uint2": "u1"}
SMALL_FLOATS = ("float8", "float4")

RANDOM_OPERATORS = {"Bernoulli", "RandomUniformLike"}


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and those of its branches and loops."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old models list their initializers among the inputs."""
    initialized = {tensor.name for tensor in graph.initializer}
    return [port for port in graph.input if port.name not in initialized]


def as_array(value: object) -> Array:
    """NumPy's files have no bfloat16, so float32 carries those values, as it does for Snug.

    It carries the floats of 8 and 4 bits too. Integers of 2 and 4 bits take a byte each.
    """
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    array = np.asarray(value)
    if array.dtype.name.startswith(SMALL_FLOATS):
        return array.astype(np.float32)
    return array.astype(CARRIERS.get(array.dtype.name, array.dtype), copy=False)


def as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


@dataclass(frozen=True, eq=False)
class Case:
    """The inputs and outputs are arrays, tensor messages, lists of those, or None."""

    name: str  # With its suite, as in "node/abs".
    model: onnx.ModelProto
    inputs: Sequence[object]
    expected: Sequence[object]
    relative_tolerance: float = 1e-3
    absolute_tolerance: float = 1e-7

    @property
    def suite(self) -> str:
        return self.name.partition("/")[0]

    @functools.cached_property
    def operators(self) -> set[str]:
        return {node.op_type for graph in graphs_in(self.model.graph) for node in graph.node}

    @property
    def is_random(self) -> bool:
        """Whether the expected outputs come from NumPy's stream of random numbers."""
        drops = "training_dropout" in self.name and "zero_ratio" not in self.name
        return drops or not self.operators.isdisjoint(RANDOM_OPERATORS)

    def input(self, number: int) -> Array:
        return as_array(self.inputs[number])

    def outputs(self) -> list[Array]:
        """The items of a sequence count as outputs of their own."""
        return [as_array(item) for each in self.expected for item in as_list(each)]

    def difference(self, outputs: Sequence[Array], expected: Sequence[Array]) -> str | None:
        """How the outputs differ from the expected ones, or None if they do not."""
        if len(outputs) != len(expected):
            return f"there are {len(outputs)} outputs and items, not {len(expected)}"
        for number, (found, wanted) in enumerate(zip(outputs, expected, strict=True)):
            if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
                return (
                    f"output {number} is {found.dtype}{list(found.shape)}, "
                    f"not {wanted.dtype}{list(wanted.shape)}"
                )
            close = self.closeness(number, found, wanted)
            if not close.all():
                return f"output {number} has {found[~close][:4]}, not {wanted[~close][:4]}"
        return None

    def closeness(self, number: int, found: Array, wanted: Array) -> Array:
        if wanted.dtype.kind != "f":
            return np.asarray(found == wanted)
        relative = self.relative_tolerance
        ports = [
            port
            for port, each in zip(self.model.graph.output, self.expected, strict=True)
            for _ in as_list(each)
        ]
        if ports[number].type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
            relative = max(relative, BFLOAT16_TOLERANCE)
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(found, wanted, relative, self.absolute_tolerance, True))


def generate_node_cases() -> Iterator[Case]:
    """The package ships the programs that make its cases, and they seed their random inputs."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        generated = load_model_tests(kind="node")
    for each in generated:
        assert each.model and each.data_sets
        name = "node/" + each.name.removeprefix("test_")
        yield Case(name, each.model, *each.data_sets[0], each.rtol, each.atol)


def node_cases() -> list[Case]:
    """They take seconds to generate, so the build folder keeps them."""
    path = ROOT / "build" / f"onnx-{onnx.__version__}-cases.pickle"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        cases = sorted(generate_node_cases(), key=lambda case: case.name)
        draft.write_bytes(pickle.dumps(cases))
        draft.replace(path)
    return list(pickle.loads(path.read_bytes()))
