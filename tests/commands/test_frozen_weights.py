"""Saved state belongs to the frozen weights that it was saved with, and gives what was learnt."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

STORED = Path(__file__).parent / "saved_v1"
TUNED = (STORED / "model.snug").read_text()
RANDOM = TUNED.replace("base = ones([2])", "base = normal([2])")
BASE = ["--weights", "base.npz"]
TRAIN = ["train", "model.snug", "--data", "data.npz", "--checkpoint", "run"]
PREDICT = ["run", "model.snug", "--entry", "predict"]
# After two steps from the base [1, 2], the head is [3, 6] and its average [1.75, 3.5].
TRAINED = [2.75, 5.5]


@pytest.fixture
def snug(snug, monkeypatch):
    monkeypatch.chdir(snug.folder)
    snug.write(TUNED)
    np.savez("base.npz", base=np.float32([1, 2]))
    np.savez("other.npz", base=np.float32([1, 2.000001]))
    np.savez("data.npz", x=np.ones((6, 2), np.float32))
    return snug


def printed(result):
    return json.loads(result.stdout.split("=")[1])


def assert_refused(result, name="base"):
    assert result.returncode == 1
    assert "belongs to other frozen weights" in result.stderr
    assert result.stderr.endswith(f"the weights that differ are '{name}'\n")


def metadata(path="run/last.safetensors"):
    with safe_open(path, "np") as file:
        return file.metadata()


def rewrite(path, changes):
    kept = {key: text for key, text in metadata().items() if key != "snug.checksum"}
    save_file(load_file("run/last.safetensors"), path, kept | changes)


def test_another_base_is_refused_and_nothing_is_pruned(snug):
    snug(*TRAIN, *BASE, "--steps", 3, "--save-every", 1, "--save", "state.npz")
    before = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    for base in ([], ["--weights", "other.npz"]):
        for words in (
            [*TRAIN, *base, "--steps", 9, "--keep", 1],
            [*PREDICT, *base, "--load", "run"],
            [*PREDICT, *base, "--load", "state.npz"],
            [*PREDICT, *base, "--weights", "run"],
            ["check", "model.snug", "--weights", "run", *base],
            ["verify", "model.snug", *base, "--load", "run"],
        ):
            assert_refused(snug(*words, status=None))
    assert {path.name: path.read_bytes() for path in Path("run").iterdir()} == before


def test_a_plain_file_is_loaded_only_with_the_compiled_frozen_weights(snug, cpu_or_cuda):
    source = TUNED.replace("base = ones([2])", 'base: f32[2] from "trunk"')
    np.savez("trunk.npz", trunk=np.float32([1, 2]))
    executable = snug.compile(source, "--weights", "trunk.npz", *cpu_or_cuda)
    state = dict(np.load(STORED / "state.npz"))
    predict = [executable, "run", "--entry", "predict", "--load", "plain.npz"]
    for same in ({}, {"trunk": [1.0, 2.0]}, {"base": [1, 2]}):
        np.savez("plain.npz", **state, **same)
        assert printed(snug.execute(*predict)) == TRAINED
    for other in ({"trunk": [1.0, 3.0]}, {"base": [1.0, 3.0]}, {"trunk": [[1.0, 2.0]]}):
        np.savez("plain.npz", **state, **other)
        result = snug.execute(*predict, status=None)
        assert_refused(result)
        assert "compile with it as --weights" in result.stderr


def test_the_average_is_loaded_with_every_entry_and_the_count_is_not(snug, cpu_or_cuda):
    snug(*TRAIN, *BASE, "--steps", 2)
    executable = snug.compile(TUNED, *BASE, "--weights", "run", *cpu_or_cuda)
    assert snug.call(executable, "--entry", "predict")["y"].tolist() == TRAINED
    assert snug.call(executable, "--entry", "train", x=np.ones((1, 2)))["loss"] == 4 + 8
    assert snug.call(executable, "--entry", "predict", "--load", "run")["y"].tolist() == TRAINED


def test_only_the_values_count(snug):
    snug(*TRAIN, "--steps", 2)
    np.savez("ones.npz", base=np.ones(2, np.int8))
    assert printed(snug(*PREDICT, "--weights", "ones.npz", "--load", "run")) == [2.75, 2.75]
    snug.write(TUNED.replace("base = ones([2])", "base = ones([2]) * 1.0001"))
    assert_refused(snug(*PREDICT, "--weights", "run", status=None))
    # Another machine's arithmetic may differ in the last bit.
    snug.write(TUNED.replace("base = ones([2])", "base = ones([2]) * 1.0000001"))
    np.testing.assert_allclose(printed(snug(*PREDICT, "--weights", "run")), 2.75, rtol=1e-6)


def test_packing_rounding_and_the_declared_type_do_not_count(snug):
    snug.write("""\
const TYPE = f32
weight w: TYPE[64, 64] from "matrix"
state total = zeros([30, 64])
entry add() -> (y: f32[]) {
  total += (total + 1) @ cast(w, f32)
  return sum(total)
}
entry look() -> (y: f32[]) { return sum(total) + cast(w[0, 0], f32) }
""")
    np.savez("w.npz", matrix=np.random.default_rng(0).normal(size=(64, 64)).astype("f4"))
    add = ["run", "model.snug", "--weights", "w.npz", "--entry", "add"]
    snug(*add, "--save", "state")
    snug(*add, "--load", "state", "--quantize", "int8", "--memory-budget", "64M")
    snug("check", "model.snug", "--weights", "w.npz", "--weights", "state", "-D", "TYPE=bf16")


def test_random_frozen_weights_are_the_same_or_refused(snug):
    executable = snug.compile(RANDOM)
    snug.execute(executable, "train", *TRAIN[2:], "--seed", 7, "--steps", 2)
    wanted = printed(snug.execute(executable, "run", "--entry", "predict", "--load", "run"))
    result = snug(*PREDICT, "--seed", 7, "--weights", "run")
    assert printed(result) == wanted and "--seed has no effect" in result.stderr
    result = snug(*PREDICT, "--seed", 7, "--load", "run", status=None)
    assert_refused(result)
    assert "with --seed 0" in result.stderr


def test_training_in_stages(snug):
    """The second stage changes what the first left frozen, and the other way round."""
    source = RANDOM + "entry shift() -> (y: f32[2]) {\n  base += head\n  return base\n}\n"
    first = [snug.compile(source, "--entry", "train", "--seed", 5), "train", "--data", "data.npz"]
    snug.execute(*first, "--checkpoint", "run", "--steps", 2)
    head = load_file("run/last.safetensors")["head"]
    shifted = printed(
        snug("run", "model.snug", "--weights", "run", "--entry", "shift", "--save", "two")
    )
    np.testing.assert_allclose(shifted, head / 3 + head, rtol=1e-6)
    snug("check", "model.snug", "--weights", "run", "--weights", "two", "--entry", "predict")
    # A program that cannot change the base must have been compiled with the changed one.
    assert_refused(snug.execute(*first, "--load", "two", status=None))


def test_a_frozen_twin_keeps_the_values_that_both_began_with(snug):
    snug.write(TUNED.replace("head = zeros([2])", 'head: f32[2] from "base"'))
    snug(*TRAIN, *BASE, "--steps", 2)
    assert printed(snug(*PREDICT, *BASE, "--weights", "run")) == [3.5, 7]


def test_a_frozen_copy_of_a_random_weight_is_a_copy_under_any_seed(snug):
    executable = snug.compile("""\
weight w = normal([2])
weight anchor = w
entry drift() -> (y: f32[2]) {
  let moved = w - anchor
  w += 1
  return moved
}
""")
    assert snug.call(executable, "--seed", 7)["y"].tolist() == [0, 0]


def test_the_record_is_as_documented_and_has_a_version(snug):
    snug(*TRAIN, *BASE, "--steps", 1)
    crc = zlib.crc32(b"[2]" + np.float32([1, 2]).tobytes())
    record = {key: text for key, text in metadata().items() if "frozen" in key}
    assert record == {"snug.frozen": "1", "snug.frozen.base": f"f32 {crc:08x}"}
    rewrite("newer", {"snug.frozen": "2"})
    assert "version 2" in snug(*PREDICT, *BASE, "--load", "newer", status=1).stderr
    assert "version 2" in snug("verify", "model.snug", *BASE, "--load", "newer", status=1).stderr
    rewrite("garbled", {"snug.frozen.base": "f32 zz"})
    assert_refused(snug(*PREDICT, *BASE, "--load", "garbled", status=None))


def test_files_without_a_record_load_and_resume(snug):
    Path("run").mkdir()
    stored = shutil.copy(STORED / "step-000000002.safetensors", "run")
    assert "snug.frozen" not in metadata(stored)
    for option in ("--load", "--weights"):
        for path in (stored, STORED / "state.npz"):
            assert printed(snug(*PREDICT, *BASE, option, path)) == TRAINED
    snug(*TRAIN, *BASE, "--steps", 3)
    assert load_file("run/last.safetensors")["head"].tolist() == [6, 12]
    assert "snug.frozen" in metadata()
