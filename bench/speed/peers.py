"""Finds each peer's best way to run a row, by a heat among the ways that there are."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from bench import measure
from bench.speed.contest import Contender, check_agreement
from bench.speed.rows import Row
from bench.speed.settings import PEERS, Settings
from tests.harness.compiler import CheckError

HEAT_ROUNDS = 6
ENGINES = {"onnxruntime": "onnx_runtime", "openvino": "open_vino"}


@dataclass
class Entrant:
    contender: Contender
    way: str
    compile_seconds: float  # From the model to its first result, without any cache.


def ways_of(peer: str, row: Row, settings: Settings) -> list[str]:
    """For the readers of ONNX, these are the forms in export.py."""
    if peer == "torch":
        return ["frozen", "autotuned"] if settings.autotune else ["frozen"]
    ways = ["dynamo", "torchscript"]
    if row.attention:
        ways += ["attention", "optimized", "fused"] if peer == "onnxruntime" else ["attention"]
    return ways


def memory_of(peer: str, row: Row, threads: int, settings: Settings) -> Path:
    """The folder for what later runs may reuse."""
    folder = row.folder / f"{peer}-{metadata.version(peer)}-{settings.cpu}-{threads}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def start_torch(row: Row, threads: int, way: str, memory: Path) -> Entrant:
    """A first process fills the cache, so that the one which is timed starts as later ones do."""

    def start() -> Contender:
        variables = {"TORCHINDUCTOR_CACHE_DIR": str(memory / way), "OMP_NUM_THREADS": str(threads)}
        arguments = {"network": row.network, "inputs": row.inputs(), "autotune": way == "autotuned"}
        return Contender("inductor", variables, threads=threads, **arguments)

    record = memory / f"{way}.seconds"
    if not record.exists():
        print(f"torch.compile of {row.name}: {way}", file=sys.stderr)
        with start() as first:
            record.write_text(str(first.load_seconds))
    return Entrant(start(), way, float(record.read_text()))


def start(peer: str, row: Row, threads: int, way: str, memory: Path) -> Entrant:
    if peer == "torch":
        return start_torch(row, threads, way, memory)
    contender = Contender(ENGINES[peer], threads=threads, model=row.model(way), inputs=row.inputs())
    return Entrant(contender, way, contender.load_seconds)


def heat(peer: str, row: Row, threads: int, ways: list[str], memory: Path) -> str:
    """A way that fails, or gives wrong outputs, is reported and left out."""
    bursts: dict[str, Callable[[], float]] = {}
    clock = "process_time" if threads == 1 else "perf_counter"  # Other processes disturb it less.
    with contextlib.ExitStack() as stack:
        for way in ways:
            try:
                contender = stack.enter_context(start(peer, row, threads, way, memory).contender)
                check_agreement(PEERS[peer], contender.outputs(), row.wanted())
                bursts[way] = partial(contender.burst, clock=clock)
            except CheckError as error:
                reason = str(error).strip().splitlines()[-1][:200]
                print(f"{PEERS[peer]} FAILS on {row.name} as {way}: {reason}", file=sys.stderr)
        if not bursts:
            raise CheckError(f"{PEERS[peer]} cannot run {row.name}")
        samples = measure.alternate(bursts, HEAT_ROUNDS)
    (memory / "heat.json").write_text(json.dumps(samples))
    return winner(samples)


def winner(samples: dict[str, list[float]]) -> str:
    return min(samples, key=lambda way: min(samples[way]))


def earlier_heat(peer: str, row: Row, memory: Path) -> Path | None:
    """Failing one with these settings, any of this version of the peer."""
    others = sorted(row.folder.glob(f"{peer}-{metadata.version(peer)}-*/heat.json"))
    return next((path for path in [memory / "heat.json", *others] if path.exists()), None)


def enter(peer: str, row: Row, threads: int, settings: Settings) -> Entrant:
    memory, ways = memory_of(peer, row, threads, settings), ways_of(peer, row, settings)
    if len(ways) == 1:
        way = ways[0]
    elif settings.reuse and (earlier := earlier_heat(peer, row, memory)):
        way = winner(json.loads(earlier.read_text()))
    else:
        way = heat(peer, row, threads, ways, memory)
    return start(peer, row, threads, way, memory)
