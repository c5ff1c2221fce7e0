"""The installed compiler: `cmake --install`, the Debian package, and `find_package(Snug)`."""

import json
import os
import re
import shutil
import time

import numpy as np
import onnx_models as onnx
import pytest
from onnx import TensorProto
from safetensors.numpy import save

from tests.harness.compiler import ROOT

MODEL = """\
import "parts/the helper.snug" as helper
const K = 1
weight w: f32[2]
entry e(x: f32[2]) -> (y: f32[2]) { return helper.scale(x * w) * K }
"""

PROJECT = """\
cmake_minimum_required(VERSION 3.10)
project(user C)
find_package(Snug 0.1 REQUIRED)
snug_add_model(first "my model.snug" WEIGHTS "my shards" OPTIONS -D K=${K})
snug_add_model(second net.onnx SHARED NAME net)
snug_add_model(tool net.onnx EXECUTABLE EXCLUDE_FROM_ALL)
add_executable(main main.c)
target_link_libraries(main PRIVATE first second)
"""

PROGRAM = """\
#include <stdio.h>

#include "first.h"
#include "net.h"

int main(void) {
  const float x[2] = {1, 1};
  float y[2], z[2];
  SnugContext *one, *two;
  return first_create(NULL, &one, NULL) || net_create(NULL, &two, NULL) || first_e(one, x, y) ||
         net_forward(two, x, z) || printf("%g %g", y[0], z[0]) < 0;
}
"""


def write_onnx(snug):
    """Adds a number that it keeps in a file. One number becomes a literal, and is not a weight."""
    bias = TensorProto(name="b", data_type=onnx.FLOAT, data_location=TensorProto.EXTERNAL)
    bias.external_data.add(key="location", value="net data.bin")
    nodes = [onnx.node("Add", "x b", "y")]
    onnx.save(snug, onnx.model(nodes, [onnx.port("x", [2])], "y", [bias]), "net.onnx")
    return snug.write(np.float32(10).tobytes(), "net data.bin")


def check_models(snug, prefix):
    """Compiles and runs the installed analogy example, and an ONNX model."""
    snug.path = prefix / "bin/snug"
    vectors = np.float32([[1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 1, 0], [0, 0, 0, 1], [0, 1, 1, 0]])
    np.savez(snug.folder / "vectors.npz", vectors=vectors)
    example = prefix / "share/doc/snug/examples/analogy/analogy.snug"
    snug("compile", example, "-DV=5", "-DD=4", "--weights", "vectors.npz", "-o", "analogy")
    assert snug.call(snug.folder / "analogy", a=[0], b=[1], c=[2])["best"].tolist() == [[4]]
    write_onnx(snug)
    assert onnx.run(snug, "net.onnx", x=np.float32([1, 2]))["y"].tolist() == [11, 12]


@pytest.fixture(scope="module")
def prefix(module_snug):
    """An installation of the build at hand, which has been moved since."""
    snug = module_snug
    snug.execute("cmake", "--install", snug.path.parent, "--prefix", "first place")
    return (snug.folder / "first place").rename(snug.folder / "second place")


def test_a_moved_installation_compiles_models(snug, prefix):
    for path in (prefix / "share/cmake").rglob("*.cmake"):
        for place in (ROOT, snug.path.parent, "first place"):
            assert not re.search(rf"(?<!/bin){re.escape(str(place))}", path.read_text())
    assert (prefix / "share/man/man1/snug.1").read_text() == snug("--manual").stdout
    check_models(snug, prefix)


def test_the_debian_package_has_the_same_files_and_asks_for_a_toolchain(snug, prefix):
    snug.execute("cpack", "--config", snug.path.parent / "CPackConfig.cmake", "-B", snug.folder)
    (package,) = snug.folder.glob("snug_*.deb")
    version, needs = (
        snug.execute("dpkg-deb", "--field", package, field).stdout
        for field in ("Version", "Depends")
    )
    assert snug("--version").stdout == f"snug {version}"
    for name in "gcc", "binutils", "libc6", "libc6-dev", "libjansson-dev", "zlib1g-dev":
        assert name in re.split(r"[ ,\n]+", needs)
    snug.execute("dpkg-deb", "--extract", package, "root")
    unpacked = snug.folder / "root/usr"
    installed, packed = ({p.relative_to(top) for p in top.rglob("*")} for top in (prefix, unpacked))
    assert packed == installed
    check_models(snug, unpacked)


def change(snug, content, name):
    time.sleep(0.02)  # A file system's clock has ticks.
    snug.write(content, name)


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_project_compiles_a_model_when_it_changes_and_only_then(snug, prefix, generator):
    snug.folder = snug.folder / "my project"
    snug.write(PROJECT, "CMakeLists.txt")
    snug.write(PROGRAM, "main.c")
    snug.write(MODEL, "my model.snug")
    snug.write("fn scale(x) { return x * 2 }", "parts/the helper.snug")
    snug.write(json.dumps({"weight_map": {"w": "1"}}), "my shards/model.safetensors.index.json")
    snug.write(save({"w": np.float32([1, 1])}), "my shards/1")
    external = write_onnx(snug)

    def build(*words):
        log = snug.execute("cmake", "--build", "my build", *words).stdout
        compiled = sorted(re.findall(r"Compiling the model (\w+)", log))
        return " ".join([*compiled, snug.execute("my build/main").stdout])

    configure = ["cmake", "-B", "my build", "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}"]
    snug.execute(*configure, "-DK=1")
    assert build() == "first second 2 11"
    change(snug, "fn scale(x) { return x * 3 }", "parts/unused.snug")
    assert build() == "2 11"
    change(snug, "fn scale(x) { return x * 3 }", "parts/the helper.snug")
    assert build() == "first 3 11"
    change(snug, save({"w": np.float32([2, 2])}), "my shards/1")
    assert build() == "first 6 11"
    change(snug, np.float32(20).tobytes(), external.name)
    assert build() == "second 6 21"
    snug.execute(*configure, "-DK=2")
    assert build() == "first 12 21"

    change(snug, MODEL.replace("the helper", "unused"), "my model.snug")
    (snug.folder / "parts/the helper.snug").unlink()
    assert build() == "first 12 21"
    assert build() == "12 21"

    assert build("--target", "tool_compile") == "tool 12 21"
    assert snug.call(snug.folder / "my build/tool", x=[1, 2])["y"].tolist() == [21, 22]


@pytest.mark.parametrize(
    ("words", "message"), [("--cpu generic", "follow OPTIONS"), ("SHARED STATIC", "only one of")]
)
def test_a_wrong_call_is_explained(snug, prefix, words, message):
    lines = ["project(user NONE)", "find_package(Snug)", f"snug_add_model(m m.snug {words})"]
    snug.write("\n".join(["cmake_minimum_required(VERSION 3.20)", *lines]), "CMakeLists.txt")
    result = snug.execute("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", status=1)
    assert message in " ".join(result.stderr.split())


def test_make_reads_a_depfile(snug):
    part = snug.write("const N = 2", "a b#c$d:e/part.snug")
    snug.write(
        'import "a b#c$d:e/part.snug" as p\nentry e(x: f32[p.N]) -> (y: f32[2]) { return x }'
    )
    command = f"'{snug.path}' compile model.snug --emit source -o out --depfile out/model.d"
    snug.write(f"out/Makefile:\n\t{command}\n-include out/model.d\n", "Makefile")
    snug.execute("make")
    snug.execute("make", "--question")
    os.utime(part, (0, time.time() + 10))
    snug.execute("make", "--question", status=1)
    shutil.rmtree(part.parent)
    snug.execute("make", "--question", status=1)


@pytest.mark.parametrize("depfile", ["net.onnx", "net data.bin", "out/Makefile"])
def test_a_depfile_replaces_nothing(snug, depfile):
    write_onnx(snug)
    words = ["compile", "net.onnx", "--emit", "source", "-o", "out"]
    snug(*words)
    before = (snug.folder / depfile).read_bytes()
    assert "would replace" in snug(*words, "--depfile", depfile, status=2).stderr
    assert (snug.folder / depfile).read_bytes() == before
