"""Times the path from the 1B shape's files to a first token, beside llama.cpp.

python3 -m bench.large_model [compile] [start] [--rounds N]

Needs bench/speed/requirements.txt. The first run makes the files, which take 5 GB in $SNUG_MODELS.
"""

from __future__ import annotations

import argparse
import functools
import os
import sys
import tempfile
import time
from pathlib import Path

from bench.measure import (
    CORES,
    MIB,
    alternate,
    best_and_median,
    describe_machine,
    seconds_of,
    use_empty_cache,
)
from bench.speed.llama_files import LARGE, File, checkpoint, gguf_path
from tests.harness.compiler import Word, compiler_path, run, snug
from tests.harness.machine import peak_memory

PROMPT = ["--entry", "prompt", f"tokens={list(range(1, 9))}"]
PROGRAM = "timed"

# Python's start and its imports are left out of llama.cpp's time, and so is the process's end.
PEER = """
import pathlib, sys, time, numpy
from bench.speed.engines.llama_ggml import GgmlLlama
start = time.perf_counter()
threads, repacks = map(int, sys.argv[2:])
GgmlLlama(threads, pathlib.Path(sys.argv[1]), True, bool(repacks)).prompt(numpy.arange(1, 9))
print(time.perf_counter() - start)
"""


def compile_afresh(folder: Path, *words: Word) -> tuple[float, int]:
    """The seconds and the peak of any one process, with nothing but the runtime in the cache."""
    cache = Path(os.environ["SNUG_CACHE"])
    for path in [*cache.glob(f"{PROGRAM}*"), *cache.glob("prepare*"), *folder.glob(f"{PROGRAM}*")]:
        path.unlink()
    start = time.perf_counter()
    peak = peak_memory(folder, compiler_path(), "compile", *words, "-o", folder / PROGRAM)
    return time.perf_counter() - start, peak


def show_compiling(folder: Path, rounds: int) -> None:
    cases: dict[str, list[Word]] = {
        "folder, bf16": [checkpoint(LARGE)],
        "GGUF, bf16": [gguf_path(File(LARGE, "BF16"))],
        "GGUF, Q4_K_M": [gguf_path(File(LARGE, "Q4_K_M"))],
        "folder, --quantize int4": [checkpoint(LARGE), "--quantize", "int4"],
    }
    print(f"{'compiling':26}{'first, s':>10}{'best, s':>10}{'median, s':>10}{'peak MiB':>10}")
    for name, words in cases.items():
        first, _ = compile_afresh(folder, *words)  # It also compiles what it needs of the runtime.
        times, peaks = zip(*(compile_afresh(folder, *words) for _ in range(rounds)), strict=True)
        best, median = best_and_median(list(times))
        print(f"{name:26}{first:10.1f}{best:10.1f}{median:10.1f}{max(peaks) / MIB:10.0f}")


def peer_seconds(path: Path, repacks: bool) -> float:
    return float(run(sys.executable, "-c", PEER, path, CORES, int(repacks)))


def show_starting(folder: Path, rounds: int) -> None:
    for kind in ("BF16", "Q4_K_M"):
        path = gguf_path(File(LARGE, kind))
        snug("compile", path, "-o", folder / PROGRAM)
        contenders = {
            "executable": functools.partial(seconds_of, run, folder / PROGRAM, "run", *PROMPT),
            "snug run, cached": functools.partial(seconds_of, snug, "run", path, *PROMPT),
            "llama.cpp": functools.partial(peer_seconds, path, True),
            "llama.cpp, no repacking": functools.partial(peer_seconds, path, False),
        }
        alternate(contenders, 1)
        print(f"\n{'first logits, ' + kind:26}{'best, ms':>10}{'median':>10}")
        for name, samples in alternate(contenders, rounds).items():
            best, median = best_and_median(samples) * 1e3
            print(f"{name:26}{best:10.0f}{median:10.0f}")


def main() -> None:
    parts = {"compile": show_compiling, "start": show_starting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(describe_machine(CORES))
    with tempfile.TemporaryDirectory() as name:
        use_empty_cache(Path(name))
        for part in arguments.parts or parts:
            parts[part](Path(name), arguments.rounds)


if __name__ == "__main__":
    main()
