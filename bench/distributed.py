"""Trains the small transformer as a job of several ranks: its losses, speed, memory and end.

python3 -m bench.distributed
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.measure import MIB, alternate
from tests.harness import ranks, training
from tests.harness.compiler import ROOT, Executable, Word, run, save_arrays

MODEL = ROOT / "examples" / "transformer" / "transformer.snug"
OPTIONS = ("-D", "SMALL=true", "--entry", "train", "--max-threads", "1")
STEPS = 50


def write_sentences(path: Path) -> Path:
    """Targets are their sources reversed, in words whose frequencies fall as a language's do."""
    generator = np.random.default_rng(0)
    rows = [generator.zipf(1.3, length) % 6000 for length in generator.integers(6, 24, 6000)]
    offsets = np.cumsum([0, *map(len, rows)])
    arrays = {"source": np.concatenate(rows), "target": np.concatenate([r[::-1] for r in rows])}
    return save_arrays(path, arrays | {f"{name}.offsets": offsets for name in arrays})


def train(program: list[Word], folder: Path, name: str, *more: Word) -> list[Word]:
    return [*program, "train", "--data", folder / "data.npz", "--log", folder / name, *more]


def compare_losses(folder: Path, programs: dict[int, list[Word]]) -> None:
    losses = {}
    for count, program in programs.items():
        report = json.loads(
            run(*train(program, folder, f"{count}.log", "--steps", STEPS, "--json"))
        )
        lines = training.read_log(folder / f"{count}.log", "step")
        losses[count] = np.array([line["loss"] for line in lines])
        beside = (report["peak_rss_bytes"] - report["planned_bytes"]) / MIB
        print(
            f"{count} ranks: loss {losses[count][0]:.4f} to {losses[count][-1]:.4f}, at most "
            f"{np.abs(losses[count] - losses[1]).max():.1e} from one process's; "
            f"peak {beside:.1f} MiB over the plan",
            flush=True,
        )


def step_seconds(program: list[Word]) -> float:
    sizes = ("--dim", "B=96", "--dim", "S=16", "--dim", "T=16")
    lengths = [f"{side}_len={[16] * 96}" for side in ("source", "target")]
    report = json.loads(run(*program, "bench", *sizes, *lengths, "--seconds", "0.1", "--json"))
    return float(report["median_ms"]) / 1000


def compare_speeds(one: list[Word], two: list[Word], rounds: int) -> None:
    times = alternate(
        {"one": partial(step_seconds, one), "two": partial(step_seconds, two)}, rounds
    )
    for name, choose in (("best", min), ("median", statistics.median)):
        alone, shared = choose(times["one"]), choose(times["two"])
        print(f"{name}: one process {alone:.3f} s, two ranks {shared:.3f} s: {alone / shared:.2f}x")


def kill_a_rank(folder: Path, program: list[Word]) -> None:
    words = train(program, folder, "killed.log", "--checkpoint", folder / "run", "--save-every", 3)
    with training.start(*words) as job:
        training.wait_for_size(job, folder / "killed.log", 350)
        os.kill(ranks.processes_of(job.pid)[-1], signal.SIGKILL)
        began = time.monotonic()
        job.communicate()
    print(f"the job ends {time.monotonic() - began:.1f} s after a rank is killed")
    run(*words, "--steps", 8)
    resumed, unbroken = (training.read_log(folder / log, "step") for log in ("killed.log", "2.log"))
    print(f"resumed, it {'equals' if resumed == unbroken[:8] else 'DIFFERS FROM'} an unbroken run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="of alternated timings")
    parser.add_argument("--only", choices=["losses", "speed"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="snug-distributed-") as name:
        folder = Path(name)
        write_sentences(folder / "data.npz")
        alone: list[Word] = [Executable.compile(MODEL, folder / "alone", *OPTIONS).path]
        shared = Executable.compile(MODEL, folder / "shared", *OPTIONS, "--distributed").path
        if arguments.only != "speed":
            jobs: dict[int, list[Word]] = {n: [*ranks.launcher(n), shared] for n in (2, 4)}
            compare_losses(folder, {1: alone} | jobs)
            kill_a_rank(folder, jobs[2])
        if arguments.only != "losses":
            compare_speeds(alone, [*ranks.launcher(2, yields=False), shared], arguments.rounds)


if __name__ == "__main__":
    main()
