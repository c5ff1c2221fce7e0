"""Joins cases into one model, side by side, so that they share a compilation."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import onnx

from tests.onnx.cases import Case, fed_inputs, graphs_in

MOST_CASES = 100


def versions(case: Case) -> list[tuple[str, int]]:
    return sorted((each.domain, each.version) for each in case.model.opset_import)


def batches_of(cases: Sequence[Case]) -> Iterator[list[Case]]:
    """A model has one version of the operators, so only cases that agree on it are joined."""
    for _, group in itertools.groupby(sorted(cases, key=versions), versions):
        alike = list(group)
        for start in range(0, len(alike), MOST_CASES):
            yield alike[start : start + MOST_CASES]


def prefixed(original: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """A copy in which every value and every dimension has the prefix."""
    copy = onnx.GraphProto()
    copy.CopyFrom(original)
    for graph in graphs_in(copy):
        for tensor in graph.initializer:
            tensor.name = prefix + tensor.name
        for port in (*graph.input, *graph.output, *graph.value_info):
            port.name = prefix + port.name
            for dim in port.type.tensor_type.shape.dim:
                if dim.dim_param:
                    dim.dim_param = prefix + dim.dim_param
        for node in graph.node:
            node.ClearField("name")
            node.input[:] = [name and prefix + name for name in node.input]
            node.output[:] = [name and prefix + name for name in node.output]
    return copy


def joined(cases: Sequence[Case]) -> onnx.ModelProto:
    """Its inputs and outputs are those of the cases, in order."""
    model = onnx.ModelProto(ir_version=onnx.IR_VERSION, opset_import=cases[0].model.opset_import)
    model.graph.name = "batch"
    for number, case in enumerate(cases):
        graph = prefixed(case.model.graph, f"case{number}_")
        model.graph.input.extend(fed_inputs(graph))
        model.graph.output.extend(graph.output)
        model.graph.initializer.extend(graph.initializer)
        model.graph.value_info.extend(graph.value_info)
        model.graph.node.extend(graph.node)
        model.functions.extend(case.model.functions)
    return model
