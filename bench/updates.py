"""Times optimisers with and without the passes that put them in place: python3 -m bench.updates"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np

from bench.budget_steps import compare, prepare

TABLE = """import optim
weight table = normal([{rows}, {width}])
state moments = optim.adamw_state({moments})
entry train(ids: i64[{picks}]) -> (loss) {{
  let loss = mean(tanh(table[ids]))
  {update}
  return loss
}}
"""
LAYERS = """import optim
weight w = [normal([2048, 2048]) / 45 for _ in range(6)]
state moments = optim.adamw_state(w)
entry train(x: f32[64, 2048]) -> (loss) {
  let h = x
  for p in w { h = tanh(h @ p) }
  let loss = mean(h * h)
  w, moments = optim.adamw(w, grad(loss, w), moments, 1e-5)
  return loss
}
"""
SGD = "table -= 0.1 * grad(loss, table)"
ADAMW = "table, moments = optim.adamw(table, grad(loss, table), moments, 1e-5)"
WITHOUT = ["--disable-pass", "sparse", "--disable-pass", "advance"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    random = np.random.default_rng(0)
    steps = {
        "SGD, 256 of 1,000,000 rows of 50": (
            TABLE.format(rows=1_000_000, width=50, moments="zeros([])", picks=256, update=SGD),
            {"ids": random.integers(1_000_000, size=256)},
        ),
        "AdamW, 512 of 49,152 rows of 576": (
            TABLE.format(rows=49_152, width=576, moments="table", picks=512, update=ADAMW),
            {"ids": random.integers(49_152, size=512)},
        ),
        "AdamW, 6 layers of 2,048 x 2,048": (
            LAYERS,
            {"x": random.standard_normal((64, 2048), np.float32)},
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
                for label, options in [("without the passes", WITHOUT), ("with them", [])]
            ]
            print(f"\n{title}")
            compare(contenders, rounds)
            for each in contenders:
                print(f"{each.name}: {each.best * 1e3:.3f} / {each.median * 1e3:.3f} ms")


if __name__ == "__main__":
    main()
