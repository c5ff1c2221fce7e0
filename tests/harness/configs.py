"""Folders that have only a config.json, which is enough to plan or to run with random weights."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

ONE_LAYER: dict[str, dict[str, Any]] = {
    "gpt2": {"n_layer": 1, "vocab_size": 5000},
    "llama": {
        "vocab_size": 5000,
        "hidden_size": 256,
        "intermediate_size": 640,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192,
    },
}


def write_config(folder: Path, model_type: str, **settings: Any) -> Path:
    folder.mkdir(exist_ok=True)
    config = {"model_type": model_type, **ONE_LAYER.get(model_type, {}), **settings}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
