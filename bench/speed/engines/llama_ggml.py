"""llama.cpp, through the plain bindings of llama-cpp-python. Its defaults repack the weights, keep
a cache of f16 and take a whole prompt of 512 at once."""

from __future__ import annotations

import ctypes
from pathlib import Path

import llama_cpp as api
import numpy as np

from bench.speed.engines import Task
from bench.speed.engines.llama_tasks import CONTEXT, POSITIONS, TOKENS, tasks_of
from tests.harness.values import Array

SEQUENCE = 0


class GgmlLlama:
    def __init__(self, threads: int, path: Path, flash: bool, repacks: bool = True) -> None:
        api.llama_backend_init()
        loading = api.llama_model_default_params()
        loading.use_extra_bufts = repacks
        model = api.llama_model_load_from_file(bytes(path), loading)
        settings = api.llama_context_default_params()
        settings.n_ctx = settings.n_batch = CONTEXT
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash)
        self.context = api.llama_init_from_model(model, settings)
        self.memory = api.llama_get_memory(self.context)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def decode(self, tokens: Array, scored: int) -> Array:
        """Adds the tokens, and gives the logits that follow each of the last `scored`."""
        numbers = (api.llama_token * len(tokens))(*tokens)
        wanted = (ctypes.c_int8 * len(tokens))(*(np.arange(len(tokens))[::-1] < scored).tolist())
        batch = api.llama_batch_get_one(numbers, len(tokens))
        batch.logits = wanted
        if status := api.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode gave {status}")
        return np.ctypeslib.as_array(api.llama_get_logits(self.context), (scored, self.vocabulary))

    def keep(self, count: int) -> None:
        api.llama_memory_seq_rm(self.memory, SEQUENCE, count, -1)

    def prompt(self, tokens: Array) -> Array:
        self.keep(0)
        return np.asarray(self.decode(tokens, 1)[0])

    def step(self, token: int) -> Array:
        return np.asarray(self.decode(np.array([token]), 1)[0])


class SeekingLlama(GgmlLlama):
    """Its cache cannot be made longer but by a prompt, so that of a long one is kept in a file."""

    def __init__(self, threads: int, path: Path, flash: bool, saved: Path) -> None:
        super().__init__(threads, path, flash)
        self.saved = saved
        if not saved.exists():
            self.prompt(TOKENS[: max(POSITIONS)])
            draft = saved.with_suffix(".draft")
            if not api.llama_state_seq_save_file(self.context, bytes(draft), SEQUENCE, None, 0):
                raise RuntimeError(f"cannot write {draft}")
            draft.rename(saved)

    def seek(self, position: int) -> None:
        tokens = (api.llama_token * 1)(), 1, ctypes.byref(ctypes.c_size_t())
        if not api.llama_state_seq_load_file(self.context, bytes(self.saved), SEQUENCE, *tokens):
            raise RuntimeError(f"cannot read {self.saved}")
        self.keep(position)


def load(threads: int, path: str, flash: bool, saved: str) -> list[Task]:
    return tasks_of(SeekingLlama(threads, Path(path), flash, Path(saved)))
