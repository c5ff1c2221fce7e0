"""Ordinary programs under tight budgets: python3 -m bench.fit.run [PROGRAM ...]

Needs `pip install numpy safetensors`. Each program in this folder is planned at its full size, and
timed with and without its budget, in turn, in processes whose peak memory is measured from outside.
At a smaller size, its results under its smallest budget are compared with those of the plain
program, which stores every value whole.
"""

from __future__ import annotations

import argparse
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from bench.budget_steps import compare, judge, judge_time, prepare, try_plan
from bench.measure import CORES, MIB, describe_machine
from tests.harness.compiler import Word, save_arrays, snug
from tests.harness.values import Array

MOST_SLOWDOWN = 1.5
MOST_ERROR = 1e-5
PLAIN = [f"--disable-pass={name}" for name in ("narrow", "restructure", "sparse", "stream")]


@dataclass(frozen=True)
class Program:
    """The sizes are replacements in its text."""

    budget_mib: int
    small: Mapping[str, str]
    timed: Mapping[str, str] = field(default_factory=dict)  # Where a call would take minutes.


PROGRAMS = {
    "shifted_logits": Program(800, {"151936": "15193", "8192": "819", "1024": "256"}),
    "contrastive": Program(200, {"32768": "3276"}),
    "shared_mask": Program(300, {"65536": "2553"}),
    "sinkhorn": Program(96, {"50000": "1500"}, timed={"50000": "5000"}),
    "large_image": Program(448, {"4096": "409"}),
    "table_adamw": Program(450, {"49152": "4915"}),
    "table_sgd": Program(200, {"1000000": "10000"}),
    "causal_layers": Program(400, {"65536": "2553"}, timed={"65536": "16384"}),
    "last_logits": Program(640, {"151936": "15193", "8192": "819"}),
}


def resized(name: str, sizes: Mapping[str, str], folder: Path) -> Path:
    text = Path(__file__).with_name(f"{name}.snug").read_text()
    for old, new in sizes.items():
        text = text.replace(old, new)
    path = folder / f"{name}.snug"
    path.write_text(text)
    return path


def random_inputs(model: Path) -> list[Word]:
    """Floats are small, so that no softmax is all but one term. Integers are below 4,096."""
    generator = np.random.default_rng(0)
    heading = snug("ir", model, "--random-weights").partition("entry ")[2].partition("->")[0]
    arrays: dict[str, Array] = {}
    for name, element, sizes in re.findall(r"(\w+): (\w+)\[(.*?)\]", heading):
        shape = [int(size) for size in sizes.split(",")]
        arrays[name] = (
            generator.integers(4096, size=shape)
            if element == "i64"
            else generator.standard_normal(shape, np.float32) / 4
        )
    return [save_arrays(model.with_suffix(".npz"), arrays)]


def error_between(found: Path | None, wanted: Path | None) -> float:
    """The largest, over the tensors, of the length of the difference over that of the tensor."""
    assert found and wanted
    ours, theirs = load_file(found), load_file(wanted)
    pairs = [(ours[key].astype(float), value.astype(float)) for key, value in theirs.items()]
    return max(float(np.linalg.norm(a - b) / (np.linalg.norm(b) or 1)) for a, b in pairs)


def measure(name: str, folder: Path, given: argparse.Namespace) -> None:
    program = PROGRAMS[name]
    options: list[Word] = ["--random-weights", "--max-threads", given.threads]
    budget: list[Word] = ["--memory-budget", program.budget_mib * MIB]
    print(f"\n== {name}")
    planned = try_plan(resized(name, {}, folder), *options, *budget)
    judge("MiB at the full size", planned["total_bytes"] / MIB, program.budget_mib)

    model = resized(name, program.small, folder)
    least = try_plan(model, *options, "--sweep")["smallest_budget_bytes"]
    inputs = random_inputs(model)
    plain = prepare("plain", folder, model, [*options, *PLAIN], inputs)
    fitted = prepare("smallest", folder, model, [*options, "--memory-budget", least], inputs)
    judge("error, in 1e-5", error_between(fitted.results, plain.results) / MOST_ERROR, 1)
    if given.rounds:
        model = resized(name, program.timed, folder)
        inputs = random_inputs(model)
        free = prepare("no budget", folder, model, options, inputs)
        fitted = prepare(f"{program.budget_mib} MiB", folder, model, [*options, *budget], inputs)
        compare([free, fitted], given.rounds)
        judge_time("time over that without a budget", fitted, free, MOST_SLOWDOWN)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=3, help="0 times nothing")
    parser.add_argument("--threads", type=int, default=CORES)
    given = parser.parse_args()
    print(describe_machine(given.threads))
    for name in given.programs or PROGRAMS:
        with tempfile.TemporaryDirectory(prefix="snug-fit-") as folder:
            measure(name, Path(folder), given)


if __name__ == "__main__":
    main()
