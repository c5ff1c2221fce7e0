"""What recomputation, streaming and offload could get wrong, at the tightest budget."""

import numpy as np

from tests.harness.values import difference


def tightest(snug, source, *options):
    """An executable for the smallest budget, which must have taken some move to meet."""
    snug.environment["SNUG_POISON"] = "1"
    sweep = snug.plan(snug.write(source), "--sweep", *options)
    assert len(sweep["sweep"]) > 1
    return snug.compile(source, *options, "--memory-budget", sweep["smallest_budget_bytes"])


def test_a_recomputed_dropout_keeps_its_mask(snug, cpu_or_cuda):
    source = """
    import nn
    entry f(x: f32[256, 64], same: f32[64, 64]) -> (y, gradient, outer) {
      let y = x
      for _ in range(4) { y = nn.dropout(y @ same, 0.5) }
      return [y, *grad(sum(y), [x, same])]
    }
    """
    found = snug.call(tightest(snug, source, *cpu_or_cuda), x=np.ones((256, 64)), same=np.eye(64))
    assert set(found["y"].flat) == {0, 16}
    np.testing.assert_array_equal(found["gradient"], found["y"])
    np.testing.assert_array_equal(np.diag(found["outer"]), 4 * found["y"].sum(0))


def test_a_recomputed_loop_keeps_each_rounds_mask(snug, cpu_or_cuda):
    source = """
    import nn
    entry f(xs: f32[200, 64]) -> (counts, gradient) {
      let counts = ones([64])
      scan x in xs { counts = abs(counts) + nn.dropout(x, 0.5) * x }
      return counts, grad(sum(counts * counts), xs)
    }
    """
    executable = tightest(snug, source, *cpu_or_cuda)
    found = snug.call(executable, xs=np.ones((200, 64)))
    masks = found["gradient"] / (8 * found["counts"])
    assert set(masks.flat) == {0, 1} and len(np.unique(masks, axis=0)) == len(masks)
    np.testing.assert_array_equal(found["counts"], 1 + 2 * masks.sum(0))


def test_a_streamed_loss_weighs_each_row_by_itself(snug, cpu_or_cuda):
    source = """
    import nn
    dim N <= 300
    entry f(x: f32[N, 4], w: f32[4, 500], targets: i32[N], shares: f32[N]) -> (loss, gradient) {
      let loss = mean(shares * nn.cross_entropy(x @ w, targets))
      return loss, grad(loss, w)
    }
    """
    generator = np.random.default_rng(0)
    x, w, shares = (generator.integers(-8, 9, shape) / 8 for shape in [(277, 4), (4, 500), 277])
    targets = generator.integers(0, 500, 277)
    executable = tightest(snug, source, *cpu_or_cuda)
    found = snug.call(executable, x=x, w=w, targets=targets, shares=shares)
    chances = np.exp(x @ w) / np.exp(x @ w).sum(1, keepdims=True)
    loss = np.mean(shares * -np.log(chances[range(277), targets]))
    gradient = (x.T * shares) @ (chances - np.eye(500)[targets]) / 277
    assert difference(found["loss"], loss, "f32") is None
    assert difference(found["gradient"], gradient, "f32") is None


def test_an_offloaded_value_returns_bit_for_bit(snug, cpu_or_cuda):
    """Each stage could take the place of the last, but all are needed again at the end."""
    source = """
    entry f(x: i32[65536]) -> (y) {
      let stages = [cumsum(x)]
      for i in range(5) { stages = [*stages, cumsum(stages[-1][::-1] * 3 + i)] }
      let y = stages[-1]
      for stage in reversed(stages[:-1]) { y = cumsum(y[::-1] ^ stage) }
      return y
    }
    """
    x = np.random.default_rng(0).integers(-99, 99, 65536, np.int32)
    stages = [x.cumsum(dtype=np.int32)]
    for i in range(5):
        stages.append((stages[-1][::-1] * 3 + i).cumsum(dtype=np.int32))
    y = stages.pop()
    for stage in reversed(stages):
        y = (y[::-1] ^ stage).cumsum(dtype=np.int32)
    executable = tightest(snug, source, *cpu_or_cuda, "--offload")
    np.testing.assert_array_equal(snug.call(executable, x=x)["y"], y)
