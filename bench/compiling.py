"""Times compilations: of a small model by each route, with an empty cache, and of the given models.

python3 -m bench.compiling ["MODEL OPTIONS..." ...] [--rounds N]

It needs the target `snug_python`. Unless a row says otherwise, the cache holds only the runtime.
"""

from __future__ import annotations

import argparse
import functools
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench import measure
from tests.harness.compiler import ROOT, snug
from tests.harness.package import put_on_path

SMALL = """\
dim B <= 64
weight w1: f32[784, 256]
weight w2: f32[256, 10]
entry predict(x: f32[B, 784]) -> (y: f32[B, 10]) {
  return softmax(relu(x @ w1) @ w2, axis = -1)
}
"""
OTHER = "entry other(x: f32[300, 300]) -> (y: f32[300, 300]) { return x @ x }"
X = np.ones((8, 784), np.float32)


def call_from_python() -> None:
    import snug as package

    package.compile("small.snug", weights="small.npz").predict(X)


def seconds_afresh(action: Callable[[], object], has_runtime: bool, busy: list[float]) -> float:
    """Adds the seconds of all cores together to `busy`."""
    shutil.rmtree("cache", ignore_errors=True)
    Path("program").unlink(missing_ok=True)
    if has_runtime:
        shutil.copytree("runtime", "cache")
    before, start = sum(os.times()[:4]), time.perf_counter()
    action()
    busy.append(sum(os.times()[:4]) - before)
    return time.perf_counter() - start


def write_files(folder: Path) -> None:
    Path("small.snug").write_text(SMALL)
    Path("other.snug").write_text(OTHER)
    np.savez("small.npz", w1=np.ones((784, 256), np.float32), w2=np.ones((256, 10), np.float32))
    np.save("x.npy", X)
    measure.use_empty_cache(folder)
    snug("compile", "other.snug", "-o", "other")
    Path("cache").rename("runtime")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=shlex.split)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    put_on_path()
    build = functools.partial(snug, "compile", "-o", "program")
    small = ["small.snug", "--weights", "small.npz"]
    cases: dict[str, Callable[[], object]] = {
        "small, snug compile": functools.partial(build, *small),
        "small, snug run": functools.partial(snug, "run", *small, "x=x.npy"),
        "small, Python": call_from_python,
        "small, empty cache": functools.partial(build, *small),
        "classifier": functools.partial(build, ROOT / "examples/classifier/classifier.snug"),
    }
    for path, *options in arguments.models:
        cases[path] = functools.partial(build, Path(path).resolve(), *options)
    busy: dict[str, list[float]] = {name: [] for name in cases}
    contenders = {
        name: functools.partial(seconds_afresh, action, "empty" not in name, busy[name])
        for name, action in cases.items()
    }
    with tempfile.TemporaryDirectory(prefix="snug-bench-") as folder:
        os.chdir(folder)
        write_files(Path(folder))
        samples = measure.alternate(contenders, arguments.rounds)
    print(measure.describe_machine(measure.CORES))
    print(f"{'best, s':>10}{'median, s':>10}{'CPU, s':>10}")
    for name, seconds in samples.items():
        best, median = measure.best_and_median(seconds)
        print(f"{best:10.2f}{median:10.2f}{np.median(busy[name]):10.2f}  {name}")


if __name__ == "__main__":
    main()
