"""Times the updates of tables with and without the pass `sparse`: python3 -m bench.updates"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np

from bench.budget_steps import compare, prepare
from tests.harness.values import Array

TABLE = """import optim
weight table = normal([{rows}, {width}])
state moments = optim.adamw_state({moments})
entry train(ids: i64[{picks}]) -> (loss) {{
  let loss = mean(tanh(table[ids]))
  {update}
  return loss
}}
"""
SGD = "table -= 0.1 * grad(loss, table)"
ADAMW = "table, moments = optim.adamw(table, grad(loss, table), moments, 1e-5)"
WITHOUT = ["--disable-pass", "sparse"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    random = np.random.default_rng(0)
    steps: dict[str, tuple[str, dict[str, Array]]] = {
        "SGD, 256 of 1,000,000 rows of 50": (
            TABLE.format(rows=1_000_000, width=50, moments="zeros([])", picks=256, update=SGD),
            {"ids": random.integers(1_000_000, size=256)},
        ),
        "AdamW, 512 of 49,152 rows of 576": (
            TABLE.format(rows=49_152, width=576, moments="table", picks=512, update=ADAMW),
            {"ids": random.integers(49_152, size=512)},
        ),
    }
    for title, (source, inputs) in steps.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "step.snug").write_text(source)
            [(port, value)] = inputs.items()
            np.save(folder / "input.npy", value)
            contenders = [
                prepare(label, folder, folder / "step.snug", options, [f"{port}={name}/input.npy"])
                for label, options in [("dense", WITHOUT), ("sparse", [])]
            ]
            print(f"\n{title}")
            compare(contenders, rounds)
            for each in contenders:
                print(f"{each.name}: {each.best * 1e3:.3f} / {each.median * 1e3:.3f} ms")


if __name__ == "__main__":
    main()
