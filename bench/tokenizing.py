"""Snug's tokenizer beside the `tokenizers` package: whether they agree, and how fast each is.

python3 -m bench.tokenizing [--lines 100000] [--rounds 3]

It needs tokenizers, huggingface_hub and the target `snug_python`. Both encode the same lines as one
batch, on one thread, from Python strings to lists of ids. The peer computes no offsets.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tokenizers
from huggingface_hub import hf_hub_download

from bench import measure
from tests.harness import tokenizing
from tests.harness.compiler import ROOT
from tests.harness.package import put_on_path

PUBLISHED = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/xlm-roberta-base",
]

FILES = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("ir/**/*.c"), *ROOT.glob("bench/**/*.py")])


def peers() -> Iterator[tuple[str, Any, str | None]]:
    """Each tokenizer's name, the peer's object, and the file if it is a published one."""
    for name in PUBLISHED:
        path = hf_hub_download(name, "tokenizer.json")
        peer = tokenizers.Tokenizer.from_file(path)
        peer.no_truncation()
        peer.no_padding()
        yield name.split("/")[1], peer, path
        if name.endswith("gpt2"):
            for family in ("llama3", "qwen2"):
                yield f"gpt2, split as {family}", tokenizing.with_split_pattern(peer, family), None
    training = tokenizing.mixed_lines(20_000, files=FILES)
    yield "byte fallback, trained", tokenizing.train_byte_fallback(training, 32_000), None


def compare(ours: Any, peer: Any, lines: list[str], rounds: int) -> str:
    results: dict[str, list[list[int]]] = {}
    encoders = {
        "Snug": lambda: ours.encode_batch(lines),
        "peer": lambda: [encoding.ids for encoding in peer.encode_batch_fast(lines)],
    }
    best = dict.fromkeys(encoders, float("inf"))
    for _ in range(rounds):
        for name, encode in encoders.items():
            start = time.process_time()
            results[name] = encode()
            best[name] = min(best[name], time.process_time() - start)
    differing = sum(a != b for a, b in zip(results["Snug"], results["peer"], strict=True))
    megabytes = sum(len(line.encode()) for line in lines) / 1e6
    return (
        f"{differing} | {megabytes / best['Snug']:.1f} | {megabytes / best['peer']:.1f} | "
        f"{best['peer'] / best['Snug']:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    put_on_path()
    import snug

    lines = tokenizing.mixed_lines(options.lines, seed=1, files=FILES)
    print(measure.describe_machine(1))
    print("| tokenizer | lines that differ | Snug, MB/s | `tokenizers`, MB/s | ratio |")
    with tempfile.TemporaryDirectory() as folder:
        for name, peer, path in peers():
            saved = Path(folder, "tokenizer.json")
            if path is None:
                peer.save(str(saved))
            ours = snug.Tokenizer(path or saved)
            print(f"| {name} | {compare(ours, peer, lines, options.rounds)} |", flush=True)


if __name__ == "__main__":
    main()
