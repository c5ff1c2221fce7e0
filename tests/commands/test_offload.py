"""Offload as a user meets it: the same bits in less memory, the file, and the second stream."""

import ctypes
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.harness import emulator, machine
from tests.harness.compiler import CheckError, load_arrays
from tests.harness.library import Context, compile_library, watch_calls

MIB = 1 << 20

# A constant, a weight that changes, state that nothing reads, and a loop that stacks its states.
LEARNER = """
dim T <= 9
weight fixed: f32[24, 24]
weight w: f32[24, 24]
state moment = zeros([24, 24])
state spare = full([24, 24], 7, f32)

entry train(xs: f32[T, 5, 24], at: i32[]) -> (loss: f32[], picked: f32[24]) {
  let h = zeros([5, 24])
  let hs = scan x in xs {
    h = tanh(h @ w + x @ fixed)
    yield h
  }
  let loss = sum(hs * hs)
  moment = 0.9 * moment + grad(loss, w)
  w = w - 0.01 * moment
  return loss, fixed[at]
}

entry mark(value: f32[]) -> (old: f32[]) {
  let old = spare[0, 0]
  spare[0, 0] = value
  return old
}
"""
XS = np.random.default_rng(0).standard_normal((7, 5, 24), np.float32)

STREAMED = """
weight layers = [f32[1024, 1024] for _ in range(12)]
state sums = [zeros([1024, 1024]) for _ in range(4)]
entry f(x: f32[8, 1024]) -> (y: f32[8, 1024]) {
  for layer in layers { x = tanh(x @ layer) }
  sums = [total + x[0, i] for i, total in enumerate(sums)]
  return x
}
"""

CHAIN = """
state a = arange(64, dtype = i32)
state b = 3 * arange(64, dtype = i32)
entry f(x: i32[64]) -> (y: i32[64]) {
  a = cumsum(a + x)
  b = cumsum(b + a[::-1])
  return cumsum(b[::-1])
}
"""


def offload(level):
    return ["--offload", "--dial", f"offload={level}"]


def assert_same_bits(found, wanted):
    assert sorted(found) == sorted(wanted)
    assert [name for name in wanted if found[name].tobytes() != wanted[name].tobytes()] == []


def two_steps(snug, executable):
    """The outputs of a second step, after the first was saved and loaded, and the state then."""
    train = [executable, "--entry", "train"]
    snug.call(*train, "--save", "first.npz", xs=XS[:2], at=3)
    found = snug.call(*train, "--load", "first.npz", "--save", "second.npz", xs=XS, at=-1)
    return found | load_arrays(snug.folder / "second.npz")


def test_offload_changes_no_bit(snug, cpu_or_cuda):
    snug.environment["SNUG_POISON"] = "1"
    options = [*cpu_or_cuda, "--random-weights"]
    wanted = two_steps(snug, snug.compile(LEARNER, *options))
    assert wanted["moment"].any() and (wanted["spare"] == 7).all()
    totals = [snug.info("./model")["total_bytes"]]
    for level in 4, 9:
        executable = snug.compile(LEARNER, *options, *offload(level))
        totals.append(snug.info(executable)["total_bytes"])
        for copies in ["late", "early"] if cpu_or_cuda else [""]:
            snug.environment["SNUG_EMULATOR_COPIES"] = copies
            assert_same_bits(two_steps(snug, executable), wanted)
    assert totals[0] > totals[1] > totals[2]

    words = ["bench", "--entry", "mark", "--seconds", 0.01, "--json"]
    bench = json.loads(snug.execute(executable, *words).stdout)
    assert bench["fetched_bytes"] >= bench["stored_bytes"] == 24 * 24 * 4
    assert bench["stalled_ms"] > 0 and bench["offloaded_bytes"] >= 4 * 24 * 24 * 4
    words = ["run", "--entry", "train", f"xs={[[[0] * 24] * 5]}", "at=24"]
    failed = snug.execute(executable, *words, status=1)
    assert "index 24 is out of range" in failed.stderr


def test_a_loop_moves_what_it_walks_in_pieces(snug, cpu_or_cuda):
    snug.environment["SNUG_POISON"] = "1"
    source = """
    weight table: f32[40, 33, 70]
    entry f(x: f32[3, 33]) -> (y: f32[3, 33]) {
      scan rows in table { x = tanh(x @ rows)[:, 5:38] + rows[:, 69] }
      return x
    }
    """
    options = [*cpu_or_cuda, "--random-weights"]
    x = XS.flatten()[:99].reshape(3, 33)
    wanted = snug.call(snug.compile(source, *options), x=x)
    executable = snug.compile(source, *options, *offload(8))
    assert_same_bits(snug.call(executable, x=x), wanted)
    info = snug.info(executable)
    assert info["weight_bytes"] + info["arena_bytes"] < info["offloaded_bytes"] / 4


def test_weights_beyond_the_budget_are_streamed(snug):
    snug.write(STREAMED)
    snug("plan", "model.snug", "--memory-budget", "12MiB", status=3)
    executable = snug.compile(STREAMED, "--random-weights", "--offload", "--memory-budget", "12MiB")
    info = snug.info(executable)
    assert info["total_bytes"] <= 12 * MIB and info["offloaded_bytes"] >= 56 * MIB
    for words in ["bench", "--seconds", "0.1"], ["run", "x.npz", "--save", "state.npz"]:
        np.savez(snug.folder / "x.npz", x=np.ones((8, 1024), np.float32))
        words = [snug.folder / word if word.endswith("npz") else word for word in words]
        peak = machine.peak_memory(snug.folder, executable, *words)
        assert peak <= info["total_bytes"] + machine.SLACK_BYTES


def files_open_in(folder, process):
    links = Path(f"/proc/{process}/fd").iterdir()
    return [link for link in links if os.path.realpath(link).startswith(f"{folder}/")]


def test_the_file_is_reserved_at_the_start_and_has_no_name(snug):
    executable = snug.compile(CHAIN, *offload(9))
    size = snug.info(executable)["offloaded_bytes"]
    spills = snug.folder / "spills"
    inputs = snug.folder / "inputs.npy"
    run = [executable, "run", f"x={[1] * 64}"]
    missing = snug.execute(*run, status=1, env={"SNUG_OFFLOAD_DIR": str(spills)}).stderr
    assert f"cannot make the offload file in {spills}: No such file" in missing

    spills.mkdir()
    full = snug.execute("sh", "-c", 'ulimit -f 0; "$@"', "sh", *run, status=3).stderr
    assert f"cannot reserve {size} bytes for the offload file" in full

    # The program opens its input, a pipe, once its context is made.
    os.mkfifo(inputs)
    command = [executable, "run", f"x={inputs}", "--offload-dir", spills]
    with subprocess.Popen(command) as process, inputs.open("wb"):
        (file,) = files_open_in(spills, process.pid)
        assert file.stat().st_size == size and file.stat().st_blocks > 0
        assert list(spills.iterdir()) == []
        process.kill()
    assert list(spills.iterdir()) == []


def test_a_library_survives_a_failed_copy(snug, monkeypatch):
    spills = snug.folder / "spills"
    spills.mkdir()
    monkeypatch.setenv("SNUG_OFFLOAD_DIR", str(spills))
    library = compile_library(snug.write(CHAIN), snug.folder / "model", *offload(9))
    context = Context(library)
    x = np.ones(64, np.int32)
    first, again, state = (np.zeros(64, np.int32) for _ in range(3))
    context.call(0, [], [x], [first])
    place = (ctypes.c_int64(0), ctypes.c_void_p(state.ctypes.data), ctypes.c_int64(state.nbytes))
    context.check(context.functions.snug_read_state(context.handle, b"a", *place))
    np.testing.assert_array_equal(state, np.arange(1, 65).cumsum())

    (file,) = files_open_in(spills, "self")
    size = file.stat().st_size
    os.truncate(file, 0)
    with pytest.raises(CheckError, match=f"cannot read the offload file in {spills}: Input/output"):
        context.call(0, [], [x], [again])
    os.truncate(file, size)
    context.reset()
    context.call(0, [], [x], [again])
    np.testing.assert_array_equal(again, first)
    context.close()
    assert files_open_in(spills, "self") == []

    seen = watch_calls(library)
    assert seen["successful_calls"] > 0 and seen["allocations"] == seen["pages"] == 0


def test_the_emulator_catches_a_missing_wait(snug):
    log = snug.folder / "log"
    snug.environment |= emulator.environment()
    executable = snug.compile(CHAIN, *emulator.OPTIONS, *offload(9))

    def outputs(**settings):
        run = [executable, "run", f"x={[1] * 64}", "--full", "--save", "state.safetensors"]
        printed = snug.execute(*run, env=emulator.environment(**settings)).stdout
        return printed, (snug.folder / "state.safetensors").read_bytes()

    wanted = outputs(log=log)
    calls = [words[0] for words in emulator.read_log(log) if words[0].startswith("cu")]
    followers = [calls[at + 1] for at, call in enumerate(calls) if call == "cuStreamWaitEvent"]
    assert outputs(copies="early") == wanted

    def catches(follower, copies):
        """For each wait that such a call follows, whether it shows if the wait is lost."""
        numbers = [at + 1 for at, call in enumerate(followers) if call == follower]
        return [outputs(lose_wait=number, copies=copies) != wanted for number in numbers]

    # Some waits guard nothing here, such as that for a fetch which a kernel then overwrites.
    assert sum(catches("cuLaunchKernel", "late")) >= 3
    assert sum(catches("cuMemcpyDtoHAsync", "early")) >= 3


def test_any_call_of_the_driver_may_fail(snug):
    log = snug.folder / "log"
    snug.environment |= emulator.environment()
    run = [snug.compile(CHAIN, *emulator.OPTIONS, *offload(9)), "run", f"x={[1] * 64}"]
    snug.execute(*run, env=emulator.environment(log=log))
    counts = emulator.count_calls(log)
    for function in "cuStreamWaitEvent", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuEventCreate":
        for number in range(1, counts[function] + 1):
            failing = emulator.environment(fail=f"{function}:{number}")
            message = snug.execute(*run, status=1, env=failing).stderr
            assert function in message and "emulator:" not in message
    failing = emulator.environment(fail=f"cuMemHostAlloc:{counts['cuMemHostAlloc']}")
    assert "not enough pinned host memory" in snug.execute(*run, status=3, env=failing).stderr
