"""Runs commands side by side, within a time limit."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, TextIO

from tests.harness.compiler import Word

Verdict = Literal["passed", "failed", "not run"]

# No task is started in the last part of the time, so one that is stopped has really been slow.
STARTING_SHARE = 0.75
SHOWN_CHARACTERS = 800


@dataclass
class Task:
    group: str
    commands: Sequence[Sequence[Word]]
    environment: Mapping[str, str] = field(default_factory=dict)
    is_required: bool = True  # Otherwise it may be left out when time is short.
    verdict: Verdict = "not run"
    output: str = ""

    @property
    def is_bad(self) -> bool:
        return self.verdict == "failed" or (self.verdict == "not run" and self.is_required)

    def execute(self, words: Sequence[Word], deadline: float) -> bool:
        command = [str(word) for word in words]
        self.output += f"$ {shlex.join(command)}\n"
        with subprocess.Popen(
            command,
            env={**os.environ, **self.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                self.output += process.communicate(timeout=deadline - time.monotonic())[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                self.output += f"It ran out of time.\n{process.communicate()[0]}"
        return process.returncode == 0

    def run(self, deadline: float) -> None:
        succeeded = all(self.execute(words, deadline) for words in self.commands)
        self.verdict = "passed" if succeeded else "failed"


def run_tasks(tasks: Sequence[Task], jobs: int, seconds: float, log: TextIO) -> None:
    """The start of each failure is printed as it happens, and all output goes to the log."""
    start = time.monotonic()

    def attend(task: Task) -> None:
        began = time.monotonic()
        if began > start + STARTING_SHARE * seconds:
            return
        task.run(start + seconds)
        heading = f"== {task.group}: {task.verdict} in {time.monotonic() - began:.0f} s"
        print(f"{heading}\n{task.output}", file=log, flush=True)
        if task.verdict == "failed":
            print(f"{heading}\n{task.output[:SHOWN_CHARACTERS]}")

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(attend, tasks))
