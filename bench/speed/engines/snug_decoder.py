"""The GPT-2 of examples/gpt2, which adds the same few tokens to a prompt again and again."""

from __future__ import annotations

import ctypes
from pathlib import Path

import numpy as np

from bench.speed.engines import Task
from tests.harness.library import Context
from tests.harness.values import Array

PROMPT, STEP = 0, 1


def load(threads: int, library: str, prompt: list[int], steps: list[int]) -> list[Task]:
    context = Context(Path(library), threads)
    greedy, chosen, score = np.zeros(1, np.float32), np.zeros(1, np.int64), np.zeros(1, np.float32)
    context.call(PROMPT, [len(prompt)], [np.array(prompt, np.int64), greedy], [chosen, score])
    context.functions.snug_state.restype = ctypes.POINTER(ctypes.c_int64)
    size = ctypes.c_int64()
    length = context.functions.snug_state(context.handle, b"length", ctypes.byref(size))
    tokens = np.array(steps, np.int64)[:, None]

    def call() -> list[Array]:
        """The log-probability of the likeliest token after each step."""
        length[0] = len(prompt)
        scores = np.zeros(tokens.shape, np.float32)
        for token, place in zip(tokens, scores, strict=True):
            context.call(STEP, [], [token, greedy], [chosen, place])
        return [scores[:, 0]]

    return [Task(call, call, len(steps))]
