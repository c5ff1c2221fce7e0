"""What memory budgets cost on full-size workloads: python3 -m bench.budget [FIGURE ...]

Needs `pip install numpy safetensors torch`. Each program runs in a process of its own, whose peak
memory is measured from outside. In a round, each takes one step to warm up and three that count.
The last three figures only plan.
"""

from __future__ import annotations

import argparse
import json
import math
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import measure
from bench.budget_steps import (
    Contender,
    compare,
    judge,
    judge_time,
    prepare,
    try_plan,
    verdict,
)
from bench.measure import MIB
from tests.harness.compiler import ROOT, Word, plan, save_arrays
from tests.harness.configs import write_config
from tests.harness.values import Array

TRANSFORMER = ROOT / "examples/transformer/transformer.snug"
TRANSDUCER = ROOT / "examples/transducer/transducer.snug"
HEAD, RESNET, LSTM = (ROOT / f"bench/budget_{n}.snug" for n in ("head", "resnet", "lstm"))

TRANSFORMER_SIZES = {"V": 32000, "WIDTH": 512, "HEADS": 8, "HIDDEN": 2048, "LAYERS": 6}
TINY_TRANSFORMER_SIZES = {"V": 99, "WIDTH": 16, "HEADS": 2, "HIDDEN": 32, "LAYERS": 1}
TINY_OPTIONS = {
    TRANSDUCER: "-D V=99 -D ENCODER=8 -D PREDICTOR=8 -D JOINT=8 -D STRIDES=[2] --max-dim T=40",
    HEAD: "-D V=999 -D WIDTH=32 --max-dim N=256",
    RESNET: "-D SIZE=32 -D WIDTH=4 -D BLOCKS=[1,1] --max-dim B=4",
    LSTM: "-D H=8 -D LAYERS=1 --max-dim T=64",
}

generator = np.random.default_rng(0)


def tokens(count: int, *shape: int) -> Array:
    return generator.integers(1, count, shape, np.int32)


def budget(size: float) -> list[Word]:
    return ["--memory-budget", int(size)]


@dataclass(frozen=True)
class Bench:
    folder: Path
    given: argparse.Namespace

    def sizes(self) -> dict[str, float]:
        chosen = TINY_TRANSFORMER_SIZES if self.given.tiny else TRANSFORMER_SIZES
        return {**chosen, "DROPOUT": self.given.dropout}

    def options(self, model: Path, target: str = "cpu") -> list[Word]:
        words: list[Word] = [*shlex.split(TINY_OPTIONS.get(model, "") * self.given.tiny)]
        if model == TRANSFORMER:
            words += [f"-D={name}={value}" for name, value in self.sizes().items()]
        threads: list[Word] = ["--max-threads", self.given.threads]
        return [*words, "--target", target, *(threads if target == "cpu" else [])]

    def prepare(
        self, name: str, model: Path, *options: Word, batch: Mapping[str, Array] | None = None
    ) -> Contender:
        """Without a batch, the inputs are random and at their bounds."""
        inputs: list[Word] = [save_arrays(self.folder / f"{name}.npz", batch)] if batch else []
        return prepare(name, self.folder, model, [*self.options(model), *options], inputs)

    def extent(self, full: int, tiny: int) -> int:
        return tiny if self.given.tiny else full


def sentences(bench: Bench, count: int) -> dict[str, Array]:
    source, target = tokens(int(bench.sizes()["V"]), 2, count, 64)
    lengths = np.full(count, 64, np.int32)
    return {"source": source, "source_len": lengths, "target": target, "target_len": lengths}


def sentence_options(count: int) -> list[Word]:
    return [
        *shlex.split(f"--entry train --dim B={count} --dim S=64 --dim T=64 -D TOKENS={64 * count}")
    ]


def transformer(bench: Bench) -> None:
    count = bench.extent(64, 4)
    batch, weights = sentences(bench, count), bench.folder / "weights.npz"
    command = [bench.given.python, "-m", "bench.budget_peer", json.dumps(bench.sizes())]
    command += [bench.given.threads, save_arrays(bench.folder / "batch.npz", batch), weights]
    peer = Contender("PyTorch", bench.folder, command)
    peer.measure()  # It writes the weights that all start from.

    def step(name: str, batch: dict[str, Array], *options: Word) -> Contender:
        shape = sentence_options(len(batch["source"]))
        return bench.prepare(name, TRANSFORMER, *shape, "--weights", weights, *options, batch=batch)

    free = step("no budget", batch)
    fitted = step("1,100 MiB", batch, *budget(1100 * MIB))
    larger = step("1,100 MiB, 4 x batch", sentences(bench, 4 * count), *budget(1100 * MIB))
    offloaded = step("512 MiB, offload", batch, *budget(512 * MIB), "--offload")
    peer.reports.clear()  # Those are from another time.
    compare([peer, free, fitted, larger, offloaded], bench.given.rounds, [free, fitted, offloaded])
    if bench.given.dropout == 0:
        print(f"the loss is PyTorch's: {verdict(math.isclose(peer.loss, free.loss, rel_tol=1e-5))}")
    judge_time("time in 1,100 MiB over PyTorch's", fitted, peer, 0.5)
    judge_time("time for a token at 4 x batch", larger, fitted, 1.1, work=4)
    judge_time("time with offload", offloaded, fitted, 2)


def transducer(bench: Bench) -> None:
    samples = bench.extent(1500, 40) * 160 - 1  # The most that make so many frames.
    batch = {
        "speech": generator.standard_normal((16, samples), np.float32),
        "speech_len": np.full(16, samples, np.int32),
        "labels": tokens(bench.extent(5002, 99), 16, 50),
        "labels_len": np.full(16, 50, np.int32),
    }
    # Without a budget it may be too large to run, so a loose budget is the reference.
    both = [
        bench.prepare(f"{size} MiB", TRANSDUCER, "--entry=train", *budget(size * MIB), batch=batch)
        for size in (4096, 768)
    ]
    compare(both, bench.given.rounds, both)
    judge("seconds in 768 MiB", both[1].median, 40)


def beyond_arena(bench: Bench, model: Path, target: str, *options: Word) -> int:
    found = plan(model, *bench.options(model, target), *options)
    return int(found["weight_bytes"] + found["state_bytes"] + found["port_bytes"])


def head_options(bench: Bench, target: str = "cpu") -> list[Word]:
    return ["--entry=head", *budget(beyond_arena(bench, HEAD, target, "--entry=head") + 128 * MIB)]


def resnet_options(bench: Bench, target: str = "cpu") -> list[Word]:
    """The threads' scratch counts against the arena's share."""
    return budget(beyond_arena(bench, RESNET, target) + 768 * MIB)


def lstm_options(bench: Bench, target: str = "cpu") -> list[Word]:
    arena = plan(LSTM, *bench.options(LSTM, target))["arena_bytes"]
    return budget(beyond_arena(bench, LSTM, target) + arena / 10)


def head(bench: Bench) -> None:
    count, width = bench.extent(8192, 256), bench.extent(1024, 32)
    x = generator.standard_normal((count, width), np.float32)
    batch = {"x": x, "targets": tokens(bench.extent(128000, 999), count)}
    parts = {"x": x.reshape(16, -1, width)}
    products = bench.prepare("three products", HEAD, "--entry=products", batch=parts)
    free = bench.prepare("no budget", HEAD, "--entry=head", batch=batch)
    fitted = bench.prepare("128 MiB beyond", HEAD, *head_options(bench), batch=batch)
    compare([products, free, fitted], bench.given.rounds, [free, fitted])
    judge_time("time over the products'", fitted, products, 1.2)


def resnet(bench: Bench) -> None:
    count, side = bench.extent(32, 4), bench.extent(224, 32)
    batch = {"pictures": tokens(256, count, side, side, 3), "labels": tokens(1000, count)}
    free = bench.prepare("no budget", RESNET, batch=batch)
    fitted = bench.prepare("arena of 768 MiB", RESNET, *resnet_options(bench), batch=batch)
    compare([free, fitted], bench.given.rounds, [free, fitted])
    judge_time("time over that without a budget", fitted, free, 1.4)


def lstm(bench: Bench) -> None:
    text = tokens(256, bench.extent(4096, 64) + 1, 16)
    batch = {"text": text[:-1], "next": text[1:]}
    free = bench.prepare("no budget", LSTM, batch=batch)
    fitted = bench.prepare("a tenth of the arena", LSTM, *lstm_options(bench), batch=batch)
    compare([free, fitted], bench.given.rounds, [free, fitted])
    judge("share of the arena", fitted.plan["arena_bytes"] / free.plan["arena_bytes"], 0.1)


def gpt2_folder(bench: Bench) -> Path:
    sizes = {"n_embd": 24} if bench.given.tiny else {"n_layer": 12, "vocab_size": 50257}
    return write_config(bench.folder / "gpt2", "gpt2", **sizes)


def gpt2(bench: Bench) -> None:
    """One token. The budget is planned for the other entries too."""
    model = gpt2_folder(bench)
    options = [*bench.options(model), "--random-weights", "--context", "1024"]
    call: list[Word] = ["--entry", "step", "token=5"]
    free = prepare("no budget", bench.folder, model, options, call)
    options += [*budget(192 * MIB), "--offload"]
    fitted = prepare("192 MiB, offload", bench.folder, model, options, call)
    compare([free, fitted], bench.given.rounds)
    judge("peak in MiB", fitted.peak / MIB, 192 + 16)


def examples(bench: Bench) -> Iterator[tuple[str, Path]]:
    for model in [LSTM] if bench.given.tiny else sorted(ROOT.glob("examples/*/*.snug")):
        yield model.stem, model


def sweeps(bench: Bench) -> None:
    """The smallest budget of each example compiles, and so do larger ones."""
    for name, model in examples(bench):
        options = [*bench.options(model), *(sentence_options(64) if model == TRANSFORMER else [])]
        start = time.perf_counter()
        totals = [stop["total_bytes"] for stop in plan(model, *options, "--sweep")["sweep"]]
        seconds = time.perf_counter() - start
        budgets = {totals[-1], *map(math.ceil, np.geomspace(totals[-1], totals[0], 4)[1:])}
        holds = all(try_plan(model, *options, *budget(b))["total_bytes"] <= b for b in budgets)
        print(
            f"{name:14}{totals[0] / MIB:10.1f} to{totals[-1] / MIB:8.1f} MiB in {len(totals):2} "
            f"plans; within budgets: {verdict(holds)}; {seconds:.1f} s: {verdict(seconds < 20)}"
        )


def arenas(bench: Bench) -> None:
    for name, model in examples(bench):
        for target in "cpu", "cuda":
            found = plan(model, *bench.options(model, target))
            excess = max(found["arena_bytes"], 1) / max(found["lower_bound_bytes"], 1) - 1
            judge(f"{name:14}{target:6}% over the lower bound", 100 * excess, 2)


def cuda(bench: Bench) -> None:
    """The same budgets, as plans for a GPU."""
    cases: dict[str, tuple[Path, list[Word]]] = {
        "transformer": (TRANSFORMER, [*sentence_options(64), *budget(1100 * MIB)]),
        "4 x batch": (TRANSFORMER, [*sentence_options(256), *budget(1100 * MIB)]),
        "with offload": (TRANSFORMER, [*sentence_options(64), *budget(512 * MIB), "--offload"]),
        "transducer": (TRANSDUCER, ["--entry=train", *budget(768 * MIB)]),
        "head": (HEAD, head_options(bench, "cuda")),
        "resnet": (RESNET, resnet_options(bench, "cuda")),
        "lstm": (LSTM, lstm_options(bench, "cuda")),
        "gpt2": (gpt2_folder(bench), [*budget(192 * MIB), "--offload", "--context=1024"]),
    }
    for name, (model, options) in cases.items():
        found = try_plan(model, *bench.options(model, "cuda"), *options)
        size = int(str(options[options.index("--memory-budget") + 1]))
        judge(f"{name:14}MiB", found["total_bytes"] / MIB, size / MIB)


FIGURES: dict[str, Callable[[Bench], None]] = {
    figure.__name__: figure
    for figure in (transformer, transducer, head, resnet, lstm, gpt2, sweeps, arenas, cuda)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="*", help=f"of {', '.join(FIGURES)} (default: all)")
    parser.add_argument("--threads", type=int, default=measure.CORES)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--dropout", type=float, default=0.1, help="the transformer's")
    parser.add_argument("--python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--tiny", action="store_true", help="toy sizes, to try the benchmark")
    given = parser.parse_args()
    for name in set(given.figures) - FIGURES.keys():
        parser.error(f"there is no figure '{name}'")
    print(measure.describe_machine(given.threads))
    for name in given.figures or FIGURES:
        with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
            peak = measure.fma_peak(Path(folder), given.threads)
            print(f"\n== {name}, at an FMA peak of {peak:.0f} GFLOP/s", flush=True)
            FIGURES[name](Bench(Path(folder), given))


if __name__ == "__main__":
    main()
