"""The memory contract, and the guarantees that concern a whole process or context."""

import ctypes
import math
from contextlib import closing

import numpy as np
import pytest

from tests.harness import machine
from tests.harness.compiler import ROOT, CheckError
from tests.harness.library import Context, compile_library, watch_calls
from tests.harness.values import difference

BUILTIN = pytest.param([], id="builtin")
OPENBLAS = pytest.param(["--cpu", "generic", "--gemm", "openblas"], id="openblas")

# Every kind of kernel, each large enough to use the threads, and a call that fails.
MIXTURE = """
dim B <= 600
weight w = normal([300, 700])
state seen = zeros([700])

entry mixture(x: f32[B, 300], words: i32[B]) -> (
  y: f32[B, 300], best: i64[B, 5], order: i64[B, 700], columns: f32[700], total: f32[],
  gram: f32[300, 300], row: f32[700], last: f32[300]
) {
  let z = (x + transpose(w)[words]) @ w / 17 + uniform([B, 700])
  seen = seen + sum(z, axis = 0)
  let h = x[0]
  scan step in x {
    h = tanh(h + step)
  }
  let y = softmax(z) @ transpose(w)
  return y, topk(z, 5)[1], argsort(z), seen, sum(z * z), transpose(x) @ y, x[0] @ w, h
}

entry outside(x: f32[B]) -> (y: f32[]) {
  return x[cast(x[0], i32) + 1000]
}
"""


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_peak_is_planned(snug, executable, options, *words):
    total = snug.plan("model.snug", *options)["total_bytes"]
    peak = machine.peak_memory(snug.folder, executable, *words)
    # The lower limit shows that the measurement sees the model at all.
    assert total / 2 < peak <= total + machine.SLACK_BYTES


@pytest.mark.parametrize("target", [BUILTIN, OPENBLAS])
def test_peak_memory_of_a_streamed_model(snug, target):
    options = [*target, "-D", "V=30000", "--max-dim", "B=256", "--random-weights"]
    executable = snug.compile((ROOT / "examples/analogy/analogy.snug").read_text(), *options)
    assert_peak_is_planned(snug, executable, options, "bench", "--seconds", "0.3")


@pytest.mark.parametrize("target", [BUILTIN, OPENBLAS])
def test_peak_memory_with_many_threads(snug, target):
    source = """
    weight w = normal([768, 4096])
    entry f(x: f32[1536, 768]) -> (y: f32[1536, 4096]) { return x @ w }
    """
    options = [*target, "--max-threads", 64]
    executable = snug.compile(source, *options)
    assert_peak_is_planned(snug, executable, options, "bench", "--seconds", "0.3", "--threads", 64)


@pytest.mark.parametrize("stored", ["plain", "converted", "compressed"])
def test_peak_memory_with_large_inputs_and_outputs(snug, stored):
    executable = snug.compile("entry f(x: f32[3000, 4000]) -> (y: f32[3000, 4000]) { return -x }")
    x = np.resize(normal(1001), (3000, 4000))
    inputs, outputs = snug.folder / "in.npz", snug.folder / "out.npz"
    save = np.savez_compressed if stored == "compressed" else np.savez
    save(inputs, x=np.asfortranarray(x, ">f8") if stored == "converted" else x)
    assert_peak_is_planned(snug, executable, [], "run", inputs, "-o", outputs)
    np.testing.assert_array_equal(np.load(outputs)["y"], -x)


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_peak_memory_while_saving_and_loading(snug, suffix):
    source = """
    weight table: f32[3000, 4000]
    state moments = zeros([3000, 4000])
    entry step(x: f32[]) -> (corner: f32[]) {
      moments = moments + x
      table = table + moments
      return table[-1, -1]
    }
    """
    np.savez(snug.folder / "weights.npz", table=np.ones((3000, 4000), np.float32))
    options = ["--weights", "weights.npz"]
    executable = snug.compile(source, *options)
    saved, outputs = snug.folder / f"saved.{suffix}", snug.folder / "out.npz"
    assert_peak_is_planned(snug, executable, options, "run", "x=1", "--save", saved)
    again = ["run", "x=1", "--load", saved, "--save", saved, "-o", outputs]
    assert_peak_is_planned(snug, executable, options, *again)
    assert np.load(outputs)["corner"] == 1 + 1 + 2


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


BUDGETED = {
    "attention": (
        "entry f(a: f32[2, 500, 16], b: f32[2, 16, 700], c: f32[2, 700, 8]) -> (y: f32[2, 500, 8])"
        "{ return softmax(a @ b) @ c }",
        {"a": normal(2, 500, 16) / 4, "b": normal(2, 16, 700), "c": normal(2, 700, 8)},
        lambda a, b, c: softmax(a @ b) @ c,
    ),
    "perceptron": (
        "entry f(a: f32[900, 20], b: f32[20, 400], c: f32[400, 300]) -> (y: f32[300])"
        "{ return mean(tanh(relu(a @ b) @ c / 50) + 1, axis = 0) }",
        {"a": normal(900, 20), "b": normal(20, 400), "c": normal(400, 300)},
        lambda a, b, c: (np.tanh(np.maximum(a @ b, 0) @ c / 50) + 1).mean(0),
    ),
    "search": (
        "entry f(a: f32[200, 12], b: f32[12, 5000]) -> (y: f32[200, 7])"
        "{ return topk(a @ b, 7)[0] }",
        {"a": normal(200, 12), "b": normal(12, 5000)},
        lambda a, b: -np.sort(-(a @ b))[:, :7],
    ),
}


@pytest.mark.parametrize("name", BUDGETED)
def test_budgets(snug, name):
    source, inputs, formula = BUDGETED[name]
    wanted = formula(**{key: value.astype(np.float64) for key, value in inputs.items()})
    snug.write(source)
    free = snug.plan("model.snug")
    smallest = snug.plan("model.snug", "--memory-budget", 1, status=3)["smallest_budget_bytes"]
    assert smallest < free["total_bytes"]

    for budget in smallest // 2, smallest - 1:
        refusal = snug("compile", "model.snug", "-o", "no", "--memory-budget", budget, status=3)
        assert str(smallest) in refusal.stderr
        assert "model.snug:1" in refusal.stderr
        assert not (snug.folder / "no").exists()

    budget_of_plan = {}
    for budget in map(math.ceil, [smallest, *np.geomspace(smallest + 1, free["total_bytes"], 30)]):
        total = snug.plan("model.snug", "--memory-budget", budget)["total_bytes"]
        assert smallest <= total <= budget
        budget_of_plan.setdefault(total, budget)

    budgets = list(budget_of_plan.values())
    for budget in {budgets[0], budgets[len(budgets) // 2], budgets[-1]}:
        executable = snug.compile(source, "--memory-budget", budget)
        assert difference(snug.call(executable, **inputs)["y"], wanted, "f32") is None


@pytest.mark.parametrize("target", [BUILTIN, OPENBLAS])
def test_calls_neither_allocate_nor_change_the_float_mode(snug, target):
    library = compile_library(
        snug.write(MIXTURE), snug.folder / "model", "--max-threads", 4, *target
    )
    seen = watch_calls(library)
    assert seen.pop("allocations_at_creation") > 0
    assert seen == {
        "successful_calls": 2,
        "allocations": 0,
        "pages": 0,
        "mode_changes": 0,
        "keeps_subnormals": 1,
    }


@pytest.mark.parametrize("target", [BUILTIN, OPENBLAS, pytest.param(["--tile", 50], id="tiled")])
def test_the_thread_count_changes_no_bit(snug, target):
    executable = snug.compile(MIXTURE, "--max-threads", 4, "--entry", "mixture", *target)
    for batch in 600, 77:
        inputs = {"x": normal(batch, 300), "words": np.arange(batch, dtype=np.int32)}
        first, *others = (snug.call(executable, "--threads", n, **inputs) for n in (1, 2, 3, 4, 4))
        assert all(np.isfinite(value).all() for value in first.values())
        for other in others:
            assert [name for name in first if first[name].tobytes() != other[name].tobytes()] == []


def test_openblas_keeps_the_thread_count_that_the_host_program_gave_it(snug):
    source = "entry f(x: f32[300, 700]) -> (y: f32[300, 300]) { return x @ transpose(x) }"
    library = compile_library(snug.write(source), snug.folder / "model", "--gemm", "openblas")
    blas = ctypes.CDLL("libopenblas.so.0")
    blas.openblas_set_num_threads(3)
    x = normal(300, 700)
    y = np.empty((300, 300), np.float32)
    with closing(Context(library)) as context:
        context.call(0, [], [x], [y])
        assert blas.openblas_get_num_threads() == 3
    assert difference(y, x.astype(float) @ x.T, "f32") is None


def test_draws_follow_the_seed(snug):
    executable = snug.compile("entry f() -> (y: f32[100]) { return uniform([100]) }")
    default, zero, one = (
        snug.call(executable, *seed)["y"] for seed in ([], ["--seed", 0], ["--seed", 1])
    )
    assert (default == zero).all()
    assert (zero != one).all()


COUNTER = """
state counts = zeros([4], i32)

entry add(at: i32[3]) -> (now: i32[4]) {
  counts = counts + 1
  counts[at] = counts[at] + 10
  return counts
}

# Each round's index comes from what the round before it wrote. The state is not itself an output,
# so the loop has no other buffer to work in.
entry chase(steps: i32[3]) -> (negated: i32[4]) {
  scan step in steps {
    counts[counts[0]] = step
  }
  return -counts
}
"""
ADD, CHASE = range(2)


@pytest.fixture
def counter(snug):
    """A context, which outlives a failed call as an executable's process does not."""
    with closing(Context(compile_library(snug.write(COUNTER), snug.folder / "model"))) as context:
        yield context


def counts(context, entry, numbers):
    now = np.zeros(4, np.int32)
    context.call(entry, [], [np.array(numbers, np.int32)], [now])
    return now.tolist()


def test_a_bad_index_in_the_inputs_changes_no_state(counter):
    assert counts(counter, ADD, [0, 1, 2]) == [11, 11, 11, 1]
    with pytest.raises(CheckError, match="44"):
        counts(counter, ADD, [0, 1, 44])
    assert counts(counter, ADD, [3, 3, 3]) == [12, 12, 12, 12]


def test_a_later_failure_spoils_the_context(counter):
    with pytest.raises(CheckError, match="77"):
        counts(counter, CHASE, [77, 1, 1])
    with pytest.raises(CheckError, match="reload"):
        counts(counter, ADD, [0, 1, 2])
    counter.reset()
    assert counts(counter, CHASE, [2, 5, 6]) == [-2, 0, -6, 0]
