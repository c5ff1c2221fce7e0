"""Time and memory of the large examples, and the time to compile very large programs.

python3 -m bench.scale
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from bench import measure
from bench.measure import MIB, seconds_of
from tests.harness import large_programs
from tests.harness.compiler import ROOT, Executable, Word, plan, run, snug


def time_examples(folder: Path, fraction: float, threads: int, seconds: float) -> None:
    points = ["-D", f"N={int(1_000_000 * fraction)}", "--random-weights"]
    examples = {
        "nearest/nearest.snug": points,
        "nearest/direct.snug": points,
        "attention/attention.snug": ["--max-dim", f"T={int(16384 * fraction)}"],
    }
    columns = ["best s", "median s", "arena MiB", "total MiB", "FMA peak"]
    print(f"\n{'':28}" + "".join(f"{column:>11}" for column in columns))
    for name, options in examples.items():
        model = ROOT / "examples" / name
        executable = Executable.compile(model, folder / model.stem, *options)
        planned = plan(model, *options)
        peak = measure.fma_peak(folder, threads)
        words: list[Word] = ["bench", "--threads", threads, "--seconds", str(seconds), "--json"]
        timed = json.loads(run(executable.path, *words))
        times = (timed[field] / 1000 for field in ("min_ms", "median_ms"))
        sizes = (planned[field] / MIB for field in ("arena_bytes", "total_bytes"))
        row = [*times, *sizes, peak]
        print(f"{name:28}" + "".join(f"{number:11.2f}" for number in row), flush=True)


def time_compiler(folder: Path, fraction: float) -> None:
    operations, parts = int(100_000 * fraction), int(5000 * fraction)
    source, narrow = ["--emit", "source"], ["--max-fan-in", "8"]
    programs = [
        (f"{operations} elementwise operations", large_programs.long_chain(operations), source),
        (f"{operations} mixed operations", large_programs.deep_network(operations), source),
        (f"concat of {parts} results", large_programs.wide_concat(parts), []),
        (f"concat of {parts} results", large_programs.wide_concat(parts), narrow),
        (f"concat of {parts} inputs", large_programs.concat_of_inputs(parts), []),
        (f"concat of {parts} inputs", large_programs.concat_of_inputs(parts), narrow),
    ]
    print(f"\n{'snug compile':50}{'seconds':>11}")
    for number, (name, text, options) in enumerate(programs):
        model = folder / f"large_{number}.snug"
        model.write_text(text)
        seconds = seconds_of(snug, "compile", model, "-o", model.with_suffix(""), *options)
        print(f"{' '.join([name, *options]):50}{seconds:11.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fraction", type=float, default=1, help="of the full sizes")
    parser.add_argument("--threads", type=int, default=measure.CORES)
    parser.add_argument("--seconds", type=float, default=10, help="spent timing each example")
    given = parser.parse_args()
    print(measure.describe_machine(given.threads))
    with tempfile.TemporaryDirectory(prefix="snug-bench-") as name:
        measure.use_empty_cache(Path(name))
        time_examples(Path(name), given.fraction, given.threads, given.seconds)
        time_compiler(Path(name), given.fraction)


if __name__ == "__main__":
    main()
