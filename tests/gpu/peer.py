"""Measures one workload in PyTorch, eager and compiled. Tiny workloads run on the CPU.

python3 -m tests.gpu.peer prepare|measure WORKLOAD full|tiny FOLDER

The formulas are the examples'. What depends only on weights is computed beforehand, as Snug does.
`prepare` fills the cache of torch.compile, so that little compiling is left for `measure`.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from tests.gpu.workloads import Workload
from tests.harness.compiler import save_arrays

Outputs = dict[str, Tensor]
Model = Callable[..., Outputs]

WARM_UP_CALLS = 3
TIMED_CALLS = 20


def analogy(k: int, vectors: Tensor) -> Model:
    unit = vectors / torch.sqrt((vectors * vectors).sum(1, keepdim=True) + 1e-10)

    def model(a: Tensor, b: Tensor, c: Tensor) -> Outputs:
        sim_a, sim_b, sim_c = ((unit[torch.cat([a, b, c])] @ unit.T + 1) / 2).chunk(3)
        score = sim_b * sim_c / (sim_a + 1e-10)
        for word in (a, b, c):
            score = score * (torch.arange(len(unit), device=unit.device) != word[:, None])
        return {"best": torch.topk(score, k).indices}

    return model


def nearest(k: int, points: Tensor) -> Model:
    point_squares = (points * points).sum(1)

    def model(queries: Tensor) -> Outputs:
        query_squares = (queries * queries).sum(1, keepdim=True)
        squared = query_squares - 2 * (queries @ points.T) + point_squares
        distances, indices = torch.topk(squared, k, largest=False)
        return {"distances": distances, "indices": indices}

    return model


def attention(q: Tensor, k: Tensor, v: Tensor) -> Outputs:
    return {"y": torch.softmax(q @ k, -1) @ v}


def load(workload: Workload) -> tuple[Model, list[Tensor]]:
    device = "cpu" if workload.is_tiny else "cuda"
    weights, inputs = (
        [torch.from_numpy(array).to(device) for array in arrays.values()]
        for arrays in workload.data()
    )
    if workload.example == "attention":
        return attention, inputs
    make = analogy if workload.example == "analogy" else nearest
    return make(workload.sizes["K"], *weights), inputs


def milliseconds_of(model: Model, inputs: Sequence[Tensor]) -> float:
    if not inputs[0].is_cuda:
        began = time.perf_counter()
        model(*inputs)
        return 1e3 * (time.perf_counter() - began)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    model(*inputs)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def measure(model: Model, inputs: Sequence[Tensor]) -> dict[str, float]:
    """The peak counts tensors alone, and not what PyTorch's allocator holds in reserve."""
    on_gpu = inputs[0].is_cuda
    for _ in range(WARM_UP_CALLS):
        milliseconds_of(model, inputs)
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    median = statistics.median(milliseconds_of(model, inputs) for _ in range(TIMED_CALLS))
    return {"median_ms": median, "peak_bytes": torch.cuda.max_memory_allocated() if on_gpu else 0}


def main() -> None:
    step, name, size, folder = sys.argv[1:]
    workload = Workload(name, size == "tiny", Path(folder))
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("high" if workload.allows_tf32 else "highest")
    model, inputs = load(workload)
    compiled = torch.compile(model)
    if step == "prepare":
        compiled(*inputs)
        return
    outputs = {name: output.cpu().numpy() for name, output in model(*inputs).items()}
    save_arrays(workload.file("eager.npz"), outputs)
    for mode, function in (("eager", model), ("compiled", compiled)):
        report = {"version": str(torch.__version__), **measure(function, inputs)}
        workload.file(f"{mode}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
