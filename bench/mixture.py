"""Mixtures of experts beside transformers: python3 -m bench.mixture

Times a prompt and the tokens after it, on models of four layers with random weights in bf16.
Needs `pip install numpy torch transformers`.
"""

from __future__ import annotations

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from bench import measure
from bench.speed.machine import bandwidth
from tests.harness.compiler import plan
from tests.harness.library import Context, compile_library

EXPERTS, CHOSEN, VOCABULARY = 64, 8, 8192
MIXTURE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 1024,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "num_experts": EXPERTS,
    "num_experts_per_tok": CHOSEN,
    "moe_intermediate_size": 384,
    "tie_word_embeddings": True,
    "initializer_range": 0.005,  # With more, all tokens come to choose the same experts.
}
MODELS = {
    "qwen3_moe": MIXTURE,
    "qwen3_next": MIXTURE
    | {
        "shared_expert_intermediate_size": 384,
        "linear_num_key_heads": 8,
        "linear_num_value_heads": 16,
    },
}
OPTIONS = ["--precision f32", "--precision bf16", "--quantize int4 --precision int8"]
PROMPT, STEP = range(2)  # The model's entries.
LENGTH, STEPS = 512, 16
TOKENS = np.random.default_rng(0).integers(0, VOCABULARY, LENGTH + STEPS)
SETTLING_SECONDS = 0.1  # PyTorch's threads spin for a while after a call.


class Ours:
    def __init__(self, library: Path) -> None:
        self.context = Context(library)
        self.logits = np.empty(VOCABULARY, np.float32)

    def prompt(self) -> None:
        self.context.call(PROMPT, [LENGTH], [TOKENS], [self.logits])

    def step(self, at: int) -> None:
        self.context.call(STEP, [], [TOKENS[at:]], [self.logits])


class Theirs:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.output: Any = None

    def prompt(self) -> None:
        self.output = self.model(torch.tensor(TOKENS[None, :LENGTH]), logits_to_keep=1)

    def step(self, at: int) -> None:
        cache = self.output.past_key_values
        self.output = self.model(torch.tensor(TOKENS[None, at : at + 1]), past_key_values=cache)


def random_model(model_type: str) -> Any:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **MODELS[model_type])
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    model.get_input_embeddings().weight.normal_()
    return model


def share_read(model: Any) -> float:
    """The share of the weights that one token needs."""
    counts = [(w.numel(), ".experts." in name) for name, w in model.named_parameters()]
    read = sum(count * CHOSEN / EXPERTS if is_stack else count for count, is_stack in counts)
    return float(read / sum(count for count, _ in counts))


def prompt_seconds(engine: Ours | Theirs, steps: list[float]) -> float:
    """Adds the mean time of the tokens after the prompt to `steps`."""
    time.sleep(SETTLING_SECONDS)
    seconds = measure.seconds_of(engine.prompt)
    steps.append(sum(measure.seconds_of(engine.step, LENGTH + i) for i in range(STEPS)) / STEPS)
    return seconds


def compare(model_type: str, work: Path, threads: int, rounds: int) -> None:
    model = random_model(model_type)
    folder = work / model_type
    model.save_pretrained(folder)
    exact = Theirs(copy.deepcopy(model).float())
    engines: dict[str, Ours | Theirs] = {
        "transformers f32": exact,
        "transformers bf16": Theirs(model),
    }
    read = {}
    for number, options in enumerate(OPTIONS):
        words = [*options.split(), "--max-threads", str(threads)]
        engines[options] = Ours(compile_library(folder, work / f"{model_type}{number}", *words))
        read[options] = plan(folder, *words)["weight_bytes"] * share_read(model)

    steps: dict[str, list[float]] = {name: [] for name in engines}
    contenders: dict[str, Callable[[], float]] = {
        name: partial(prompt_seconds, engine, steps[name]) for name, engine in engines.items()
    }
    samples = measure.alternate(contenders | {"GB/s": partial(bandwidth, work, threads)}, rounds)
    ours = engines[OPTIONS[0]]
    assert isinstance(ours, Ours)
    np.testing.assert_allclose(ours.logits, exact.output.logits[0, -1], rtol=1e-4, atol=1e-2)

    rates = np.percentile(samples["GB/s"], [100, 50])
    print(f"\n{model_type}; the read bandwidth was {rates[0]:.1f} / {rates[1]:.1f} GB/s")
    print(f"{'':34}{'prompt, ms':>16}{'token, ms':>16}{'% of bandwidth':>16}")
    for name in engines:
        prompt, step = (1e3 * measure.best_and_median(x[name]) for x in (samples, steps))
        columns = [prompt, step, *([read[name] / step / rates / 1e4] if name in read else [])]
        print(f"{name:34}" + "".join("{:.1f} / {:.1f}".format(*x).rjust(16) for x in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL_TYPE")
    parser.add_argument("--threads", type=int, default=measure.CORES)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    versions = f"transformers {transformers.__version__}, PyTorch {torch.__version__}"
    print(f"{measure.describe_machine(arguments.threads)}; {versions}; best / median")
    for model_type in arguments.models:
        with tempfile.TemporaryDirectory() as work:
            compare(model_type, Path(work), arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
