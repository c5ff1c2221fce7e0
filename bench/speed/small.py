"""Fixed costs: a tiny model's call and library, and the time until MiniLM's first result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench import measure
from bench.speed import building, report
from bench.speed.contest import Contender, check_agreement
from bench.speed.report import Pair
from bench.speed.rows import MINILM
from bench.speed.settings import Settings
from tests.harness import compiler
from tests.harness.library import compile_library
from tests.harness.machine import C_COMPILER
from tests.harness.values import Array

HERE = Path(__file__).parent
WIDTHS = 64, 64, 64, 10


def seeded_mlp() -> tuple[dict[str, Array], Array]:
    """The weights, and the outputs for the input of mlp_calls.c."""
    draws, weights = np.random.default_rng(0), {}
    y = np.arange(WIDTHS[0]) / WIDTHS[0]
    for layer in range(1, len(WIDTHS)):
        w = weights[f"w{layer}"] = draws.normal(0, 0.2, WIDTHS[layer - 1 : layer + 1])
        b = weights[f"b{layer}"] = draws.normal(0, 0.2, WIDTHS[layer])
        y = np.maximum(y, 0) @ w + b  # The input is not negative.
    return weights, y


def measure_mlp(settings: Settings, folder: Path) -> dict[str, object]:
    weights, wanted = seeded_mlp()
    flags = ["--weights", str(compiler.save_arrays(folder / "mlp.npz", weights))]
    library = compile_library(HERE / "mlp.snug", folder / "mlp", *flags, *settings.snug_flags)
    compiler.run("strip", library)
    program, source = folder / "mlp_calls", HERE / "mlp_calls.c"
    linking = str(library), f"-Wl,-rpath,{folder}"
    compiler.run(C_COMPILER, "-O2", "-I", compiler.ROOT, source, *linking, "-o", program)

    def sample(threads: int) -> float:
        seconds, *found = map(float, compiler.run(program, threads).split())
        check_agreement("Snug on the MLP", [np.array(found)], [wanted])
        return seconds

    turns = {report.threads_in_words(n): functools.partial(sample, n) for n in settings.threads}
    samples = measure.alternate(turns, settings.rounds)
    times = {name: Pair.of_times(seconds).times(1e9) for name, seconds in samples.items()}
    report.show(["the MLP, from C", "ns a call"], times.items(), "Best / median.")
    kibibytes = library.stat().st_size / 1024
    print(report.verdict("A call in under 1,000 ns", report.most(times.values()), high=1000))
    print(report.verdict("A stripped shared library under 100 KiB", kibibytes, high=100))
    return {"seconds": samples, "library_bytes": library.stat().st_size}


def peer_starts(threads: int, folder: Path) -> dict[str, Callable[[], Contender]]:
    """ONNX Runtime's ways to start. Weights in a file of their own are mapped rather than read."""
    start = functools.partial(Contender, "onnx_runtime", threads=threads, inputs=MINILM.inputs())
    exported, saved = MINILM.model("dynamo"), folder / "optimized.onnx"
    start(model=exported, save_as=saved).close()
    return {
        "as exported": lambda: start(model=exported),
        "optimised beforehand": lambda: start(model=saved, optimize=False),
    }


def time_starts(settings: Settings, threads: int, folder: Path) -> dict[str, list[float]]:
    executable = folder / "minilm"
    compiler.snug(
        "compile", MINILM.model(settings.exporter), *settings.snug_flags, "-o", executable
    )
    command = building.one_call(executable, MINILM, threads)
    without_python: dict[str, list[float]] = {}

    def time_peer(way: str, start: Callable[[], Contender]) -> float:
        with start() as peer:
            check_agreement(f"ONNX Runtime, {way}", peer.outputs(), MINILM.wanted())
            without_python.setdefault(f"{way}, after its import", []).append(peer.load_seconds)
            return peer.start_seconds

    turns: dict[str, Callable[[], float]] = {
        "Snug's executable": lambda: measure.seconds_of(compiler.run, *command)
    }
    with measure.on_cores(threads):
        for way, start in peer_starts(threads, folder).items():
            name = f"ONNX Runtime, {way}"
            turns[name] = functools.partial(time_peer, name, start)
        samples = measure.alternate(turns, settings.rounds)
    found = compiler.load_arrays(executable.with_suffix(".npz"))
    check_agreement("Snug's executable", list(found.values()), MINILM.wanted())
    return samples | without_python


def measure_start(settings: Settings, folder: Path) -> dict[str, list[float]]:
    threads = max(settings.threads)
    samples = time_starts(settings, threads, folder)
    ours = next(iter(samples.values()))
    ratios = {name: report.ratio(seconds, ours) for name, seconds in samples.items()}
    rows = [(name, report.milliseconds(samples[name]), ratios[name]) for name in samples]
    caption = f"{MINILM.label}, on {report.threads_in_words(threads)}, best / median."
    caption += " Files are in the page cache. Snug's time runs until its process has ended."
    report.show(["from process start to first result", "ms", "times Snug's"], rows, caption)
    peer = {name: ratio for name, ratio in ratios.items() if name.startswith("ONNX")}
    for python, words in (True, "with"), (False, "without"):
        ratio = report.least(peer[name] for name in peer if name.endswith("import") != python)
        print(report.verdict(f"5 times sooner than ONNX Runtime {words} Python", ratio, low=5))
    return samples


def run(settings: Settings, folder: Path) -> dict[str, object]:
    return {"mlp": measure_mlp(settings, folder), "start": measure_start(settings, folder)}
