"""GGUF files: the values of each type, split files, and the messages for bad ones."""

import struct

import gguf
import numpy as np
import pytest

from tests.harness.gguf_tensors import KINDS, METADATA, Tensor, random_tensor, write

SHAPE = (3, 512)
ECHO = "dim 0 <= N <= 256\nentry echo(x: f32[N, 512]) -> (y) { return x }"
THREE_WEIGHTS = "weight w = {a: f32[3, 512], b: f32[3, 512], c: f32[3, 512]} from ''\n"
THREE_WEIGHTS += "entry e() -> (y) { return stack([w.a, w.b, w.c]) }"


@pytest.fixture(scope="module")
def echo(module_snug):
    return module_snug.compile(ECHO)


def read(snug, echo, path):
    return snug.call(echo, f"x={path}")["y"]


def refusal(snug, echo, path):
    return snug.execute(echo, "run", f"x={path}", status=1).stderr


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_any_bytes_have_the_values_that_the_package_gives(snug, echo, kind):
    """Among them are scales that are subnormal, infinite and NaN, and zeros of both signs."""
    shape = random_tensor(kind, (256, 512)).stored.shape
    tensor = Tensor(kind, np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    found = read(snug, echo, write(snug.folder / "x.gguf", {"x": tensor}, METADATA))
    wanted = tensor.values()
    is_number = ~np.isnan(wanted)
    assert np.array_equal(~np.isnan(found), is_number)
    assert found[is_number].tobytes() == wanted[is_number].tobytes()


@pytest.mark.parametrize("alignment", [8, 64, 4096])
def test_the_alignment_is_followed(snug, echo, alignment):
    tensors = {"first": random_tensor("Q8_0", (1, 32)), "x": random_tensor("Q4_0", SHAPE)}
    path = write(snug.folder / "x.gguf", tensors, {"general.alignment": alignment})
    assert np.array_equal(read(snug, echo, path), tensors["x"].values())


@pytest.mark.parametrize(
    "kind",
    [kind.name for kind in gguf.GGMLQuantizationType if "Q" in kind.name or "FP" in kind.name],
)
def test_another_type_is_refused_by_name_and_spoils_no_other_tensor(snug, echo, kind):
    tensor, other = random_tensor(kind, SHAPE), random_tensor("Q5_1", SHAPE)
    path = write(snug.folder / "x.gguf", {"x": tensor})
    if kind not in KINDS:
        assert f"the GGUF type {kind} is not supported" in refusal(snug, echo, path)
    write(path, {"unused": tensor, "x": other})
    assert np.array_equal(read(snug, echo, path), other.values())


def text(name):
    return struct.pack("<Q", len(name)) + name


def entry(key, kind, value):
    return text(key) + struct.pack("<I", kind) + value


def listed(name=b"x", axes=(512, 1), kind=8, offset=0):
    return text(name) + struct.pack(f"<I{len(axes)}QIQ", len(axes), *axes, kind, offset)


def file_of(tensors=None, entries=(), version=3, counts=None):
    tensors = tensors or [listed()]
    start = b"GGUF" + struct.pack("<IQQ", version, *(counts or (len(tensors), len(entries))))
    return start + b"".join([*entries, *tensors]) + bytes(2048)


HUGE = struct.pack("<Q", 2**63)
BAD_FILES = {
    "only 2 and 3 are read": file_of(version=4),
    "big-endian": file_of(version=3 << 24),
    "claims 1099511627776 tensors": file_of(counts=(2**40, 0)),
    "claims 18446744073709551615 metadata entries": file_of(counts=(1, 2**64 - 1)),
    "bytes for a name": file_of(entries=[HUGE]),
    "bytes for a string": file_of(entries=[entry(b"k", 8, HUGE)]),
    "items for an array": file_of(entries=[entry(b"k", 9, struct.pack("<I", 12) + HUGE)]),
    "nested too deeply": file_of(entries=[entry(b"k", 9, struct.pack("<IQ", 9, 1) * 40)]),
    "unknown type 13": file_of(entries=[entry(b"k", 13, b"")]),
    "general.alignment is 0": file_of(entries=[entry(b"general.alignment", 4, bytes(4))]),
    "expected an integer": file_of(entries=[entry(b"split.count", 8, text(b"2"))]),
    "a name has a zero byte": file_of([listed(b"x\0y")]),
    "is duplicated": file_of([listed(), listed(offset=1024)]),
    "overflows": file_of([listed(axes=(2**40, 2**40))]),
    "Q8_0 has blocks of 32": file_of([listed(axes=(16, 32))]),
    "unknown number 1000": file_of([listed(kind=1000)]),
    "no multiple of the alignment": file_of([listed(offset=2)]),
    "'x' overlaps 'y'": file_of([listed(), listed(b"y", offset=32)]),
    "truncated: it has": file_of([listed(axes=(512, 4))]),
    "ends within its header": file_of()[:12],
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_gets_a_message_that_names_it_and_the_cause(snug, echo, message):
    found = refusal(snug, echo, snug.write(BAD_FILES[message], "bad.gguf"))
    assert "bad.gguf" in found
    assert message in found


@pytest.fixture
def split(snug):
    """The values of three tensors, each in a part of its own."""
    kinds = {"a": "Q4_K", "b": "F16", "c": "Q8_0"}
    tensors = {name: random_tensor(kind, SHAPE) for name, kind in kinds.items()}
    (snug.folder / "parts").mkdir()
    write(snug.folder / "parts" / "m.gguf", tensors, split_max_tensors=1)
    snug.write(THREE_WEIGHTS)
    return np.stack([tensor.values() for tensor in tensors.values()])


def part(number):
    return f"parts/m-0000{number}-of-00003.gguf"


@pytest.mark.parametrize("path", [part(1), part(3), "parts"])
def test_any_part_or_the_folder_stands_for_a_split_file(snug, split, path):
    program = snug.compile(THREE_WEIGHTS, "--weights", path, "--depfile", "model.d")
    assert np.array_equal(snug.call(program)["y"], split)
    assert all(part(number) in (snug.folder / "model.d").read_text() for number in (1, 2, 3))


def test_a_change_to_another_part_is_seen_by_the_cache(snug, split):
    def result():
        snug("run", "model.snug", "--weights", part(1), "-o", "y.npz")
        return np.load(snug.folder / "y.npz")["y"]

    assert np.array_equal(result(), split)
    gguf.GGUFReader(snug.folder / part(2), "r+").tensors[0].data[...] = 0
    split[1] = 0
    assert np.array_equal(result(), split)


def test_parts_that_do_not_belong_together_are_refused(snug, split):
    def message(path):
        return snug("check", "model.snug", "--weights", path, status=1).stderr

    (snug.folder / part(2)).rename(snug.folder / "renamed.gguf")
    assert f"its part '{part(2)}' is missing" in message(part(1))
    assert "only if its name ends in '-00002-of-00003.gguf'" in message("renamed.gguf")
    snug.write((snug.folder / part(3)).read_bytes(), part(2))
    assert "should be part 2 of 3" in message(part(1))
    write(snug.folder / part(2), {"b": random_tensor("F16", SHAPE)})
    assert "but a whole one" in message(part(1))
    write(snug.folder / "parts" / "other.gguf", {})
    assert "has 2 files named *.gguf; name one\n" in message("parts")
