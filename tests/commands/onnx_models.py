"""Short ways to write the ONNX models that the importer's tests use."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.harness.compiler import load_arrays, save_arrays

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def node(op, inputs, outputs, **attributes):
    """Names are a list, or a string of them with spaces between."""
    inputs, outputs = (n.split() if isinstance(n, str) else n for n in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def port(name, shape=None, element=FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def constant(name, values, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def graph(nodes, inputs, outputs, initializers=()):
    outputs = outputs.split() if isinstance(outputs, str) else outputs
    ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "graph", inputs, ports, initializers)


def model(nodes, inputs, outputs="y", initializers=(), opset=18, functions=()):
    return helper.make_model(
        graph(nodes, inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("local", 1)],
        functions=functions,
    )


def function(name, inputs, outputs, nodes, **more):
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, opsets, **more
    )


def save(snug, proto, name="model.onnx"):
    return snug.write(proto.SerializeToString(), name)


def run(snug, path, *options, **inputs):
    """Gives the outputs of `snug run` by name."""
    save_arrays(snug.folder / "inputs.npz", inputs)
    snug("run", path, "inputs.npz", "-o", "outputs.npz", *options)
    return load_arrays(snug.folder / "outputs.npz")


def imported(snug, proto, *options):
    """Gives the source that `snug import` writes, after checking that it compiles."""
    snug("import", save(snug, proto), "-o", "model.snug", *options)
    snug("check", "model.snug", "--weights", "model.safetensors")
    return (snug.folder / "model.snug").read_text()
