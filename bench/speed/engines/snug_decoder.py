"""A compiled language model, which adds the same few tokens to a prompt again and again."""

from __future__ import annotations

import ctypes
from pathlib import Path

import numpy as np

from bench.speed.engines import Task
from tests.harness.library import Context
from tests.harness.values import Array

PROMPT, STEP = 0, 1


def load(
    threads: int, library: str, vocabulary: int, prompt: list[int], steps: list[int]
) -> list[Task]:
    context = Context(Path(library), threads)
    logits = np.zeros((len(steps), vocabulary), np.float32)
    context.call(PROMPT, [len(prompt)], [np.array(prompt, np.int64)], [logits[0]])
    context.functions.snug_state.restype = ctypes.POINTER(ctypes.c_int64)
    size = ctypes.c_int64()
    length = context.functions.snug_state(context.handle, b"length", ctypes.byref(size))
    tokens = np.array(steps, np.int64)[:, None]

    def call() -> None:
        length[0] = len(prompt)
        for token, row in zip(tokens, logits, strict=True):
            context.call(STEP, [], [token], [row])

    def scores() -> list[Array]:
        """The log-probability of the likeliest token after each step."""
        call()
        return [logits.max(1) - np.logaddexp.reduce(logits.astype(np.float64), 1)]

    return [Task(call, scores, len(steps))]
