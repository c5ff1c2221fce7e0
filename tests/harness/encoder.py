"""Folders for the toy model of encoder.snug, whose tokens are bytes between two control tokens."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from tests.harness.language import BEGIN, END, tokenizer

SOURCE = Path(__file__).with_name("encoder.snug")
CONTEXT = 40
LABELS = ["length", "sum é", "second"]


def row(text: str, pair: str | None = None) -> list[int]:
    """The number of tokens, their sum weighted by place, and how many are of a second text."""
    second = [] if pair is None else [*pair.encode(), END]
    ids = [BEGIN, *text.encode()[: CONTEXT - 2], END, *second]
    return [len(ids), sum(place * token for place, token in enumerate(ids, 1)), len(second)]


def write_folder(folder: Path, **files: Any) -> Path:
    folder.mkdir(exist_ok=True)
    save_file({"unit": np.array(1, np.float32)}, folder / "model.safetensors")
    template = {"type": "BertProcessing", "cls": ["<s>", BEGIN], "sep": ["</s>", END]}
    files["tokenizer"] = tokenizer() | {"post_processor": template}
    files["config"] = {"id2label": dict(enumerate(LABELS))}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
