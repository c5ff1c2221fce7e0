"""`snug verify` accepts right programs, and names what is wrong in others."""

import numpy as np
import pytest

MODEL = """\
dim B <= 16
dim T <= 16
dim B * T <= 64
weight table: f32[50, 24]
weight w = normal([24, 40])
state seen = zeros([40])
entry step(ids: i32[B, T]) -> (best: i64[B, T], p: f32[B, T, 40]) {
  let p = softmax(table[ids] @ w)
  seen = seen + sum(p, axis = [0, 1])
  return argmax(p, axis = -1), p
}
entry read() -> (y: f32[40]) { return log(seen - 1) }
"""


@pytest.mark.parametrize("options", ["", "--tile 3", "--cpu generic"])
def test_every_entry_and_pass_agrees(snug, options):
    text = snug("verify", snug.write(MODEL), "--random-weights", *options.split()).stdout
    assert text.startswith("step with B = ")
    assert "\nread\n" in text
    for stage in ("simplify", "stream", "fuse", "compiled"):
        assert text.count(f"  {stage:10} agrees, largest error") == 2


def test_given_inputs_and_state(snug):
    words = ["verify", snug.write(MODEL), "--random-weights", "ids=[[1, 2, 3]]"]
    assert "--entry" in snug(*words, status=2).stderr
    np.savez(snug.folder / "state.npz", seen=np.arange(40))
    text = snug(*words, "--entry", "step", "--load", "state.npz").stdout
    assert text.startswith("step with B = 1, T = 3\n")
    assert "read" not in text


def test_a_failed_call_equals_a_failed_call(snug):
    result = snug("verify", snug.write(MODEL), "--random-weights", "--entry=step", "ids=[[50]]")
    assert "compiled   agrees: the call fails" in result.stdout
    assert "model.snug:8" in result.stderr


def test_random_sizes_suit_the_interpreter(snug):
    snug.write("""\
dim N <= 20000
entry e(x: f32[N, 64]) -> (y: f32[N]) { return max(x @ transpose(x), axis = 1) }
""")
    size = int(snug("verify", "model.snug").stdout.split()[4])
    assert 100 < size < 1000


def test_a_near_tie_may_go_either_way_but_excuses_nothing_else(snug):
    snug.write("entry e(x: f32[4]) -> (y, n) { return round(sum(x)), i32(round(sum(x))) }")
    words = ["verify", "model.snug", "--tile", "2"]
    assert (
        "stream     agrees, largest error 3.3e-01" in snug(*words, "x=[2.5, 9e-8, 9e-8, 0]").stdout
    )
    snug(*words, "x=[1e10, 1, -1e10, 1]", status=1)


def test_a_pass_that_changes_a_result_is_named(snug):
    # Tiles round their partial sums, so here the order of the sum decides its value.
    snug.write("entry e(x: f32[4]) -> (y: f32[]) { return sum(x) }")
    result = snug("verify", "model.snug", "x=[1e10, 1, -1e10, 1]", "--tile", "2", status=1)
    assert "simplify   agrees" in result.stdout
    assert "the first pass that differs is stream: 'y' is 0" in result.stderr


def test_a_miscompiled_kernel_is_named(snug):
    snug.write("""\
entry e(x: f32[5, 8], w: f32[8, 8]) -> (y: f32[8]) {
  let first = x @ w
  let second = tanh(transpose(first) @ first)
  return sum(second @ bf16(w), axis = 0)
}
""")
    # A C compiler that takes erf for tanh in generated code. It builds its own runtime, so -O0.
    compiler = snug.write(
        "#!/bin/sh\n"
        "for word; do case $word in\n"
        "  */runtime/*) ;;\n"
        '  *.c) sed -i s/snug_tanh_/snug_erf_/g "$word";;\n'
        "esac; done\n"
        'exec cc "$@" -O0\n',
        "cc",
    )
    compiler.chmod(0o755)
    result = snug("verify", "model.snug", "--cc", compiler, status=1)
    assert "fuse       agrees" in result.stdout
    assert "compiled   differs" in result.stdout
    blame = result.stderr.splitlines()[-1]
    assert blame.startswith("The first kernel that differs is ")
    assert "model.snug:3: 'second'" in blame


def test_a_model_too_large_to_interpret_is_not_called_wrong(snug):
    model = snug.write("entry f(x: i64[2]) -> (y: i64[2]) { return arange(2 ** 50)[:2] + x }")
    result = snug("verify", model, status=3)
    assert "too large for the interpreter" in result.stderr
    assert "differs" not in result.stdout
