"""A compiled GGUF file, called through its shared library."""

from __future__ import annotations

import ctypes
from pathlib import Path

import numpy as np

from bench.speed.engines import Task, aligned
from bench.speed.engines.llama_tasks import tasks_of
from tests.harness.library import Context
from tests.harness.values import Array

PROMPT, STEP = 0, 1


class SnugLlama:
    def __init__(self, threads: int, library: Path, layers: int, vocabulary: int) -> None:
        self.context = Context(library, threads)
        self.logits = aligned([vocabulary], np.float32)
        self.length = self.state("length").view(np.int64)
        # Pages that were never written are all one page of zeros, which would stay in the caches.
        noise = np.random.default_rng(0).standard_normal(len(self.state("caches.0.keys")) // 2)
        for layer in range(layers):
            for name in "keys", "values":
                self.state(f"caches.{layer}.{name}").view(np.float16)[:] = noise

    def state(self, name: str) -> Array:
        find, size = self.context.functions.snug_state, ctypes.c_int64()
        find.restype = ctypes.POINTER(ctypes.c_uint8)
        start = find(self.context.handle, name.encode(), ctypes.byref(size))
        return np.ctypeslib.as_array(start, (size.value,))

    def prompt(self, tokens: Array) -> Array:
        self.context.call(PROMPT, [len(tokens)], [tokens], [self.logits])
        return self.logits

    def step(self, token: int) -> Array:
        self.context.call(STEP, [], [np.array([token], np.int64)], [self.logits])
        return self.logits

    def seek(self, position: int) -> None:
        self.length[0] = position


def load(threads: int, library: str, layers: int, vocabulary: int) -> list[Task]:
    return tasks_of(SnugLlama(threads, Path(library), layers, vocabulary))
