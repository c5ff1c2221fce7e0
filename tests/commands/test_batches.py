"""Padding and repeats change no result of `run --data` or validation, nor does a changing file."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.harness import emulator
from tests.harness.rows import join_rows, split_rows
from tests.harness.training import contents, read_log, start, wait_for_size

BASE = """
dim B <= 4
dim T <= 8
state total = zeros([])

entry train(x: f32[B]) -> (loss: f32[]) {
  total = total + sum(x)
  return mean(x)
}
entry four(x: f32[4]) -> (loss: f32[]) { return mean(x) }
entry means(x: f32[B, T]) -> (y: f32[B], loss: f32[], rows: i64[B]) {
  return mean(x, axis = 1), mean(x), full([B], 0, i64) + B
}
"""
MORE = """
dim S <= 8
dim 3 <= N <= 5

entry five(x: f32[5]) -> (loss: f32[]) { return mean(x) }
entry some(x: f32[N]) -> (loss: f32[], count: i64[]) { return mean(x), N }
entry tokens(x: f32[6, T], x_len: i64[6]) -> (loss: f32[], count: i64[]) {
  return sum(x) / cast(sum(x_len), f32), sum(x_len)
}
entry both(x: f32[2, T]) -> (y: f32[2], loss: f32[]) { return max(x, axis = 1), mean(x) }
entry partly(a: f32[B, T], a_len: i64[B], b: f32[B, T], c: f32[B, S]) -> (y: f32[B]) {
  return sum(a, axis = 1) / cast(a_len, f32) + mean(b, axis = 1) + mean(c, axis = 1)
}
entry long(x: f32[B, N]) -> (y: f32[B]) { return mean(x, axis = 1) }
entry halves(x: f32[B, T], x_len: i64[B]) -> (y) { return x[:, ::2] }
entry adding(x: f32[4]) -> (y: f32[4]) {
  total = total + sum(x)
  return -x
}
"""
LOG = Path("log.jsonl")
ROWS = [np.arange(length) - 9.0 * i for i, length in enumerate([3, 1, 8, 3, 2, 3, 1, 3, 3, 5, 8])]


@pytest.fixture(scope="module")
def executable(module_snug):
    return module_snug.compile(BASE + MORE)


class Evaluator:
    def __init__(self, snug, program):
        self.snug, self.program = snug, program
        np.savez("train.npz", x=[1.0])

    def run(self, entry, arrays, *options, status=0):
        np.savez("data.npz", **arrays)
        words = ["run", f"--data={entry}=data.npz", "-o", "out.npz", *options]
        result = self.snug.execute(self.program, *words, status=status)
        return result.stderr if status else dict(np.load("out.npz"))

    def validate(self, entry, arrays, *options, status=0):
        np.savez("data.npz", **arrays)
        words = ["train", "--data=train.npz", f"--valid={entry}=data.npz", "--log", LOG, *options]
        result = self.snug.execute(self.program, *words, status=status)
        if status:
            return result.stderr
        (line,) = read_log(LOG, "valid_step")
        return {name.removeprefix("valid_"): value for name, value in line.items()}

    def check_scalars(self, entry, arrays, **wanted):
        for found in (self.run(entry, arrays), self.validate(entry, arrays)):
            assert {name: float(found[name]) for name in wanted} == pytest.approx(wanted, rel=1e-6)


@pytest.fixture
def model(snug, executable, monkeypatch):
    monkeypatch.chdir(snug.folder)
    return Evaluator(snug, executable)


def test_filler_and_padding_on_each_target(model, snug, cpu_or_cuda):
    if cpu_or_cuda:
        model.program = snug.compile(BASE, *emulator.OPTIONS)
    model.check_scalars("four", {"x": [0.0] * 6 + [10]}, loss=10 / 7)
    fives = join_rows("x", [[5.0], [5.0] * 5])
    assert model.run("means", fives)["y"].tolist() == [5, 5]
    model.check_scalars("means", fives, loss=5)


@pytest.mark.parametrize("count", range(1, 12))
def test_repeats_have_no_weight(model, count):
    x = 2.0 ** np.arange(count)
    model.check_scalars("five", {"x": x}, loss=x.mean())
    model.check_scalars("some", {"x": x}, loss=x.mean(), count=count)
    tokens = np.concatenate(ROWS[:count])
    data = join_rows("x", ROWS[:count])
    model.check_scalars("tokens", data, loss=tokens.mean(), count=len(tokens))
    model.check_scalars("both", data, loss=np.mean([row.mean() for row in ROWS[:count]]))
    assert model.run("both", data)["y"].tolist() == [row.max() for row in ROWS[:count]]


@pytest.mark.parametrize("options", ["", "--bucket 4", "--batch 1 --bucket 8", "--batch-tokens 9"])
def test_rows_without_a_length_are_never_padded(model, options):
    means = np.array([row.mean() for row in ROWS])
    data = join_rows("x", ROWS)
    np.testing.assert_allclose(model.run("means", data, *options.split())["y"], means)
    assert model.validate("means", data, *options.split())["loss"] == pytest.approx(means.mean())
    others = [np.ones(1 + i % 2) for i in range(len(ROWS))]
    data = join_rows("a", ROWS) | join_rows("b", ROWS) | join_rows("c", others)
    np.testing.assert_allclose(model.run("partly", data, *options.split())["y"], 2 * means + 1)
    halves = model.run("halves", join_rows("x", ROWS), *options.split())
    assert split_rows(halves, "y") == [list(row[::2]) for row in ROWS]


def test_a_short_row_without_a_length_is_padded_only_on_request(model):
    data = join_rows("x", [[6.0] * 4, [6.0]])
    assert "example 1 does not fit" in model.run("long", data, status=1)
    assert model.run("long", data, "--overlong=cut")["y"].tolist() == [6, 2]


def test_equal_lengths_still_share_batches(model):
    sizes = model.run("means", join_rows("x", ROWS))["rows"]
    assert sizes.tolist() == [4, 2, 2, 4, 1, 4, 2, 4, 1, 1, 2]


def test_repeats_never_enter_the_state(model):
    x = np.arange(8.0)
    model.run("adding", {"x": x}, "--save=state.npz")
    assert np.load("state.npz")["total"] == 28
    assert model.run("adding", {"x": x[:7]})["y"].tolist() == list(-x[:7])
    assert "count twice in the state" in model.run("adding", {"x": x[:7]}, "--save=s.npz", status=1)
    assert "count twice in the state" in model.validate("adding", {"x": x[:7]}, status=1)
    assert not LOG.exists()


COUNT = 5000


def ones(path):
    save_file({"x": np.ones(COUNT, np.float32)}, path)


def overwrite(path):
    """In place, and with the same size and time."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-4 * COUNT, os.SEEK_END)
        file.write(np.full(COUNT, 1000, np.float32).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path):
    os.truncate(path, path.stat().st_size - 4)


def replace(path):
    save_file({"x": np.zeros(COUNT, np.float32)}, "new")
    os.replace("new", path)


@contextlib.contextmanager
def training(executable, data, valid):
    """Holds a run still after it has saved, and lets it go on to its end."""
    words = ["--data", data, f"--valid=four={valid}", "--valid-every=1000", "--save-every=500"]
    words += ["--checkpoint=run", "--log", LOG, "--steps=100000", "--batch=1"]
    with start(executable, "train", *words) as process:
        try:
            wait_for_size(process, LOG, 30_000)
            process.send_signal(signal.SIGSTOP)
            yield process
            process.send_signal(signal.SIGCONT)
            process.message = process.communicate(timeout=60)[1]
        finally:
            process.kill()


def assert_ended_unmixed(process, path):
    assert process.returncode == 1 and f"{path}: the data has changed" in process.message
    assert "last.safetensors" in contents(Path("run"))
    for checkpoint in Path("run").glob("step-*"):
        assert load_file(checkpoint)["total"] == int(checkpoint.stem[5:])


@pytest.mark.parametrize("name", ["data", "valid"])
@pytest.mark.parametrize("change", [overwrite, truncate, replace])
def test_data_that_changes_ends_the_run(model, name, change):
    ones("data")
    ones("valid")
    with training(model.program, "data", "valid") as process:
        change(Path(name))
    assert_ended_unmixed(process, name)


@pytest.mark.parametrize("parent", [".", "/dev/shm"])
def test_a_change_through_a_mapping_that_was_open_before(model, parent):
    ones("valid")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        path = Path(folder, "data")
        ones(path)
        values = np.memmap(path, np.float32, "r+", offset=path.stat().st_size - 4 * COUNT)
        values[:] = 1
        with training(model.program, path, "valid") as process:
            values[:] = 1000
    assert_ended_unmixed(process, path)


def test_touching_or_moving_the_data_does_no_harm(model):
    ones("data")
    ones("valid")
    with training(model.program, "data", "valid") as process:
        Path("data").touch()
        Path("valid").rename("elsewhere")
        size = LOG.stat().st_size
        process.send_signal(signal.SIGCONT)
        wait_for_size(process, LOG, size + 60_000)
        process.terminate()
    assert "interrupted at step" in process.message


def test_data_that_changes_during_a_run_gives_no_outputs(model):
    """The state comes through a pipe, which is read after the data has been opened."""
    model.run("train", {"x": [1.0]}, "--save=state.npz")
    ones("data")
    os.mkfifo("pipe")
    words = ["run", "--data=four=data", "--load=pipe", "-o", "new.npz"]
    with start(model.program, *words) as process:
        with open("pipe", "wb") as pipe:
            overwrite(Path("data"))
            pipe.write(Path("state.npz").read_bytes())
        assert "data: the data has changed" in process.communicate()[1]
    assert process.returncode == 1 and not Path("new.npz").exists()
