"""Times `embed` from text to vectors, beside ONNX Runtime with `tokenizers`, and fastembed.

python3 -m bench.embed TEXT

The lines are runs of TEXT's words, with log-normal lengths. Snug's time is that of its whole
process. The peers are loaded and warm, and get their texts sorted by length, in the batches that
were quickest on a sample.
"""

from __future__ import annotations

import argparse
import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from fastembed import TextEmbedding
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from bench.measure import CORES, alternate, best_and_median, describe_machine, fma_peak, seconds_of
from tests.harness.compiler import Executable, run
from tests.harness.values import Array

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EXPORT = "Xenova/all-MiniLM-L6-v2"
CONTEXT, LAYERS, WIDTH = 256, 6, 384
SAMPLE = 400

Peer = Callable[[Sequence[str], int], Array]


def make_lines(text: str, count: int, median_words: float) -> list[str]:
    rng, words = np.random.default_rng(0), text.split()
    lengths = np.ceil(rng.lognormal(np.log(median_words), 0.9, count)).astype(int)
    starts = rng.choice(len(words), count, replace=False)
    return [" ".join(words[at : at + size]) for at, size in zip(starts, lengths, strict=True)]


def snug(folder: Path, work: Path, name: str, *options: str) -> Callable[[], float]:
    program = Executable.compile(folder, work / name, *options).path
    words = ("embed", work / "lines.txt", "-o", work / f"{name}.npy")
    return functools.partial(seconds_of, run, program, *words)


def onnx_runtime(export: Path, tokenizer: Tokenizer) -> Peer:
    """Its batches have about so many tokens."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(export / "onnx" / "model.onnx", options)

    def embed(lines: Sequence[str], tokens: int) -> Array:
        texts = [each.ids for each in tokenizer.encode_batch_fast(lines)]
        order = np.argsort([-len(ids) for ids in texts])
        vectors = np.empty((len(lines), WIDTH), np.float32)
        while len(order):
            length = len(texts[order[0]])
            batch, order = np.split(order, [max(tokens // length, 1)])
            ids = np.array([texts[at] + [0] * (length - len(texts[at])) for at in batch])
            mask = np.sign(ids)
            inputs = dict(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
            vectors[batch] = (mask[:, None].astype(np.float32) @ session.run(None, inputs)[0])[:, 0]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    return embed


def fastembed(export: Path, work: Path) -> Peer:
    """Its batches have so many texts."""
    folder = work / "fastembed"
    folder.mkdir()
    for path in [*export.glob("*.json"), export / "onnx" / "model.onnx"]:
        (folder / path.name).symlink_to(path)
    model = TextEmbedding(MODEL, specific_model_path=str(folder), threads=CORES)
    model.model.tokenizer.enable_truncation(CONTEXT)
    model.model.tokenizer.enable_padding()  # Its file pads every text to 128.

    def embed(lines: Sequence[str], texts: int) -> Array:
        order = np.argsort([len(line) for line in lines])
        vectors = np.stack(list(model.embed([lines[at] for at in order], batch_size=texts)))
        return np.asarray(vectors[np.argsort(order)])

    return embed


def quickest(peer: Peer, lines: Sequence[str], sizes: Sequence[int]) -> int:
    """Neighbours in length are the sample, so that it needs no more padding than the whole."""
    middle = sorted(lines, key=len)[len(lines) * 2 // 3 :][:SAMPLE]
    peer(middle[:64], sizes[-1])
    return min(sizes, key=lambda size: seconds_of(peer, middle, size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--lines", type=int, default=10_000)
    parser.add_argument("--words", type=float, default=12, help="in the median line")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    lines = make_lines(given.text.read_text(), given.lines, given.words)
    folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    export = Path(snapshot_download(EXPORT, allow_patterns=["*.json", "onnx/model.onnx"]))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(CONTEXT)
    lengths = np.array([len(each.ids) for each in tokenizer.encode_batch_fast(lines)])
    gigaflop = LAYERS * WIDTH * (24 * WIDTH * lengths + 4 * lengths**2).sum() / 1e9
    print(f"{describe_machine(CORES)}; {len(lines)} lines, {lengths.sum()} tokens")

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "lines.txt").write_text("\n".join(lines))
        contenders = {
            "Snug": snug(folder, work, "vectors"),
            "Snug --precision bf16": snug(folder, work, "rounded", "--precision", "bf16"),
        }

        def time_peer(peer: Peer, size: int) -> float:
            found: list[Array] = []
            seconds = seconds_of(lambda: found.append(peer(lines, size)))
            np.testing.assert_allclose(np.load(work / "vectors.npy"), found[0], atol=1e-4)
            return seconds

        for label, peer, sizes in (
            ("ONNX Runtime, {} tokens", onnx_runtime(export, tokenizer), (256, 512, 1024, 2048)),
            ("fastembed, {} texts", fastembed(export, work), (8, 16, 32, 256)),
        ):
            size = quickest(peer, lines, sizes)
            contenders[label.format(size)] = functools.partial(time_peer, peer, size)
        samples = alternate({**contenders, "peak": lambda: fma_peak(work, CORES)}, given.rounds)
        cosines = (np.load(work / "vectors.npy") * np.load(work / "rounded.npy")).sum(1)

    print(f"the lowest cosine between bf16 and f32 is {cosines.min():.5f}")
    print(f"{gigaflop:.0f} GFLOP, or {gigaflop / max(samples.pop('peak')):.2f} s at the FMA peak")
    for label, seconds in samples.items():
        times = best_and_median(seconds)
        ratios = times / best_and_median(samples["Snug"])
        print(f"{label:28}{times[0]:6.2f} /{times[1]:6.2f} s{ratios[0]:7.2f} / {ratios[1]:.2f}")


if __name__ == "__main__":
    main()
