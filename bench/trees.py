"""Tree ensembles beside ONNX Runtime, for one row and for thousands: python3 -m bench.trees

Both run on one thread and are called from Python. Times are of the CPU, so a busy machine will do.
Needs scikit-learn, skl2onnx, onnxruntime and the package snug.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, tree

import snug
from bench import measure
from tests.harness.values import Array

TRAINED, ROWS, SINGLES, ROUNDS = 3000, 4000, 300, 5
ESTIMATORS = {
    "one tree": tree.DecisionTreeRegressor(random_state=0),
    "random forest": ensemble.RandomForestRegressor(100, max_features=5, random_state=0),
    "extra trees": ensemble.ExtraTreesRegressor(100, max_features=3, random_state=0),
    "boosting, 3 levels": ensemble.GradientBoostingRegressor(max_features=2, random_state=0),
    "boosting, 31 leaves": ensemble.HistGradientBoostingRegressor(random_state=0),
}


def seconds_per_call(call: Callable[[Array], object], batches: Sequence[Array]) -> float:
    start = time.thread_time()
    for batch in batches:
        call(batch)
    return (time.thread_time() - start) / len(batches)


def contest(path: Path, rows: Array) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    start = time.perf_counter()
    model = snug.compile(path, shapes={"X": ("B", rows.shape[1])}, max_dims={"B": ROWS}, threads=1)
    cells = [f"{time.perf_counter() - start:.1f}"]

    def peer(batch: Array) -> object:
        return session.run(None, {"X": batch})[0]

    np.testing.assert_allclose(model(rows), np.asarray(peer(rows)), atol=1e-5)
    for batches in (np.split(rows[:SINGLES], SINGLES), [rows]):
        calls = {"snug": partial(seconds_per_call, model, batches)}
        calls["peer"] = partial(seconds_per_call, peer, batches)
        best = {name: min(times) for name, times in measure.alternate(calls, ROUNDS).items()}
        cells += [f"{best['snug'] * 1e6:,.1f}", f"{best['peer'] / best['snug']:.2f}"]
    return " | ".join(cells)


def main() -> None:
    rows, answers = datasets.make_classification(
        TRAINED + ROWS, 30, n_informative=12, random_state=0
    )
    rows = rows.astype(np.float32)
    print(f"| model | nodes | compiling, s | 1 row, µs | speed-up | {ROWS:,} rows, µs | speed-up |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, estimator in ESTIMATORS.items():
            proto = to_onnx(estimator.fit(rows[:TRAINED], answers[:TRAINED]), rows[:1])
            lists = {each.name: each.ints for each in proto.graph.node[0].attribute}
            path = Path(folder) / "model.onnx"
            path.write_bytes(proto.SerializeToString())
            print(f"| {name} | {len(lists['nodes_nodeids']):,} | {contest(path, rows[TRAINED:])} |")


if __name__ == "__main__":
    main()
