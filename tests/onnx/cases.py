"""The test cases that come with the onnx package, and the rule by which they are judged."""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.harness.values import Array

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SUITES = ("node", "pytorch-converted", "pytorch-operator")

# What the package's own runner allows, in every case of these suites.
RELATIVE_TOLERANCE = 1e-3
ABSOLUTE_TOLERANCE = 1e-7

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


def read_tensor(path: Path) -> Array:
    """NumPy's files have no bfloat16, so float32 carries those values, as it does for Snug."""
    array = numpy_helper.to_array(onnx.load_tensor(path))
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def suite(self) -> str:
        return self.folder.parent.name

    @property
    def name(self) -> str:
        return f"{self.suite}/{self.folder.name.removeprefix('test_')}"

    @property
    def path(self) -> Path:
        return self.folder / "model.onnx"

    @functools.cached_property
    def model(self) -> onnx.ModelProto:
        return onnx.load(self.path)

    @functools.cached_property
    def operators(self) -> set[str]:
        return {node.op_type for graph in graphs_in(self.model.graph) for node in graph.node}

    @property
    def is_random(self) -> bool:
        """Whether the expected outputs come from NumPy's stream of random numbers."""
        drops = "training_dropout" in self.name and "zero_ratio" not in self.name
        return drops or not self.operators.isdisjoint(RANDOM_OPERATORS)

    def tensor(self, side: str, number: int) -> Array:
        return read_tensor(self.folder / "test_data_set_0" / f"{side}_{number}.pb")

    def outputs(self) -> list[Array]:
        return [self.tensor("output", number) for number in range(len(self.model.graph.output))]


def difference(outputs: Sequence[Array], expected: Sequence[Array]) -> str | None:
    """How the outputs differ from the expected ones, or None if they do not."""
    if len(outputs) != len(expected):
        return f"there are {len(outputs)} outputs, not {len(expected)}"
    for number, (found, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            return (
                f"output {number} is {found.dtype}{list(found.shape)}, "
                f"not {wanted.dtype}{list(wanted.shape)}"
            )
        with np.errstate(all="ignore"):
            close = np.isclose(found, wanted, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, True)
        if wanted.dtype.kind != "f":
            close = np.asarray(found == wanted)
        if not close.all():
            return f"output {number} has {found[~close][:4]}, not {wanted[~close][:4]}"
    return None


def find_cases(patterns: Sequence[str] = ()) -> list[Case]:
    """Those whose name, with or without its suite, matches one of the shell patterns."""
    cases = [Case(folder) for suite in SUITES for folder in sorted((DATA / suite).glob("test_*"))]
    return [
        case
        for case in cases
        if not patterns
        or any(
            fnmatch.fnmatchcase(name, pattern.removeprefix("test_"))
            for pattern in patterns
            for name in (case.name, case.name.partition("/")[2])
        )
    ]
