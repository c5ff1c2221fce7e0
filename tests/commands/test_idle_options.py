"""An option that has no effect on a model gets a note, and one that has an effect gets none."""

import numpy as np
import pytest

PLAIN = """\
const UNREAD = 1
dim SPARE <= 4
entry e(k: i64[]) -> (y: i64[]) { return k + 1 }
"""
RICH = """\
import nn
const UNREAD = 1
dim SPARE <= 4
weight w: f32[64, 64, 3, 3]
entry e(x: f32[SPARE, 64, 24, 24]) -> (y) { return nn.conv2d(x * UNREAD, w, padding = 1) }
"""


@pytest.mark.parametrize(
    "options",
    [
        "--quantize int8",
        "--precision bf16",
        "--no-winograd",
        "--random-weights",
        "--seed 3 --random-weights",
        "-D UNREAD=2",
        "--dim SPARE=2",
        "--max-dim SPARE=9",
        "--gemm builtin",
        "--tf32 --target cuda",
        "--keep-subnormals",
        "--distributed",
    ],
)
@pytest.mark.parametrize("command", ["check", "plan"])
def test_only_an_idle_option_gets_a_note(snug, command, options):
    words = options.split()
    lines = snug(command, snug.write(PLAIN), *words).stderr.splitlines()
    assert sum(line.startswith(f"note: {words[0]} ") for line in lines) == 1
    assert all("has no effect" in line for line in lines)
    assert snug(command, snug.write(RICH), *words).stderr == ""


def test_offload_needs_a_budget_that_calls_for_it(snug):
    snug.write(PLAIN)
    assert "no --memory-budget" in snug("check", "model.snug", "--offload").stderr
    assert "met without" in snug("check", "model.snug", "--offload", "--memory-budget=1G").stderr


def test_the_cache_repeats_the_notes(snug):
    words = ["run", snug.write(PLAIN), "k=1", "--quantize", "int8", "--seed", 1]
    first, second = snug(*words).stderr, snug(*words).stderr
    assert first == second and first.count("has no effect") == 2


def test_a_seed_serves_either_the_compiler_or_the_executable(snug):
    snug.write("entry e() -> (y: f32[]) { return uniform([]) }")
    assert "a seed of its own" in snug("check", "model.snug", "--seed", 1).stderr
    assert snug("run", "model.snug", "--seed", 1).stderr == ""
    executable = snug.compile("weight w = uniform([])\nentry e() -> (y: f32[]) { return w }")
    assert snug("check", "model.snug", "--seed", 1).stderr == ""
    assert "--seed has no effect" in snug.execute(executable, "run", "--seed", 1).stderr
    assert "--offload-dir has no" in snug.execute(executable, "run", "--offload-dir", ".").stderr


def test_random_weights_beside_a_complete_file(snug):
    snug.write("weight w: f32[2]\nentry e() -> (y: f32[2]) { return w }")
    np.savez(snug.folder / "w.npz", w=[1, 2])
    notes = snug("check", "model.snug", "--weights", "w.npz", "--random-weights").stderr
    assert notes == "note: --random-weights has no effect: every weight has a value\n"
