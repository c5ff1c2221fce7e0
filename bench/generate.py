"""What generating text costs beyond the model's own calls, and what guessing ahead gains.

python3 -m bench.generate [overhead] [sampling] [guessing] [memory] [--model FOLDER] [--rounds 9]

It needs the target `snug_python`, and huggingface_hub unless --model names SmolLM2-135M-Instruct's
folder.
"""

from __future__ import annotations

import argparse
import functools
import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from bench import measure
from bench.measure import MIB
from tests.harness import language
from tests.harness.compiler import Executable, Word, run
from tests.harness.machine import peak_memory
from tests.harness.package import put_on_path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = "Once upon a time"
SAMPLED = ("--temperature", "0.8", "--top-p", "0.95", "--seed", "1")

CODE = """def total_price(items, tax):
    total = 0
    for item in items:
        if item.quantity > 0:
            total += item.price * item.quantity
    discount = 0.1 if total > 100 else 0.0
    return round(total * (1 - discount) * (1 + tax), 2)"""
TASKS = {
    "editing code": f"Rename the variable `total` to `amount` in this code:\n\n{CODE}",
    "a list": "List the numbers from 1 to 20, each as a sentence that says if it is even or odd.",
    "an explanation": "Why is the sky blue?",
    "a story": "Write a story about a lighthouse keeper.",
}

# Its logits are a constant, so nearly all the time is the sampler's.
WIDE = """
dim T <= 2000
weight logits = 2.5 * normal([151936])
entry prompt(tokens: i64[T]) -> (next) { return logits }
entry step(token: i64[]) -> (next) { return logits }
"""


def generate(program: Path, *words: Word) -> dict[str, Any]:
    return dict(json.loads(run(program, "generate", "--json", *words)))


def token_ms(program: Path, *words: Word) -> float:
    reply = generate(program, *words)
    return float(reply["generate_ms"] / (len(reply["tokens"]) - 1))


def printed_token_ms(program: Path, reply: dict[str, Any], *words: str) -> float:
    """As a reader of its pipe sees it, from the first byte to the last."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "generate", *words], **pipes) as process:
        assert process.stdout is not None
        process.stdout.read(1)
        start = time.perf_counter()
        process.stdout.read(len(reply["text"].encode()))
        return 1e3 * (time.perf_counter() - start) / (len(reply["tokens"]) - 1)


def python_token_ms(model: Any, **options: float) -> float:
    start = time.perf_counter()
    reply = model.generate(STORY, guess=False, **options)
    return float((1e3 * (time.perf_counter() - start) - reply.prompt_ms) / (len(reply.tokens) - 1))


def step_ms(program: Path) -> float:
    report = run(program, "bench", "--entry", "step", "--seconds", "0.6", "--json")
    return float(json.loads(report)["mean_ms"])


def show(samples: dict[str, list[float]]) -> None:
    first = measure.best_and_median(next(iter(samples.values())))
    for name, times in samples.items():
        figures = measure.best_and_median(times)
        ratios = figures / first
        print(
            f"  {name:28}{figures[0]:8.3f} /{figures[1]:7.3f} ms{ratios[0]:8.3f} /{ratios[1]:6.3f}"
        )


def overhead(folder: Path, work: Path, rounds: int) -> None:
    """With a short context, which `bench` fills and starts again, all see the same lengths."""
    put_on_path()
    import snug

    warnings.simplefilter("ignore")
    for flags in [], ["--quantize", "int4", "--precision", "int8"]:
        program = Executable.compile(folder, work / "model", "--context", 96, *flags).path
        contenders = {"bench": functools.partial(step_ms, program)}
        for name, words in ("generate", (STORY, "--no-guess")), ("sampled", (STORY, *SAMPLED)):
            reply = generate(program, *words)
            contenders[name] = functools.partial(printed_token_ms, program, reply, *words)
        model = snug.compile(folder, context=96, flags=flags)
        contenders["Python"] = functools.partial(python_token_ms, model)
        sampled = {"temperature": 0.8, "top_p": 0.95, "seed": 1}
        contenders["Python, sampled"] = functools.partial(python_token_ms, model, **sampled)
        print("A token, best / median, and over bench's:", *flags)
        show(measure.alternate(contenders, rounds))


def sampling(folder: Path, work: Path, rounds: int) -> None:
    (work / "wide.snug").write_text(WIDE)
    tokenizer = language.write_folder(work / "toy", language.letters(), eos_token_id=200_000)
    program = Executable.compile(work / "wide.snug", work / "wide", "--tokenizer", tokenizer).path
    ways = [
        "--temperature 0",
        "--top-k 20 --top-p 0.8",
        "--min-p 0.05",
        "--top-p 0.95",
        "--top-k 0",
    ]
    contenders = {
        way: functools.partial(token_ms, program, "a", "--max-tokens", 300, *way.split())
        for way in ways
    }
    print("Choosing one of 151,936 tokens:")
    show(measure.alternate(contenders, rounds))


def guessing(folder: Path, work: Path, rounds: int) -> None:
    program = Executable.compile(folder, work / "model").path
    for name, task in TASKS.items():
        words = (program, "--chat", task, "--max-tokens", 120)
        reply = generate(*words)
        assert reply["tokens"] == generate(*words, "--no-guess")["tokens"]
        print(f"{name}: {reply['guessed_tokens']} of {len(reply['tokens'])} tokens were guessed")
        contenders = {
            "--no-guess": functools.partial(token_ms, *words, "--no-guess"),
            "guessing": functools.partial(token_ms, *words),
        }
        show(measure.alternate(contenders, rounds))


def memory(folder: Path, work: Path, rounds: int) -> None:
    options = ("--context", 6144, "--memory-budget", "640MiB")
    program = Executable.compile(folder, work / "model", *options)
    numbers = np.random.default_rng(0).integers(100, size=200)
    (work / "turns").write_text("".join(f"Is {number} even?\n" for number in numbers))
    script = 'exec "$0" generate --chat --max-tokens 8 --json < "$1/turns" > "$1/replies"'
    peak = peak_memory(work, "sh", "-c", script, program.path, work)
    turns = [json.loads(line) for line in (work / "replies").read_text().splitlines()]
    print(f"A chat of {len(turns)} turns and {len(turns[-1]['prompt_tokens'])} tokens:")
    print(f"  planned {program.info['total_bytes'] / MIB:.1f} MiB, peak {peak / MIB:.1f} MiB")
    for turn in turns[1], turns[-1]:
        fresh = len(turn["prompt_tokens"]) - turn["cached_tokens"]
        print(f"  {fresh} tokens after {turn['cached_tokens']} in {turn['prompt_ms']:.0f} ms")


def main() -> None:
    parts = {part.__name__: part for part in (overhead, sampling, guessing, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.model is None:
        from huggingface_hub import snapshot_download

        arguments.model = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as work:
        for name in arguments.parts or parts:
            parts[name](Path(arguments.model), Path(work), arguments.rounds)


if __name__ == "__main__":
    main()
