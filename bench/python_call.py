"""What a call of a small MLP costs from Python, beside ONNX Runtime's.

python3 -m bench.python_call [--rounds 1000]

It needs onnx, onnxruntime and the target `snug_python`. Both run on one thread, in turns.
"""

from __future__ import annotations

import argparse
import functools
import timeit
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench import measure
from bench.speed import report
from bench.speed.report import Pair
from bench.speed.small import HERE, WIDTHS, seeded_mlp
from tests.harness.package import put_on_path
from tests.harness.values import Array

CALLS = 100  # In one sample: few enough that most samples are not interrupted.

# Each statement leaves its result in `y`. A binding ties the session to arrays made beforehand.
STATEMENTS = {
    "Snug": "y = model.forward(x)",
    "Snug, by name": "y = model.forward(x=x)",
    "ONNX Runtime": "y = session.run(['y'], {'x': x})[0]",
    "ONNX Runtime, with bound arrays": "session.run_with_iobinding(binding); y = bound",
}


def onnx_session(weights: Mapping[str, Array]) -> Any:
    nodes, value = [], "x"
    for layer in range(1, len(WIDTHS)):
        if layer > 1:
            nodes.append(helper.make_node("Relu", [value], [value := f"a{layer}"]))
        result = "y" if layer == len(WIDTHS) - 1 else f"h{layer}"
        nodes.append(helper.make_node("Gemm", [value, f"w{layer}", f"b{layer}"], [value := result]))
    graph = helper.make_graph(
        nodes,
        "mlp",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, WIDTHS[0]])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, WIDTHS[-1]])],
        [numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def prepare(weights: Mapping[str, Array]) -> dict[str, Any]:
    """The names that the statements use."""
    put_on_path()
    import snug

    x = (np.arange(WIDTHS[0], dtype=np.float32) / WIDTHS[0])[None]
    session, bound = onnx_session(weights), np.zeros((1, WIDTHS[-1]), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, bound.shape, bound.ctypes.data)
    model = snug.compile(HERE / "mlp.snug", weights=weights, threads=1)
    return {"x": x, "model": model, "session": session, "binding": binding, "bound": bound}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    rounds = parser.parse_args().rounds
    weights, wanted = seeded_mlp()
    names = prepare(weights)
    turns = {}
    for name, statement in STATEMENTS.items():
        exec(statement, names)
        np.testing.assert_allclose(names.pop("y")[0], wanted, atol=1e-4, err_msg=name)
        turns[name] = functools.partial(timeit.Timer(statement, globals=names).timeit, CALLS)
    samples = measure.alternate(turns, rounds)
    ratios = {name: report.ratio(times, samples["Snug"]) for name, times in samples.items()}
    rows = [(name, Pair.of_times(samples[name]).times(1e6 / CALLS), ratios[name]) for name in turns]
    caption = f"{measure.describe_machine(1)}; ONNX Runtime {onnxruntime.__version__}."
    report.show(["the MLP, from Python", "µs a call", "times Snug's"], rows, caption)
    least = report.least(ratios[name] for name in ratios if name.startswith("ONNX"))
    print(report.verdict("A call costs less than ONNX Runtime's (best / median)", least, low=1))


if __name__ == "__main__":
    main()
