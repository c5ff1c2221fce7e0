"""Holds a compiled language model's entries to transformers' logits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from tests.architectures.folders import assert_close
from tests.harness.compiler import Executable, Word

TOKENS = [3, 41, 5, 9, 26, 5, 35, 8, 9, 7, 49, 3, 23, 8, 46, 2, 6, 43, 38, 32, 7, 9, 50, 28]
GUESSES = 8
SMALL = dict(
    vocab_size=53,
    hidden_size=32,
    intermediate_size=40,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=64,
    bos_token_id=1,
    eos_token_id=2,
)


def check_prompt(model: Any, path: Path, work: Path, *options: Word) -> None:
    program = Executable.compile(path, work / "model", "--entry", "prompt", *options)
    wanted = model(torch.tensor([TOKENS])).logits[0, -1]
    assert_close(program.call("prompt", tokens=TOKENS)["logits"], wanted)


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
