#!/usr/bin/env python3
"""Prints the -D options that give llama.snug the sizes of a GGUF file. Needs the gguf package."""

from __future__ import annotations

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from gguf import GGUFReader


def parts_of(path: Path) -> list[Path]:
    """A split file has its metadata in its first part."""
    split = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name)
    if not split:
        return [path]
    numbers = range(1, int(split[2]) + 1)
    return [path.with_name(f"{split[1]}-{number:05}-of-{split[2]}.gguf") for number in numbers]


def constants(path: Path) -> dict[str, Any]:
    readers = [GGUFReader(part) for part in parts_of(path)]
    shapes = {tensor.name: tensor.shape for reader in readers for tensor in reader.tensors}

    def setting(key: str, default: object = None) -> Any:
        field = readers[0].get_field(key)
        if field is None and default is None:
            raise ValueError(f"its metadata has no {key}")
        return default if field is None else field.contents()

    if (architecture := setting("general.architecture")) != "llama":
        raise ValueError(f"its architecture is {architecture}, and llama.snug computes only llama")
    if (scaling := setting("llama.rope.scaling.type", "none")) != "none":
        raise ValueError(f"it scales positions by {scaling}, which llama.snug does not")
    width, heads = setting("llama.embedding_length"), setting("llama.attention.head_count")
    return {
        "VOCABULARY": int(shapes["token_embd.weight"][-1]),
        "WIDTH": width,
        "HIDDEN": setting("llama.feed_forward_length"),
        "LAYERS": setting("llama.block_count"),
        "HEADS": heads,
        "KV_HEADS": setting("llama.attention.head_count_kv", heads),
        "HEAD": setting("llama.attention.key_length", width // heads),
        "ROPE_BASE": setting("llama.rope.freq_base", 10000.0),
        "ROPE_FACTORS": "rope_freqs.weight" in shapes,
        "TIED": "output.weight" not in shapes,
        "EPSILON": setting("llama.attention.layer_norm_rms_epsilon"),
    }


def options(path: Path) -> list[str]:
    settings = (f"{name}={json.dumps(value)}" for name, value in constants(path).items())
    return [word for setting in settings for word in ("-D", setting)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a Llama in GGUF, or any part of a split one")
    path = parser.parse_args().file
    try:
        print(*options(path))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {path}: {error}")


if __name__ == "__main__":
    main()
