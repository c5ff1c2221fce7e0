"""Runs contenders in turn, each in its own process.

All but the one whose turn it is are stopped, since idle threads of most runtimes spin for a while.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tests.harness.compiler import ROOT, CheckError, load_arrays
from tests.harness.values import Array

BURST_SECONDS = 0.1
TOLERANCE = 1e-4  # Of a tensor's largest value.


def check_agreement(who: str, found: Sequence[Array], wanted: Sequence[Array]) -> float:
    """The largest error, as a share of its tensor's largest value."""
    if [array.shape for array in found] != [array.shape for array in wanted]:
        raise CheckError(f"{who}: the outputs have the wrong shapes")
    pairs = zip(found, wanted, strict=True)
    error = float(np.max([np.abs(one - other).max() / np.abs(other).max() for one, other in pairs]))
    if not error <= TOLERANCE:
        raise CheckError(f"{who}: the outputs are off by {error:.1e} of their largest value")
    return error


class Contender:
    """The arguments go to `load` of the module `engine`, in engines/."""

    def __init__(
        self, engine: str, variables: Mapping[str, str] | None = None, **arguments: object
    ) -> None:
        self.engine = engine
        self.resources = contextlib.ExitStack()
        self.folder = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        command = ["-m", "bench.speed.worker", engine, json.dumps(arguments, default=str)]
        with (self.folder / "log").open("w") as log:
            start = time.monotonic()
            self.process = subprocess.Popen(
                [sys.executable, *command],
                cwd=ROOT,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **(variables or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                process_group=0,  # So that signals reach its children too.
            )
        try:
            imported, ready, resident = self.reply()
        except BaseException:
            self.close()
            raise
        self.start_seconds: float = ready - start  # From the process's start to the first result.
        self.load_seconds: float = ready - imported  # The same without Python and the imports.
        self.import_bytes: int = resident  # What Python and the imports hold.
        self.stop()

    def __enter__(self) -> Contender:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.resources.close()

    def stop(self) -> None:
        os.killpg(self.process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        os.killpg(self.process.pid, signal.SIGCONT)
        yield
        self.stop()

    def reply(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            log = (self.folder / "log").read_text(errors="replace")
            raise CheckError(f"the engine {self.engine} failed:\n{log[-3000:]}")
        return json.loads(line)

    def ask(self, *request: object) -> Any:
        """Of a contender that is running."""
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self.reply()

    def times(self, task: int, seconds: float, clock: str = "perf_counter") -> list[float]:
        """The clock is a function of the module `time`."""
        with self.running():
            return list(self.ask("burst", task, seconds, clock))

    def burst(
        self, task: int = 0, seconds: float = BURST_SECONDS, clock: str = "perf_counter"
    ) -> float:
        """One sample: the median time of a short run of calls."""
        return statistics.median(self.times(task, seconds, clock))

    def outputs(self, task: int = 0) -> list[Array]:
        path = self.folder / "outputs.npz"
        with self.running():
            self.ask("save", task, str(path))
        return list(load_arrays(path).values())

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def threads(self) -> list[Path]:
        return list(Path(f"/proc/{self.process.pid}/task").iterdir())

    def cpu_seconds(self) -> float:
        """What all its threads have used so far."""
        texts = ((thread / "schedstat").read_text() for thread in self.threads())
        return sum(int(text.split()[0]) for text in texts) / 1e9
