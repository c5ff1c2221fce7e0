"""Several entries in one run: the draw, the figures, resuming, and which weights a step updates."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.harness import emulator
from tests.harness.training import contents, kill_repeatedly, ragged, read_log, start, wait_for_size

# Each task has its own part, and all have the part `shared`.
MODEL = """
import optim

const TASKS = ["a", "b", "c"]
dim B <= 4
dim T <= 6

weight model = {[part]: normal([21]) for part in ["shared", *TASKS]}
state moments = {[part]: optim.adam_state(model[part]) for part in model}

fn loss_of(used, task, x, y) {
  let miss = sum((used.shared + used[task])[x], axis = 1) - y + 0.1 * normal([B])
  return mean(miss * miss)
}

entry train[task in TASKS](x: i32[B, T], y: f32[B]) -> (loss: f32[], count: i64[], entry: f32[]) {
  let used = {[part]: model[part] for part in ["shared", task]}
  let loss = loss_of(used, task, x, y)
  let gradients = optim.clip_by_norm(grad(loss, used), 5)
  for part in used {
    model[part], moments[part] = optim.adam(used[part], gradients[part], moments[part], 0.05)
  }
  return loss, B, y[0]
}

entry valid[task in TASKS[:2]](x: i32[B, T], y: f32[B]) -> (loss: f32[], count: i64[]) {
  return loss_of(model, task, x, y), B
}
entry a(y: f32[B]) -> (loss: f32[]) { return mean(y) }

entry after_valid(loss: f32[], valid_b_loss: f32[], a_count: i64[], epoch: i64[]) -> (
  seen: f32[], b: f32[], a: i64[], epochs: i64[]
) {
  return loss, valid_b_loss, a_count, epoch
}
"""
SIZES = {"a": 40, "b": 80, "c": 120}
DATA = [f"--data=train_{task}={task}.npz" for task in SIZES]
VALID = [f"--valid=valid_{task}={task}.npz" for task in "ab"]
LOG = Path("run.jsonl")


@pytest.fixture(scope="module")
def executable(module_snug):
    return module_snug.compile(MODEL)


@pytest.fixture
def command(executable, snug, monkeypatch):
    monkeypatch.chdir(snug.folder)
    for task, size in SIZES.items():
        data = ragged(np.arange(size) % 6 + 1, seed=size)
        np.savez(f"{task}.npz", **data | {"y": np.arange(size) / 128})

    def command(*options, run="run", program=executable):
        return [program, "train", "--checkpoint", run, "--log", f"{run}.jsonl", *options]

    return command


@pytest.fixture
def train(command, snug):
    return lambda *options, status=0, **names: snug.execute(
        *command(*options, **names), status=status
    )


def drawn(run="run"):
    return [line["entry"][-1] for line in read_log(Path(f"{run}.jsonl"), "step")]


def assert_like_unbroken():
    assert LOG.read_text() == Path("unbroken.jsonl").read_text()
    assert (
        contents(Path("run"))["last.safetensors"] == Path("unbroken/last.safetensors").read_bytes()
    )


@pytest.mark.parametrize(
    ("shares", "expected"),
    [([], [1, 2, 3]), (["--share", "train_a=4", "--share", "train_c=0.5"], [4, 1, 0.5])],
)
def test_entries_are_drawn_by_weight(train, shares, expected):
    steps = 4000
    train(*DATA, *shares, "--steps", steps)
    for task, chance in zip(SIZES, np.divide(expected, sum(expected)), strict=True):
        deviation = np.sqrt(steps * chance * (1 - chance))
        assert abs(drawn().count(task) - steps * chance) < 4 * deviation


def test_the_draw_depends_on_the_seed_and_the_step(train):
    train(*DATA, "--steps", 60)
    train(*DATA[::-1], *VALID, "--steps", 60, "--batch", 1, run="reordered")
    train(*DATA, "--steps", 60, "--seed", 1, run="seeded")
    assert drawn() == drawn("reordered") != drawn("seeded")


def test_an_epoch_ends_when_every_entry_has_seen_its_data(train):
    summary = json.loads(train(*DATA, "--epochs", 2, "--batch", 1, "--json").stdout)
    steps, tasks = read_log(LOG, "step"), np.array(drawn())
    epochs = read_log(LOG, "epoch")
    for epoch, line in enumerate(epochs, 1):
        ends = [np.flatnonzero(tasks == task)[epoch * size - 1] for task, size in SIZES.items()]
        assert line["epoch_step"] == max(ends) + 1
    assert (summary["epochs"], summary["steps"]) == (2, epochs[1]["epoch_step"])
    second = steps[epochs[0]["epoch_step"] :]
    assert epochs[1]["epoch_loss"] == pytest.approx(np.mean([line["loss"] for line in second]))
    for task, size in SIZES.items():
        seen = [line["entry_output"] for line in steps if line["entry"] == f"train_{task}"]
        for order in (seen[:size], seen[size : 2 * size]):
            assert sorted(round(y * 128) for y in order) == list(range(size))
        own = [line["loss"] for line in second if line["entry"] == f"train_{task}"]
        assert epochs[1][f"epoch_{task}_loss"] == pytest.approx(np.mean(own))
        assert epochs[1][f"epoch_{task}_count"] == len(own)


def test_many_entries_sort_smaller_windows_and_lose_no_example(train):
    np.savez("a.npz", **ragged(np.arange(30_000) % 6 + 1) | {"y": np.arange(30_000) / 2**15})
    others = [f"--data=valid_{task}=b.npz" for task in "ab"]
    train(*DATA, *others, "--bucket", 1, "--batch", 1, "--share=train_a=100")
    steps = [line for line in read_log(LOG, "step") if line["entry"] == "train_a"]
    assert sorted(round(line["entry_output"] * 2**15) for line in steps) == list(range(30_000))


def test_an_epoch_has_no_figures_of_an_entry_without_steps(train):
    np.savez("a.npz", **ragged(np.array([1]), seed=1) | {"y": np.zeros(1)})
    np.savez("b.npz", **ragged(np.array([2]), seed=2) | {"y": np.zeros(1)})
    message = train(*DATA[:2], "--epochs", 20).stderr
    ends = [0] + [line["epoch_step"] for line in read_log(LOG, "epoch")]
    for line, first in zip(read_log(LOG, "epoch"), ends, strict=False):
        tasks = {task for task in "ab" if f"epoch_{task}_loss" in line}
        assert tasks == set(drawn()[first : line["epoch_step"]])
    assert "no steps" in message
    assert "nan" not in message
    assert "left" not in message.splitlines()[0]


def test_validation_gives_each_entrys_figures_and_their_pool(train):
    result = train(*DATA, *VALID, "--steps", 100, "--valid-every", 20)
    lines = read_log(LOG, "valid_step")
    assert len(lines) == 5 + len(read_log(LOG, "epoch")) and "  valid_b:  loss" in result.stderr
    for line in lines:
        assert all(name.startswith("valid_") for name in line)
        assert [line[f"valid_{name}count"] for name in ("", "a_", "b_")] == [120, 40, 80]
        pooled = (line["valid_a_loss"] + 2 * line["valid_b_loss"]) / 3
        assert line["valid_loss"] == pytest.approx(pooled)
        received = [line[f"valid_after_{name}"] for name in ("seen", "b", "a")]
        assert received == pytest.approx([pooled, line["valid_b_loss"], 40])
    assert [lines[0]["valid_after_epochs"], lines[-1]["valid_after_epochs"]] == [0, 1]
    best = min(lines, key=lambda line: line["valid_loss"])["valid_step"]
    assert os.readlink("run/best.safetensors") == f"step-{best:09}.safetensors"


def test_a_step_changes_only_the_parts_that_it_uses(train):
    train(*DATA, "--steps", 20)
    for step in range(21, 29):
        before = load_file("run/last.safetensors")
        train(*DATA, "--steps", step)
        after = load_file("run/last.safetensors")
        for name, array in after.items():
            is_used = name.split(".")[1] in ("shared", drawn()[-1])
            assert (array.tobytes() != before[name].tobytes()) == is_used
    assert [after[f"moments.{task}.step"] for task in SIZES] == [*map(drawn().count, SIZES)]
    assert after["moments.shared.step"] == 28


@pytest.mark.parametrize("options", [[], ["--bucket", 2]])
def test_a_killed_run_ends_with_the_same_bits(train, command, options):
    options = [*DATA, *VALID, "--steps", 1500, "--save-every", 47, *options]
    train(*options, run="unbroken")
    assert kill_repeatedly(command(*options), LOG, Path("unbroken.jsonl").stat().st_size, 5)
    train(*options)
    assert_like_unbroken()


def test_an_interrupted_validation_is_taken_back_for_all_entries(train, command):
    np.savez("long.npz", **ragged([3] * 100_000))
    options = [*DATA, VALID[0], "--valid=valid_b=long.npz", "--valid-every", 30]
    with start(*command(*options, "--steps", 10**9)) as process:
        try:
            wait_for_size(process, LOG, 3500)
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=60)
        finally:
            process.kill()
    steps = len(drawn()) + 5
    for run in ("run", "unbroken"):
        train(*options, "--steps", steps, run=run)
    assert_like_unbroken()


def test_a_run_resumes_only_with_the_same_entries_and_shares(train):
    train(*DATA, *VALID, "--steps", 5)
    for options, text in [
        ([*DATA[:2], *VALID], "--data was 3 files, and is now 2 files"),
        ([DATA[0], *VALID], "--data was 3 files, and is now 40 examples"),
        ([*DATA[:2], "--data=train_c=a.npz", *VALID], "train_c.--data was 120 examples"),
        (DATA, "--valid was 2 files, and is now none"),
        ([*DATA, *VALID, "--share=train_a=2"], "train_a.--share was 40, and is now 2"),
    ]:
        assert text in train(*options, status=1).stderr
    train(*DATA[::-1], *VALID[::-1], "--steps", 9)


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ([DATA[0]], 2, "--data gives entry 'train_a' two files"),
        ([*VALID, VALID[0]], 2, "--valid gives entry 'valid_a' two files"),
        (["--share=a=1"], 2, "'a', which is no entry that has --data"),
        (["--share=train_a=1"] * 2, 2, "'train_a' twice"),
        *[([f"--share=train_a{rest}"], 2, "ENTRY=WEIGHT") for rest in ("", "=0", "=nan", "=1x")],
        ([*VALID, "--valid=a=a.npz"], 2, "would be logged as 'a_loss'"),
        ([VALID[0], "--valid=train_c=c.npz"], 1, "takes 'valid_b_loss', which no entry"),
        (["--batch=5"], 2, "from 1 to 4"),
        (["--entry=a"], 2, "--entry is 'a', but every --data names another entry"),
    ],
)
def test_bad_usage_is_named(train, options, status, text):
    assert text in train(*DATA, *options, status=status).stderr


def test_the_option_entry_takes_the_data_that_names_none(train):
    train(*DATA, "--steps", 20)
    train("--entry=train_a", "--data=a.npz", *DATA[1:], "--steps", 20, run="unnamed")
    train("--entry=train_a", *DATA, "--steps", 20, run="twice")
    assert LOG.read_text() == Path("unnamed.jsonl").read_text() == Path("twice.jsonl").read_text()


def test_a_cuda_program_follows_the_cpu_and_resumes(train, snug):
    train(*DATA, "--steps", 12, run="host")
    snug.environment |= emulator.environment()
    entries = [f"--entry=train_{task}" for task in SIZES]
    program = snug.compile(MODEL, "--target", "cuda", *entries)
    for run, steps in [("unbroken", 12), ("run", 5), ("run", 12)]:
        train(*DATA, "--steps", steps, run=run, program=program)
    assert_like_unbroken()
    expected = load_file("host/last.safetensors")
    for name, array in load_file("run/last.safetensors").items():
        np.testing.assert_allclose(array, expected[name], atol=1e-4)


def test_several_entries_on_the_compilers_line_only_say_what_to_compile(snug):
    model = snug.write("""
        dim B <= 4
        entry train(x: f32[B]) -> (loss: f32[]) { return sum(x) }
        entry valid(x: f32[B]) -> (loss: f32[]) { return -sum(x) }
    """)
    np.savez(snug.folder / "data.npz", x=np.ones(4, np.float32))
    words = ["--entry", "train", "--entry", "valid", "--data", "data.npz", "--log", "log"]
    snug("train", model, *words, "--steps", 1)
    assert [line["loss"] for line in read_log(snug.folder / "log", "step")] == [4]
