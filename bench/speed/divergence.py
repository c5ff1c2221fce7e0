"""What quantisation costs SmolLM2-135M on a text, under Snug and under llama.cpp.

The measure is the mean Kullback-Leibler divergence of the next token's probabilities from those
that PyTorch computes, in f32, from the published bf16 weights.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

from bench.speed import report
from bench.speed.engines.llama_ggml import GgmlLlama
from bench.speed.llama_files import SMALL, File, checkpoint, gguf_path, read_config
from bench.speed.scorers import with_architecture
from bench.speed.settings import Settings
from tests.harness.compiler import CheckError, plan
from tests.harness.library import Context, compile_library
from tests.harness.values import Array

MODEL = Path(__file__).with_name("llama_scores.snug")
WINDOW, WINDOWS = 512, 8
KINDS = ["Q8_0", "Q4_K_M", "Q4_0"]
INT4 = ["--quantize", "int4"]

Scorer = Callable[[Array], Array]  # From a window's tokens to the logits that follow each.


@dataclass
class Quality:
    weights: str
    engine: str
    megabytes: float
    divergence: float
    percent_same: float  # Of the places, where the likeliest token is the reference's.


def read_windows(text: Path) -> Array:
    with text.open(errors="replace") as file:
        start = file.read(32 * WINDOW * WINDOWS)
    tokens = Tokenizer.from_file(str(checkpoint(SMALL) / "tokenizer.json")).encode(start).ids
    count = min(len(tokens) // WINDOW, WINDOWS)
    if count == 0:
        raise CheckError(f"{text} has under {WINDOW} tokens")
    return np.array(tokens[: count * WINDOW], np.int64).reshape(count, WINDOW)


class Reference:
    def __init__(self, windows: Array) -> None:
        model = AutoModelForCausalLM.from_pretrained(checkpoint(SMALL), dtype=torch.float32)
        self.windows = windows
        with torch.no_grad():
            self.logs = [
                model(row[None]).logits[0].log_softmax(-1) for row in torch.tensor(windows)
            ]

    def compare(self, scorer: Scorer) -> tuple[float, float]:
        divergences, same = [], []
        for tokens, wanted in zip(self.windows, self.logs, strict=True):
            found = torch.from_numpy(scorer(tokens)).log_softmax(-1)
            divergences.append((wanted.exp() * (wanted - found)).sum(-1))
            same.append(found.argmax(-1) == wanted.argmax(-1))
        return float(torch.cat(divergences).mean()), 100 * float(torch.cat(same).float().mean())


def under_snug(
    reference: Reference, kind: str, flags: list[str], settings: Settings, folder: Path
) -> Quality:
    model, options = with_architecture(MODEL, gguf_path(File(SMALL, kind)), folder)
    options += [*settings.snug_flags, *flags, "--context", WINDOW]
    context = Context(compile_library(model, folder / "_".join([kind, *flags]), *options))
    logits = np.empty((WINDOW, read_config(checkpoint(SMALL))["vocab_size"]), np.float32)

    def score(tokens: Array) -> Array:
        context.call(0, [], [tokens], [logits])
        return logits

    with contextlib.closing(context):
        figures = reference.compare(score)
    size = plan(model, *options)["weight_bytes"]
    return Quality(kind, f"Snug `{' '.join(flags)}`" if flags else "Snug", size / 1e6, *figures)


def under_ggml(reference: Reference, kind: str, settings: Settings) -> Quality:
    path = gguf_path(File(SMALL, kind))
    with contextlib.redirect_stderr(io.StringIO()):  # It describes the model at length.
        llama = GgmlLlama(max(settings.threads), path, flash=False)

    def score(tokens: Array) -> Array:
        llama.keep(0)
        return llama.decode(tokens, len(tokens))

    return Quality(kind, "llama.cpp", path.stat().st_size / 1e6, *reference.compare(score))


def show(qualities: list[Quality], caption: str) -> None:
    rows = [
        [one.weights, one.engine, one.megabytes, f"{one.divergence:.5f}", one.percent_same]
        for one in qualities
    ]
    report.show(
        ["file", "engine", "MB", "divergence", "% with the same first choice"], rows, caption
    )


def run(settings: Settings, folder: Path) -> list[Quality]:
    if not settings.text:
        print("\nSKIPPED, since it needs --text FILE.")
        return []
    reference = Reference(read_windows(settings.text))
    peer = {kind: under_ggml(reference, kind, settings) for kind in KINDS}
    own = {kind: under_snug(reference, kind, [], settings, folder) for kind in KINDS}
    variants = [[], INT4, [*INT4, "--precision", "int8"]]
    plain, *int4 = (under_snug(reference, "BF16", flags, settings, folder) for flags in variants)
    qualities = [plain, *(side[kind] for kind in KINDS for side in (own, peer)), *int4]
    show(qualities, f"On the first {reference.windows.size:,} tokens of {settings.text.name}.")
    for kind in KINDS:
        ratio = own[kind].divergence / peer[kind].divergence
        print(report.verdict(f"{kind} at most 1.1 times llama.cpp's", ratio, high=1.1))
    ratio = max(one.divergence for one in int4) / peer["Q4_0"].divergence
    print(report.verdict("`--quantize int4` at most llama.cpp's Q4_0", ratio, high=1))
    return qualities
