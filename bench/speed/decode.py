"""GPT-2's time for a token, beside that of reading its weights; and the gain and cost of int8."""

from __future__ import annotations

import contextlib
import functools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from bench import measure
from bench.speed import machine, report
from bench.speed.contest import Contender, check_agreement
from bench.speed.scorers import with_architecture
from bench.speed.settings import Settings
from tests.harness.compiler import Word
from tests.harness.library import Context, compile_library
from tests.harness.values import Array
from tests.pretrained.cases import models_folder

MODEL = "openai-community/gpt2"
FLAGS = {"f32": [], "int8": ["--quantize", "int8"]}
WEIGHT_BYTES = {"f32": 4, "int8": 1}
PROMPT, STEPS = list(range(1000, 1064)), list(range(2000, 2008))
SCORED_TOKENS = 2048


@dataclass
class Decoding:
    threads: int
    seconds: dict[str, list[float]]  # For a token, in each precision.
    bandwidths: list[float]


@functools.cache
def download() -> Path:
    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))


@functools.cache
def config() -> dict[str, int]:
    return dict(json.loads((download() / "config.json").read_text()))


def token_bytes(precision: str) -> int:
    """The least that a token reads: each matrix and vector once, and the keys and values so far."""
    width, layers = config()["n_embd"], config()["n_layer"]
    matrices, table = 12 * width * width * layers, config()["vocab_size"] * width
    vectors = (13 * layers + 3) * width
    cached = 2 * layers * width * (len(PROMPT) + len(STEPS) // 2)
    size = WEIGHT_BYTES[precision]  # The embedding is at least bf16.
    return size * matrices + max(size, 2) * table + 4 * (vectors + cached)


def build(model: Path, precision: str, settings: Settings, folder: Path, *options: Word) -> Path:
    flags = [*options, *settings.snug_flags, *FLAGS[precision]]
    return compile_library(model, folder / f"{model.stem}_{precision}", *flags)


def wanted_scores() -> Array:
    path = models_folder() / "speed" / f"gpt2-{len(PROMPT)}-{len(STEPS)}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with Contender("torch_decoder", threads=1, model=MODEL, prompt=PROMPT, steps=STEPS) as peer:
            np.save(path, peer.outputs()[0])
    return np.asarray(np.load(path))


def race(libraries: dict[str, Path], threads: int, rounds: int, folder: Path) -> Decoding:
    turns: dict[str, Callable[[], float]] = {}
    with measure.on_cores(threads), contextlib.ExitStack() as stack:
        for precision, library in libraries.items():
            arguments = {"threads": threads, "library": library, "prompt": PROMPT, "steps": STEPS}
            arguments["vocabulary"] = config()["vocab_size"]
            contender = stack.enter_context(Contender("snug_decoder", None, **arguments))
            if precision == "f32":
                check_agreement("Snug on GPT-2", contender.outputs(), [wanted_scores()])
            turns[precision] = contender.burst
        turns["bandwidth"] = lambda: machine.bandwidth(folder, threads)
        samples = measure.alternate(turns, rounds)
    bandwidths = samples.pop("bandwidth")
    return Decoding(threads, samples, bandwidths)


def show(decodings: list[Decoding]) -> None:
    rows, verdicts = [], []
    for item in decodings:
        where = f"on {report.threads_in_words(item.threads)}"
        limit = report.Pair.of_rates(item.bandwidths)
        for precision, seconds in item.seconds.items():
            size, gain = token_bytes(precision), report.ratio(item.seconds["f32"], seconds)
            share = report.percent_of_limit(size, seconds, item.bandwidths)
            times = report.milliseconds(seconds)
            rows.append([precision, item.threads, times, size / 1e6, limit, share, gain])
            if precision == "f32":
                verdicts.append(report.verdict(f"85% of the bandwidth {where}", share, low=85))
            else:
                verdicts.append(report.verdict(f"int8 2.5 times as fast {where}", gain, low=2.5))
    header = ["weights", "threads", "ms a token", "MB a token", "bandwidth GB/s", "% of that"]
    report.show([*header, "speed-up"], rows, f"After {len(PROMPT)} tokens, best / median.")
    print(*verdicts, sep="\n")


def read_tokens(text: Path) -> Array:
    with text.open(errors="replace") as file:
        start = file.read(32 * SCORED_TOKENS)
    tokens = Tokenizer.from_file(str(download() / "tokenizer.json")).encode(start).ids
    return np.array([config()["eos_token_id"], *tokens[:SCORED_TOKENS]], np.int64)


def perplexity(library: Path, tokens: Array) -> float:
    """The text is cut into windows as long as the model's context."""
    context, losses = Context(library), np.zeros(len(tokens) - 1, np.float32)
    for place in range(len(losses)):
        position = np.array([place % config()["n_positions"]], np.int64)
        context.call(0, [], [tokens[place:], position, tokens[place + 1 :]], [losses[place:]])
    context.close()
    return math.exp(losses.mean(dtype=np.float64))


def perplexities(settings: Settings, folder: Path) -> dict[str, float]:
    if not settings.text:
        print("\nSKIPPED the perplexity, which needs --text FILE.")
        return {}
    tokens = read_tokens(settings.text)
    model, options = with_architecture(
        Path(__file__).with_name("perplexity.snug"), download(), folder
    )
    found = {
        name: perplexity(build(model, name, settings, folder, *options), tokens) for name in FLAGS
    }
    caption = f"On the first {len(tokens) - 1:,} tokens of {settings.text.name}."
    report.show(
        ["weights", "perplexity"], [(name, f"{found[name]:.3f}") for name in found], caption
    )
    change = 100 * (found["int8"] / found["f32"] - 1)
    print(report.verdict("A change of perplexity within 2%", change, low=-2, high=2))
    return found


def run(settings: Settings, folder: Path) -> dict[str, object]:
    libraries = {name: build(download(), name, settings, folder) for name in FLAGS}
    decodings = [race(libraries, threads, settings.rounds, folder) for threads in settings.threads]
    show(decodings)
    return {"decodings": decodings, "perplexities": perplexities(settings, folder)}
