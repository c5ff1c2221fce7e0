#!/usr/bin/env python3
"""Downloads a sentence encoder in ONNX, compiles it, and ranks sentences by likeness to a query.

Other options, such as --target cuda, go to the compiler. Needs huggingface_hub, tokenizers and
NumPy.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

HERE = Path(__file__).resolve().parent
BATCH = 32  # Sentences in a call.
LENGTH = 256  # Tokens in a sentence. A longer one is cut.


def fetch(model: str, name: str) -> Path:
    if Path(model).is_dir():
        return Path(model, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, name))


def embed(model: str, sentences: list[str], options: list[str]) -> NDArray[np.float32]:
    """For each sentence, the mean of its tokens' vectors, scaled to length 1."""
    tokenizer = Tokenizer.from_str(fetch(model, "tokenizer.json").read_text("utf-8"))
    tokenizer.enable_truncation(LENGTH)
    tokenizer.enable_padding()  # To the longest sentence of each batch.
    compiler = os.environ.get("SNUG", HERE.parents[1] / "build" / "snug")
    bounds = ["--max-dim", f"batch_size={BATCH}", "--max-dim", f"sequence_length={LENGTH}"]
    command = [compiler, "run", fetch(model, "onnx/model.onnx"), *bounds, *options]
    sums = []
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "in.npz"), Path(folder, "out.npz")
        for first in range(0, len(sentences), BATCH):
            batch = tokenizer.encode_batch(sentences[first : first + BATCH])
            ids = np.array([sentence.ids for sentence in batch])
            mask = np.array([sentence.attention_mask for sentence in batch])
            np.savez(inputs, input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
            subprocess.run([*command, inputs, "-o", outputs], check=True)
            with np.load(outputs) as results:
                sums.append(results["last_hidden_state"].sum(1, where=mask[..., None] == 1))
    vectors = np.concatenate(sums)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def rank(arguments: argparse.Namespace, options: list[str]) -> None:
    vectors = embed(arguments.model, [arguments.query, *arguments.sentences], options)
    if arguments.save:
        np.save(arguments.save, vectors)
    cosines = vectors[1:] @ vectors[0]
    for place in np.argsort(-cosines, kind="stable"):
        print(f"{cosines[place]:6.3f}  {arguments.sentences[place]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+", metavar="sentence")
    parser.add_argument("--save", type=Path, help="a .npy file for the vectors, the query's first")
    parser.add_argument(
        "--model", default="Xenova/all-MiniLM-L6-v2", help="on the hub, or a folder"
    )
    try:
        rank(*parser.parse_known_args())
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
