"""The graph of examples/analogy/analogy.snug in ONNX Runtime.

As a program it answers once, so that its memory can be measured in a process of its own:
python3 -m bench.analogy_peer MODEL.onnx QUESTIONS.npz THREADS
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np

from tests.harness.compiler import load_arrays
from tests.harness.values import Array

try:
    import onnxruntime
except ImportError:
    sys.exit("This benchmark needs its peer: pip install onnx onnxruntime")

VERSION: str = onnxruntime.__version__

GRAPH = """
<ir_version: 8, opset_import: ["" : 18]>
analogy (int32[B] a, int32[B] b, int32[B] c) => (int64[B, K] best) {
  squares = Mul(vectors, vectors)
  squared_length = ReduceSum<keepdims = 1>(squares, second_axis)
  guarded_length = Add(squared_length, tiny)
  length = Sqrt(guarded_length)
  unit = Div(vectors, length)
  words = Concat<axis = 0>(a, b, c)
  asked = Gather(unit, words)
  columns = Transpose(unit)
  cosine = MatMul(asked, columns)
  shifted = Add(cosine, one)
  sim = Div(shifted, two)
  sim_a, sim_b, sim_c = Split<axis = 0, num_outputs = 3>(sim)
  above = Mul(sim_b, sim_c)
  below = Add(sim_a, tiny)
  before_a = Div(above, below)
  MASKS
  scores, best = TopK(after_c, k)
}
"""

MASK = """
  index_{word} = Cast<to = 7>({word})
  is_{word} = OneHot(index_{word}, word_count, off_and_on)
  not_{word} = Sub(one, is_{word})
  after_{word} = Mul({score}, not_{word})
"""


def write_model(path: Path, vectors: Array, k: int) -> None:
    import onnx  # Not above, where it would count towards the peer's memory.

    steps = [("a", "before_a"), ("b", "after_a"), ("c", "after_b")]
    masks = "".join(MASK.format(word=word, score=score) for word, score in steps)
    model = onnx.parser.parse_model(GRAPH.replace("MASKS", masks))
    floats = {"tiny": 1e-10, "one": 1, "two": 2, "off_and_on": [0, 1]}
    integers = {"second_axis": [1], "k": [k], "word_count": len(vectors)}
    constants = {"vectors": vectors}
    constants |= {name: np.array(value, np.float32) for name, value in floats.items()}
    constants |= {name: np.array(value, np.int64) for name, value in integers.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in constants.items())
    onnx.save(model, path)


def open_session(path: Path, threads: int) -> Any:
    """Every optimisation is on. Threads spin during a call, but not between calls."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


if __name__ == "__main__":
    open_session(Path(sys.argv[1]), int(sys.argv[3])).run(None, load_arrays(Path(sys.argv[2])))
