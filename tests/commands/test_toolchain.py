"""What `snug compile` makes, what it leaves alone, and how it gets on with the C compiler."""

import os
import platform
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from tests.harness.compiler import ROOT

DOUBLE = "entry double(x: f32[3]) -> (y: f32[3]) { return x * 2 }"
PRODUCT = """\
dim B <= 8
weight w: f32[40, 70]
entry predict(x: f32[B, 40]) -> (y: f32[B, 70]) { return x @ (w * w) }
"""
X = np.float32([1, 2, 3])

# For a stand-in whose link is to fail: it leaves each object empty, and so builds no runtime.
NO_OBJECTS = 'case "$*" in *" -c "*) for last; do :; done; exec touch "$last";; esac'

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def script(snug, name, body):
    """A stand-in for the C compiler, which runs `body` first.

    A new compiler builds the whole runtime again, which is several times faster unoptimised.
    """
    path = snug.write(f'#!/bin/sh\n{body}\nexec cc "$@" -O0\n', name)
    path.chmod(0o755)
    return path


def product_model(snug, value, name="model"):
    """The options that compile PRODUCT, whose outputs for ones are then 40 * value ** 2."""
    np.savez(snug.folder / f"{name}.npz", w=np.full((40, 70), value, np.float32))
    return [snug.write(PRODUCT, f"{name}.snug"), "--weights", f"{name}.npz"]


def test_an_executable_needs_only_the_c_library(snug):
    lines = snug.execute("readelf", "-d", snug.compile(DOUBLE)).stdout.splitlines()
    needed = {line.split("[")[1].split(".so")[0] for line in lines if "NEEDED" in line}
    assert needed <= {"libc", "libm", "libpthread"}
    assert names(snug.folder) == ["model", "model.snug"]


def test_the_compiler_works_from_anywhere(snug):
    snug.path = shutil.copy(snug.path, snug.folder / "moved")
    assert snug.call(snug.compile(DOUBLE), x=X)["y"].tolist() == [2, 4, 6]


def test_paths_may_hold_any_character(snug):
    odd = "a b 'c' \"d\" $e;\\ é*"
    snug.write(PRODUCT, f"{odd}/{odd}.snug")
    np.savez(snug.folder / odd / f"{odd}.npz", w=np.ones((40, 70)))
    words = [f"{odd}/{odd}.snug", "--weights", f"{odd}/{odd}.npz", "-o", f"{odd}/{odd}"]
    compiler = script(snug, f"{odd}/my cc", "")
    snug("compile", *words, "--cc", compiler, env={"SNUG_CACHE": f"{odd}/cache"})
    outputs = snug.call(snug.folder / odd / odd, x=np.ones((1, 40)))
    np.testing.assert_array_equal(outputs["y"], np.full((1, 70), 40))


@pytest.mark.parametrize("name", ["main", "snug", "pthread", "int", "math", "runtime", "3d.v2"])
def test_any_output_name_makes_a_prefix(snug, name):
    assert snug.call(snug.compile(DOUBLE, name=name), x=X)["y"].tolist() == [2, 4, 6]


@pytest.mark.parametrize("how", [{"CC": "no-such-cc"}, {"CC": "", "PATH": "/nowhere"}])
def test_no_c_compiler(snug, how):
    message = snug("compile", snug.write(DOUBLE), "-o", "out", status=1, env=how).stderr
    assert "cannot run the C compiler" in message
    assert "apt install gcc" in message
    assert names(snug.folder) == ["model.snug"]


def test_a_missing_library_says_what_to_install(snug):
    body = """case "$*" in *libjansson*) echo "ld: cannot find -l:libjansson.a"; exit 1;; esac"""
    compiler = script(snug, "cc", f"{NO_OBJECTS}\n{body}")
    message = snug("compile", snug.write(DOUBLE), "-o", "out", "--cc", compiler, status=1).stderr
    assert "apt install libjansson-dev" in message


@on_x86
def test_another_architecture_needs_a_cross_compiler(snug):
    result = snug("compile", snug.write(DOUBLE), "-o", "out", "--cpu", "aarch64", status=1)
    assert "aarch64-linux-gnu-gcc" in result.stderr


@on_x86
def test_a_cross_compiler_names_the_packages_of_its_architecture(snug):
    words = ["compile", snug.write(DOUBLE), "-o", "out", "--cpu", "aarch64", "--cc"]
    message = snug(*words, "/nowhere/aarch64-linux-gnu-gcc", status=1).stderr
    assert "apt install gcc-aarch64-linux-gnu libc6-dev-arm64-cross" in message
    body = """case "$*" in
      *-dumpmachine*) echo aarch64-linux-gnu; exit;;
      *" -c "*) echo "cannot find jansson.h"; echo "cannot find zlib.h"; exit 1;;
    esac"""
    message = snug(*words, script(snug, "cc", body), status=1).stderr
    for advice in "--add-architecture arm64", "libjansson-dev:arm64", "zlib1g-dev:arm64", "--emit":
        assert advice in message


def test_clang_with_warnings_as_errors(snug):
    compiler = "clang -O0 -DUNUSED -Wall -Werror"
    snug("compile", snug.write(DOUBLE), "--emit", "lib", "-o", "out", "--cc", compiler)
    assert names(snug.folder / "out") == ["libout.a", "libout.so", "out.h"]


def test_the_c_compiler_may_carry_flags_that_the_host_cannot_load(snug):
    flags = "cc -O0 -fsanitize=address,undefined"
    snug("compile", *product_model(snug, 2), "-o", "out", "--cc", flags)
    assert b"__asan_init" in (snug.folder / "out").read_bytes()
    assert snug.call(snug.folder / "out", x=np.ones((1, 40)))["y"].tolist() == [[160] * 70]


@pytest.mark.parametrize("emit", ["exe", "lib"])
def test_a_failure_keeps_the_old_output(snug, module_snug, emit):
    snug.write(DOUBLE)
    failing = f"{script(module_snug, 'cc', NO_OBJECTS)} -Wl,--no-such-option"
    words = ["compile", "model.snug", "-o", "out", "--emit", emit]
    assert "no-such-option" in snug(*words, "--cc", failing, status=1).stderr
    assert names(snug.folder) == ["model.snug"]
    text = "// The model out, compiled by Snug.\n"
    old = snug.write(text, "out" if emit == "exe" else "out/out.h")
    snug(*words, "--cc", failing, status=1)
    assert old.read_text() == text
    assert not list(snug.folder.rglob(".snug-*"))


def test_a_full_disk_leaves_nothing(snug):
    snug.write("weight w: f32[4000000]\nentry e(i: i64[]) -> (y: f32[]) { return w[i] }")
    line = 'ulimit -f 4096; "$0" compile model.snug --random-weights --emit source -o out'
    assert "cannot write" in snug.execute("sh", "-c", line, snug.path, status=1).stderr
    assert names(snug.folder) == ["model.snug"]


def test_a_killed_compiler_leaves_nothing(snug):
    compiler = script(snug, "cc", "touch started; exec sleep 60")
    process = subprocess.Popen(
        [snug.path, "compile", snug.write(DOUBLE), "-o", "out", "--cc", compiler],
        cwd=snug.folder,
        env={**snug.environment, "SNUG_CACHE": "cache"},
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    while not (snug.folder / "started").exists() and process.poll() is None:
        time.sleep(0.01)
    assert len(list(snug.folder.rglob(".snug-*"))) == 2
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert not list(snug.folder.rglob(".snug-*"))
    assert not (snug.folder / "out").exists()


@pytest.mark.parametrize("output", ["model.snug", "./model.npz", "link"])
def test_an_input_is_never_replaced(snug, output):
    words = product_model(snug, 1)
    (snug.folder / "link").symlink_to("model.snug")
    before = (snug.folder / output).read_bytes()
    for command, option in (("compile", "-o"), ("run", "-o"), ("run", "--save")):
        assert "would replace the input" in snug(command, *words, option, output, status=2).stderr
    assert (snug.folder / output).read_bytes() == before


def test_outputs_that_cannot_be_written(snug):
    words = ["compile", snug.write(DOUBLE), "-o"]
    os.mkfifo(snug.folder / "pipe")
    assert "not a plain file" in snug(*words, "pipe", status=2).stderr
    assert "is a folder" in snug(*words, ".", status=2).stderr
    assert "cannot write 'no/out'" in snug(*words, "no/out", status=1).stderr
    assert "Not a directory" in snug(*words, "model.snug", "--emit", "lib", status=1).stderr
    snug.write("all:", "mine/Makefile")
    assert "did not write" in snug(*words, "mine", "--emit", "source", status=2).stderr
    assert names(snug.folder) == ["mine", "model.snug", "pipe"]


TWO_MODELS = """\
#include <stdio.h>

#include "first.h"
#include "second.h"

int main(void) {
  static float x[8 * 40], y[8 * 70], z[8 * 70];
  for (int i = 0; i < 8 * 40; i++) {
    x[i] = 1;
  }
  SnugContext *one = NULL;
  SnugContext *two = NULL;
  if (first_create(NULL, &one, NULL) || second_create(NULL, &two, NULL) ||
      first_predict(one, 8, x, y) || second_predict(two, 8, x, z)) {
    return 1;
  }
  printf("%g %g\\n", y[8 * 70 - 1], z[8 * 70 - 1]);
  printf("%d %s\\n", first_predict(one, 9, x, y) == SNUG_BAD_DATA, snug_error(one));
  snug_destroy(one);
  snug_destroy(two);
  return 0;
}
"""


def test_two_models_for_two_cpus_link_into_one_program(snug):
    snug("compile", *product_model(snug, 1, "a"), "--emit", "lib", "-o", "first/")
    generic = ["--cpu", "generic", "--gemm", "builtin"]
    snug("compile", *product_model(snug, 3, "b"), *generic, "--emit=lib", "-o", "libsecond.so")
    assert names(snug.folder / "first") == ["first.h", "libfirst.a", "libfirst.so"]
    snug.write(TWO_MODELS, "main.c")
    static = ["first/libfirst.a", "libsecond.a", "-lm", "-pthread"]
    shared = ["-Lfirst", "-L.", "-lfirst", "-lsecond", "-Wl,-rpath,$ORIGIN/first:$ORIGIN"]
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-Ifirst", "-o", "main"]
    for language, libraries in (("c", static), ("c", shared), ("c++", static)):
        compiler = "cc" if language == "c" else "c++"
        snug.execute(compiler, *strict, "-x", language, "main.c", "-x", "none", *libraries)
        values, failure = snug.execute("./main").stdout.splitlines()
        assert values == "40 360"
        assert failure.startswith("1 ")
        assert "B" in failure


def test_name_sets_the_prefix(snug):
    snug("compile", snug.write(DOUBLE), "--emit", "lib", "-o", "out", "--name", "twice")
    assert "twice_double(" in (snug.folder / "out" / "twice.h").read_text()
    assert " twice_double\n" in snug.execute("nm", "-D", "out/libtwice.so").stdout


@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O1"), ("clang", "-O0")])
def test_a_source_folder_builds_by_itself(snug, compiler, level):
    snug("compile", *product_model(snug, 2), "--emit", "source", "-o", "out")
    (snug.folder / "model.npz").unlink()
    (snug.folder / "out").rename(snug.folder / "some where")
    settings = [f"CC={compiler}", f"CFLAGS={level} -Wall -Wextra -Werror"]
    result = snug.execute("make", "-j2", "-C", "some where", *settings)
    assert "warning" not in result.stderr.replace("warning: -j2", "")
    built = snug.folder / "some where" / "build"
    assert {"out", "libout.a", "libout.so"} <= set(names(built))
    assert snug.call(built / "out", x=np.ones((1, 40)))["y"].tolist() == [[160] * 70]
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    snug.execute(compiler, *strict, "-x", "c++", "-std=c++11", "some where/out.h")


def test_source_needs_no_c_compiler_and_keeps_other_files(snug):
    words = ["compile", snug.write(DOUBLE), "--emit", "source", "-o", "out", "--cc", "no-such-cc"]
    snug(*words)
    notes = snug.write("mine", "out/notes.txt")
    snug.write(DOUBLE.replace("double", "twice"))
    snug(*words)
    assert "out_twice(" in (snug.folder / "out" / "out.h").read_text()
    assert notes.read_text() == "mine"


@on_x86
def test_an_executable_on_a_cpu_that_lacks_its_instructions(snug):
    snug.environment.pop("OPENBLAS_CORETYPE", None)
    old_cpu = ["qemu-x86_64", "-cpu", "Nehalem", "./out", "run", "x=x.npy", "-o", "y.npy"]
    np.save(snug.folder / "x.npy", np.ones((1, 40), np.float32))
    snug("compile", *product_model(snug, 2), "-o", "out", "--cpu", "x86-64-v3")
    message = snug.execute(*old_cpu, status=1).stderr
    assert "x86-64-v3" in message
    assert "--cpu" in message
    snug("compile", *product_model(snug, 2), "-o", "out", "--cpu", "generic")
    snug.execute(*old_cpu)
    assert np.load(snug.folder / "y.npy").tolist() == [[160] * 70]


@pytest.mark.parametrize("threads", [1, 2])
def test_openblas_starts_no_threads_of_its_own(snug, threads):
    options = ["--gemm", "openblas", "--max-threads", "2"]
    snug("compile", *product_model(snug, 1), "-o", "out", *options)
    command = ["./out", "bench", "--seconds", "0.3", "--threads", str(threads)]
    counts = set()
    with subprocess.Popen(command, cwd=snug.folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            counts.add(len(os.listdir(f"/proc/{process.pid}/task")))
            cores = os.sched_getaffinity(process.pid)
            time.sleep(0.01)
    assert process.returncode == 0
    assert max(counts) == threads
    assert cores == os.sched_getaffinity(0)


@on_x86
@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4"])
def test_every_vector_function_compiles_unoptimised(snug, cpu):
    source = snug.write('#include "runtime/core/vector.h"\n', "all.c")
    command = ["cc", f"-march={cpu}", "-Wno-psabi", "-iquote", ROOT, source]
    text = snug.execute(*command, "-E").stdout
    names = set(re.findall(r"\bsnug_\w+_v[a-z]+\d*(?=\([^()]*\) *\{)", text))
    assert "snug_sign_vf64" in names
    source.write_text(f"{source.read_text()}void *all[] = {{{', '.join(sorted(names))}}};\n")
    snug.execute(*command, "-O0", "-c")
