"""OpenVINO in latency mode. It would compute in bf16 where the CPU can, so f32 is forced."""

from __future__ import annotations

import sys
from typing import Any

from bench.speed.engines import Task, read_inputs

# Importing OpenVINO sends a usage report, unless this package seems to be missing.
modules: dict[str, Any] = sys.modules
modules["openvino_telemetry"] = None

import openvino  # noqa: E402


def latency_settings(threads: int, precision: str = "f32") -> dict[str, object]:
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
        "CPU_DENORMALS_OPTIMIZATION": True,
    }


def load(threads: int, model: str, inputs: str, forces_f32: bool = True) -> list[Task]:
    settings = latency_settings(threads)
    if not forces_f32:
        del settings["INFERENCE_PRECISION_HINT"]
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    for name, array in read_inputs(inputs).items():
        request.get_tensor(name).data[...] = array

    def call() -> Any:
        return request.infer(share_outputs=True)

    return [Task(call, lambda: list(call().to_tuple()))]
