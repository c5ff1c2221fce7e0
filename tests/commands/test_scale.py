"""Very wide and very long programs compile. bench/scale.py measures how long they take."""

import numpy as np
import pytest

from tests.harness import large_programs

COUNT = 5000
FAN_INS = pytest.mark.parametrize("options", [[], ["--max-fan-in", 8]], ids=["default", "8"])

# The C compiler's optimiser would take most of the time, and is not what is being tested.
QUICK = ["--cc", "cc -O0"]


@FAN_INS
def test_concat_of_computed_tensors(snug, options):
    executable = snug.compile(large_programs.wide_concat(COUNT), *options, *QUICK)
    x = np.random.default_rng(0).integers(-1000, 1000, COUNT, np.int32)
    np.testing.assert_array_equal(snug.call(executable, x=x)["y"], x * np.arange(COUNT) + 1)


@FAN_INS
def test_concat_of_inputs(snug, options):
    executable = snug.compile(large_programs.concat_of_inputs(COUNT), *options, *QUICK)
    inputs = {f"x{i}": np.array([i], np.int32) for i in range(COUNT)}
    np.testing.assert_array_equal(snug.call(executable, **inputs)["y"], np.arange(COUNT))


@pytest.mark.parametrize("program", [large_programs.long_chain, large_programs.deep_network])
def test_a_hundred_thousand_operations_reach_source(snug, program):
    snug("compile", snug.write(program(100_000)), "--emit", "source", "-o", "source")
    assert any("tanh" in path.read_text() for path in (snug.folder / "source").glob("*.c"))
