"""What this machine can run, and how much memory and time a process takes on it."""

from __future__ import annotations

import functools
import os
import re
import resource
from pathlib import Path

from tests.harness.compiler import Word, run

C_COMPILER = os.environ.get("CC", "cc")

# What the memory contract allows a process beyond its plan.
SLACK_BYTES = 16 * 2**20

FEATURES = {
    "avx2": {"avx2", "fma", "bmi2", "f16c"},
    "avx_vnni": {"avx_vnni"},
    "avx512": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    "avx512_bf16": {"avx512_bf16"},
}


@functools.cache
def has(feature: str) -> bool:
    return FEATURES[feature] <= set(Path("/proc/cpuinfo").read_text().split())


def children_seconds() -> float:
    """The CPU time of all commands that have ended so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def resident_memory(process: int) -> tuple[int, int] | None:
    """What is resident and its peak, in bytes, unless the process has ended."""
    status = Path(f"/proc/{process}/status").read_text()
    found = dict(re.findall(r"(VmRSS|VmHWM):\s+(\d+) kB", status))
    return (int(found["VmRSS"]) * 1024, int(found["VmHWM"]) * 1024) if len(found) == 2 else None


def peak_memory(folder: Path, *command: Word) -> int:
    """The most bytes that a command had resident, as the kernel reports them."""
    launcher = folder / "peak_memory"
    if not launcher.exists():
        run(C_COMPILER, "-O2", Path(__file__).with_name("peak_memory.c"), "-o", launcher)
    # The address sanitizer would otherwise hold on to what has been freed.
    reuse = "ASAN_OPTIONS=quarantine_size_mb=0:thread_local_quarantine_size_kb=0"
    return int(run("env", reuse, launcher, *command).splitlines()[-1])
