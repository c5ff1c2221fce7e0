"""The analogy model in Snug and in ONNX Runtime, side by side: python3 -m bench.analogy

Needs `pip install numpy onnx onnxruntime`, and about 12 GiB of memory for ONNX Runtime. Each round
measures the FMA peak and one call of each contender, so that all see the same machine.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bench import analogy_peer, measure
from bench.measure import alternate, seconds_of
from tests.harness.compiler import ROOT, Executable, Word, save_arrays
from tests.harness.library import Context, compile_library
from tests.harness.machine import peak_memory
from tests.harness.values import Array

MODEL = ROOT / "examples" / "analogy" / "analogy.snug"
WIDTH = 300
SNUG, SNUG_TEN, PEER = "Snug", "Snug, K = 10", f"ONNX Runtime {analogy_peer.VERSION}"


def prepare_snug(folder: Path, words: int, k: int, threads: int) -> tuple[int, Context]:
    """The peak memory of an executable that answers once, and the same model as a library."""
    path = folder / f"analogy_{k}"
    options: list[Word] = ["--weights", folder / "weights.npz", "--max-threads", threads]
    options += ["-D", f"V={words}", "-D", f"K={k}"]
    print(f"compiled K = {k} in {seconds_of(Executable.compile, MODEL, path, *options):.1f} s")
    memory = peak_memory(folder, path, "run", folder / "questions.npz", "-o", folder / "best.npz")
    return memory, Context(compile_library(MODEL, path, *options), threads)


def check_agreement(vectors: Array, questions: dict[str, Array], one: Array, other: Array) -> None:
    """Two answers may differ only where their scores are equal to within rounding."""

    def unit(words: Array) -> Array:
        rows = vectors[words].astype(np.float64)
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    def scores(answers: Array) -> Array:
        a, b, c = (((unit(questions[n]) * unit(answers)).sum(1) + 1) / 2 for n in "abc")
        return np.asarray(b * c / a)

    if not np.allclose(scores(one), scores(other), rtol=1e-6, atol=0):
        sys.exit("the answers differ by more than near-ties")
    print(f"{np.sum(one == other)} of {len(one)} answers are the same, and any others are ties")


def report(samples: dict[str, list[float]], memory: dict[str, int], gigaflop: float) -> None:
    one, ten, peer = (measure.best_and_median(samples[name]) for name in (SNUG, SNUG_TEN, PEER))
    ratios = {"Snug's speed-up": peer / one, "K = 10 against K = 1": ten / one}
    measure.show_contest(samples, memory, gigaflop, ratios)


def compare(folder: Path, words: int, batch: int, threads: int, rounds: int) -> None:
    generator = np.random.default_rng(0)
    vectors = generator.standard_normal((words, WIDTH), np.float32)
    questions = {name: generator.integers(0, words, batch, np.int32) for name in "abc"}
    save_arrays(folder / "weights.npz", {"vectors": vectors})
    inputs = save_arrays(folder / "questions.npz", questions)
    graph = folder / "analogy.onnx"
    analogy_peer.write_model(graph, vectors, 1)

    peer: list[Word] = [sys.executable, "-m", analogy_peer.__name__, graph, inputs, threads]
    memory = {PEER: peak_memory(folder, *peer)}
    session = analogy_peer.open_session(graph, threads)
    for _ in range(2):  # It plans its memory in the first call, and reserves it in the second.
        wanted = session.run(None, questions)[0][:, 0]
    contenders: dict[str, Callable[[], float]] = {
        "peak": partial(measure.fma_peak, folder, threads),
        PEER: partial(seconds_of, session.run, None, questions),
    }

    measure.use_empty_cache(folder)
    for name, k in (SNUG, 1), (SNUG_TEN, 10):
        memory[name], context = prepare_snug(folder, words, k, threads)
        best = np.empty((batch, k), np.int64)
        answer = partial(context.call, 0, [batch], list(questions.values()), [best])
        answer()
        check_agreement(vectors, questions, best[:, 0], wanted)
        contenders[name] = partial(seconds_of, answer)
    report(alternate(contenders, rounds), memory, 2 * 3 * batch * words * WIDTH / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=111066)
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--threads", type=int, default=measure.CORES)
    parser.add_argument("--rounds", type=int, default=20)
    given = parser.parse_args()
    print(f"{measure.describe_machine(given.threads)}; {given.words} words, batch {given.batch}")
    with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
        compare(Path(folder), given.words, given.batch, given.threads, given.rounds)


if __name__ == "__main__":
    main()
