"""Products of bytes on the CPUs that the model tests leave out, and under a budget."""

import platform

import numpy as np
import pytest

from tests.harness import aarch64, machine
from tests.harness.compiler import ROOT, CheckError
from tests.models.check import Checker
from tests.models.configurations import Configuration
from tests.models.script import read_test

PRODUCTS = ROOT / "tests" / "models" / "passes" / "byte_weights.snug"
SQUARE = "entry f(a: u8[16, 16]) -> (y) { return i32(a) @ i32(a) }"


@pytest.mark.parametrize(
    ("cpu", "feature"),
    [pytest.param("x86-64-v3-vnni", "avx_vnni", marks=pytest.mark.long), ("x86-64-v4", "avx512")],
)
def test_other_instructions_give_the_same_sums(cpu, feature, tmp_path):
    if not machine.has(feature):
        pytest.skip(f"needs {feature}")
    checker = Checker(read_test(PRODUCTS), tmp_path)
    assert not list(checker.check_configuration(Configuration(cpu, ("--cpu", cpu))))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_a_cpu_without_vnni_names_the_target_to_use(snug):
    executable = snug.compile(SQUARE, "--cpu", "x86-64-v4-vnni")
    message = snug.execute("qemu-x86_64", "-cpu", "Haswell", executable, "bench", status=1).stderr
    assert "AVX-512 VNNI" in message
    assert message.rstrip().endswith("--cpu x86-64-v3")


@pytest.mark.skipif(not aarch64.is_emulated(), reason="needs a cross compiler")
def test_the_dot_product_of_neon_runs_only_where_there_is_one(snug, monkeypatch, capfd):
    arguments = snug.write(SQUARE), snug.folder, "--cpu", "aarch64-dotprod", *aarch64.OPTIONS[2:]
    with pytest.raises(CheckError, match="ended"):
        aarch64.Emulated(*arguments)
    assert "lacks the dot product; compile it with --cpu aarch64" in capfd.readouterr().err
    monkeypatch.setattr(aarch64, "QEMU", [word.replace("a72", "a76") for word in aarch64.QEMU])
    model = aarch64.Emulated(*arguments)
    a = np.arange(256).reshape(16, 16)
    np.testing.assert_array_equal(model.call(model.signatures[0], {"a": a})["y"], a @ a)
    model.close()


@pytest.mark.parametrize("offload", [[], ["--offload"]])
def test_the_smallest_budget_keeps_the_sums(snug, cpu_or_cuda, offload):
    source = """
    weight w: i8[254, 1001]
    weight v: u8[1001, 30]
    entry f(x: u8[300, 254]) -> (y) {
      let hidden = u8((i32(x) - 5) @ i32(w) // 4096)
      return i32(hidden) @ (i32(v) - 100)
    }
    """
    random = np.random.default_rng(0)
    w, v = random.integers(-128, 128, (254, 1001)), random.integers(0, 256, (1001, 30))
    np.savez(snug.folder / "weights.npz", w=w.astype(np.int8), v=v.astype(np.uint8))
    options = ["--weights", "weights.npz", *cpu_or_cuda, *offload]
    sweep = snug.plan(snug.write(source), "--sweep", *options)
    assert len(sweep["sweep"]) > 1
    executable = snug.compile(source, *options, "--memory-budget", sweep["smallest_budget_bytes"])
    x = random.integers(0, 256, (300, 254))
    snug.environment["SNUG_POISON"] = "1"
    found = snug.call(executable, x=x.astype(np.uint8))["y"]
    np.testing.assert_array_equal(found, (x - 5) @ w // 4096 % 256 @ (v - 100))
