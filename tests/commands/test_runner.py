"""The commands of a compiled executable, on a model from the real compiler."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

SOURCE = """
dim B <= 64
dim T <= 512
dim B * T <= 4096
weight table = reshape(cast(arange(30), f32), [10, 3])
state total = zeros([4])
state steps = zeros([], i64)

entry scale(x: f32[B, T], by: f32[B]) -> (y: f32[B, T]) {
  return x * by[:, none]
}

entry embed(ids: i64[B, T]) -> (y: f32[B, 3]) {
  return sum(table[ids], axis = 1)
}

entry step(by: f32[]) -> (y: f32[4], count: i64[]) {
  total = total + by * uniform([4])
  steps = steps + 1
  return total, steps
}
"""


@pytest.fixture(scope="module")
def executable(module_snug):
    return module_snug.compile(SOURCE)


@pytest.fixture
def model(snug, executable, monkeypatch):
    monkeypatch.chdir(snug.folder)
    return lambda *words, status=0: snug.execute(executable, *words, status=status)


def test_literals_in_and_text_out(model):
    result = model("run", "--entry=scale", "x=[[0.1, -inf], [3, 4]]", "by=[1, 0.5]")
    assert result.stdout == "y: f32[2, 2] = [[0.1, -inf], [1.5, 2.0]]\n"
    assert result.stderr == ""


def test_printed_numbers_are_exact_and_as_short_as_numpys(model):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(8, 512)) * 10.0 ** generator.integers(-30, 30, (8, 512))
    x = x.astype(np.float32)
    np.savez("in.npz", x=x, by=np.ones(8))
    words = ["run", "--entry", "scale", "in.npz"]
    assert model(*words).stdout.count("...") == 7
    full = json.loads(model(*words, "--full").stdout.split(" = ")[1])
    assert full == [[float(str(value)) for value in row] for row in x]
    assert json.loads(model(*words, "--json").stdout) == {
        "y": {"type": "f32", "shape": [8, 512], "values": full}
    }


@pytest.mark.parametrize(
    ("shape", "rows", "parts"),
    [
        ((65, 2), 65, ["input 'x'", "axis 0", "B = 65", "bound of 64"]),
        ((64, 65), 64, ["B * T = 4160", "bound of 4096", "axis 1 of input 'x'"]),
        ((3, 2), 4, ["input 'by'", "B = 4", "B = 3 (axis 0 of input 'x')"]),
        ((3,), 3, ["input 'x' is f32[B, T]", "shape [3]"]),
    ],
)
def test_wrong_shapes_are_explained(model, shape, rows, parts):
    np.savez("in.npz", x=np.zeros(shape), by=np.zeros(rows))
    message = model("run", "--entry", "scale", "in.npz", status=1).stderr
    assert all(part in message for part in parts), message


def test_a_failed_call_writes_nothing(model, snug):
    words = ["--entry", "embed", "ids=[[10]]", "-o", "y.npy", "--save", "state.npz"]
    assert "10" in model("run", *words, status=1).stderr
    assert not list(snug.folder.iterdir())


@pytest.mark.parametrize("path", ["state.safetensors", "state.npz"])
def test_saved_state_resumes_random_draws(model, path):
    step = ["run", "--entry", "step", "by=1", "--seed", "5"]
    straight = model(*step, "--repeat", "5").stdout
    model(*step, "--repeat", "3", "--save", path)
    model(*step, "--load", path, "--save", path)
    assert model(*step, "--load", path).stdout == straight
    assert model(*step, "--repeat", "5", "--seed", "6").stdout != straight
    saved = np.load(path) if path.endswith("npz") else load_file(path)
    assert sorted(saved) == ["steps", "total"] and saved["steps"] == 4


def test_the_saved_format(model):
    model("run", "--entry", "step", "by=1", "--repeat", "2", "--save", "state")
    with safe_open("state", "np") as file:
        metadata = file.metadata()
        assert metadata.pop("snug.checksum").isdigit()
        assert sorted(metadata.pop("snug.states").split()) == ["steps", "total"]
        assert metadata.pop("snug.frozen.table").startswith("f32 ")
        assert metadata == {
            "snug.version": "1",
            "snug.frozen": "1",
            "snug.frozen_seed": "0",
            "snug.calls.scale": "0",
            "snug.calls.embed": "0",
            "snug.calls.step": "2",
        }
    save_file(load_file("state"), "state", {"snug.version": "2"})
    assert "version 2" in model("run", "--entry=step", "by=1", "--load=state", status=1).stderr


def test_a_plain_weights_file_loads(model):
    np.savez("plain.npz", total=[1.0, 2, 3, 4], steps=41, table=np.arange(30).reshape(10, 3))
    result = model("run", "--entry", "step", "by=0", "--load", "plain.npz")
    assert result.stdout == "y: f32[4] = [1.0, 2.0, 3.0, 4.0]\ncount: i64[] = 42\n"
    assert "unused" in result.stderr and "'table'" in result.stderr


def test_bench_makes_valid_inputs_within_the_bounds(model):
    words = ["bench", "--entry", "embed", "--seconds", "0.05", "--json"]
    result = json.loads(model(*words, "--profile").stdout)
    assert result["dims"] == {"B": 8, "T": 512}
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["p90_ms"] <= result["p99_ms"]
    times = [kernel["ms"] for kernel in result["profile"]]
    assert times and times == sorted(times, reverse=True)
    assert "model.snug:" in result["profile"][0]["source"]
    assert json.loads(model(*words, "--dim", "B=64").stdout)["dims"] == {"B": 64, "T": 64}
    assert json.loads(model(*words, "ids=[[1, 2]]").stdout)["dims"] == {"B": 1, "T": 2}


def test_peak_memory_is_not_the_parents(model):
    ballast = np.ones(256 << 20, np.uint8)
    result = json.loads(model("bench", "--entry", "step", "--seconds", "0", "--json").stdout)
    assert 0 < result["peak_rss_bytes"] < ballast.nbytes // 2


def test_info_agrees_with_the_source_and_the_plan(model, snug, executable):
    info = snug.info(executable)
    plan = snug.plan(executable.with_suffix(".snug"))
    assert info["planned_bytes"] == plan["total_bytes"]
    scale, embed, step = info["entries"]
    assert scale["joint_bounds"] == [{"product": "B * T", "max": 4096}]
    assert embed["outputs"][0]["shape"] == ["B", 3]
    assert step["writes_state"] and not scale["writes_state"]
    assert sorted(state["name"] for state in info["states"]) == ["steps", "total"]
    assert "ids: i64[B, T]" in model("info").stdout


def test_a_failed_call_names_its_line(snug):
    executable = snug.compile("""dim N <= 4
entry e(x: f32[N], i: i64[2]) -> (y: f32[2]) {
  let first = x[i[0]]
  let second = x[i[1]]
  return topk(x, 2)[0] + first + second
}""")
    for line, x, i in [(3, "[1,2]", "[7,0]"), (4, "[1,2]", "[0,7]"), (5, "[1]", "[0,0]")]:
        failure = snug.execute(executable, "run", f"x={x}", f"i={i}", status=1)
        assert failure.stderr.startswith(f"error: model.snug:{line}: ")


def test_a_closed_standard_output_is_an_error(snug, executable):
    result = snug.execute("sh", "-c", 'exec "$0" info >&-', executable, status=1)
    assert "cannot write to standard output" in result.stderr
