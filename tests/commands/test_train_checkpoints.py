"""Checkpoints: resuming with the same bits, what can go wrong, and using the trained weights."""

import os
import shutil
import signal
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tests.harness import emulator
from tests.harness.training import (
    MODEL,
    contents,
    kill_repeatedly,
    ragged,
    read_log,
    start,
    wait_for_size,
    write_data,
)

RUN = Path("run")
LOG = Path("run.jsonl")
LAST = RUN / "last.safetensors"

# Fine-tuning: one declaration is read from a file, and only part of it is trained.
TUNED = """
dim B <= 4
weight net = {frozen: f32[2], head: f32[2]} from ""
state average = zeros([2])
state moments = [zeros([2]) for _ in range(20)]

entry train(x: f32[B, 2]) -> (loss: f32[]) {
  moments = moments + 1
  net.head = net.head + sum(x * net.frozen, axis = 0)
  average = net.head / 2
  return sum(net.head)
}
entry predict() -> (y: f32[2]) { return net.frozen + net.head + average }
"""


@pytest.fixture(scope="module")
def executable(module_snug):
    return module_snug.compile(MODEL)


@pytest.fixture
def command(executable, snug, monkeypatch):
    monkeypatch.chdir(snug.folder)
    write_data(Path("data.npz"), 200)
    write_data(Path("valid.npz"), 30, seed=1)

    def command(*options, run="run", program=executable):
        data = ["--data", "data.npz", "--valid", "valid.npz", "--valid-every", "25"]
        return [program, "train", *data, "--checkpoint", run, "--log", f"{run}.jsonl", *options]

    return command


@pytest.fixture
def train(command, snug):
    return lambda *options, status=0, **names: snug.execute(
        *command(*options, **names), status=status
    )


def assert_like_unbroken():
    assert LOG.read_text() == Path("unbroken.jsonl").read_text()
    for name in ("last.safetensors", "best.safetensors"):
        assert (RUN / name).read_bytes() == Path("unbroken", name).read_bytes()


@pytest.mark.parametrize("options", [[], ["--bucket", "3"]])
def test_steps_count_from_the_very_start(train, options):
    train("--steps", 120, *options, run="unbroken")
    for steps in (7, 25, 26, 80, 120, 120, 50):
        train("--steps", steps, *options)
    assert_like_unbroken()


def test_a_killed_run_ends_with_the_same_bits(train, command):
    options = ["--steps", 3000, "--save-every", 60, "--bucket", 4]
    train(*options, run="unbroken")
    assert kill_repeatedly(command(*options), LOG, Path("unbroken.jsonl").stat().st_size, 5)
    (RUN / ".snug-1-0.tmp").write_text("half of a checkpoint")
    train(*options)
    assert_like_unbroken()
    assert contents(RUN) == contents(Path("unbroken"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint(train, command, number):
    # Nearly all of the time goes to validation, so that is what the signal interrupts.
    write_data(Path("valid.npz"), 20_000 if number == signal.SIGINT else 30)
    with start(*command("--steps", 10**9, "--save-every", 10**9)) as process:
        try:
            wait_for_size(process, LOG, 5000)
            assert "another run" in train(status=1).stderr
            process.send_signal(number)
            assert "interrupted at step" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == -number
    step = read_log(LOG, "step")[-1]["step"]
    assert os.readlink(LAST) == f"step-{step:09}.safetensors"
    for run in ("run", "unbroken"):
        train("--steps", step + 30, run=run)
    assert_like_unbroken()


def test_the_best_and_the_last_few_are_kept(train):
    RUN.mkdir()
    (RUN / "step-1.safetensors").write_text("someone else's")
    np.savez("valid.npz", **{**ragged([5] * 9), "y": np.zeros(9)})
    train("--steps", 205, "--save-every", 10, "--keep", 2)
    best = min(read_log(LOG, "valid_loss"), key=lambda line: line["valid_loss"])["valid_step"]
    kept = [f"step-{step:09}.safetensors" for step in (best, 200, 205)]
    assert best < 200 and os.readlink(RUN / "best.safetensors") == kept[0]
    assert set(contents(RUN)) == {*kept, "best.safetensors", LAST.name, "step-1.safetensors"}


def saved_steps():
    return sorted(int(path.stem[5:]) for path in RUN.glob("step-*"))


def test_a_resumed_run_keeps_as_many_as_it_was_told_to(train):
    train("--steps", 20, "--save-every", 1, "--keep", 100)
    train("--steps", 24, "--save-every", 1)
    assert saved_steps() == list(range(1, 25))
    train("--steps", 25, "--keep", 2)
    train("--steps", 27, "--save-every", 1)
    assert saved_steps() == [25, 26, 27]  # The first is the best.


def test_a_run_that_recorded_no_limit_keeps_all(train):
    train("--steps", 6, "--save-every", 1, "--keep", 100)
    for path in RUN.glob("step-*"):
        with safe_open(path, "np") as file:
            metadata = file.metadata()
        item = f"snug.train.keep={metadata.pop('snug.train.keep')}".encode()
        metadata["snug.checksum"] = str((int(metadata["snug.checksum"]) - zlib.crc32(item)) % 2**32)
        save_file(load_file(path), path, metadata)
    for steps in (8, 12):
        assert "all are kept" in train("--steps", steps, "--save-every", 1).stderr
    assert saved_steps() == list(range(1, 13))


def test_files_that_are_not_the_runs_own_stay(train):
    train("--steps", 7, "--seed", 1, run="other")
    train("--steps", 10)
    shutil.copy("other/last.safetensors", RUN / "step-000000007.safetensors")
    shutil.copy(LAST, RUN / "step-000000008.safetensors")
    for name in ("step-000000009.safetensors", ".snug-notes.tmp"):
        (RUN / name).write_text("someone else's")
    best = RUN / "best.safetensors"
    shutil.copy("other/last.safetensors", best)
    before = contents(RUN), LOG.read_bytes()
    assert "best.safetensors', which Snug did not write" in train(status=2).stderr
    assert (contents(RUN), LOG.read_bytes()) == before
    best.unlink()
    LAST.unlink()
    shutil.copy(RUN / "step-000000010.safetensors", LAST)  # As `cp -L` leaves it.
    train("--steps", 13, "--save-every", 1, "--keep", 2)
    assert saved_steps() == [7, 8, 9, 12, 13] and (RUN / ".snug-notes.tmp").exists()


def test_a_log_loses_no_line_that_no_run_wrote(train):
    train("--steps", 4)
    lines = LOG.read_text().splitlines(keepends=True)
    note = '{"note": "lowered the rate"}\n'
    LOG.write_text("".join([*lines, note]))
    assert "run.jsonl:6: no run wrote this line" in train(status=2).stderr
    LOG.write_text("".join([*lines[:2], note, *lines[2:], '{"ste']))
    train("--steps", 6)
    assert [line["step"] for line in read_log(LOG, "step")] == [1, 2, 3, 4, 5, 6]
    assert len(read_log(LOG, "note")) == 1
    Path("other.jsonl").write_text(note)
    assert "not a log" in train(run="other", status=2).stderr


def test_the_checksum_is_as_documented(train):
    train("--steps", 3)
    with safe_open(LAST, "np") as file:
        metadata = file.metadata()
    recorded = int(metadata.pop("snug.checksum"))
    parts = [f"{key}={value}".encode() for key, value in metadata.items()]
    for name, array in load_file(LAST).items():
        parts.append(f"{name}:f32{list(array.shape)}".encode() + array.tobytes())
    assert sum(map(zlib.crc32, parts)) % 2**32 == recorded


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [("y", np.nan, "'loss' of entry 'train' is not finite"), ("x", 99, "'table.rows' has a value")],
)
def test_what_is_not_finite_is_never_saved(train, name, value, text):
    data = ragged([3] * 200)
    data[name][100] = value
    np.savez("data.npz", **data)
    message = train("--save-every", 1, "--batch", 2, status=1).stderr
    bad_step = read_log(LOG, "step")[-1]["step"]
    assert text in message and f"step-{bad_step - 1:09}" in message
    assert np.isfinite(load_file(LAST)["table.rows"]).all()


def test_a_refusal_destroys_nothing(train, command, snug):
    train("--steps", 30, "--save-every", 10)
    good = LAST.read_bytes()

    def refused(*words):
        before = contents(RUN), LOG.read_bytes()
        message = snug.execute(*words, status=1).stderr
        assert (contents(RUN), LOG.read_bytes()) == before
        return message

    for option, value in [("--seed", 1), ("--batch", 2), ("--bucket", 4), ("--overlong", "cut")]:
        assert f"cannot resume: {option} was" in refused(*command(option, value))
    full_disk = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh"]
    message = refused(*full_disk, *command("--steps", 40, "--log", "/dev/null"))
    assert "cannot write: File too large" in message and "step-000000030" in message
    flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    for damaged in (flipped, good[:-4], good.replace(b'train":"30', b'train":"31'), b""):
        LAST.write_bytes(damaged)
        assert "with it moved away" in refused(*command())
    LAST.write_bytes(flipped)
    assert "damaged" in snug("check", snug.write(MODEL), "--weights", RUN, status=1).stderr
    LAST.write_bytes(good)
    write_data(Path("data.npz"), 200, seed=2)
    assert "cannot resume: --data was" in refused(*command())
    write_data(Path("data.npz"), 200)
    LAST.resolve().unlink()
    for run in ("run", "unbroken"):
        train("--steps", 60, run=run)
    assert_like_unbroken()


def test_trained_weights_load_and_compile(train, executable, snug):
    train("--epochs", 2)
    saved = load_file(LAST)
    loaded = snug.call(executable, "--entry", "look", "--load", RUN)
    np.testing.assert_array_equal(loaded["rows"], saved["table.rows"])

    np.savez("base.npz", frozen=[1.0, 2], head=[10.0, 20])
    np.savez("tuning.npz", x=np.ones((6, 2)))
    tuning = ["train", snug.write(TUNED), "--weights", "base.npz", "--data", "tuning.npz"]
    assert "from another model" in snug(*tuning, "--checkpoint", RUN, status=1).stderr
    snug(*tuning, "--checkpoint", "tuned")
    assert list(load_file("tuned/last.safetensors")["head"]) == [16, 32]
    predict = ["run", "model.snug", "--entry", "predict"]
    assert "an earlier --weights" in snug(*predict, "--weights", "tuned", status=1).stderr
    result = snug(*predict, "--weights", "base.npz", "--weights", "tuned")
    assert (result.stdout, result.stderr) == ("y: f32[2] = [25.0, 50.0]\n", "")
    snug.write(TUNED.replace('f32[2], head: f32[2]} from ""', "ones([2]), head: ones([2])}"))
    snug("train", "model.snug", "--data", "tuning.npz", "--checkpoint", "fresh")
    result = snug(*predict, "--weights", "fresh")
    assert result.stdout == "y: f32[2] = [11.5, 11.5]\n"
    assert "lacks 'net.frozen'" in result.stderr and "moments" not in result.stderr


def test_a_cuda_model_resumes(train, snug):
    train("--steps", 30, run="host")
    snug.environment |= emulator.environment()
    program = snug.compile(MODEL, "--target", "cuda")
    train("--steps", 30, run="unbroken", program=program)
    for steps in (11, 30):
        train("--steps", steps, program=program)
    assert_like_unbroken()
    expected = load_file("host/last.safetensors")["table.rows"]
    np.testing.assert_allclose(load_file(LAST)["table.rows"], expected, atol=1e-4)
