"""`--distributed`: training and the other commands as jobs of several ranks.

tests/models/distributed.snug checks what the ranks compute.
"""

import json
import os
import shutil
import signal
import time

import numpy as np
import pytest

from tests.harness import emulator, machine, ranks
from tests.harness.compiler import ROOT, attempt, load_arrays, require, run
from tests.harness.library import compile_library
from tests.harness.training import MODEL, read_log, start, wait_for_size, write_data

SUM = "dim B <= 4\nentry f(x: f32[B]) -> (y: f32[]) { return sum(x) }"


@pytest.fixture(scope="module")
def folder(module_snug):
    module_snug.compile(MODEL, name="alone")
    module_snug.compile(MODEL, "--distributed", name="shared")
    write_data(module_snug.folder / "train.npz", 101)
    write_data(module_snug.folder / "valid.npz", 20, seed=1)
    return module_snug.folder


def training(folder, output, count, steps):
    """The words of a run. Without a count of ranks, it is the program that is not distributed."""
    program = [*ranks.launcher(count), folder / "shared"] if count else [folder / "alone"]
    data = ["--data", folder / "train.npz", "--valid", folder / "valid.npz"]
    files = ["--checkpoint", output / "run", "--log", output / "log"]
    return [*program, "train", *data, *files, "--steps", steps, "--save-every", 10]


@pytest.fixture(scope="module")
def one_log(folder):
    run(*training(folder, folder, 0, 50))
    return folder / "log"


def assert_logs_agree(log, wanted):
    for key in ("step", "valid_step", "epoch_step"):
        found = read_log(log, key)
        assert len(found) == len(read_log(wanted, key)) > 0
        for line, wanted_line in zip(found, read_log(wanted, key), strict=True):
            assert line == pytest.approx(wanted_line, rel=1e-4)


@pytest.mark.parametrize("count", [2, 4])
def test_ranks_follow_one_process_and_one_speaks(folder, one_log, tmp_path, count):
    outcome = require(attempt(*training(folder, tmp_path, count, 50)))
    assert_logs_agree(tmp_path / "log", one_log)
    assert any(line["rows"] % count for line in read_log(one_log, "step"))
    assert outcome.stdout.count("finished at step 50") == outcome.stderr.count("epoch 1 ends") == 1


def test_a_run_resumes_with_other_ranks(folder, one_log, tmp_path):
    for count, steps in [(3, 17), (0, 30), (2, 50)]:
        run(*training(folder, tmp_path, count, steps))
    assert_logs_agree(tmp_path / "log", one_log)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_end_of_one_rank_ends_the_job_which_resumes(folder, tmp_path, number):
    with start(*training(folder, tmp_path, 2, 10**9)) as job:
        try:
            wait_for_size(job, tmp_path / "log", 5000)
            os.kill(ranks.processes_of(job.pid)[-1], number)
            message = job.communicate(timeout=30)[1]
        finally:
            job.terminate()
    assert job.returncode == 128 + number
    assert ("interrupted at step" in message) == (number == signal.SIGTERM)
    steps = read_log(tmp_path / "log", "step")[-1]["step"] + 5
    require(attempt(*training(folder, tmp_path, 3, steps)), texts=["resuming from"])
    assert [line["step"] for line in read_log(tmp_path / "log", "step")] == [*range(1, steps + 1)]


def test_ranks_with_different_data_are_refused(folder):
    words = [folder / "shared", "train", "--data"]
    job = [*ranks.launcher(1), *words, folder / "train.npz", ":", "-n", 1, *words]
    outcome = require(attempt(*job, folder / "valid.npz"), 1)
    assert outcome.stderr.count("the ranks differ in --data") == 1


def test_an_error_of_a_later_rank_ends_the_job(folder):
    words = [folder / "shared", "train", "--data"]
    job = [*ranks.launcher(1), *words, folder / "train.npz", ":", "-n", 1, *words]
    began = time.monotonic()
    require(attempt(*job, folder / "missing.npz"), 1, ["error: rank 1:", "missing.npz"])
    assert time.monotonic() - began < 30


def test_run_and_bench(folder, tmp_path):
    words = ["run", "--entry", "valid", "--data", folder / "valid.npz", "-o"]
    run(folder / "alone", *words, tmp_path / "alone.npz")
    run(*ranks.launcher(2), folder / "shared", *words, tmp_path / "shared.npz")
    wanted, found = (load_arrays(tmp_path / f"{name}.npz") for name in ("alone", "shared"))
    assert found.keys() == wanted.keys() == {"loss", "target"}
    for name, value in found.items():
        np.testing.assert_allclose(value, wanted[name], rtol=1e-5)
    bench = ["bench", "--entry", "train", "--seconds", "0.05", "--profile", "--json"]
    report = json.loads(run(*ranks.launcher(2), folder / "shared", *bench))
    assert any(kernel["description"].startswith("all-reduce") for kernel in report["profile"])


def libraries_of(path):
    return run("readelf", "--dynamic", path)


def test_only_the_flag_links_mpi(folder):
    assert "libmpi" in libraries_of(folder / "shared")
    assert "libnccl" not in libraries_of(folder / "shared")
    assert "libmpi" not in libraries_of(folder / "alone")


def test_min_ranks_shrinks_the_plan_and_is_required(snug):
    source = snug.write("""
        dim B <= 64
        dim T <= 100
        dim B * T <= 1600
        weight w = normal([256, 256])
        entry train(x: i32[B, T]) -> (loss: f32[]) {
          let loss = mean(tanh(tanh(w[x] @ w) @ w))
          w -= grad(loss, w)
          return loss
        }""")
    alone, fourth = (snug.plan(source, "--distributed", "--min-ranks", n) for n in (1, 4))
    assert fourth["arena_bytes"] < 0.4 * alone["arena_bytes"]
    assert sum(exchange["bytes"] for exchange in alone["exchanges"]) == 256 * 256 * 4 + 4
    assert "needs --distributed" in snug("plan", source, "--min-ranks", 2, status=2).stderr
    program = snug.compile(SUM, "--distributed", "--min-ranks", 2)
    assert run(*ranks.launcher(2), program, "run", "x=[1,2,3]") == "y: f32[] = 6.0\n"
    require(attempt(*ranks.launcher(1), program, "run", "x=[1]"), 2, ["at least 2 ranks"])


def test_a_gradient_of_16_bit_floats_is_summed_not_gathered(snug):
    source = snug.write("""
        dim B <= 64
        weight w: bf16[8, 8]
        entry f(x: bf16[B, 8]) -> (gradient) { return grad(sum(tanh(x @ w)), w) }""")
    exchanges = snug.plan(source, "--distributed")["exchanges"]
    assert [exchange["bytes"] for exchange in exchanges] == [8 * 8 * 4]


@pytest.fixture(scope="module")
def host(module_snug):
    """Runs a scenario of tests/harness/mpi_host.c, and gives the lines that it prints."""
    source = module_snug.write(SUM)
    library = compile_library(source, module_snug.folder / "model", "--distributed")
    program = module_snug.folder / "host"
    flags = ["-I", ROOT, "-pthread", "-ldl"]
    run(machine.C_COMPILER, ROOT / "tests/harness/mpi_host.c", *flags, "-o", program)
    return lambda scenario: run(*ranks.launcher(1), program, library, scenario).splitlines()


def test_a_library_that_started_mpi_may_be_unloaded(host):
    assert host("plain") == ["created", "created", "summed", "summed"]


def test_other_threads_are_refused_if_mpi_allows_only_one(host):
    first, *refusals, last = host("single")
    assert (first, last) == ("created", "summed")
    assert ["MPI_THREAD_SERIALIZED" in line for line in refusals] == [True, True]


def test_a_missing_mpi_is_named(snug):
    words = ["compile", snug.write(SUM), "-o", "model", "--distributed"]
    assert "libopenmpi-dev" in snug(*words, status=1, env={"MPICC": "./absent"}).stderr


def test_each_rank_takes_a_gpu_of_its_own(snug):
    words = ["compile", snug.write(SUM), *emulator.OPTIONS, "-o"]
    snug(*words, "alone", env=emulator.environment())
    snug(*words, "shared", "--distributed", env=emulator.environment())
    assert "libnccl" in libraries_of(snug.folder / "shared")
    assert not any(name in libraries_of(snug.folder / "alone") for name in ("nccl", "mpi"))
    job = [*ranks.launcher(2), "./shared", "run", "x=[1,2,3]"]
    assert snug.execute(*job, env=emulator.environment(devices=2)).stdout == "y: f32[] = 6.0\n"
    refusal = snug.execute(*job, status=1, env=emulator.environment(devices=1))
    assert "each rank needs a GPU of its own" in refusal.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA Toolkit is not installed")
def test_the_real_nccl_links(snug):
    if "libnccl.so.2" not in run("/sbin/ldconfig", "-p"):
        pytest.skip("NCCL is not installed")
    program = snug.compile(SUM, *emulator.OPTIONS, "--distributed")
    assert snug.info(program)["min_ranks"] == 1
