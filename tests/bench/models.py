"""The cost of compiling ResNet-50 and BERT-base from ONNX, and their memory beside ONNX Runtime's.

python3 -m tests.bench.models [NAME ...]

Needs the packages of tests/pretrained/requirements.txt.
"""

from __future__ import annotations

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.bench import measure
from tests.bench.measure import MIB
from tests.harness.compiler import Executable, Word, compiler_path, plan, run, save_arrays
from tests.harness.machine import peak_memory
from tests.pretrained.cases import EXPORTERS, Case

PEER = Path(__file__).with_name("models_peer.py")


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_compiler(case: Case, executable: Path) -> dict[str, float]:
    """The memory is that of the largest process: snug, the assembler or the linker."""
    folder = executable.parent
    command: list[Word] = [compiler_path(), "compile", case.model(), *case.flags, "-o", executable]
    peak_memory(folder, "true")  # Builds the launcher.
    measure.use_empty_cache(folder)
    start, used = time.perf_counter(), children_seconds()
    peak = peak_memory(folder, *command)
    seconds, used = time.perf_counter() - start, children_seconds() - used
    planned = plan(case.model(), *case.flags)
    return {
        "compile, wall s": seconds,
        "compile, CPU s": used,
        "weights, MiB": planned["weight_bytes"] / MIB,
        "compiler's peak, MiB": peak / MIB,
        "  times the weights": peak / planned["weight_bytes"],
        "arena, MiB": planned["arena_bytes"] / MIB,
        "  % over the lower bound": 100
        * (planned["arena_bytes"] / planned["lower_bound_bytes"] - 1),
        "planned total, MiB": planned["total_bytes"] / MIB,
    }


def measure_calls(case: Case, executable: Executable, threads: int) -> dict[str, float]:
    """Both get the case's last call. Snug holds the memory for its bounds all the same."""
    folder = executable.path.parent
    inputs = save_arrays(folder / "inputs.npz", case.calls()[-1][0])
    ours: list[Word] = [executable.path, "bench", inputs, "--threads", threads, "--seconds", 2]
    theirs: list[Word] = [sys.executable, PEER, case.model(), inputs, threads]
    timed, peer = json.loads(run(*ours, "--json")), json.loads(run(*theirs))
    return {
        "Snug's peak, MiB": peak_memory(folder, *ours) / MIB,
        "ONNX Runtime's peak, MiB": peak_memory(folder, *theirs) / MIB,
        "  Python's part, MiB": peer["python_bytes"] / MIB,
        "Snug's best call, ms": timed["min_ms"],
        "ONNX Runtime's best call, ms": peer["min_ms"],
    }


def main() -> None:
    usual = [f"{network}-{exporter}" for network in ("resnet50", "bert") for exporter in EXPORTERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=usual, help="such as " + usual[0])
    parser.add_argument("--threads", type=int, default=measure.CORES)
    given = parser.parse_args()
    print(measure.describe_machine(given.threads))
    for case in map(Case.named, given.names):
        print(f"\n{case}", *case.flags, flush=True)
        with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
            path = Path(folder, "model")
            figures = measure_compiler(case, path)
            figures |= measure_calls(case, Executable(path), given.threads)
        for name, figure in figures.items():
            print(f"  {name:30}{figure:9.2f}", flush=True)


if __name__ == "__main__":
    main()
