"""Folders for the toy model of language.snug, whose tokens are bytes and a few control tokens."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from tests.harness.values import Array

SOURCE = Path(__file__).with_name("language.snug")
VOCABULARY = 264  # The tokenizer has fewer, as real ones do.
CONTROLS = ["<s>", "</s>", "<|start|>", "<|end|>", "[INST]", "[/INST]"]
BEGIN, END, START, TURN_END = 256, 257, 258, 259

CHATML = """\
{% for message in messages %}
{% if loop.first and message.role != 'system' %}
<|start|>system
Be brief.<|end|>
{% endif %}
<|start|>{{ message.role }}
{{ message.content }}<|end|>
{% endfor %}
{% if add_generation_prompt %}
<|start|>assistant
{% endif %}
"""


def tokenizer() -> dict[str, Any]:
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    spellings = {chr(byte): byte for byte in shown}
    spellings |= {chr(256 + number): byte for number, byte in enumerate(hidden)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "added_tokens": [
            {"id": number, "content": control, "special": True, **flags}
            for number, control in enumerate(CONTROLS, 256)
        ],
        "pre_tokenizer": bytewise,
        "decoder": bytewise,
        "model": {"type": "BPE", "vocab": spellings, "merges": []},
    }


def spell(tokens: Iterable[int]) -> str:
    """With the control tokens."""
    pieces = (bytes([token]) if token < 256 else CONTROLS[token - 256].encode() for token in tokens)
    return b"".join(pieces).decode(errors="replace")


def chain(*texts: Iterable[int]) -> Array:
    """A table by which each token is followed as in these texts, and any other by the end."""
    table = np.zeros((VOCABULARY, VOCABULARY), np.float32)
    table[:, END] = 50
    for text in map(list, texts):
        table[text[:-1], text[1:]] = 100
    return table


def letters() -> Array:
    """A random table that gives only small letters."""
    table = np.full((VOCABULARY, VOCABULARY), -50, np.float32)
    table[:, 97:123] = np.random.default_rng(0).normal(size=(VOCABULARY, 26))
    return table


def greedy(table: Array, memory: int, prompt: list[int], count: int) -> list[int]:
    text = list(prompt)
    for _ in range(count):
        total = sum(place * token for place, token in enumerate(text, 1))
        text.append(int(table[(text[-1] + memory * total) % VOCABULARY].argmax()))
    return text[len(prompt) :]


def write_folder(
    folder: Path,
    table: Array,
    memory: int = 0,
    wobble: Array | None = None,
    template: object = CHATML,
    **generation: object,
) -> Path:
    folder.mkdir(exist_ok=True)
    wobble = np.zeros(VOCABULARY) if wobble is None else wobble
    weights = {"table": table, "memory": np.array(memory), "wobble": wobble.astype(np.float32)}
    save_file(weights, folder / "model.safetensors")
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": template}
    files = {
        "tokenizer": tokenizer(),
        "tokenizer_config": settings,
        "generation_config": generation,
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
