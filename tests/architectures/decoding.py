"""Holds a compiled language model's entries to transformers' logits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from tests.architectures.folders import assert_close
from tests.harness.compiler import Executable, Word

TOKENS = [3, 41, 5, 9, 26, 5, 35, 8, 9, 7, 49, 3, 23, 8, 46, 2, 6, 43, 38, 32, 7, 9, 50, 28]
GUESSES = 8


def check_decoder(model: Any, path: Path, work: Path, *options: Word) -> None:
    """A prompt, two steps and the rest at once. Then its end again, if the model can rewind."""
    wanted = model(torch.tensor([TOKENS])).logits[0]
    program = Executable.compile(path, work / "model", *options)
    state = work / "state.safetensors"
    resume = ("--load", state, "--save", state)

    assert_close(program.call("prompt", "--save", state, tokens=TOKENS[:11])["logits"], wanted[10])
    for at in (11, 12):
        assert_close(program.call("step", *resume, token=TOKENS[at])["logits"], wanted[at])
    assert_close(program.call("extend", *resume, tokens=TOKENS[13:])["logits"], wanted[-GUESSES:])
    if any(entry["name"] == "rewind" for entry in program.info["entries"]):
        program.call("rewind", *resume, to=len(TOKENS) - 3)
        assert_close(program.call("extend", *resume, tokens=TOKENS[-3:])["logits"], wanted[-3:])
