"""Times every function of the library and its gradient, from Python: python3 -m bench.corners

A trial is named like "softmax, f32 large gradient", and patterns choose among them. The report
has the slowest beside the fastest of PyTorch eager, NumPy and ONNX Runtime, and geometric means.
Needs those three, ml_dtypes and the package snug.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

# Idle threads would spin through the next contender's turn. The libraries read these as they load.
os.environ |= {"KMP_BLOCKTIME": "1", "GOMP_SPINCOUNT": "30000", "OPENBLAS_THREAD_TIMEOUT": "21"}

import threadpoolctl
import torch

import snug
from bench import measure
from bench.corners import algorithms, arrays, contenders, elementwise, held_out, layers, programs
from bench.corners.case import INTEGERS, SHAPES, Trial, trials_of
from bench.corners.contest import Result, Settings, run_case

FAMILIES = {
    "elementwise": elementwise.CASES,
    "arrays": arrays.CASES,
    "layers": layers.CASES,
    "programs": programs.CASES,
    "algorithms": algorithms.CASES,
}
APART = {"held-out": held_out.CASES}  # They run only if they are named.
SLOW = 0.8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions; a trial must match one")
    parser.add_argument(
        "--family", action="append", choices=FAMILIES | APART, help="may be repeated"
    )
    parser.add_argument("--crossed", action="store_true", help="every type in every shape")
    parser.add_argument("--threads", type=int, default=measure.CORES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu", default="native", help="for Snug")
    parser.add_argument("--worst", type=int, default=40, help="how many trials to list")
    parser.add_argument("--source", action="store_true", help="only print the trials' sources")
    parser.add_argument(
        "--record", type=Path, help="JSON Lines: trials in it are kept, and others are added"
    )
    return parser.parse_args()


def chosen_trials(arguments: argparse.Namespace) -> list[list[Trial]]:
    """Those of each case."""
    pattern = re.compile("|".join(arguments.patterns))
    return [
        [trial for trial in trials_of(case, arguments.crossed) if pattern.search(trial.name)]
        for family in arguments.family or FAMILIES
        for case in (FAMILIES | APART)[family]
    ]


def show_slowest(results: Sequence[Result], count: int) -> None:
    print(f"\n{'':52}{'Snug, µs':>10}{'over PyTorch':>14}{'over the best':>15}")
    for result in sorted(results, key=Result.speed_up)[:count]:
        print(
            f"{result.name:52}{result.seconds['Snug'] * 1e6:10.1f}"
            f"{result.speed_up('PyTorch'):14.2f}{result.speed_up():15.2f}  {result.best_peer}"
        )


def show_means(results: Sequence[Result]) -> None:
    words = ["value", "gradient", *SHAPES, "f32", "f64", "f16", "bf16", *INTEGERS]
    groups = {word: [r for r in results if word in r.name.split()[-3:]] for word in words}
    print(f"\n{'':10}{'trials':>8}{'over PyTorch':>14}{'over the best':>15}{f'under {SLOW}':>11}")
    for name, group in {**groups, "all": results}.items():
        if group:
            over_torch = statistics.geometric_mean(r.speed_up("PyTorch") for r in group)
            over_best = statistics.geometric_mean(r.speed_up() for r in group)
            slow = sum(r.speed_up() < SLOW for r in group)
            print(f"{name:10}{len(group):8}{over_torch:14.2f}{over_best:15.2f}{slow:11}")


def read_record(path: Path) -> dict[str, Result]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {result.name: result for result in (Result(**json.loads(line)) for line in lines)}


def outcomes_of(trials: Sequence[Trial], settings: Settings) -> Iterator[Result | str]:
    try:
        yield from run_case(trials, settings)
    except (snug.Error, RuntimeError) as error:
        yield f"{trials[0].case.name}: {error}"


def run_all(cases: Sequence[Sequence[Trial]], settings: Settings, record: Path) -> int:
    """Adds the results to the record as they come. Prints the faults, and gives their count."""
    faults = 0
    with record.open("a", buffering=1) as file:
        for trials in cases:
            for outcome in outcomes_of(trials, settings):
                if isinstance(outcome, str):
                    print(outcome, file=sys.stderr)
                    faults += 1
                else:
                    print(json.dumps(asdict(outcome)), file=file)
    return faults


def main() -> int:
    arguments = parse_arguments()
    cases = [trials for trials in chosen_trials(arguments) if trials]
    if arguments.source:
        for trials in cases:
            print(contenders.snug_source([contenders.Problem.draw(trial) for trial in trials]))
        return 0
    torch.set_num_threads(arguments.threads)
    threadpoolctl.threadpool_limits(arguments.threads)
    with tempfile.TemporaryDirectory() as folder:
        record = arguments.record or Path(folder) / "record"
        known = read_record(record)
        missing = [[trial for trial in trials if trial.name not in known] for trials in cases]
        options = {"cpu": arguments.cpu}
        settings = Settings(arguments.threads, arguments.rounds, options, Path(folder))
        faults = run_all([trials for trials in missing if trials], settings, record)
        known = read_record(record)
    results = [known[trial.name] for trials in cases for trial in trials if trial.name in known]
    print(measure.describe_machine(arguments.threads))
    show_slowest(results, arguments.worst)
    show_means(results)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
