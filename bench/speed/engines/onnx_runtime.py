"""ONNX Runtime with all its graph optimisations."""

from __future__ import annotations

from typing import Any

import onnxruntime

from bench.speed.engines import Task, read_inputs


def open_session(threads: int, model: str | bytes, save_as: str = "", optimize: bool = True) -> Any:
    """A file that was written by `save_as` is optimised already, and so starts sooner."""
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    if save_as:
        options.optimized_model_filepath = save_as
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, "weights.data")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def load(
    threads: int, model: str, inputs: str, save_as: str = "", optimize: bool = True
) -> list[Task]:
    session = open_session(threads, model, save_as, optimize)
    given = read_inputs(inputs)

    def call() -> Any:
        return session.run(None, given)

    return [Task(call, call)]
