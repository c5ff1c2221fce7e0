"""Times the operators of detectors' heads beside ONNX Runtime: python3 -m bench.detection.

Both run on one thread, and are timed by the CPU time that they use.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import snug
from bench.measure import alternate, best_and_median

ROUNDS = 20
RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    name: str
    node: onnx.NodeProto
    inputs: dict[str, NDArray[Any]]
    constants: dict[str, NDArray[Any]]


def uniform(*shape: int) -> NDArray[np.float32]:
    return RANDOM.random(shape, dtype=np.float32)


def boxes(count: int) -> NDArray[Any]:
    corners = 640 * uniform(count, 2)
    return np.concatenate([corners, corners + 10 + 110 * uniform(count, 2)], 1)


def suppression(name: str, scores: NDArray[Any], most: int, least: float) -> Case:
    inputs = {"boxes": boxes(scores.shape[2])[None], "scores": scores}
    limits: dict[str, NDArray[Any]] = {
        "most": np.array([most]),
        "overlap": np.array([0.5], np.float32),
        "least": np.array([least], np.float32),
    }
    node = helper.make_node("NonMaxSuppression", [*inputs, *limits], ["y"])
    return Case(f"NMS, {name}", node, inputs, limits)


def cases() -> Iterator[Case]:
    yield suppression("80 x 8,400, few over the threshold", uniform(1, 80, 8400) ** 5000, 100, 0.25)
    yield suppression("80 x 8,400, 1% over it", uniform(1, 80, 8400) ** 100, 100, 0.25)
    yield suppression("4,000 proposals", uniform(1, 1, 4000), 4000, 0)
    yield suppression("20 x 1,917, no threshold", uniform(1, 20, 1917), 100, 0)
    regions = {"x": uniform(1, 256, 80, 80), "boxes": boxes(300) / 8, "images": np.zeros(300, int)}
    for ratio in 2, 0:
        node = helper.make_node(
            "RoiAlign", list(regions), ["y"], output_height=7, output_width=7, sampling_ratio=ratio
        )
        yield Case(f"RoiAlign, 300 regions, sampling ratio {ratio}", node, regions, {})
    node = helper.make_node("TopK", ["x", "k"], ["values", "y"])
    yield Case("TopK, 1,000 of 120,000", node, {"x": uniform(120_000)}, {"k": np.array([1000])})


def model_of(case: Case) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in case.inputs.items()
    ]
    constants = [numpy_helper.from_array(x, name) for name, x in case.constants.items()]
    outputs = [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph([case.node], "case", inputs, outputs, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.thread_time()
    action()
    return time.thread_time() - start


def main(folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print("| operator | Snug, ms | ONNX Runtime | speed-up |\n|---|---|---|---|")
    for case in cases():
        path = folder / "case.onnx"
        onnx.save(model_of(case), path)
        own = partial(snug.compile(path, threads=1), **case.inputs)
        peer = partial(onnxruntime.InferenceSession(path, options).run, None, case.inputs)
        np.testing.assert_allclose(own(), peer()[0], atol=1e-4)
        timers = {"own": partial(cpu_seconds, own), "peer": partial(cpu_seconds, peer)}
        ours, theirs = (best_and_median(each) for each in alternate(timers, ROUNDS).values())
        rows = ours * 1e3, theirs * 1e3, theirs / ours
        print(f"| {case.name} |", *(f"{best:.3g} / {median:.3g} |" for best, median in rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
