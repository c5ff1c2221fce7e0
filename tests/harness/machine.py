"""What this machine can run, and how much memory a process takes on it."""

from __future__ import annotations

import functools
import os
from pathlib import Path

from tests.harness.compiler import Word, run

C_COMPILER = os.environ.get("CC", "cc")

FEATURES = {
    "avx2": {"avx2", "fma", "bmi2", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


@functools.cache
def has(feature: str) -> bool:
    return FEATURES[feature] <= set(Path("/proc/cpuinfo").read_text().split())


def peak_memory(folder: Path, *command: Word) -> int:
    """The most bytes that a command had resident, as the kernel reports them."""
    launcher = folder / "peak_memory"
    if not launcher.exists():
        run(C_COMPILER, "-O2", Path(__file__).with_name("peak_memory.c"), "-o", launcher)
    return int(run(launcher, *command).splitlines()[-1])
