"""The limits that the manual states, each as an input of any size, to try from both sides."""

from __future__ import annotations

import json
import resource
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from tests.harness.compiler import Outcome, compiler_path, require

MOST_MEMORY = 6 << 30
MOST_SECONDS = 120

# Writes the files for a size into a folder, and gives the compiler's arguments.
Make = Callable[[Path, int], str]


@dataclass(frozen=True)
class Limit:
    name: str
    make: Make
    inside: int
    outside: int
    message: str
    status: int = 1

    def check_inside(self, folder: Path) -> None:
        require(run_capped(folder, self.make(folder, self.inside)))

    def check_outside(self, folder: Path) -> None:
        require(run_capped(folder, self.make(folder, self.outside)), self.status, [self.message])


def set_caps() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))


def run_capped(folder: Path, line: str) -> Outcome:
    words = [str(compiler_path()), *line.split()]
    return subprocess.run(
        words, cwd=folder, preexec_fn=set_caps, capture_output=True, text=True, check=False
    )


def source(text: Callable[[int], str], command: str = "plan") -> Make:
    def make(folder: Path, size: int) -> str:
        (folder / "model.snug").write_text(text(size))
        return f"{command} model.snug"

    return make


def entry(body: str, port: str = "f32[1]") -> str:
    return f"entry e(x: {port}) -> (y) {{\n{body}\nreturn x\n}}\n"


def body(text: Callable[[int], str], command: str = "plan") -> Make:
    return source(lambda size: entry(text(size)), command)


def option(name: str) -> Make:
    return lambda folder, size: f"{body(lambda _: '')(folder, 0)} {name} {size}"


def axes(count: int) -> str:
    return entry("x = sum(transpose(x) * x, 0)", f"f32[{', '.join('1' * (count - 2) + '22')}]")


def loops(depth: int) -> str:
    return "let rows = x\n" + "scan row in rows {\n" * depth + "x = x * row" + "}" * depth


def branches(depth: int) -> str:
    return "".join(f"if x[0] > {i} {{ x = x + 1\n" for i in range(depth)) + "}" * depth


def calls(depth: int) -> str:
    return f"fn f(n) {{ if n > 1 {{ f(n - 1) }} }}\nf({depth})"


def imports(folder: Path, depth: int) -> str:
    for level in range(depth + 1):
        (folder / f"m{level}.snug").write_text(f"import m{level + 1}" if level < depth else "")
    return "check m0.snug"


def terms(count: int) -> str:
    names = [f"D{i}" for i in range(count)]
    ports = ", ".join(f"x{name}: f32[{name}]" for name in names)
    dims = "".join(f"dim {name} <= 2\n" for name in names)
    return f"{dims}entry e({ports}) -> (y) {{ return ones([{' + '.join(names)}]) }}"


def powers(degree: int) -> str:
    return "dim B <= 2\n" + entry(f"x = ones([{' * '.join('B' * degree)}])", "f32[B]")


def doubled_size(step: str) -> Make:
    """Each step mentions the length before it twice."""
    text = "for _ in range({}) {{ x = {} }}"
    return source(lambda n: "dim N <= 1000\n" + entry(text.format(n, step), "f32[N]"))


def with_weights(folder: Path, name: str, content: bytes, shape: str = "1") -> str:
    (folder / name).write_bytes(content)
    (folder / "model.snug").write_text(entry("", f"f32[{shape}]"))
    return f"check model.snug --const x={name}"


def npy(rank: int, length: int) -> bytes:
    header = repr({"descr": "<f4", "fortran_order": False, "shape": (1,) * rank}).ljust(length)
    return b"\x93NUMPY\2\0" + struct.pack("<I", length) + header.encode() + bytes(4)


def safetensors(rank: int, length: int) -> bytes:
    tensor = {"dtype": "F32", "shape": [1] * rank, "data_offsets": [0, 4]}
    return struct.pack("<Q", length) + json.dumps({"x": tensor}).ljust(length).encode() + bytes(4)


def file_axes(write: Callable[[int, int], bytes]) -> Make:
    return lambda folder, rank: with_weights(folder, "x", write(rank, 200), "1, " * 15 + "1")


def file_header(write: Callable[[int, int], bytes]) -> Make:
    return lambda folder, length: with_weights(folder, "x", write(1, length))


def with_model(folder: Path, nodes: list[NodeProto], *functions: list[NodeProto]) -> str:
    """From x, of f32[1], to y. Function i, from a to b, is the operator Fi."""
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    graph = helper.make_graph(nodes, "graph", [x], [helper.make_empty_tensor_value_info("y")])
    defined = [
        helper.make_function("local", f"F{i}", ["a"], ["b"], inner, opsets)
        for i, inner in enumerate(functions)
    ]
    model = helper.make_model(graph, opset_imports=opsets, functions=defined)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return "plan model.onnx"


def node(op: str, inputs: str, output: str) -> NodeProto:
    domain = "local" if op[1:].isdigit() else ""
    return helper.make_node(op, inputs.split(), [output], domain=domain)


def constant(name: str, values: object) -> NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(values)))


def sub_graphs(folder: Path, depth: int) -> str:
    """They are filled in from the outside, since protobuf copies nothing so deep."""
    with_model(folder, [constant("zero", np.float32(0)), node("Less", "x zero", "c")])
    model = ModelProto.FromString((folder / "model.onnx").read_bytes())
    graph = model.graph
    for level in range(depth):
        choice = graph.node.add(op_type="If", input=["c"], output=[graph.output[0].name])
        other = choice.attribute.add(name="else_branch", type=AttributeProto.GRAPH).g
        other.node.append(node("Abs", "x", other.output.add(name=f"else{level}").name))
        graph = choice.attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
        graph.output.add(name=f"then{level}")
    graph.node.append(node("Neg", "x", graph.output[0].name))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return "plan model.onnx"


def nested_functions(folder: Path, depth: int) -> str:
    inner = [[node(f"F{i + 1}" if i + 1 < depth else "Neg", "a", "b")] for i in range(depth)]
    return with_model(folder, [node("F0", "x", "y")], *inner)


def inlined_nodes(folder: Path, count: int) -> str:
    """Each call counts as a node too. No output needs the most of them, to stay within the rest."""
    whole, rest = divmod(count - 1, 1000)
    chain = [node("Neg", "a", f"t{i}" if i else "b") for i in range(999)]
    unused = [node("F0" if i < whole else "Neg", "x", f"u{i}") for i in range(whole + rest)]
    return with_model(folder, [node("Neg", "x", "y"), *unused], chain)


def exact(name: str, make: Make, most: int, message: str, status: int = 1) -> Limit:
    return Limit(name, make, most, most + 1, message, status)


CHEAP = [
    exact("axes", source(axes), 16, "at most 16 axes"),
    exact("bytes of a tensor", source(lambda n: entry("", f"u8[{n}]")), 2**60, "too large"),
    exact("largest integer", body(lambda n: f"let n = {n - 1} + 1"), 2**64 - 1, "overflows"),
    exact("smallest integer", body(lambda n: f"let n = -{n - 1} - 1"), 2**63, "overflows"),
    exact("brackets", body(lambda n: f"x = {'(' * (n - 1)}x{')' * (n - 1)}"), 200, "than 200 deep"),
    Limit("else if", body(lambda n: "if false {} else " * n + "{}"), 980, 1020, "too deeply"),
    Limit("prefix operators", body(lambda n: f"x = {'-' * n}x"), 3950, 4050, "too deeply"),
    exact("calls", body(calls), 1000, "more than 1000 deep"),
    Limit("expressions", body(lambda n: f"x = x{'[:]' * n}"), 4990, 5001, "more than 5000 deep"),
    exact("run-time loops", body(loops), 64, "more than 64 deep"),
    exact("run-time branches", body(branches), 64, "more than 64 deep"),
    exact("lists", body(lambda n: f"let a = {'[' * n}{']' * n}"), 100, "more than 100 deep"),
    exact("records", body(lambda n: f"let a = {'{a: ' * n}x{'}' * n}"), 100, "more than 100 deep"),
    exact("imports", imports, 100, "more than 100 deep"),
    Limit("terms of a size", source(terms), 250, 257, "more than 256 terms"),
    exact("degree of a size", source(powers), 32, "a degree above 32"),
    exact("factors by slices", doubled_size("x[x.shape[0] // 9:]"), 8, "1000 factors"),
    exact(
        "factors by primitives",
        doubled_size("concat([x, max(unfold(x, 0, 3, 5), 1)], 0)"),
        9,
        "1000 factors",
    ),
    exact(
        "known elements", body(lambda n: f"assert prim.known(arange({n})) != none"), 4096, "fail"
    ),
    exact("--max-fan-in", option("--max-fan-in"), 256, "from 2 to 256", 2),
    Limit("least --max-fan-in", option("--max-fan-in"), 2, 1, "from 2 to 256", 2),
    exact("--max-threads", option("--max-threads"), 1024, "from 1 to 1024", 2),
    exact("axes in .npy", file_axes(npy), 16, "at most 16"),
    exact("axes in .safetensors", file_axes(safetensors), 16, "at most 16"),
    exact("header of .npy", file_header(npy), 2**20, "at most 1048576"),
    exact("ONNX sub-graphs", sub_graphs, 32, "nested more than 32 deep"),
    exact("ONNX function calls", nested_functions, 48, "nested more than 48 deep"),
]

COSTLY = [
    exact("source file", source(lambda n: entry("").ljust(n, "#")), 2**26, "larger than 64"),
    exact("items of a list", body(lambda n: f"let a = range({n})"), 10**7, "at most 10000000"),
    Limit(
        "operations",
        body(lambda n: f"for _ in range({n}) {{ x = x * x }}"),
        999_990,
        1_000_001,
        "more than 1000000 operations",
    ),
    Limit(
        "steps",  # In five thousands: `in` takes five steps for an item.
        body(lambda n: f"let a = range(1000)\nfor _ in range({n}) {{ assert -1 not in a }}"),
        9_900,
        10_001,
        "more than 50000000 steps",
    ),
    Limit(
        "memory for values",  # In MiB: an item takes 16 bytes.
        body(lambda n: f"let a = [range(2 ** 16) for _ in range({n})]"),
        510,
        513,
        "512.0 MiB of memory",
    ),
    exact("header of .safetensors", file_header(safetensors), 10**8, "at most 100000000"),
    exact("ONNX nodes", inlined_nodes, 10**6, "more than 1000000 nodes"),
]
