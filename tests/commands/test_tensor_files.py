"""Executables read what NumPy and the safetensors package write, and the other way round."""

import io
import pickle
import subprocess
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.harness import values

DTYPES = {name: dtype for name, dtype in values.DTYPES.items() if name != "bf16"}

SOURCE = f"""
dim 0 <= N <= 3000
entry floats(x: f32[N, 3, 5]) -> (y: f32[N, 3, 5]) {{ return x }}
entry integers(x: i32[N, 2]) -> (y: i32[N, 2]) {{ return x }}
entry brain(x: bf16[N]) -> (y: bf16[N]) {{ return x }}
entry every({", ".join(f"a_{name}: {name}[N]" for name in DTYPES)}) -> (
    {", ".join(f"b_{name}: {name}[N]" for name in DTYPES)}) {{
  return {", ".join(f"a_{name}" for name in DTYPES)}
}}
"""


@pytest.fixture(scope="module")
def executable(module_snug):
    return module_snug.compile(SOURCE)


@pytest.fixture
def run(snug, executable, monkeypatch):
    monkeypatch.chdir(snug.folder)
    return lambda entry, *words, status=0: snug.execute(
        executable, "run", "--entry", entry, *words, status=status
    )


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def random_bits(dtype, count):
    generator = np.random.default_rng(0)
    if dtype == np.bool_:
        return generator.random(count) < 0.5
    array = np.frombuffer(generator.bytes(count * dtype.itemsize), dtype)
    if np.issubdtype(dtype, np.floating):
        return np.where(np.abs(array) >= np.finfo(dtype).tiny, array, dtype.type(1))
    return array


@pytest.mark.parametrize("count", [0, 7, 3000])
@pytest.mark.parametrize(
    "save",
    [
        lambda arrays: np.savez("in.npz", **arrays),
        lambda arrays: np.savez_compressed("in.npz", **arrays),
        lambda arrays: save_file(arrays, "in.npz"),  # The content tells the format, not the name.
    ],
    ids=["stored", "deflated", "safetensors"],
)
def test_every_type_survives(run, save, count):
    arrays = {name: random_bits(dtype, count) for name, dtype in DTYPES.items()}
    save({f"a_{name}": array for name, array in arrays.items()})
    run("every", "in.npz", "-o", "out.npz")
    run("every", "in.npz", "-o", "out.safetensors")
    for outputs in np.load("out.npz"), load_file("out.safetensors"):
        assert len(outputs) == len(arrays)
        for name, array in arrays.items():
            assert_same(outputs[f"b_{name}"], array)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", ">f8", "<i8", ">u2", "|i1", "|b1"])
def test_layouts_and_types_are_converted(run, dtype, order):
    x = np.asarray(np.random.default_rng(1).uniform(0, 120, (1200, 3, 5)), dtype, order)
    np.save("with space.npy", x)
    np.savez_compressed("x.npz", x)
    for path in "with space.npy", "x.npz":
        run("floats", f"x={path}", "-o", "y.npy")
        assert_same(np.load("y.npy"), x.astype(np.float32))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(run, version):
    x = np.array([[1, -2]], np.int32)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    assert run("integers", "x.npy").stdout == "y: i32[1, 2] = [[1, -2]]\n"


def test_an_integer_that_does_not_fit_is_located(run):
    x = np.zeros((3000, 2), np.int64, order="F")
    x[2999, 0] = 2**31
    np.save("x.npy", x)
    message = run("integers", "x=x.npy", status=1).stderr
    assert "input 'x': x.npy: the value 2147483648 at [2999, 0] does not fit in i32" in message


def test_bf16_is_f32_in_numpy_files(run):
    run("brain", "x=[1, -2.5, 257, 259]", "-o", "y.safetensors")
    run("brain", "x=y.safetensors", "-o", "y.npy")
    with open("y.safetensors", "rb") as file:
        assert b'"BF16"' in file.read()
    assert_same(np.load("y.npy"), np.array([1, -2.5, 256, 260], np.float32))


def test_unreadable_neighbours_do_no_harm(run):
    np.savez("in.npz", words=np.array(["a", "b"]), extra=np.array({"a": 1}), x=[[1, 2]])
    assert "[[1, 2]]" in run("integers", "in.npz").stdout


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def archive(name, content, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        file.writestr(name, content)
    return buffer.getvalue()


GOOD = npy(np.full((4, 2), 0x41414141, np.int32))
BAD_FILES = {
    "truncated": GOOD[:-1],
    "no directory at its end": archive("x.npy", GOOD)[:-30],
    "CRC": archive("x.npy", GOOD).replace(b"AAAA", b"AAAB", 1),
    "compression method 12": archive("x.npy", GOOD, zipfile.ZIP_BZIP2),
    "no .npy arrays": archive("notes.txt", "text"),
    "PyTorch checkpoint": archive("model/data.pkl", pickle.dumps({})),
    "pickle": pickle.dumps(np.zeros(2)),
    "floats are not converted": npy(np.zeros((1, 2))),
    "complex": npy(np.zeros((1, 2), complex)),
    "Python objects": npy(np.array([None])),
    "structured": npy(np.zeros(2, [("a", "i4"), ("b", "f4", (2,))])),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files_are_explained(run, snug, cause):
    snug.write(BAD_FILES[cause], "bad")
    message = run("integers", "x=bad", "-o", "y.npy", status=1).stderr
    assert "bad: " in message and cause in message
    assert [path.name for path in snug.folder.iterdir()] == ["bad"]


def test_standard_input_and_output(executable, tmp_path):
    command = [executable, "run", "--entry", "integers", "x=/dev/stdin", "-o", "/dev/stdout"]
    piped = subprocess.run(command, input=GOOD, capture_output=True, check=True).stdout
    assert_same(np.load(io.BytesIO(piped))["y"], np.load(io.BytesIO(GOOD)))
    with open(tmp_path / "out", "w+b") as file:
        subprocess.run(command, input=GOOD, stdout=file, check=True)
        file.seek(0)
        assert file.read() == piped


def test_a_write_that_runs_out_of_room_keeps_the_old_file(snug, executable):
    np.save(snug.folder / "x.npy", np.zeros((3000, 3, 5), np.float32))
    old = snug.write("old", "y.npz")
    script = 'ulimit -f 8; exec "$0" run --entry floats x.npy -o y.npz'
    assert "y.npz: cannot write" in snug.execute("sh", "-c", script, executable, status=1).stderr
    assert old.read_text() == "old"
    assert sorted(path.name for path in snug.folder.iterdir()) == ["x.npy", "y.npz"]
