"""What a model costs beside its arithmetic: its library's size, its pages, and idle time."""

import re
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.harness.compiler import ROOT
from tests.harness.library import Context, compile_library

PERCEPTRON = """
weight layers = [{w: f32[64, n], b: f32[n]} for n in [64, 64, 10]]

entry predict(x: f32[1, 64]) -> (y: f32[1, 10]) {
  for i in range(2) {
    x = relu(x @ layers[i].w + layers[i].b)
  }
  return x @ layers[2].w + layers[2].b
}
"""
TABLE = "weight w: f32[3000000]\nentry look(i: i64[]) -> (y: f32[]) { return w[i] }"
HUGE_PAGE = 2**21


def library_of(snug, source, *options):
    return compile_library(snug.write(source), snug.folder / "model", "--random-weights", *options)


def test_a_small_model_makes_a_small_library(snug):
    library = library_of(snug, PERCEPTRON)
    snug.execute("strip", library)
    assert library.stat().st_size < 100 * 1024


def test_a_library_exports_its_header_and_nothing_else(snug):
    listing = snug.execute("nm", "-D", "--defined-only", library_of(snug, PERCEPTRON)).stdout
    runtime = re.findall(r"\b(snug_\w+)\(", (ROOT / "runtime/core/snug.h").read_text())
    exported = {line.split()[-1] for line in listing.splitlines()}
    public = {*runtime, "model_model", "model_create", "model_predict"}
    assert {name for name in exported if not name.startswith("_")} == public


def test_an_idle_context_uses_no_cpu(snug):
    source = "entry f(x: f32[512, 512]) -> (y: f32[512, 512]) { return x @ x }"
    library = compile_library(snug.write(source), snug.folder / "model", "--max-threads", 3)
    tasks = Path("/proc/self/task")
    others = set(tasks.iterdir())

    def activity():
        """For each helper, its state and how often it has been switched out."""
        texts = [(helper / "status").read_text() for helper in helpers]
        return [re.findall(r"(?:State|ctxt_switches):\s+(\w+)", text) for text in texts]

    with closing(Context(library, threads=3)) as context:
        helpers = sorted(set(tasks.iterdir()) - others)
        assert len(helpers) == 2
        x = np.ones((512, 512), np.float32)
        context.call(0, [], [x], [np.empty_like(x)])
        time.sleep(0.5)
        asleep = activity()
        time.sleep(0.5)
        assert activity() == asleep
        assert [state for state, *_ in asleep] == ["S", "S"]


@pytest.mark.parametrize("emit", ["exe", "lib"])
def test_large_weights_start_at_a_huge_page_in_the_file_and_in_memory(snug, emit):
    path = snug.compile(TABLE, "--random-weights") if emit == "exe" else library_of(snug, TABLE)
    address = int(re.search(r"(\w+) \w model_constants", snug.execute("nm", path).stdout)[1], 16)
    headers = snug.execute("readelf", "-lW", path).stdout.splitlines()
    loads = [line.split() for line in headers if "LOAD" in line]
    holder = [load for load in loads if int(load[2], 16) <= address][-1]
    offset, start, alignment = (int(holder[i], 16) for i in (1, 2, -1))
    assert address % HUGE_PAGE == (start - offset) % HUGE_PAGE == alignment % HUGE_PAGE == 0
