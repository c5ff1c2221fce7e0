"""--external-weights: where a program finds its file, and which files it refuses."""

import ctypes
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.harness.library import Context
from tests.harness.machine import C_COMPILER

MODEL = """
weight w: f32[300, 200]
weight count: f32[2]
entry f(x: f32[300]) -> (y: f32[200]) {
  count += 1
  return x @ w + count[0]
}
"""
X = np.ones(300, np.float32)
CALLER = """
#include <stdio.h>
#include "net.h"
int main(void) {
  static float x[300] = {1}, y[200];
  SnugContext *context;
  char error[SNUG_ERROR_BYTES];
  if (net_create(NULL, &context, error) != SNUG_OK) return fputs(error, stderr), 1;
  return net_f(context, x, y) + !printf("%g", y[0]);
}
"""


def build(snug, *words, value=1, status=0):
    """Each output of the model is 300 * value + 8 for an input of ones."""
    snug.write(MODEL)
    np.savez(snug.folder / "w.npz", w=np.full((300, 200), value, np.float32), count=[7, 0])
    options = ["--weights", "w.npz", "--external-weights"]
    return snug("compile", "model.snug", *options, *words, status=status)


def output(snug, program, *words):
    return snug.call(program, *words, x=X)["y"][0]


@pytest.mark.parametrize("words", [[], ["--offload", "--dial", "offload=9"]])
def test_the_weights_are_in_the_file_on_each_target(snug, cpu_or_cuda, words):
    build(snug, "-o", "net", *cpu_or_cuda, *words)
    weight = np.ones(1000, np.float32).tobytes()
    assert weight in (snug.folder / "net.weights").read_bytes()
    assert weight not in (snug.folder / "net").read_bytes()
    assert output(snug, "./net", "--save", "state.npz") == 308
    assert output(snug, "./net", "--load", "state.npz") == 309


def test_the_pair_can_be_moved_renamed_and_linked_to(snug):
    build(snug, "-o", "net")
    far = snug.folder / "far away"
    far.mkdir()
    (snug.folder / "net").rename(far / "other")
    (snug.folder / "net.weights").rename(far / "net.weights")
    assert output(snug, far / "other") == 308
    (far / "net.weights").rename(far / "other.weights")
    (snug.folder / "link").symlink_to(far / "other")
    assert output(snug, "./link") == 308
    build(snug, "-o", "link", value=2)
    assert output(snug, far / "other") == 608


def test_a_wrong_file_is_refused_with_its_cause(snug):
    build(snug, "-o", "net", value=2)
    path = snug.folder / "net.weights"
    other = path.read_bytes()
    build(snug, "-o", "net")
    right = path.read_bytes()
    cases = [
        ("another program", other),
        ("truncated", right[:-1]),
        ("truncated", right[:20]),
        ("truncated", b""),
        ("too long", right + b"\0"),
        ("format version 2", right[:8] + b"\2" + right[9:]),
        ("is not one that", (snug.folder / "w.npz").read_bytes()),
        ("beside the program", None),
    ]
    for cause, content in cases:
        path.unlink() if content is None else path.write_bytes(content)
        message = snug.execute("./net", "bench", status=1).stderr
        assert cause in message and str(path) in message
    assert snug.info("./net")["weight_bytes"] >= 240_000


def test_the_file_follows_the_rule_for_outputs(snug):
    mine = snug.write("mine", "net.weights")
    assert "did not write" in build(snug, "-o", "net", status=2).stderr
    assert mine.read_text() == "mine" and not (snug.folder / "net").exists()
    mine.unlink()
    assert "both name" in build(snug, "-o", "net", "--depfile", "net.weights", status=2).stderr
    build(snug, "-o", "net")
    refusal = snug.execute("./net", "run", "x=1", "--save", "net.weights", status=2)
    assert "would replace the weights" in refusal.stderr
    build(snug, "-o", "net", "--memory-budget", "1K", value=2, status=3)
    assert output(snug, "./net") == 308 and not list(snug.folder.glob(".*"))


def test_libraries_find_the_file_and_their_contexts_share_it(snug):
    build(snug, "--emit", "lib", "-o", "net")
    folder = snug.folder / "net"
    contexts = [Context(folder / "libnet.so") for _ in range(2)]
    for context in contexts:
        assert Path("/proc/self/maps").read_text().count(str(folder / "net.weights")) == 1
        y = np.zeros(200, np.float32)
        context.call(0, [], [X], [y])
        assert y[0] == 308
        context.close()
    assert str(folder / "net.weights") not in Path("/proc/self/maps").read_text()

    snug.write(CALLER, "caller.c")
    snug.execute(C_COMPILER, "caller.c", "-Inet", "net/libnet.a", "-lm", "-pthread", "-o", "caller")
    assert "net.weights" in snug.execute("./caller", status=1).stderr
    shutil.copy(folder / "net.weights", snug.folder)
    assert snug.execute("./caller").stdout == "9"


def test_a_folder_of_sources_builds_with_the_file(snug):
    for value in (2, 1):
        build(snug, "--emit", "source", "-o", "net", value=value)
    snug.execute("make", "-C", "net", "-j2", "CFLAGS=-O0", "build/libnet.so", "build/net.weights")
    y = np.zeros(200, np.float32)
    Context(snug.folder / "net/build/libnet.so").call(0, [], [X], [y])
    assert y[0] == 308


def test_the_cache_keeps_the_pair_and_makes_a_lost_file_again(snug, cache):
    build(snug, "-o", "net", value=3)
    words = ["model.snug", "--weights", "w.npz", "--external-weights"]
    for _ in range(2):
        library = snug("compile", *words, "--cached", "library").stdout.strip()
        assert ctypes.CDLL(library) and library.startswith(cache)
        Path(f"{library}.weights").unlink()
    np.save(snug.folder / "x.npy", X)
    assert "908" in snug("run", *words, "x=x.npy").stdout
