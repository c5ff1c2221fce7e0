"""The runner of model tests notices each kind of expectation that is not met."""

import pytest

from tests.harness import aarch64
from tests.models.check import Checker
from tests.models.configurations import CONFIGURATIONS, Device, configurations_of
from tests.models.script import read_test

MODEL = """entry f(x: f32[2]) -> (y: f32[2], at: i64[]) {
  return -x, argmax(x)
}
"""


def complaints(tmp_path, text):
    path = tmp_path / "test.snug"
    path.write_text(text)
    return list(Checker(read_test(path), tmp_path).check(CONFIGURATIONS[:1]))


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("", "expects nothing"),
        ("call(x=[1, 2]).gives(y=[-1, -2.0001])", "y differs in 1 of 2"),
        ("call(x=[1, 2]).gives(y=[-1, -inf])", "y differs in 1 of 2"),
        ("call(x=[1, nan]).gives(y=[-1, -2])", "y differs in 1 of 2"),
        ("call(x=[1, 1]).gives(y=-1)", "y has shape [2]"),
        ("call(x=[1, 2]).gives(at=0)", "at differs"),
        ("call(x=[1, 2]).gives(z=0)", "no output z"),
        ("call(x=[1, 0]).gives_exactly(y=[-1, 0.0])", "is -0.0, not 0.0"),
        ("call(x=[1, 2]).satisfies(lambda y: y < -1)", "does not hold"),
        ("call(x=[1, 2]).fails()", "status 0, not 1"),
        ("call(x=[1]).fails('absent words')", "does not say"),
        ("error()", "status 0, not 1"),
        ("kernels(99)", "not 99"),
        ("at_most(total_bytes=1)", "more than 1"),
        ("ir().has('absent words')", "lacks"),
        ("ir().lacks('entry f')", "has 'entry f'"),
    ],
)
def test_an_unmet_expectation_is_reported(tmp_path, script, complaint):
    (found,) = complaints(tmp_path, f"{MODEL}#: {script}\n")
    assert complaint in found


@pytest.mark.skipif(not aarch64.is_emulated(), reason="needs a cross compiler")
def test_unmet_expectations_are_reported_under_qemu(tmp_path):
    path = tmp_path / "test.snug"
    calls = ["[1, 2]).gives(at=0", "[1, 2]).fails(", "[1]).fails('absent'", "[1]", "[3, 4]"]
    path.write_text(MODEL + "".join(f"#: call(x={call})\n" for call in calls))
    found = Checker(read_test(path), tmp_path).check([c for c in CONFIGURATIONS if c.is_aarch64])
    wanted = ["at differs", "does not fail", "fails with", "fails with"]
    assert all(text in complaint for text, complaint in zip(wanted, found, strict=True))


@pytest.mark.parametrize(
    ("script", "count"), [("error('missing')", 0), ("error('other')", 1), ("error(line=2)", 1)]
)
def test_an_error_is_matched_by_its_message_and_line(tmp_path, script, count):
    assert len(complaints(tmp_path, f"const A = missing  #: {script}\n{MODEL}")) == count


@pytest.mark.parametrize(
    ("script", "emulated", "on_a_gpu"),
    [
        ("configurations('native')", "native cuda cuda_tiled", None),
        ("configurations('tiled', 'cuda')", "tiled cuda", None),
        ("options('--target cuda')", "cuda cuda_tiled", None),
        ("configurations('native'); options('--max-threads 3')", "native", None),
        ("configurations('native'); too_large_to_interpret()", "native cuda", None),
        ("configurations('native'); too_large_to_emulate()", "native", "native cuda cuda_tiled"),
    ],
)
def test_cuda_is_left_out_only_for_a_reason(tmp_path, script, emulated, on_a_gpu):
    path = tmp_path / "test.snug"
    path.write_text(f"{MODEL}#: {script}\n")
    for device, names in [(Device(), emulated), (Device(False), on_a_gpu or emulated)]:
        chosen = configurations_of(read_test(path), device)
        assert [c.name for c in chosen if not c.is_aarch64] == names.split()
