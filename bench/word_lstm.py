"""The word LSTM's training step in Snug and in PyTorch: python3 -m bench.word_lstm

Needs `pip install numpy torch`. Each round measures the FMA peak and one step of each contender, so
that all see the same machine. They start from the same weights and get the same batches.
"""

from __future__ import annotations

import argparse
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench import measure, word_lstm_peer
from bench.measure import alternate, seconds_of
from tests.harness.compiler import ROOT, Executable, Word, save_arrays
from tests.harness.library import Context, compile_library
from tests.harness.machine import peak_memory
from tests.harness.values import Array

MODEL = ROOT / "examples" / "word_lstm" / "word_lstm.snug"
SNUG = "Snug"
CHECKED_STEPS = 3

Step = Callable[[Array, Array], float]


def batches(given: argparse.Namespace) -> Iterator[tuple[Array, Array]]:
    """Full rows of words whose frequencies follow Zipf's law."""
    generator = np.random.default_rng(0)
    shares = 1 / np.arange(1, given.words + 1)
    shares /= shares.sum()
    while True:
        text = generator.choice(given.words, (given.batch, given.steps + 1), p=shares)
        yield text.astype(np.int32), np.full(given.batch, given.steps + 1, np.int32)


def prepare_snug(folder: Path, given: argparse.Namespace) -> tuple[int, Step]:
    """The peak memory of an executable that takes a few steps, and the same step in a library."""
    path = folder / "word_lstm"
    options: list[Word] = ["--entry", "train", "--weights", folder / "weights.npz"]
    options += ["-D", f"V={given.words}", "-D", f"H={given.width}", "--max-threads", given.threads]
    options += ["--max-dim", f"B={given.batch}", "--max-dim", f"T={given.steps + 1}"]
    print(f"compiled in {seconds_of(Executable.compile, MODEL, path, *options):.1f} s")
    memory = peak_memory(folder, path, "run", folder / "batch.npz", "--repeat", CHECKED_STEPS)
    context = Context(compile_library(MODEL, path, *options), given.threads)
    loss, count = np.empty((), np.float32), np.empty((), np.int64)

    def step(text: Array, lengths: Array) -> float:
        context.call(0, text.shape, [text, lengths], [loss, count])
        return float(loss)

    return memory, step


def check_agreement(steps: dict[str, Step], given: argparse.Namespace) -> None:
    first = list(itertools.islice(batches(given), CHECKED_STEPS))
    losses = {name: [step(*batch) for batch in first] for name, step in steps.items()}
    if not all(np.allclose(found, losses[SNUG], rtol=1e-3, atol=0) for found in losses.values()):
        sys.exit(f"the losses differ: {losses}")
    print(f"all begin with the losses {np.round(losses[SNUG], 3)}")


def time_step(step: Step, source: Iterator[tuple[Array, Array]]) -> float:
    """The step before warms the caches, and outlasts the spinning of another's threads."""
    before, timed = next(source), next(source)
    step(*before)
    return seconds_of(step, *timed)


def report(samples: dict[str, list[float]], memory: dict[str, int], gigaflop: float) -> None:
    peers = [measure.best_and_median(samples[name]) for name in memory if name != SNUG]
    speed_up = np.min(peers, axis=0) / measure.best_and_median(samples[SNUG])
    measure.show_contest(samples, memory, gigaflop, {"Snug's speed-up on the fastest": speed_up})


def compare(folder: Path, given: argparse.Namespace) -> None:
    text, lengths = next(batches(given))
    batch = save_arrays(folder / "batch.npz", {"text": text, "text_len": lengths})
    sizes = given.words, given.width, given.threads
    memory: dict[str, int] = {}
    steps: dict[str, Step] = {}
    for mode, optimiser in itertools.product(given.modes, word_lstm_peer.OPTIMISERS):
        name = f"PyTorch {mode}, {optimiser}"
        peer = [sys.executable, "-m", word_lstm_peer.__name__, mode, optimiser, *sizes, batch]
        memory[name] = peak_memory(folder, *peer)
        trainer = word_lstm_peer.Trainer(mode, optimiser, *sizes)
        steps[name] = trainer.step
    save_arrays(folder / "weights.npz", trainer.weights())
    measure.use_empty_cache(folder)
    memory[SNUG], steps[SNUG] = prepare_snug(folder, given)
    check_agreement(steps, given)

    contenders: dict[str, Callable[[], float]] = {
        "peak": partial(measure.fma_peak, folder, given.threads),
        **{name: partial(time_step, step, batches(given)) for name, step in steps.items()},
    }
    # Each weight of two layers and of the output takes part in three products.
    weights = (16 * given.width + given.words) * given.width
    report(alternate(contenders, given.rounds), memory, 6 * weights * text[:, 1:].size / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=10000)
    parser.add_argument("--width", type=int, default=200)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--steps", type=int, default=30, help="predictions in a row")
    parser.add_argument("--threads", type=int, default=measure.CORES)
    parser.add_argument("--rounds", type=int, default=20)
    modes = word_lstm_peer.MODES
    parser.add_argument("--modes", nargs="+", choices=modes, default=modes)
    given = parser.parse_args()
    machine = measure.describe_machine(given.threads)
    print(f"{machine}; PyTorch {word_lstm_peer.VERSION}; {given.batch} x {given.steps}")
    with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
        compare(Path(folder), given)


if __name__ == "__main__":
    main()
