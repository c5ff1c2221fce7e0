"""A small model that uses all of `train`, data for it, and runs that are killed."""

from __future__ import annotations

import json
import random
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tests.harness.compiler import CheckError, Word, save_arrays
from tests.harness.values import Array

# Its result depends on the order of the batches, on each entry's random draws, and on a rate that
# `after_valid` steers. A target that is not finite spoils the loss; the token 99 only the weights.
MODEL = """
dim B <= 8
dim 2 <= T <= 12
dim B * T <= 64

weight table = {rows: normal([100])}
state velocity = zeros([100])
state plan = {rate: tensor(0.02), best: tensor(inf)}

fn predict(x, x_len) {
  return sum(where(arange(T)[none, :] < x_len[:, none], table.rows[x], 0), axis = 1)
}

entry train(x: i32[B, T], x_len: i64[B], y: f32[B]) -> (
  loss: f32[], count: i64[], rows: i64[], width: i64[], total: i64[], first: f32[]
) {
  let miss = predict(x, x_len) - y + 0.1 * normal([B])
  let loss = mean(miss * miss)
  velocity = 0.5 * velocity + grad(loss, table.rows) / cast(99 - max(x), f32) * 90
  table.rows = table.rows - plan.rate * velocity
  return loss, sum(x_len), B, T, sum(cast(x, i64)), y[0]
}

entry valid(x: i32[B, T], x_len: i64[B], y: f32[B]) -> (loss: f32[], target: f32[]) {
  return mean(abs(predict(x, x_len) - y)) + 1e-3 * uniform([]), mean(y)
}

entry after_valid(loss: f32[], target: f32[]) -> (stop: bool[], rate: f32[]) {
  plan.rate = where(loss < plan.best, plan.rate, plan.rate * 0.9)
  plan.best = minimum(plan.best, loss)
  return target < 0, plan.rate
}

entry look() -> (rows: f32[100], rate: f32[]) {
  return table.rows, plan.rate
}
"""


def ragged(lengths: Sequence[int] | Array, seed: int = 0) -> dict[str, Array]:
    """Examples of these lengths. Tokens are from 1 to 20, and a target is a tenth of their sum."""
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
    tokens = np.random.default_rng(seed).integers(1, 21, offsets[-1]).astype(np.uint8)
    sums = np.concatenate([[0], np.cumsum(tokens, dtype=np.int64)])
    return {"x": tokens, "x.offsets": offsets, "y": np.diff(sums[offsets]) / 10}


def write_data(path: Path, count: int, seed: int = 0) -> Path:
    return save_arrays(path, ragged(np.random.default_rng(seed).integers(2, 13, count), seed))


def read_log(path: Path, key: str) -> list[dict[str, Any]]:
    """The lines that have the key."""
    return [line for line in map(json.loads, path.read_text().splitlines()) if key in line]


def start(*words: Word) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [str(word) for word in words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for_size(process: subprocess.Popen[str], log: Path, size: int) -> None:
    """Waits until the run has logged so many bytes."""
    while not log.exists() or log.stat().st_size < size:
        if process.poll() is not None:
            raise CheckError(f"the run ended early\n{process.communicate()[1]}")
        time.sleep(0.001)


def kill_repeatedly(words: Sequence[Word], log: Path, full_size: int, kills: int) -> int:
    """Starts a run again and again to kill it at random places, and tells how often that hit."""
    chance = random.Random(kills)
    hits = 0
    for size in sorted(chance.randrange(full_size * 4 // 5) for _ in range(kills)):
        with start(*words) as process:
            try:
                wait_for_size(process, log, size)
                time.sleep(chance.uniform(0, 0.005))
            finally:
                process.kill()
        hits += process.returncode == -signal.SIGKILL
    return hits


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}
