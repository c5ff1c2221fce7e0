"""Times the small transformer's beam search, and compares each hypothesis with NumPy's.

    python3 -m bench.translation run/last.safetensors test.safetensors

examples/transformer/README.md says how to make the two files.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from pathlib import Path

from safetensors.numpy import load_file

from bench.measure import MIB, seconds_of
from tests.harness.compiler import ROOT, Executable, Word, run
from tests.harness.rows import split_rows
from tests.harness.translator import Translator
from tests.harness.values import Array

MODEL = ROOT / "examples" / "transformer" / "transformer.snug"


def translate_with_snug(folder: Path, given: argparse.Namespace) -> dict[str, Array]:
    options: list[Word] = ["-DSMALL=true", "--entry", "translate", "--weights", given.weights]
    executable = Executable.compile(MODEL, folder / "translate", *options)
    output = folder / "out.safetensors"
    words: list[Word] = ["--data", given.data, "--bucket", 1, "--threads", given.threads]
    seconds = seconds_of(run, executable.path, "run", *words, "-o", output)
    print(f"Snug: {seconds:.1f} s, in a plan of {executable.info['planned_bytes'] / MIB:.0f} MiB")
    return load_file(output)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("weights", type=Path, help="a checkpoint of the small configuration")
    parser.add_argument("data", type=Path, help="a .safetensors file with the ragged `source`")
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
        outputs = translate_with_snug(Path(folder), given)

    translator, start = Translator(load_file(given.weights)), time.perf_counter()
    wanted = [translator.translate(row) for row in split_rows(load_file(given.data), "source")]
    print(f"NumPy: {time.perf_counter() - start:.1f} s")
    found = zip(split_rows(outputs, "translation"), outputs["score"], strict=True)
    gaps = []
    for line, (ours, theirs) in enumerate(zip(found, wanted, strict=True), 1):
        if ours[0] == theirs[0]:
            gaps.append(abs(ours[1] - theirs[1]))
        else:
            print(f"sentence {line} differs: Snug's scores {ours[1]:.6f}, NumPy's {theirs[1]:.6f}")
    largest = max(gaps, default=0)
    print(f"{len(gaps)} of {len(wanted)} are the same, with scores at most {largest:.1e} apart")
    return 0 if len(gaps) == len(wanted) else 1


if __name__ == "__main__":
    sys.exit(main())
