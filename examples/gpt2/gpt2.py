#!/usr/bin/env python3
"""Downloads GPT-2, compiles gpt2.snug and generate.c, and continues a text.

Other options, such as --target cuda, go to the compiler. Needs huggingface_hub and tokenizers.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from tokenizers import Tokenizer

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
CONSTANTS = {
    "VOCABULARY": "vocab_size",
    "CONTEXT": "n_positions",
    "WIDTH": "n_embd",
    "HEADS": "n_head",
    "LAYERS": "n_layer",
}


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True)


def fetch(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model).resolve()
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(model, name)).parent for name in FILES][0]


def root_of_names(model: Path) -> str:
    """A model that was saved with its head has "transformer." before each name. The names stand at
    the start of the weights file, or of the index of its shards."""
    for path in model.glob("*.safetensors*"):
        with path.open("rb") as file:
            if b'"transformer.' in file.read(4096):
                return "transformer"
    return ""


def vocabulary(tokenizer: Tokenizer, end_of_text: int) -> bytes:
    """What generate.c reads. The tokenizer spells a byte as the character of that number if that
    is visible, and the other bytes as the characters from 256 on."""
    unseen = [byte for byte in range(256) if chr(byte) == " " or not chr(byte).isprintable()]
    spelling = {256 + place: byte for place, byte in enumerate(unseen)}
    pieces = [
        b"" if token == end_of_text else text.translate(spelling).encode("latin-1")
        for token, text in enumerate(map(tokenizer.id_to_token, range(tokenizer.get_vocab_size())))
    ]
    return b"".join(bytes([len(piece)]) + piece for piece in pieces)


def build(model: Path, options: list[str], folder: Path) -> None:
    """Makes folder/generate, unless it was made from the same files and options."""
    compiler = Path(os.environ.get("SNUG", BUILD / "snug"))
    sources = [compiler, HERE / "gpt2.snug", HERE / "generate.c", *sorted(model.iterdir())]
    recipe = json.dumps([options, {str(path): path.stat().st_ctime_ns for path in sources}])
    stamp = folder / "recipe.json"
    if stamp.exists() and stamp.read_text() == recipe:
        return
    folder.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    library, program = folder / "libgpt2.so", folder / "generate"
    output = ["--emit", "lib", "-o", str(library)]
    run(compiler, "compile", HERE / "gpt2.snug", "--weights", model, *output, *options)
    cc = os.environ.get("CC", "cc")
    run(cc, "-O2", "-I", folder, HERE / "generate.c", library, "-Wl,-rpath,$ORIGIN", "-o", program)
    stamp.write_text(recipe)


def generate(arguments: argparse.Namespace, options: list[str]) -> None:
    model, folder = fetch(arguments.model), arguments.folder.resolve()
    config = json.loads((model / "config.json").read_text())
    tokenizer = Tokenizer.from_str((model / "tokenizer.json").read_text("utf-8"))
    prompt = tokenizer.encode(arguments.text).ids or [config["eos_token_id"]]
    room = config["n_positions"] - len(prompt)
    if not 0 <= arguments.tokens <= room:
        raise ValueError(f"the text leaves room for {max(room, 0)} tokens, not {arguments.tokens}")
    constants = {name: config[key] for name, key in CONSTANTS.items()}
    constants |= {"TOP_K": arguments.top_k, "ROOT": json.dumps(root_of_names(model))}
    options = [word for name in constants for word in ("-D", f"{name}={constants[name]}")] + options
    build(model, options, folder)
    (folder / "vocabulary").write_bytes(vocabulary(tokenizer, config["eos_token_id"]))
    numbers = [arguments.tokens, arguments.temperature, arguments.seed, *prompt]
    run(folder / "generate", folder / "vocabulary", *numbers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("text", help="to be continued")
    parser.add_argument("--tokens", type=int, default=64, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 is greedy")
    parser.add_argument("--top-k", type=int, default=40, help="how many tokens may be drawn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="openai-community/gpt2", help="on the hub, or a folder")
    parser.add_argument("--folder", type=Path, default=BUILD / "gpt2", help="for what is built")
    try:
        generate(*parser.parse_known_args())
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
