"""The limits of the machine, and the versions of what runs on it."""

from __future__ import annotations

import contextlib
from importlib import metadata
from pathlib import Path
from typing import Any

from bench import measure
from bench.speed import report
from bench.speed.settings import Settings
from tests.harness.compiler import snug
from tests.harness.machine import has

PACKAGES = ("onnxruntime", "openvino", "torch", "numpy", "transformers", "timm")
TRIES = 3


def bandwidth(folder: Path, threads: int) -> float:
    """The GB/s that so many threads can read from memory just now."""
    return measure.probe(Path(__file__).with_name("bandwidth.c"), folder, "native", threads)


def versions() -> dict[str, str]:
    found = {"snug": snug("--version").split()[-1]}
    for name in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def describe(settings: Settings, folder: Path) -> dict[str, Any]:
    name = measure.describe_machine(measure.CORES)
    print(f"{name}; {', '.join(' '.join(item) for item in versions().items())}.")
    print(f"Snug's options: `{' '.join(settings.snug_flags)}`. Rounds: {settings.rounds}.")
    if settings.cpu != "native" and has("avx512"):
        print("The peers are asked to keep to AVX2, but their MLAS kernels have no such switch:")
        print("ONNX Runtime's, and some of OpenVINO's products. Those may use AVX-512.")
    limits = []
    for threads in settings.threads:
        with measure.on_cores(threads):
            peaks = [
                max(peak(folder, threads, settings.cpu) for _ in range(TRIES))
                for peak in (measure.fma_peak, measure.int8_peak)
            ]
            limits.append((threads, *peaks, bandwidth(folder, threads)))
    report.show(
        ["threads", "FMA peak, GFLOP/s", "int8 peak, GOP/s", "read bandwidth, GB/s"], limits
    )
    return {"cpu": name, "versions": versions(), "flags": settings.snug_flags, "limits": limits}
