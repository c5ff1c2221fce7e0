"""The time of a token from exported decoders, beside ONNX Runtime with IO binding.

python3 -m bench.exported FILE.onnx... [--prompts 16 1024] [--tokens 32] [--rounds 7] [--threads 2]

It needs the target `snug_python`, and onnxruntime. Files come from `optimum-cli export onnx --task
text-generation-with-past` or from `python -m onnxruntime_genai.models.builder -e cpu`.
"""

from __future__ import annotations

import argparse
import functools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench import measure
from tests.harness.package import put_on_path
from tests.harness.values import Array

REST_SECONDS = 0.05  # For the other contender's threads to stop spinning.


class Peer:
    """Its cache stays in ONNX Runtime's own values. As in ONNX Runtime GenAI, the past and the
    present of a GenAI model share one buffer."""

    def __init__(self, path: Path, context: int, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = {port.name: port.shape for port in self.session.get_inputs()}
        genai = path.with_name("genai_config.json")
        self.decoder = json.loads(genai.read_text())["model"]["decoder"] if genai.exists() else None
        self.room = context if self.decoder else 0
        self.cache: dict[str, Any] = {}
        self.length = 0

    def prompt(self, tokens: Array) -> Array:
        self.length = 0
        for name, shape in self.inputs.items():
            if name.startswith("past_key_values"):
                width = self.decoder["head_size"] if self.decoder else shape[3]
                zeros = np.zeros((1, shape[1], self.room, width), np.float32)
                self.cache[name] = onnxruntime.OrtValue.ortvalue_from_numpy(zeros)
        return self.advance(tokens)

    def step(self, token: int) -> Array:
        return self.advance(np.array([token]))

    def advance(self, tokens: Array) -> Array:
        start, self.length = self.length, self.length + len(tokens)
        given = {
            "input_ids": tokens[None],
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(start, self.length)[None],
        }
        binding = self.session.io_binding()
        for name in given.keys() & self.inputs.keys():
            binding.bind_cpu_input(name, given[name])
        binding.bind_output("logits")
        for name, value in self.cache.items():
            binding.bind_ortvalue_input(name, value)
            present = name.replace("past_key_values", "present")
            if self.room:
                binding.bind_ortvalue_output(present, value)
            else:
                binding.bind_output(present)
        self.session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        if not self.room:
            self.cache = dict(zip(self.cache, presents, strict=True))
        return np.array(logits.numpy()[0, -1])


def seconds_a_token(model: Any, tokens: Array) -> float:
    time.sleep(REST_SECONDS)
    start = time.perf_counter()
    for token in tokens:
        model.step(token)
    return (time.perf_counter() - start) / len(tokens)


def compare(path: Path, arguments: argparse.Namespace) -> None:
    import snug

    context = max(arguments.prompts) + arguments.tokens * (arguments.rounds + 1) + 1
    models: dict[str, Any] = {
        "Snug": snug.compile(path, context=context, tokenizer="ids", threads=arguments.threads),
        "peer": Peer(path, context, arguments.threads),
    }
    for length in arguments.prompts:
        text = np.random.default_rng(0).integers(1000, size=length + arguments.tokens)
        found, expected = ([m.prompt(text[:length]), m.step(7)] for m in models.values())
        error = np.abs(np.subtract(found, expected)).max() / np.abs(expected).max()
        contenders = {
            name: functools.partial(seconds_a_token, model, text[length:])
            for name, model in models.items()
        }
        samples = measure.alternate(contenders, arguments.rounds)
        own, peer = (1e3 * measure.best_and_median(samples[name]) for name in models)
        figures = ["{:.2f} / {:.2f}".format(*each) for each in (own, peer, peer / own)]
        print(
            f"| {path.parent.name} | {length} | {' | '.join(figures)} | {error:.0e} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--prompts", nargs="+", type=int, default=[16, 1024])
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    put_on_path()
    print("| file | prompt | Snug, ms | ONNX Runtime, ms | times as fast | logits' error |")
    for path in arguments.paths:
        compare(path, arguments)


if __name__ == "__main__":
    main()
