"""`run --data`: an entry over all examples of a file, with the outputs in their order."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.harness import emulator, machine
from tests.harness.rows import join_rows, split_rows

# `y` is as long as the example's first token says.
ROWS = """
dim B <= 8
dim S <= 12
dim B * S <= 48
state seen = zeros([], i64)

entry rows(x: i32[B, S], x_len: i32[B], shift: i32[]) -> (
  y, y_len, same, tail, outer, total, before, turned, level: f32[], count: i64[]
) {
  let before = full([B], 0, i64) + seen
  seen = seen + B
  let same = x + shift
  let total = sum(x, axis = 1)
  let count = sum(cast(x_len, i64))
  return arange(5)[none, :] + cast(total, i64)[:, none], x[:, 0], same, same[:, 1:],
    same[:, :, none] * same[:, none, :], total, before, transpose(x),
    cast(sum(total), f32) / cast(count, f32), count
}
"""
OTHERS = """
dim W <= 4096
dim T <= 6

entry fixed(x: f32[3, W]) -> (y: f32[3, W], level: f32[]) { return -x, mean(x) }
entry upto(n: i64[B]) -> (y, z) {
  let y = (arange(6) + n[:, none])[:, :max(n)]
  return y, y[:, none]
}
entry pair(a: u8[B, T], b: u8[B, T]) -> (y: u8[B, T]) { return a + b }
entry look(i: i64[B]) -> (y: i64[B]) { return arange(4)[i] }
entry sideways(x: f32[B, 2]) -> (y: f32[2, B]) { return transpose(x) }
"""
LENGTHS = [5, 1, 12, 0, 3, 3, 9, 2, 0, 7, 12, 4, 1, 6, 2, 2, 8, 1, 3]


@pytest.fixture(scope="module")
def executable(module_snug):
    return module_snug.compile(ROWS + OTHERS)


def examples(lengths=LENGTHS):
    random = np.random.default_rng(0)
    return [random.integers(0, 6, length) for length in lengths]


@pytest.fixture
def run(executable, snug):
    def run(entry, arrays, *options, status=0):
        np.savez(snug.folder / "data.npz", **arrays)
        words = ["--entry", entry, "--data", "data.npz", *options]
        return snug.execute(executable, "run", *words, status=status)

    return run


@pytest.fixture
def outputs(run, snug):
    def outputs(entry, arrays, *options):
        run(entry, arrays, "-o", "out.safetensors", *options)
        return load_file(snug.folder / "out.safetensors")

    return outputs


def check_rows(out, rows, shift):
    longest = max(map(len, rows))
    assert out["total"].tolist() == [row.sum() for row in rows]
    assert split_rows(out, "y") == [list(row.sum() + np.arange(sum(row[:1]))) for row in rows]
    assert split_rows(out, "same") == [list(row + shift) for row in rows]
    assert split_rows(out, "tail") == [list(row[1:] + shift) for row in rows]
    widened = [np.pad(row + shift, (0, longest - len(row))) for row in rows]
    assert split_rows(out, "outer") == [
        np.outer(row + shift, wide).tolist() for row, wide in zip(rows, widened, strict=True)
    ]
    assert out["count"] == sum(map(len, rows))
    assert out["level"] == pytest.approx(np.concatenate(rows).mean(), rel=1e-6)
    assert "turned" not in out


@pytest.mark.parametrize(
    "options", ["", "--batch 1", "--batch 3 --bucket 1", "--bucket 4 --batch-tokens 20"]
)
def test_outputs_are_in_order_and_without_padding(outputs, options):
    rows = examples()
    out = outputs("rows", join_rows("x", rows) | {"shift": 7}, *options.split())
    check_rows(out, rows, 7)
    assert (sorted(out["before"]) != list(out["before"])) == ("--bucket" in options)


def test_cuda_gives_the_same(snug):
    rows = examples()
    save_file(join_rows("x", rows), snug.folder / "data.safetensors")
    words = ["--data", "data.safetensors", "shift=2", "--bucket", 1, "-o", "out.npz"]
    snug("run", snug.write(ROWS), "--target=cuda", *words, env=emulator.environment())
    check_rows(dict(np.load(snug.folder / "out.npz")), rows, 2)


def test_what_is_left_out_or_padded_is_noted(run):
    notes = run("rows", join_rows("x", examples()), "shift=0").stderr
    assert "output 'turned', i32[S, B], is left out" in notes
    assert "2 of 19 examples padded to a lower bound" in notes


def test_state_and_literals(outputs):
    data = join_rows("x", [[1], [2], [3]]) | {"shift": 100}
    assert outputs("rows", data, "--batch=2", "--save=s.npz")["before"].tolist() == [0, 0, 2]
    out = outputs("rows", data, "--load=s.npz", "shift=-1")
    assert (out["before"].tolist(), out["same"].tolist()) == ([3, 3, 3], [0, 1, 2])


def test_an_example_that_is_too_long_is_cut_only_on_request(run, outputs):
    rows = examples([2, 13, 3])
    data = join_rows("x", rows) | {"shift": 0}
    assert "example 1 does not fit" in run("rows", data, status=1).stderr
    check_rows(outputs("rows", data, "--overlong=cut"), [row[:12] for row in rows], 0)


def test_rows_that_fill_a_fixed_batch_are_not_kept(run, snug):
    x = np.arange(8, dtype=np.float32).reshape(4, 2)
    run("fixed", {"x": x}, "-o", "out.npz")
    np.testing.assert_array_equal(np.load(snug.folder / "out.npz")["y"], -x)


def test_shapes_that_depend_on_values(outputs):
    out = outputs("upto", {"n": [2, 0, 3]}, "--batch=1")
    assert split_rows(out, "y") == [[2, 3], [], [3, 4, 5]]
    assert out["z"].tolist() == [[[2, 3, 0]], [[0, 0, 0]], [[3, 4, 5]]]


def test_the_longer_of_two_inputs_gives_the_length(outputs):
    out = outputs("pair", join_rows("a", [[1], [1, 2, 3], []]) | join_rows("b", [[4, 5], [6], []]))
    assert split_rows(out, "y") == [[5, 5], [7, 2, 3], []]


def test_a_file_without_examples(outputs):
    out = outputs("rows", join_rows("x", []), "shift=0", "--bucket=1")
    assert (out["total"].shape, out["y"].shape, out["y.offsets"].tolist()) == ((0,), (0,), [0])
    assert out["count"] == 0 and np.isnan(out["level"])
    assert outputs("fixed", {"x": np.zeros((0, 5))})["y"].shape == (0, 5)


def test_printing(run):
    data = join_rows("a", [[1], [2, 3]]) | join_rows("b", [[1], [1]])
    assert run("pair", data).stdout == "y: u8[3] = [2, 3, 3]\ny.offsets: i64[3] = [0, 1, 3]\n"
    many = {"i": np.arange(140_001) % 4}  # More than one piece.
    assert run("look", many).stdout == "y: i64[140001] = [0, 1, 2, ..., 2, 3, 0]\n"
    assert json.loads(run("look", many, "--json").stdout)["y"]["values"] == many["i"].tolist()


def test_from_text_to_text(executable, snug):
    lines = "c a b\n\nb\n" * 5
    snug.write(lines, "a.txt")
    snug.write("\n" * 15, "b.txt")
    snug("dataset", "a=a.txt", "b=b.txt", "--by=words", "--shared-vocabulary", "-o", "d.npz")
    snug.execute(executable, "run", "--entry=pair", "--data=d.npz", "--bucket=1", "-o", "o.npz")
    assert snug("dataset", "o.npz", "--decode", "--vocabulary=d.vocabulary.json").stdout == lines


ONE = join_rows("x", [[1]]) | {"shift": 0}


@pytest.mark.parametrize(
    ("entry", "arrays", "options", "status", "message"),
    [
        (
            "rows",
            join_rows("x", [[1, 1], [6]]),
            "shift=0 --bucket 1",
            1,
            "example 1: output 'y_len'",
        ),
        ("rows", join_rows("x", [[-1]]), "shift=0", 1, "is -1, but must be from 0 to 5"),
        ("rows", join_rows("x", [[1]]), "", 1, "no array for input 'shift'"),
        ("look", {"i": [0] * 9 + [4]}, "", 1, "the batch of 2 that begins with example 8"),
        ("look", {"i": [0] * 9 + [4]}, "--batch 1", 1, "data.npz: example 9: "),
        ("sideways", {"x": [[1, 2]]}, "", 1, "no output of entry 'sideways' has a row"),
        ("rows", ONE, "--overlong drop", 2, "one result for each example"),
        ("rows", ONE, "--overlong split", 2, "one result for each example"),
        ("rows", ONE, "--repeat 2", 2, "--repeat is for a single call"),
        ("rows", ONE, "--data data.npz", 2, "takes one --data"),
        ("rows", ONE, "-o ./data.npz", 2, "would replace the data"),
        ("rows", ONE, "shfit=1", 2, "did you mean 'shift'"),
        ("rows", ONE, "shift=1 shift=2", 2, "given twice"),
        ("rows", ONE, "shift=[1,2,3]", 2, "only scalars"),
        ("rows", ONE, "x=1", 2, "only scalars"),
        ("rows", ONE, "other.npz", 2, "a scalar as NAME=VALUE"),
        (
            "pair",
            join_rows("a", [[1]]) | join_rows("b", [[1]]),
            "-o out.npy",
            2,
            "no room for the offs",
        ),
    ],
)
def test_a_failure_says_why_and_writes_nothing(run, snug, entry, arrays, options, status, message):
    assert message in run(entry, arrays, "-o", "out.npz", *options.split(), status=status).stderr
    assert os.listdir(snug.folder) == ["data.npz"]


def test_the_data_may_name_its_entry(executable, snug):
    def run(*words, status=0):
        return snug.execute(executable, "run", *words, status=status)

    np.savez(snug.folder / "d.npz", i=[3, 1])
    assert run("--data=look=d.npz").stdout == "y: i64[2] = [3, 1]\n"
    assert run("--data=look=d.npz", "--entry=look").stdout == "y: i64[2] = [3, 1]\n"
    assert "names another entry" in run("--data=look=d.npz", "--entry=pair", status=2).stderr
    assert "did you mean 'look'" in run("--data=lok=d.npz", status=2).stderr
    assert "would replace the data" in run("--data=look=d.npz", "-o", "d.npz", status=2).stderr
    np.savez(snug.folder / "pair=d.npz", i=[2])
    assert run("--data=pair=d.npz", "--entry=look").stdout == "y: i64[1] = [2]\n"


def test_batches_need_data(executable, snug):
    result = snug.execute(executable, "run", "--entry=look", "i=[1]", "--batch=2", status=2)
    assert "need --data" in result.stderr


def test_a_full_disk_is_an_error(executable, snug):
    np.savez(snug.folder / "data.npz", i=np.zeros(5000, int))
    script = 'ulimit -f 4; "$0" run --entry look --data data.npz'
    result = snug.execute("sh", "-c", script, executable, status=1)
    assert "cannot write a temporary file" in result.stderr and result.stdout == ""


def test_memory_does_not_depend_on_the_data(executable, snug):
    """The ragged examples fill several windows of the sort."""
    total = snug.info(executable)["total_bytes"]
    offsets = np.r_[0, np.cumsum(np.arange(70_000) * 7 % 6 + 1)]
    a = (np.arange(offsets[-1]) % 101).astype(np.uint8)
    x = np.resize(np.arange(1001, dtype=np.float32), (2000, 4096))
    data, out = snug.folder / "data.npz", snug.folder / "out.npz"
    np.savez(data, x=x, a=a, b=a, **{"a.offsets": offsets, "b.offsets": offsets})
    for entry, wanted in ("fixed", -x), ("pair", 2 * a):
        words = ["run", "--entry", entry, "--data", data, "--bucket=1", "-o", out]
        assert machine.peak_memory(snug.folder, executable, *words) < total + (8 << 20)
        np.testing.assert_array_equal(np.load(out)["y"], wanted)
