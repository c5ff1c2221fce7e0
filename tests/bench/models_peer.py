"""Times ONNX Runtime, with its default options, in a process that holds nothing else.

python3 models_peer.py MODEL.onnx INPUTS.npz THREADS
"""

import json
import resource
import sys
import timeit
from pathlib import Path

import numpy as np
import onnxruntime


def main(model: str, inputs_path: str, threads: str) -> None:
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    inputs = dict(np.load(inputs_path))
    best = min(timeit.repeat(lambda: session.run(None, inputs), repeat=20, number=1))
    python_bytes = resident_pages * resource.getpagesize()
    print(json.dumps({"min_ms": 1000 * best, "python_bytes": python_bytes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
