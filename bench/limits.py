"""Tries from both sides the limits that take too long for a test, under caps on memory and time.

python3 -m bench.limits
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from tests.harness import limits
from tests.harness.compiler import Executable, save_arrays
from tests.harness.machine import children_seconds, peak_memory


def cpu_seconds(action: Callable[[Path], None], folder: Path) -> float:
    before = children_seconds()
    action(folder)
    return children_seconds() - before


def compile_text(folder: Path, text: str) -> Executable:
    (folder / "model.snug").write_text(text)
    return Executable.compile(folder / "model.snug", folder / "model")


def run_the_deepest(folder: Path) -> None:
    """The tests only plan these programs."""
    x = np.arange(4, dtype=np.float32).reshape([1] * 14 + [2, 2])
    found = compile_text(folder, limits.axes(16)).call(None, x=x)
    np.testing.assert_array_equal(found["y"], (x.T * x).sum(0))
    for text, wanted in ((limits.loops(64), 9), (limits.branches(64), 67)):
        found = compile_text(folder, limits.entry(text)).call(None, x=[3])
        np.testing.assert_array_equal(found["y"], [wanted])
    print("16 axes, 64 nested loops and 64 nested branches give the right values")


def measure_open_files(folder: Path, count: int = 50_000) -> None:
    program = compile_text(folder, limits.entry("")).path
    alone = peak_memory(folder, program, "run", "x=[1]", "-o", folder / "out.npz")
    names = ["x", *(f"model.layers.{i}.attention.weight" for i in range(count))]
    arrays = {name: np.ones(1, np.float32) for name in names}
    safetensors.numpy.save_file(arrays, folder / "many.safetensors")
    for path in (folder / "many.safetensors", save_arrays(folder / "many.npz", arrays)):
        peak = peak_memory(folder, program, "run", f"x={path}", "-o", folder / "out.npz")
        print(f"an open {path.suffix} file takes {(peak - alone) // count} bytes for each tensor")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"{'CPU seconds':24}{'inside':>8}{'outside':>8}")
        for limit in limits.COSTLY:
            sides = [
                cpu_seconds(side, folder) for side in (limit.check_inside, limit.check_outside)
            ]
            print(f"{limit.name:24}{sides[0]:8.1f}{sides[1]:8.1f}", flush=True)
        run_the_deepest(folder)
        measure_open_files(folder)


if __name__ == "__main__":
    main()
