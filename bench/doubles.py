"""Products of f64 beside the dgemm of NumPy's OpenBLAS: python3 -m bench.doubles

Both operands are inputs, so packing is timed too. Needs NumPy from its wheel.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bench import measure
from bench.speed.products import choose_kernel
from tests.harness.library import Context, compile_library

# Rows, columns, depth, and the operands that are stored transposed.
SHAPES = [
    (128, 128, 128, ""),
    (512, 512, 512, ""),
    (1024, 1024, 1024, ""),
    (1024, 1024, 1024, "a"),
    (1024, 1024, 1024, "b"),
    (2048, 2048, 2048, ""),
    (999, 777, 555, ""),
    (16, 2048, 1024, ""),
    (4096, 64, 256, ""),
    (64, 64, 20000, ""),
]
ROUNDS = 12
BURST_SECONDS = 0.05
SETTLING_SECONDS = 0.15  # OpenBLAS's threads spin for a while after a call.


def fastest_call(call: Callable[[], object]) -> float:
    time.sleep(SETTLING_SECONDS)
    times = [measure.seconds_of(call)]
    while sum(times) < BURST_SECONDS or len(times) < 3:
        times.append(measure.seconds_of(call))
    return min(times)


def speed_up(rows: int, columns: int, depth: int, transposed: str, stem: Path) -> list[float]:
    shapes = {"a": [rows, depth], "b": [depth, columns]}
    stored = {name: shape[:: -1 if name in transposed else 1] for name, shape in shapes.items()}
    inputs = ", ".join(f"{name}: f64{shape}" for name, shape in stored.items())
    product = " @ ".join(name + ".T" * (name in transposed) for name in shapes)
    model = stem.with_suffix(".snug")
    model.write_text(f"entry f({inputs}) -> (y) {{ return {product} }}\n")
    context = Context(compile_library(model, stem))

    arrays = [np.random.default_rng(0).standard_normal(shape) for shape in stored.values()]
    a, b = (x.T if name in transposed else x for name, x in zip(shapes, arrays, strict=True))
    ours, theirs = np.empty((2, rows, columns))
    calls = {
        "snug": partial(context.call, 0, [], arrays, [ours]),
        "openblas": partial(np.matmul, a, b, out=theirs),
    }
    samples = measure.alternate(
        {name: partial(fastest_call, x) for name, x in calls.items()}, ROUNDS
    )
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12 * depth)
    context.close()
    return list(
        measure.best_and_median(samples["openblas"]) / measure.best_and_median(samples["snug"])
    )


def main() -> None:
    if variables := choose_kernel("native"):  # OpenBLAS reads them when it is loaded.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **variables})
    print(f"{measure.describe_machine(measure.CORES)}; speed-up, best / median")
    with tempfile.TemporaryDirectory() as folder:
        ratios = []
        for number, shape in enumerate(SHAPES):
            ratios.append(speed_up(*shape, Path(folder) / f"product{number}"))
            print(
                "{} x {} x {} {:1}".format(*shape).ljust(24), "{:.2f} / {:.2f}".format(*ratios[-1])
            )
    print("Geometric mean".ljust(24), "{:.2f} / {:.2f}".format(*np.exp(np.log(ratios).mean(0))))


if __name__ == "__main__":
    main()
