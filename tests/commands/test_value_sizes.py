"""Sizes that depend on values: in ONNX's operators, and the options that bound them."""

import re
import shlex
import wave

import numpy as np
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_models import imported, run, save

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 19]> g ' + text)


def compiled(snug, text, *options):
    snug("compile", save(snug, parsed(text)), "-o", "model", *options)
    return snug.folder / "model"


def advice_in(error):
    return shlex.split(error.splitlines()[-1])


RANGE = """(int64[N] d) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
  n = ReduceSum<keepdims = 0>(d)
  y = Range(zero, n, one)
}"""


def test_every_error_gives_the_option_that_mends_it(snug):
    error = snug("check", save(snug, parsed(RANGE)), status=2).stderr
    assert "the size `n`" in error
    assert advice_in(error) == ["--max-dim", "N=8", "--max-size", "1024"]
    error = snug("check", "model.onnx", "--max-dim=N=8", status=2).stderr
    assert advice_in(error) == ["--max-size", "1024"]
    assert "--const" not in error
    assert (
        "it has `n`" in snug("check", "model.onnx", "--dim=N=2", "--max-size=m=4", status=2).stderr
    )
    assert "--max-size" in snug("check", "model.onnx", "--dim=N=2", "--max-size=0", status=2).stderr

    options = ["--max-dim=N=8", "--max-size=4"]
    error = snug("run", "model.onnx", "d=[2,3]", *options, status=1).stderr
    advice = re.search(r"--max-size \S+", error).group().split()
    assert run(snug, "model.onnx", *options, *advice, d=[2, 3])["y"].tolist() == [0, 1, 2, 3, 4]


def test_import_writes_the_bound_into_the_source(snug):
    assert "max_size(1024)  # A guess" in imported(snug, parsed(RANGE))
    source = imported(snug, parsed(RANGE), "--max-size=4", "--max-size=n=9")
    assert 'max_size(4)\nmax_size(9, "n")\n' in source
    assert "bound 9" in snug("run", "model.snug", "d=[5,5]", status=1).stderr


def test_an_input_can_be_bounded_or_fixed(snug):
    save(snug, parsed("(int64[4] sizes) => (float[] y) { y = ConstantOfShape(sizes) }"))
    assert "--const sizes=FILE.npy" in snug("check", "model.onnx", status=2).stderr
    snug("check", "model.onnx", "--const=sizes=[1,2,3,4]")
    assert snug.plan("model.onnx", "--max-size=4096")["total_bytes"] < 100 << 20
    error = snug("run", "model.onnx", "sizes=[99,99,99,99]", "--max-size=4096", status=1).stderr
    snug("check", "model.onnx", "--max-size=4096", *re.search(r"--max-size \S+", error)[0].split())


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("return ones([maximum(n, 9)])", "at least 9, beyond its bound 8; compile with --max-size"),
        ("return ones([minimum(n, -1)])", "always negative"),
        ("let y = ones([1]); scan _ in arange(5) { y = concat([y, ones([2])]) }; return y", "11"),
    ],
)
def test_what_would_fail_every_call_is_refused(snug, body, text):
    snug.write(f'max_size(8, "y")\nentry f(n: i64[]) -> (y) {{ {body} }}')
    assert text in snug("check", "model.snug", "--max-size=8", status=1).stderr


BRANCHES = """(bool[1] use_cache, float[2] past, float[1] x, float[3] scores)
  => (float[?] y, int64[?] kept) <float zero = {0}, int64[1] first = {0}> {
  y = If(use_cache) <then_branch = t () => (float[?] a) { a = Concat<axis = 0>(past, x) },
                     else_branch = f () => (float[?] b) { b = Identity(x) }>
  top = ReduceMax<keepdims = 0>(scores)
  none = Less(top, zero)
  kept = If(none) <then_branch = t () => (int64[?] e) { e = Constant<value = int64[0] {}>() },
                   else_branch = f () => (int64[?] k) {
                     p = Greater(scores, zero)  n = NonZero(p)  k = Squeeze(n, first) }>
}"""


def test_branches_give_different_lengths(snug, cpu_or_cuda):
    model = compiled(snug, BRANCHES, *cpu_or_cuda)
    found = snug.call(model, use_cache=[True], past=[1, 2], x=[3], scores=[1, -1, 2])
    assert (found["y"].tolist(), found["kept"].tolist()) == ([1, 2, 3], [0, 2])
    found = snug.call(model, use_cache=[False], past=[1, 2], x=[3], scores=[-1, -1, -2])
    assert (found["y"].tolist(), found["kept"].tolist()) == ([3], [])


def test_branches_of_different_ranks_need_their_condition_fixed(snug):
    text = """(float[B,2] x) => (float[] y) <int64[1] one = {1}, int64[1] first = {0}> {
      rows = Shape<end = 1>(x)
      is_single = Equal(rows, one)
      y = If(is_single) <then_branch = t () => (float[] a) { a = Squeeze(x, first) },
                         else_branch = f () => (float[] b) { b = Identity(x) }>
    }"""
    error = snug("check", save(snug, parsed(text)), "--max-dim=B=4", status=1).stderr
    snug("check", "model.onnx", "--max-dim=B=4", *re.search(r"--dim \S+", error)[0].split())


def test_a_branch_that_cannot_run_can_be_left_out(snug):
    text = """(bool cached, float[2] past, float[3] x) => (float[] y) {
      y = If(cached) <then_branch = t () => (float[] a) { a = Add(past, x) },
                      else_branch = f () => (float[] b) { b = Identity(x) }>
    }"""
    assert "--const cached=FILE.npy" in snug("check", save(snug, parsed(text)), status=1).stderr
    snug("check", "model.onnx", "--const=cached=false")


OPERATORS = """(float[2,3,4] x, int64[3] shape, int64[3] wide, int64[3] reps, int64[6] pads,
  int64[1] k, int64[2] parts, int64[2] starts, int64[2] ends, int64[2] axes, int64[2] steps,
  int64[3] sizes, float[3] scales, int64 depth, float limit)
  => (float[] reshaped, float[] expanded, float[] tiled, float[] filled, float[] padded,
      float[] mirrored, float[] best, float[] left, float[] right, float[] sliced, float[] resized,
      float[] scaled, float[] hot, float[] range, float[] window, float[] cropped)
  <float[2] values = {0, 5}, float half = {0.5}, int64[1] second = {1}> {
  flat = Reshape(x, shape)
  reshaped = Softmax(flat)
  column = ReduceSum(x, second)
  expanded = Expand(column, wide)
  tiled = Tile(x, reps)
  filled = ConstantOfShape<value = float[1] {7}>(reps)
  padded = Pad(x, pads, half)
  mirrored = Pad<mode = "reflect">(x, pads)
  best, places = TopK(x, k)
  left, right = Split<axis = 2>(x, parts)
  sliced = Slice(x, starts, ends, axes, steps)
  resized = Resize<mode = "linear">(x, "", "", sizes)
  scaled = Resize(x, "", scales)
  hot = OneHot(reps, depth, values)
  range = Range(half, limit, half)
  window = HannWindow(depth)
  cropped = CenterCropPad(x, sizes)
}"""

CALLS = [
    {"shape": [0, -1, 2], "wide": [1, 5, 4], "reps": [1, 2, 3], "pads": [0, 1, 2, 1, 0, 3],
     "k": [2], "parts": [1, 3], "starts": [-1, 0], "ends": [-9, 9], "axes": [-1, 1],
     "steps": [-2, 2], "sizes": [2, 5, 3], "scales": [1, 2, 1.5], "depth": 5, "limit": 2.1},
    {"shape": [24, 1, 1], "wide": [2, 1, 1], "reps": [2, 1, 1], "pads": [0, 0, 0, 0, 0, 0],
     "k": [4], "parts": [4, 0], "starts": [1, 2], "ends": [2, 1], "axes": [0, 2],
     "steps": [1, 1], "sizes": [1, 3, 8], "scales": [2, 1, 0.5], "depth": 3, "limit": 0},
]  # fmt: skip


def test_one_program_serves_all_sizes_that_inputs_give(snug, cpu_or_cuda):
    model = compiled(snug, OPERATORS, "--max-size=16", *cpu_or_cuda)
    reference = ReferenceEvaluator(parsed(OPERATORS))
    for call in CALLS:
        inputs = {
            name: np.array(value, np.float32 if name in ("scales", "limit") else np.int64)
            for name, value in call.items()
        } | {"x": X}
        found = snug.call(model, **inputs)
        for name, wanted in zip(reference.output_names, reference.run(None, inputs), strict=True):
            np.testing.assert_allclose(found[name], wanted, 1e-5, 1e-6, err_msg=name, strict=True)
    for name, value, text in [
        ("shape", [24, 24, 1], "multiply to"),
        ("wide", [3, 1, 4], "stretch"),
    ]:
        np.savez(snug.folder / "bad.npz", **inputs | {name: value})
        assert text in snug.execute(model, "run", "bad.npz", status=1).stderr


def test_a_reshape_plans_no_more_than_its_elements(snug):
    text = (
        "(float[1000] x, int64[5] s) => (float[] y) { r = Reshape(x, s)  y = Softmax<axis = 1>(r) }"
    )
    assert snug.plan(save(snug, parsed(text)))["arena_bytes"] < 1 << 20


LOOP = """(int64 count, float limit) => (float[?] all, float[?,1] sums)
  <bool yes = {1}, float[1] start = {1}> {
  all, sums = Loop(count, yes, start) <body = b (int64 i, bool go, float[?] so_far)
      => (bool more, float[?] longer, float[1] total) {
    total = ReduceSum(so_far)
    longer = Concat<axis = 0>(so_far, total)
    top = ReduceMax<keepdims = 0>(longer)
    more = Less(top, limit)
  }>
}"""


def test_a_loop_grows_for_as_many_rounds_as_values_say(snug, cpu_or_cuda):
    model = compiled(snug, LOOP, "--max-size=6", *cpu_or_cuda)
    for count, limit, sums in [(3, 99, [1, 2, 4]), (2**63 - 1, 7, [1, 2, 4, 8]), (0, 9, [])]:
        found = snug.call(model, count=count, limit=limit)
        assert found["all"].tolist() == [1, *sums]
        assert found["sums"].tolist() == [[each] for each in sums]
    assert "--max-size" in snug.execute(model, "run", "count=9", "limit=999", status=1).stderr


def test_an_output_is_saved_as_sound(snug):
    source = "dim B <= 2\nentry f(x: f32[B, 3], n: u8[]) -> (y) { return repeat(x, n, 1)[:, none] }"
    command = [snug.compile(source), "run", "n=2", "-o", "out.wav"]
    snug.execute(*command, "x=[[0.5,-7,nan]]", "--sample-rate=8000")
    error = snug.execute(*command, "x=[[0,0,0],[0,0,0]]", "--sample-rate=8000", status=1).stderr
    assert "one recording" in error
    assert "--sample-rate" in snug.execute(*command, "x=[[0,0,0]]", status=2).stderr
    with wave.open(str(snug.folder / "out.wav")) as sound:
        assert sound.getparams()[:4] == (1, 2, 8000, 6)
        assert (
            np.frombuffer(sound.readframes(9), "<i2").tolist()
            == [2**14] * 2 + [-(2**15)] * 2 + [0] * 2
        )
