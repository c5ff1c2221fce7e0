"""Tests and benchmarks the CUDA target on a GPU, and prints a short table."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from tests.gpu import report
from tests.gpu.driver import Driver, toolkit_folders
from tests.gpu.suites import Suites
from tests.gpu.tasks import Task, run_tasks
from tests.gpu.workloads import NAMES, Workload
from tests.harness import emulator
from tests.harness.compiler import CheckError, Word
from tests.models.configurations import Device

# The tests, and all compiling, go side by side. Then each measurement has the device to itself.
TESTING_SHARE = 0.68

# PyTorch finds its own CUDA libraries, not those that are chosen for Snug.
PEER_ENVIRONMENT = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/gpu.sh", description=__doc__)
    parser.add_argument("--emulate", action="store_true", help="rehearse on the emulator")
    parser.add_argument("--whole", action="store_true", help="rehearse every test, not a few")
    parser.add_argument("--only", choices=("tests", "benchmarks"), help="leave out the other")
    parser.add_argument("--workload", action="append", choices=NAMES, help="benchmark only this")
    parser.add_argument("--no-peer", action="store_true", help="leave out PyTorch")
    parser.add_argument("--seconds", type=float, default=480, help="the time limit (default: 480)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--log", type=Path, default=os.devnull, help="write all output here")
    return parser.parse_args()


def open_device(emulates: bool) -> Driver:
    """Also makes the libraries that go with the device known to the commands that follow."""
    if emulates:
        os.environ.update(emulator.environment())
        return Driver(emulator.folder() / "libcuda.so.1")
    driver = Driver()
    folders = [*map(str, toolkit_folders()), os.environ.get("LD_LIBRARY_PATH", "")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return driver


def peer_version() -> str | None:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return None


def benchmark_tasks(step: str, workloads: Sequence[Workload], arch: str, peer: bool) -> list[Task]:
    tasks = []
    for workload in workloads:
        words: list[Word] = [step, workload.name, "tiny" if workload.is_tiny else "full"]
        words.append(workload.root)
        command = [sys.executable, "-m", "tests.gpu.measure", *words, arch]
        tasks.append(Task(f"Snug: {step}", [command]))
        if peer:
            command = [sys.executable, "-m", "tests.gpu.peer", *words]
            tasks.append(Task(f"PyTorch: {step}", [command], PEER_ENVIRONMENT))
    return tasks


def run_all(given: argparse.Namespace, folder: Path, log: TextIO) -> bool:
    start = time.monotonic()
    driver = open_device(given.emulate)
    device = Device(given.emulate, driver.arch())
    peer = None if given.no_peer else peer_version()
    heading = f"{driver.name()} ({device.arch}), {f'PyTorch {peer}' if peer else 'no PyTorch'}"
    print(heading)
    notes = ["This is a rehearsal on the emulator: its times mean nothing."] * given.emulate
    names = () if given.only == "tests" else given.workload or NAMES
    workloads = [Workload(name, given.emulate, folder) for name in names]

    tasks = benchmark_tasks("prepare", workloads, device.arch, bool(peer))
    if given.only != "benchmarks":
        tasks += Suites(device, folder, is_brief=given.emulate and not given.whole).gather(notes)
    share = TESTING_SHARE if workloads else 1
    run_tasks(tasks, given.jobs, start + share * given.seconds - time.monotonic(), log)
    measurements = benchmark_tasks("measure", workloads, device.arch, bool(peer))
    run_tasks(measurements, 1, start + given.seconds - time.monotonic(), log)
    tasks += measurements

    faults = [fault for workload in workloads for fault in report.faults(workload)]
    succeeded = not faults and not any(task.is_bad for task in tasks)
    print(f"\n{heading}")
    report.print_tasks(tasks)
    if workloads:
        report.print_workloads(workloads)
    verdict = f"{'Passed' if succeeded else 'FAILED'} in {time.monotonic() - start:.0f} s."
    print("", *notes, *faults, verdict, sep="\n")
    return succeeded


def main() -> int:
    given = parse_arguments()
    # Many processes run at once, and none of them has work for more than a thread.
    os.environ.update(OMP_NUM_THREADS="1", TORCHINDUCTOR_COMPILE_THREADS="1")
    with tempfile.TemporaryDirectory(prefix="snug-gpu-") as folder, given.log.open("w") as log:
        try:
            return 0 if run_all(given, Path(folder), log) else 1
        except (CheckError, FileNotFoundError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    sys.exit(main())
