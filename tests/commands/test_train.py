"""The `train` command: how data becomes batches, what is logged, and validation."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.harness import machine
from tests.harness.training import MODEL, ragged, read_log, write_data

# Entries that only look at their batches. A hash of each token and its place shows a wrong layout.
PROBES = """
dim N <= 4
dim 2 <= M <= 4
dim 0 <= U <= 6
dim S <= 20
dim S * U <= 60
dim HUGE <= 100000

entry plain(image: f32[N, 2, 3], label: u8[N], scale: f32[]) -> (loss: f32[], step: i64[]) {
  let weights = reshape(cast(arange(6), f32), [2, 3])
  return scale * mean(sum(image * weights, axis = [1, 2]) * cast(label, f32)), N
}
entry pairs(a: f32[N, S, 2], b: i32[N, S], c: i32[N, U], c_len: i32[N]) -> (
  loss: f32[], s: i64[], u: i64[], count: i32[]
) {
  return sum(a[:, :, 1] * cast(b, f32)), S, U, sum(c_len)
}
entry several(x: f32[M]) -> (loss: f32[], rows: i64[]) { return mean(x), M }
entry fixed(x: f32[3]) -> (loss: f32[]) { return mean(x) }
entry sideways(x: f32[2, N], y: f32[N]) -> (loss: f32[]) { return mean(x * y) }
entry square(x: f32[N, N]) -> (loss: f32[]) { return mean(x) }
entry wide(x: u8[HUGE]) -> (count: i64[], total: i64[]) { return HUGE, sum(cast(x, i64)) }
"""
LOG = Path("log.jsonl")


@pytest.fixture(scope="module")
def executable(module_snug):
    return module_snug.compile(PROBES + MODEL)


@pytest.fixture
def train(executable, snug, monkeypatch):
    """Trains on the arrays, or else on the last ones, and returns the outcome with the steps."""
    monkeypatch.chdir(snug.folder)

    def train(*options, entry="train", status=0, **arrays):
        if arrays:
            np.savez("data.npz", **arrays)
        words = ["--data", f"{entry}=data.npz", "--log", LOG, *options]
        result = snug.execute(executable, "train", *words, status=status)
        result.steps = read_log(LOG, "step") if status == 0 else None
        return result

    return train


def column(result, name):
    return [line[name] for line in result.steps]


def test_each_epoch_has_every_example_once_in_its_own_order(train):
    data = {**ragged([3] * 101), "y": np.arange(101) / 128}
    first = column(train("--batch", "1", "--epochs", "2", **data), "first")
    assert sorted(first[:101]) == sorted(first[101:]) == list(data["y"])
    assert first[:101] != first[101:]
    assert abs(np.corrcoef(first[:101], data["y"])[0, 1]) < 0.3
    assert column(train("--batch", "1", "--steps", "150"), "first") == first[:150]
    assert column(train("--batch", "1", "--seed", "1"), "first") != first[:101]
    assert column(train(), "rows") == [8] * 12 + [5]


@pytest.mark.parametrize("options", [[], ["--bucket", "4"], ["--batch-tokens", "30"]])
def test_batches_are_full_within_the_bounds(train, options):
    data = ragged(np.random.default_rng(0).integers(2, 13, 400))
    result = train(*options, **data)
    rows, width, count = (np.array(column(result, name)) for name in ("rows", "width", "count"))
    limit = 30 if "--batch-tokens" in options else 64
    assert rows.sum() == 400 and count.sum() == len(data["x"])
    assert sum(column(result, "total")) == data["x"].sum()
    assert (rows * width <= limit).all() and (rows < limit // 12).sum() <= 1
    if "--bucket" in options:
        assert set(width) == {4, 8, 12} and sorted(width) != list(width)
        assert count.sum() / (rows * width).sum() > 0.8
    (epoch,) = read_log(LOG, "epoch")
    assert epoch["epoch_count"] == count.sum() and "step" not in epoch
    assert epoch["epoch_loss"] == pytest.approx(np.average(column(result, "loss"), weights=count))


def test_examples_that_do_not_fit_are_refused_or_counted(train):
    data = ragged([5, 30, 12, 1, 0, 13])
    message = train(status=1, **data).stderr
    assert "example 1 " in message and "length 30, beyond the bound of 12 on T" in message
    fates = {
        "split": (61, {"split": 2, "cut": 0, "dropped": 1, "padded": 1}),
        "cut": (42, {"split": 0, "cut": 2, "dropped": 1, "padded": 1}),
        "drop": (17, {"split": 0, "cut": 0, "dropped": 4, "padded": 0}),
    }
    for fate, (tokens, counts) in fates.items():
        result = train("--overlong", fate, "--json")
        assert sum(column(result, "count")) == tokens
        assert counts.items() <= json.loads(result.stdout).items()
        assert f"{counts['dropped']} of 6 examples dropped" in result.stderr
    assert "length 0, below the lower bound of 2" in train(status=1, **ragged([4, 0])).stderr
    assert "every example" in train("--overlong=drop", status=1, **ragged([13])).stderr


@pytest.mark.parametrize("is_ragged", [True, False])
def test_one_long_text_is_split_and_shuffled(train, is_ragged):
    text = np.sort(ragged([2401])["x"])
    data = {"x": text, "x.offsets": [0, len(text)]} if is_ragged else {"x": text[None]}
    result = train("--overlong", "split", "--batch", "1", y=[0], **data)
    totals = column(result, "total")
    assert sum(totals) == text.sum() and set(column(result, "count")) == {11, 12}
    assert abs(np.corrcoef(totals, np.arange(len(totals)))[0, 1]) < 0.3


def test_inputs_that_share_a_dimension_are_padded_alike(train):
    a, b = np.arange(16.0).reshape(8, 2), np.arange(1, 8)
    data = {"a": a, "a.offsets": [0, 3, 8], "b": b, "b.offsets": [0, 4, 7]}
    result = train(entry="pairs", **data, c=[1, 2], **{"c.offsets": [0, 0, 2]})
    loss = a[:3, 1] @ b[:3] + a[3:6, 1] @ b[4:]
    assert result.steps == [{"step": 1, "loss": loss, "s": 5, "u": 2, "count": 2}]
    data = {"a": np.ones((1, 20, 2)), "b": np.ones((1, 20), int), "c": np.ones((1, 6), int)}
    assert "S * U = 120 is beyond" in train(entry="pairs", status=1, **data).stderr
    data = {name: array[0] for name, array in data.items()}
    data |= {f"{name}.offsets": [0, len(array)] for name, array in data.items()}
    assert "S * U beyond its bound of 60" in train(entry="pairs", status=1, **data).stderr
    assert column(train("--overlong=cut", entry="pairs"), "s") == [10]
    assert column(train("--overlong=split", entry="pairs"), "loss") == [20]


@pytest.mark.parametrize("form", ["plain", "compressed", "fortran", "big-endian", "safetensors"])
def test_every_form_of_file_gives_the_same_batches(train, form):
    count = 50_000 if form == "fortran" else 10
    image = np.random.default_rng(0).integers(0, 9, (count, 2, 3)).astype(np.float64)
    data = {"image": image, "label": np.arange(count) % 7, "scale": np.array(0.5)}
    expected = np.mean(0.5 * image.reshape(count, 6) @ np.arange(6) * data["label"])
    if form == "safetensors":
        save_file(data, "data.npz")
    else:
        changed = {"fortran": np.asfortranarray(image), "big-endian": image.astype(">f4")}
        save = np.savez_compressed if form in ("compressed", "fortran") else np.savez
        save("data.npz", **{**data, "image": changed.get(form, image)})
    assert sum(column(train(entry="plain"), "step_output")) == count
    assert read_log(LOG, "epoch")[0]["epoch_loss"] == pytest.approx(expected, rel=1e-6)


def test_a_last_batch_reaches_the_lower_bound(train):
    assert column(train(entry="several", x=np.ones(9)), "rows") == [4, 3, 2]
    result = train(entry="fixed", x=np.ones(7))
    assert column(result, "loss") == [1, 1, 1] and "2 repeated" in result.stderr


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"y": None}, "no array for input 'y'"),
        ({"y": [1, 2]}, "'y' has 2 examples, but the inputs before it have 3"),
        ({"y": np.ones((3, 1))}, "has the shape [3, 1]"),
        ({"x.offsets": None}, "need an array 'x.offsets'"),
        ({"x.offsets": [0, 3, 6, 8]}, "end with 9"),
        ({"x.offsets": [0, 6, 3, 9]}, "goes from 6 to 3 at example 1"),
        ({"x": np.ones(9)}, "floats are not converted to integers"),
        ({"x": np.full(9, 2**40)}, "1099511627776 at ["),
        ({"x": np.full(9, 100)}, "step 1: "),
        ({"x": np.zeros(0, int), "x.offsets": [0], "y": []}, "no examples"),
    ],
)
def test_bad_data_is_named(train, change, text):
    data = {name: array for name, array in (ragged([3] * 3) | change).items() if array is not None}
    assert text in train(status=1, **data).stderr


def test_bad_usage_is_named(train):
    assert "from 1 to 8" in train("--batch", "9", status=2, **ragged([3])).stderr
    assert "'split', 'cut', 'drop'" in train("--overlong", "trim", status=2).stderr
    assert "--valid FILE" in train("--valid-every", "5", status=2).stderr
    assert "did you mean 'pairs'" in train(entry="pair", status=2).stderr
    assert "not a log" in train("--log", "data.npz", status=2).stderr
    assert "first axis" in train(entry="sideways", status=1, x=np.ones((2, 2)), y=[1, 2]).stderr
    assert "and no other" in train(entry="square", status=1).stderr


def test_validation_steers_the_run(train):
    write_data(Path("data.npz"), 80)
    valid = ragged(np.arange(21) % 11 + 2)
    np.savez("valid.npz", **valid)
    train("--valid", "valid.npz", "--valid-every", "30", "--batch", "4", "--epochs", "20")
    lines = read_log(LOG, "valid_loss")
    assert [line["valid_step"] for line in lines] == sorted(
        {*range(20, 401, 20), *range(30, 401, 30)}
    )
    assert lines[0]["valid_target"] == pytest.approx(valid["y"].mean())
    assert lines[-1]["valid_loss"] < lines[0]["valid_loss"] / 10
    losses = np.array([line["valid_loss"] for line in lines])
    setbacks = (losses > np.minimum.accumulate(losses)).sum()
    assert setbacks and lines[-1]["valid_after_rate"] == pytest.approx(0.02 * 0.9**setbacks)

    np.savez("valid.npz", **{**valid, "y": -valid["y"]})
    for _ in range(2):
        result = train("--valid=valid.npz", "--epochs=9", "--batch=4", "--checkpoint=run")
        assert len(result.steps) == 20 and "stopped by after_valid" in result.stdout

    train("--valid", "valid.npz", "--steps", "3", "--save", "state.safetensors")
    assert [line["valid_step"] for line in read_log(LOG, "valid_loss")] == [3]
    assert load_file("state.safetensors")["plan.best"] == np.inf


def test_only_a_terminal_has_its_line_redrawn(train, executable):
    lines = train(**ragged([3] * 50)).stderr
    assert "examples/s" in lines and " left\n" in lines and "\r" not in lines
    reader, writer = pty.openpty()
    subprocess.run([executable, "train", "--data", "data.npz"], stderr=writer, check=True)
    shown = os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert b" left\r\x1b[Kepoch 1 ends" in shown


def test_memory_does_not_depend_on_the_data(train, executable, snug):
    total = snug.info(executable)["total_bytes"]
    count = 3_000_000
    arrays = {"x": np.ones(3 * count + 10, np.int32), "y": np.zeros(count, np.float32)}
    np.savez("data.npz", **arrays, **{"x.offsets": np.r_[0, np.arange(1, count + 1) * 3 + 10]})
    words = ["--data=data.npz", "--overlong=split", "--bucket=1", "--steps=50", "--checkpoint=run"]
    assert machine.peak_memory(snug.folder, executable, "train", *words) < total + (8 << 20)
    assert column(train(entry="wide", x=np.ones(150_000, np.uint8)), "total") == [100_000, 50_000]
