"""OpenVINO on a Llama that Optimum exported, with its default rounding of activations and cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from bench.speed.engines import Task
from bench.speed.engines.llama_tasks import tasks_of
from bench.speed.engines.open_vino import latency_settings, openvino
from tests.harness.values import Array


def score_only_the_last_token(model: Any) -> None:
    """As OpenVINO GenAI does."""
    node = model.output("logits").get_node()
    while node.get_type_name() != "MatMul":
        node = node.input_value(0).get_node()
    last = openvino.opset13.slice(node.input_value(0), [-1], [-2], [-1], [1])
    node.input(0).replace_source_output(last.output(0))
    model.validate_nodes_and_infer_types()


class OpenVinoLlama:
    def __init__(self, threads: int, path: str, precision: str) -> None:
        core = openvino.Core()
        model = core.read_model(path)
        score_only_the_last_token(model)
        compiled = core.compile_model(model, "CPU", latency_settings(threads, precision))
        self.request = compiled.create_infer_request()
        self.length = 0
        self.noise: dict[int, Array] = {}

    def add(self, tokens: Array) -> Array:
        start, self.length = self.length, self.length + len(tokens)
        inputs = {
            "input_ids": tokens[None],
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(start, self.length)[None],
            "beam_idx": np.zeros(1, np.int32),
        }
        return np.asarray(self.request.infer(inputs, share_outputs=True)[0][0, -1])

    def prompt(self, tokens: Array) -> Array:
        self.request.reset_state()
        self.length = 0
        return self.add(tokens)

    def step(self, token: int) -> Array:
        return self.add(np.array([token], np.int64))

    def seek(self, position: int) -> None:
        caches = self.request.query_state()
        if position not in self.noise:
            _, heads, _, head = caches[0].state.shape
            shape = 1, heads, position, head
            self.noise[position] = np.random.default_rng(0).standard_normal(shape, np.float32)
        for cache in caches:
            cache.state = openvino.Tensor(self.noise[position])
        self.length = position


def load(threads: int, path: str, precision: str) -> list[Task]:
    return tasks_of(OpenVinoLlama(threads, path, precision))
