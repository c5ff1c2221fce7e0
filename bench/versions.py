"""Two compilers side by side: python3 -m bench.versions OLD_SNUG

Times ResNet-18, ResNet-50 and the word LSTM's training step, as compiled by OLD_SNUG and by the
compiler that SNUG names, in alternation. Needs NumPy. With --networks it times the models of
bench.speed instead, whose first export needs the packages of bench/speed/requirements.txt.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench import measure
from bench.speed.rows import ROWS
from tests.harness.compiler import ROOT, Word, compiler_path, load_arrays, run, save_arrays
from tests.harness.values import Array

RESNETS = {
    "resnet18": ROOT / "examples" / "resnet" / "resnet.snug",
    "resnet50": ROOT / "bench" / "resnet50.snug",
}
WORD_LSTM = ROOT / "examples" / "word_lstm" / "word_lstm.snug"


@dataclass
class Workload:
    name: str
    model: Path
    options: list[Word]
    inputs: dict[str, Array]


def workloads(given: argparse.Namespace) -> list[Workload]:
    generator = np.random.default_rng(0)
    pictures = generator.integers(0, 256, (8, 224, 224, 3), np.uint8)
    if given.pictures:
        pictures = np.load(given.pictures)
    found = []
    for name, model in RESNETS.items():
        path = getattr(given, name)
        weights: list[Word] = ["--weights", path] if path else ["--random-weights"]
        for batch in 1, 8:
            options = [*weights, "--dim", f"B={batch}"]
            found.append(
                Workload(f"{name}-{batch}", model, options, {"pictures": pictures[:batch]})
            )
    text = generator.integers(0, 10000, (32, 31), np.int32)
    inputs: dict[str, Array] = {"text": text, "text_len": np.full(32, 31, np.int32)}
    found.append(
        Workload("word_lstm", WORD_LSTM, ["--entry", "train", "--max-dim", "T=31"], inputs)
    )
    return [each for each in found if not given.only or each.name in given.only]


def networks(given: argparse.Namespace) -> Iterator[Workload]:
    for name, row in ROWS.items():
        if not given.only or name in given.only:
            yield Workload(name, row.model("dynamo"), [], load_arrays(row.inputs()))


def fastest_call(*command: Word) -> float:
    return float(json.loads(run(*command, "--json"))["min_ms"])


def compare(workload: Workload, folder: Path, given: argparse.Namespace) -> None:
    inputs = save_arrays(folder / "inputs.npz", workload.inputs)
    contenders, sizes = {}, []
    for side, compiler in ("old", given.old), ("new", compiler_path()):
        path = folder / side
        options = [*workload.options, "--max-threads", given.threads]
        run(compiler, "compile", workload.model, "-o", path, *options)
        contenders[side] = partial(fastest_call, path, "bench", inputs, "--seconds", given.seconds)
        sizes.append(json.loads(run(compiler, "plan", workload.model, "--json", *options)))
    samples = measure.alternate(contenders, given.rounds)
    old, new = (measure.best_and_median(samples[side]) for side in contenders)
    times = "".join(f"{best:10.2f} /{median:7.2f}" for best, median in (old, new, new / old))
    memory = "".join(f"{plan['total_bytes'] / measure.MIB:9.0f}" for plan in sizes)
    print(f"{workload.name:15}{times}{memory}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="the compiler to compare with")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as resnet18-1")
    parser.add_argument("--networks", action="store_true", help="those of bench.speed")
    for name in RESNETS:
        parser.add_argument(f"--{name}", type=Path, help="timm's weights, instead of random ones")
    parser.add_argument("--pictures", type=Path, help="a .npy file of u8[8, 224, 224, 3]")
    parser.add_argument("--threads", type=int, default=measure.CORES)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=0.3, help="of calls, for one sample")
    given = parser.parse_args()
    print(f"{measure.describe_machine(given.threads)}; best / median of each round's fastest call")
    print(f"{'':15}{'old ms':>19}{'new ms':>19}{'new / old':>19}{'old MiB':>9}{'new MiB':>9}")
    with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
        for workload in (networks if given.networks else workloads)(given):
            compare(workload, Path(folder), given)


if __name__ == "__main__":
    main()
