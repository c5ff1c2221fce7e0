"""Exported networks give what PyTorch gives, from one executable for all of a network's sizes."""

import shutil

import numpy as np
import pytest

from tests.harness import emulator
from tests.harness.compiler import Executable, variables
from tests.pretrained.cases import cases

CUDA = ("--target", "cuda", "--arch", "sm_80")


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "model"
    shutil.rmtree(tmp_path)  # An executable is as large as its weights.


def check(case, path, *options):
    executable = Executable.compile(case.model(), path, *case.flags, *options)
    calls = case.calls()
    assert calls
    for inputs, outputs in calls:
        found = executable.call(None, **inputs)
        assert found.keys() == outputs.keys()
        for name, wanted in outputs.items():
            assert found[name].shape == wanted.shape
            error = np.abs(found[name] - wanted).max() / np.abs(wanted).max()
            print(f"{case} {name}{list(wanted.shape)}: {error:.1e} of the largest value")
            assert error <= 1e-4


@pytest.mark.parametrize("case", cases(small=False), ids=str)
def test_on_the_cpu(case, path):
    check(case, path)


@pytest.mark.parametrize("case", cases(small=True), ids=str)
def test_on_the_emulator(case, path):
    with variables(emulator.environment()):
        check(case, path, *CUDA)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA Toolkit")
@pytest.mark.parametrize("case", cases(small=False), ids=str)
def test_compiles_with_nvrtc(case, path):
    executable = Executable.compile(case.model(), path, *case.flags, *CUDA)
    assert executable.signature(None).outputs.keys() == case.calls()[0][1].keys()
