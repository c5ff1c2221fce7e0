"""Runs the fuzzing targets: for a fixed number of inputs, or else for so much CPU time each."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz.seeds import LONGEST_SEED, SEEDS
from tests.harness.machine import children_seconds

# For the short run: how many of the seeds it takes, and how many inputs in all.
SHORT_RUNS = {
    "language": (20, 200),
    "onnx": (60, 500),
    "gguf": (50, 3000),
    "npy": (50, 3000),
    "npz": (50, 3000),
    "safetensors": (50, 3000),
    "checkpoint": (50, 200),
    "dataset": (50, 2000),
    "tokenizer": (50, 500),
}
OPTIONS = [
    f"-max_len={LONGEST_SEED + 1000}",
    "-rss_limit_mb=2048",
    "-close_fd_mask=3",
    "-print_final_stats=1",
    "-reload=0",
    "-report_slow_units=1200",  # It goes by the clock, so a busy machine would make any slow.
    "-entropic=0",  # Its bookkeeping takes longer than the compiler does.
]


@dataclass
class Outcome:
    seconds: float
    inputs: int
    edges: str
    fault: str | None  # The end of the log.


def write_seeds(name: str, targets: Path, corpus: Path, most: int | None) -> None:
    seeds = [seed for seed in SEEDS[name](targets) if len(seed) <= LONGEST_SEED]
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds[:: -(-len(seeds) // most) if most else 1]:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: Path, corpus: Path, options: list[str], seconds: float | None) -> Outcome:
    """Runs until the first fault, if there is one. SIGUSR1 asks libFuzzer to finish."""
    faults = target.parent / "faults"
    faults.mkdir(exist_ok=True)
    command = [str(target), *OPTIONS, *options, f"-artifact_prefix={faults}/{target.name}-"]
    log = target.with_suffix(".log")
    before = children_seconds()
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as folder, log.open("w") as stream:
        environment = {**os.environ, "TMPDIR": folder, "UBSAN_OPTIONS": "print_stacktrace=1"}
        with subprocess.Popen([*command, str(corpus)], stderr=stream, env=environment) as process:
            while seconds and process.poll() is None:
                if cpu_seconds(process.pid) >= seconds:
                    process.send_signal(signal.SIGUSR1)
                time.sleep(0.5)
    text = log.read_text(errors="replace")
    inputs = re.findall(r"number_of_executed_units: (\d+)", text) or ["0"]
    edges = re.findall(r" cov: (\d+)", text) or ["0"]
    fault = re.split(r"^#\d+\t.*\n", text, flags=re.MULTILINE)[-1] if process.returncode else None
    return Outcome(children_seconds() - before, int(inputs[-1]), edges[-1], fault)


def report(name: str, outcome: Outcome) -> bool:
    print(f"{name}: {outcome.inputs} inputs in {outcome.seconds:.1f} s reach {outcome.edges} edges")
    print(outcome.fault or "", end="", flush=True)
    return outcome.fault is None


def run_short(name: str, targets: Path) -> bool:
    seeds, inputs = SHORT_RUNS[name]
    corpus = targets / "short" / name
    shutil.rmtree(corpus, ignore_errors=True)
    write_seeds(name, targets, corpus, seeds)
    # Tracing comparisons would let addresses, which differ from run to run, steer the mutations.
    options = ["-seed=1", f"-runs={inputs}", "-use_cmp=0", "-use_memmem=0"]
    return report(name, fuzz(targets / name, corpus, options, None))


def run_long(name: str, targets: Path, seconds: float) -> bool:
    """Goes on after a fault, from the corpus that has grown so far, until the time is spent."""
    corpus = targets / "corpus" / name
    if not corpus.exists():
        write_seeds(name, targets, corpus, None)
    is_clean = True
    while seconds > 0:
        outcome = fuzz(targets / name, corpus, [], seconds)
        is_clean &= report(name, outcome)
        seconds -= outcome.seconds
        if outcome.inputs <= 1 or outcome.edges == "0":  # A seed fails, and would again.
            break
    return is_clean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", type=Path, help="the folder of the built targets")
    parser.add_argument("names", nargs="*", default=list(SEEDS), help="by default, all")
    parser.add_argument("--seconds", type=float, help="of CPU time, for each target")
    arguments = parser.parse_args()
    targets, seconds = arguments.targets, arguments.seconds
    results = [
        run_long(name, targets, seconds) if seconds else run_short(name, targets)
        for name in arguments.names
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
