"""`snug run` and `snug bench`, and the cache behind them."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

MODEL = """\
import "helper.snug" as helper
const K = 1
weight w: f32[1100000]
entry e(i: i64[]) -> (y: f32[]) { return helper.scale(w[i]) * K }
"""
DOUBLE = "entry e(x: f32[]) -> (y: f32[]) { return x * 2 }"

# Unoptimised code compiles faster into a cache that starts empty.
QUICK = ["--cc", "cc -O0"]


def result(snug, *words, env=None):
    snug("run", "model.snug", *words, "-o", "y.npy", env=env)
    return np.load(snug.folder / "y.npy").tolist()


@pytest.fixture
def compilations(snug):
    """Puts a C compiler in place that logs its calls, and counts those since the last look."""
    log = snug.write("", "log")
    compiler = snug.write(f'#!/bin/sh\necho "$*" >> {log}\nexec cc "$@"\n', "cc")
    compiler.chmod(0o755)
    snug.environment["CC"] = f"{compiler} -O0"

    def look():
        lines = [line for line in log.read_text().splitlines() if " -o " in line]
        log.write_text("")
        return lines

    return look


def test_every_change_is_noticed_and_nothing_else_compiles(snug, compilations):
    snug.write(MODEL)
    snug.write("fn scale(x) { return x * 2 }", "helper.snug")
    weights = snug.folder / "w.npz"
    np.savez(weights, w=np.full(1100000, 1, np.float32))
    words = ["--weights", "w.npz", "i=5"]
    assert result(snug, *words) == 2
    assert any("runtime/" in line for line in compilations())

    assert result(snug, *words, "--threads", "1", "--seed", "7") == 2
    assert not compilations()

    # The same size, the same file, and the same time of modification.
    before = weights.stat()
    np.savez(weights, w=np.full(1100000, 3, np.float32))
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert result(snug, *words) == 6
    assert not any(".c " in line for line in compilations())

    snug.write("fn scale(x) { return x * 5 }", "helper.snug")
    assert result(snug, *words) == 15
    assert result(snug, *words, "-D", "K=2") == 30
    snug.write(MODEL.replace("K = 1", "K = 3"))
    assert result(snug, *words) == 45
    assert not any("runtime/" in line for line in compilations())


def test_a_fixed_input_and_the_seed_are_part_of_the_key(snug):
    snug.write(DOUBLE)
    for value in (1, 2):
        np.save(snug.folder / "x.npy", np.float32(value))
        assert result(snug, "--const", "x=x.npy") == 2 * value
    snug.write("weight w = normal([4])\nentry e() -> (y: f32[4]) { return w }")
    first, other, again = (result(snug, "--seed", seed) for seed in (1, 2, 1))
    assert first == again != other


def test_run_passes_on_entries_state_and_statuses(snug):
    snug.write("""\
state total = zeros([])
entry add(x: f32[]) -> (y: f32[]) {
  total = total + x
  return total
}
entry read() -> (y: f32[]) { return total }
""")
    assert result(snug, "--entry", "add", "x=-2", "--save", "state.safetensors") == -2
    assert result(snug, "--entry", "read", "--load", "state.safetensors") == -2
    assert result(snug, "--entry", "read") == 0
    assert "--entry" in snug("run", "model.snug", status=2).stderr
    assert "no.npy" in snug("run", "model.snug", "--entry", "add", "x=no.npy", status=1).stderr


def test_bench_at_a_fixed_size(snug):
    snug.write("dim B <= 1000000\nentry e(x: f32[B]) -> (y: f32[B]) { return x * 2 }")
    words = ["bench", "model.snug", "--dim", "B=16", "--seconds", "0.01", "--json"]
    report = json.loads(snug(*words).stdout)
    assert report["median_ms"] > 0
    assert report["planned_bytes"] == 128


def test_compilers_share_an_empty_cache(snug):
    snug.write(DOUBLE)
    processes = [
        subprocess.Popen(
            [snug.path, "run", "model.snug", f"x={x}", "-o", f"{x}.npy", *QUICK],
            cwd=snug.folder,
            env={**snug.environment, "SNUG_CACHE": "cache"},
        )
        for x in range(3)
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert [np.load(snug.folder / f"{x}.npy") for x in range(3)] == [0, 2, 4]
    assert not list((snug.folder / "cache").glob(".*"))


def test_where_the_cache_is(snug):
    snug.write(DOUBLE)
    snug.write("", "file")
    (snug.folder / "tmp").mkdir()
    environment = {"SNUG_CACHE": "own", "XDG_CACHE_HOME": "xdg", "HOME": "home", "TMPDIR": "tmp"}
    places = ["own", "xdg/snug", "home/.cache/snug", f"tmp/snug-cache-{os.geteuid()}"]
    for variable, place in zip(environment, places, strict=True):
        assert not (snug.folder / place).exists()
        snug("run", "model.snug", "--cc", "false", status=1, env=environment)
        assert (snug.folder / place).is_dir()
        environment[variable] = "file/unusable"
    assert "SNUG_CACHE" in snug("run", "model.snug", status=1, env=environment).stderr


def test_the_least_recently_used_entries_go_first(snug):
    snug.write(DOUBLE)
    entries = [snug.write("x" * 100, f"cache/old-{age:032x}.o") for age in range(1, 5)]
    foreign = snug.write("x" * 1000, "cache/notes.txt")
    for age, path in enumerate([*entries, foreign]):
        os.utime(path, (0, 1_000_000 - age))
    environment = {"SNUG_CACHE": "cache", "SNUG_CACHE_BYTES": "250"}
    snug("run", "model.snug", "--cc", "false", status=1, env=environment)
    assert [path.exists() for path in [*entries, foreign]] == [True, True, False, False, True]
    assert result(snug, "x=4", *QUICK, env=environment) == 8


def test_the_default_limit_is_checked_only_now_and_then(snug):
    snug.write(DOUBLE)

    def survives():
        entry = snug.write("", f"cache/old-{1:032x}.o")
        os.truncate(entry, 5 * 2**30)
        os.utime(entry, (0, 0))
        snug("run", "model.snug", "--cc", "false", status=1, env={"SNUG_CACHE": "cache"})
        return entry.exists()

    assert [survives(), survives()] == [False, True]
    os.utime(snug.folder / "cache/snug-last-trim", (0, 0))
    assert not survives()


@pytest.mark.parametrize("element", ["u8", "i16", "f32", "f64"])
def test_only_the_model_is_compiled_if_its_weights_are_just_moved(snug, element):
    log = snug.write("", "log")
    snug.write(f'#!/bin/sh\necho "$*" >> {log}\nexec {shutil.which("cc")} "$@"\n', "cc").chmod(
        0o755
    )
    snug.write(f"""\
weight w: {element}[3, 70, 40]
weight moved = transpose(reshape(w, [6, 35, 40]), [2, 0, 1])[::-1, 1:, none, ::2]
entry e(i: i64[]) -> (y: {element}[5, 1, 18]) {{ return moved[i] }}
""")
    dtype = f"{element[0]}{int(element[1:]) // 8}"
    w = np.random.default_rng(0).integers(0, 256, (3, 70, 40)).astype(dtype)
    np.savez(snug.folder / "w.npz", w=w)
    environment = {"SNUG_CACHE": "cache", "CC": "", "PATH": f"{snug.folder}:{os.environ['PATH']}"}
    wanted = w.reshape(6, 35, 40).transpose(2, 0, 1)[::-1, 1:, None, ::2][7]
    assert result(snug, "--weights", "w.npz", "i=7", env=environment) == wanted.tolist()
    assert "model_steps.c" in log.read_text()
    assert not [
        word for word in ("runner/", "runtime/core/kernels", "prepare") if word in log.read_text()
    ]
