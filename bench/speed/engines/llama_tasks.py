"""What each engine does with a Llama: a prompt, and a few tokens at two places in a text."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bench.speed.engines import Task

CONTEXT, PROMPT, SHORT_PROMPT, STEPS = 2048, 512, 32, 4
POSITIONS = (64, 2000)
TOKENS = np.random.default_rng(0).integers(100, 30000, CONTEXT)
# The numbers of the tasks. The first is only for comparing results.
CHECK, PROMPT_TASK, *STEP_TASKS = range(2 + len(POSITIONS))


class Llama(Protocol):
    def prompt(self, tokens: NDArray[np.int64]) -> NDArray[Any]:
        """Begins a text, and gives the logits of the token that follows."""

    def step(self, token: int) -> NDArray[Any]:
        """Adds a token, and gives the logits of the next."""

    def seek(self, position: int) -> None:
        """Leaves so many tokens in the cache, whatever their keys and values, at little cost."""


def steps_at(llama: Llama, position: int) -> Task:
    def warm_up() -> None:
        llama.seek(position - 1)
        llama.step(int(TOKENS[position - 1]))

    def call() -> list[NDArray[Any]]:
        return [llama.step(int(token)) for token in TOKENS[position : position + STEPS]]

    return Task(call, call, STEPS, warm_up)


def tasks_of(llama: Llama) -> list[Task]:
    """The cache grows with each call of a step task, so a burst must make only one."""

    def check() -> list[NDArray[Any]]:
        return [llama.prompt(TOKENS[:SHORT_PROMPT]).copy(), llama.step(int(TOKENS[SHORT_PROMPT]))]

    def prompt() -> list[NDArray[Any]]:
        return [llama.prompt(TOKENS[:PROMPT])]

    steps = [steps_at(llama, position) for position in POSITIONS]
    return [
        Task(check, check),
        Task(prompt, prompt, warm_up=lambda: llama.prompt(TOKENS[:1])),
        *steps,
    ]
