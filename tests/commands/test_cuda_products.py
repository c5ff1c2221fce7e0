"""What products ask of cuBLAS and cuBLASLt, and which of them are joined."""

import numpy as np
import pytest

from tests.harness import emulator
from tests.harness.compiler import save_arrays

SHAPES = ((3, 8), (8, 8), (8,), (3, 8))
MODEL = """
entry f(x: f32[3, 8], w: f32[8, 8], b: f32[8], r: f32[3, 8]) -> (y: f32[3, 8], z: f32[3, 8]) {
  let hidden = r + (x @ w + b)
  return relu(hidden @ w + b), hidden
}
"""


@pytest.fixture(scope="module")
def run(module_snug):
    snug, log = module_snug, module_snug.folder / "log"
    (snug.folder / "model.snug").write_text(MODEL)
    snug("compile", "model.snug", *emulator.OPTIONS, "-o", "model", env=emulator.environment())
    x, w, b, r = (np.cos(np.arange(np.prod(s)), dtype="f").reshape(s) for s in SHAPES)
    x[0, 0] = np.nan
    inputs = save_arrays(snug.folder / "inputs.npz", {"x": x, "w": w, "b": b, "r": r})

    def run_with(**settings):
        log.write_text("")
        env = emulator.environment(log=log, **settings)
        snug.execute("./model", "run", inputs, "-o", "out.npz", "--repeat", 3, env=env)
        found, hidden = np.load(snug.folder / "out.npz"), r + x @ w + b
        np.testing.assert_allclose(found["z"], hidden, atol=1e-5)
        np.testing.assert_allclose(found["y"], np.maximum(0, hidden @ w + b), atol=1e-4)
        return [words[0] for words in emulator.read_log(log)]

    return run_with


def test_an_algorithm_is_chosen_once_and_before_the_capture(run):
    calls = run()
    assert calls.count("cublasLtMatmulAlgoGetHeuristic") == 1
    assert calls.index("cublasLtMatmulAlgoGetHeuristic") < calls.index("cuStreamBeginCapture")
    assert (calls.count("cublasLtMatmul"), calls.count("kernel")) == (2, 3)


def test_the_result_is_right_without_an_algorithm(run):
    calls = run(algorithms="none")
    assert (calls.count("cublasLtMatmul"), calls.count("kernel")) == (0, 6)


UNEVEN = """
const T = bf16
const SUM = f32
dim B <= 2
dim N <= 9
fn product(a, b) { return SUM(a) @ SUM(b) }
entry f(q: T[B, N, 3, 16], k: T[B, 16, 3, 16], w: T[3, 16, 17]) -> (heads, flipped, shared) {
  let left, right = transpose(q, [0, 2, 1, 3]), transpose(k, [0, 2, 3, 1])
  return product(left, right), product(left[0, ::-1], w), product(left, w)
}
"""


@pytest.mark.parametrize("options", ["", "-D T=i8 -D SUM=i32", "-D T=f32 --tf32"])
def test_an_uneven_batch_on_tensor_cores_is_one_call_without_a_list(snug, options):
    log = snug.folder / "log"
    env = emulator.environment(log=log)
    snug("verify", snug.write(UNEVEN), *emulator.OPTIONS, *options.split(), env=env)
    calls = [words[0] for words in emulator.read_log(log)]
    assert calls.count("product") == 3
    assert not any("GemmBatched" in call for call in calls)


TRAINED = """
import nn
weight layers = [{[name]: nn.linear_weights(256, 256) for name in ["gate", "up"]} for _ in range(8)]
entry train(x: f32[2048, 256], classes: i32[2048]) -> (loss) {
  let h = x
  for layer in layers { h = sigmoid(nn.linear(h, layer.gate)) * nn.linear(h, layer.up) }
  let loss = sum(nn.cross_entropy(h, classes))
  layers = map(fn(w, d) { w - d }, layers, grad(loss, layers))
  return loss
}
"""


def count_joined(snug, *options):
    plan = snug("ir", snug.write(TRAINED), "--target", "cuda", "--after", "plan", *options)
    return plan.stdout.count("2048 rows, 512 columns")


def test_a_budget_that_would_need_a_move_gives_up_joined_copies(snug):
    total = snug.plan(snug.write(TRAINED), "--target", "cuda")["total_bytes"]
    assert count_joined(snug, "--memory-budget", total) == 8
    assert count_joined(snug, "--memory-budget", total * 3 // 4) == 0


def test_the_gradient_keeps_neither_copied_weights_nor_slices_that_it_does_not_read(snug):
    def arena(layers):
        model = snug.write(TRAINED.replace("range(8)", f"range({layers})"))
        return snug.plan(model, "--target", "cuda")["arena_bytes"]

    activation = 2048 * 256 * 4
    assert arena(16) - arena(8) <= 8 * 3.05 * activation


def test_weights_are_rounded_together_and_the_logits_gradient_as_it_is_made(snug):
    options = snug.write(TRAINED), "--target", "cuda", "--precision", "bf16"
    assert snug.plan(*options)["kernels"] <= 60
    assert "prim.scatter" not in snug("ir", *options, "--after", "fuse").stdout
