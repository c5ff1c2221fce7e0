"""`snug dataset --audio` reads every plain kind of WAV file exactly, and explains all others."""

import os
import struct

import numpy as np
import pytest

from tests.harness import machine
from tests.harness.compiler import load_arrays
from tests.harness.rows import split_rows

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
GUID_END = bytes.fromhex("000000001000800000aa00389b71")
SOUND = np.array([0, 16384, -32768, 32767], "<i2")
VALUES = (SOUND / 32768).tolist()


def chunk(name, body, length=None):
    stated = len(body) if length is None else length
    return name + struct.pack("<I", stated) + body + b"\0" * (len(body) % 2)


def layout(tag=PCM, bits=16, channels=1, rate=8000, block=None, extensible=False):
    block = channels * -(-bits // 8) if block is None else block
    outer = EXTENSIBLE if extensible else tag
    plain = struct.pack("<HHIIHH", outer, channels, rate, rate * block, block, bits)
    more = struct.pack("<HHIH", 22, bits, 0, tag) + GUID_END
    return chunk(b"fmt ", plain + more * extensible)


def riff(*chunks, length=None):
    return chunk(b"RIFF", b"".join([b"WAVE", *chunks]), length)


def wav(sound=SOUND, **options):
    return riff(layout(**options), chunk(b"data", bytes(sound)))


def three_bytes(*numbers):
    return b"".join(number.to_bytes(3, "little", signed=True) for number in numbers)


def streamed(length, whole):
    return riff(layout(), chunk(b"data", bytes(SOUND), length), length=whole)


def rows(snug, name="speech", file="out.npz"):
    return split_rows(load_arrays(snug.folder / file), name)


def convert(snug, names, *options, status=0):
    snug.write(names, "list.txt")
    return snug("dataset", "--audio", "speech=list.txt", "-o", "out.npz", *options, status=status)


LONG = np.arange(-30000, 30000, dtype="<i2")
NOTE = chunk(b"LIST", b"odd" * 3001)
READABLE = {
    "16 bits": (wav(), VALUES),
    "8 bits": (wav(bytes([0, 128, 255]), bits=8), [-1, 0, 127 / 128]),
    "12 bits": (wav(SOUND[:3], bits=12), VALUES[:3]),
    "24 bits": (wav(three_bytes(-(2**23), -1, 2**22), bits=24), [-1, -(2.0**-23), 0.5]),
    "32 bits": (wav(np.array([-(2**31), 1, 2**30], "<i4"), bits=32), [-1, 2.0**-31, 0.5]),
    "f32": (wav(np.array([0.25, -3], "<f4"), tag=FLOAT, bits=32), [0.25, -3]),
    "f64": (wav(np.array([0.25, -3], "<f8"), tag=FLOAT, bits=64, extensible=True), [0.25, -3]),
    "extensible": (wav(extensible=True), VALUES),
    "stereo": (wav(channels=2), [0.25, -1 / 65536]),
    "long": (wav(LONG, channels=3), (LONG[1::3] / 32768).tolist()),
    "other chunks": (riff(NOTE, layout(), NOTE, chunk(b"data", bytes(SOUND)), NOTE), VALUES),
    "a tag after it": (wav() + b"TAG" + bytes(125), VALUES),
    "empty": (wav(b""), []),
    "empty before a chunk": (riff(layout(), chunk(b"data", b""), NOTE), []),
    "streamed as 2^32": (streamed(0xFFFFFFFF, 0xFFFFFFFF), VALUES),
    "streamed as 2^31": (streamed(0x7FFFF000, 0x7FFFF024), VALUES),
    "streamed as 0": (streamed(0, 36), VALUES),
    "streamed and padded": (
        riff(layout(bits=24), chunk(b"data", three_bytes(2**22), 0), length=0),
        [0.5],
    ),
}


def test_every_plain_encoding_gives_its_values(snug):
    for name, (content, _) in READABLE.items():
        snug.write(content, f"{name}.wav")
    convert(snug, "".join(f"{name}.wav\n" for name in READABLE))
    found = dict(zip(READABLE, rows(snug), strict=True))
    assert found == {name: case[1] for name, case in READABLE.items()}


UNREADABLE = {
    "is empty": b"",
    "is not a WAV file": b"RIFF\0\0\0\0AVI LIST",
    "is FLAC": b"fLaC" + bytes(40),
    "is big-endian WAV": b"RIFX" + wav()[4:],
    "mu-law": wav(tag=7, bits=8),
    "ADPCM": wav(tag=2, bits=4, extensible=True),
    "format 0xFFFE": wav(extensible=True).replace(GUID_END, bytes(14)),
    "floats of 16 bits": wav(tag=FLOAT),
    "of 40 bits": wav(bytes(10), bits=40),
    "0 channels": wav(channels=0),
    "0 Hz": wav(rate=0),
    "16 bits in 4 bytes": wav(block=4),
    "its format takes 2 bytes": riff(chunk(b"fmt ", b"\1\0")),
    "no format comes before": riff(chunk(b"data", bytes(SOUND)), layout()),
    "before its sound begins": wav()[:30],
    "it has 6 of its 8 bytes": wav()[:-2],
    "ends inside a sample": wav(channels=3),
    "not a finite f32": wav(np.array([0, np.nan], "<f4"), tag=FLOAT, bits=32),
    "16000 Hz, but 'good.wav' has 8000": wav(rate=16000),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_a_bad_file_is_named_with_its_fault_and_changes_nothing(snug, message):
    snug.write(wav(), "good.wav")
    snug.write(UNREADABLE[message], "bad.wav")
    old = snug.write("old", "out.npz")
    complaint = convert(snug, "good.wav\nbad.wav\n", status=1).stderr
    assert "list.txt:2: 'bad.wav' " in complaint and message in complaint
    assert old.read_text() == "old" and len(os.listdir(snug.folder)) == 4


def test_lines_join_files_beside_the_list_and_meet_their_transcripts(snug):
    snug.write(wav(SOUND[:1]), "set/é 1.wav")
    far = snug.write(wav(), "far.wav")
    snug.write(f'\ufeffé 1.wav\t{far}\t\r\n ../far.wav \r\n"é 1.wav"\r\n\r\n', "set/list")
    snug.write("yes no\nno\n\n", "said.txt")
    words = ["labels=said.txt", "--by", "words", "--reserve", "<blank>", "--sample-rate", 8000]
    files = ["-o", "out.npz", "--valid", "valid.npz"]
    report = snug("dataset", "--audio", "speech=set/list", *words, *files).stdout
    assert "set/list: 4 files, 0.0 seconds at 8000 Hz, at most 5 samples to a line" in report
    assert rows(snug) == [[0, *VALUES], VALUES] and rows(snug, "labels") == [[2, 1], [1]]
    assert rows(snug, file="valid.npz") == [[0]] and rows(snug, "labels", "valid.npz") == [[]]


@pytest.mark.parametrize(
    ("names", "options", "status", "message"),
    [
        ("a.wav\n\na.wav\n", [], 1, "list.txt:2: the line is blank"),
        ("\n", [], 1, "names no WAV file"),
        ("b.wav", [], 1, "list.txt:1: 'b.wav' cannot be read: No such file"),
        ("a.wav a.wav", [], 1, "separated by tabs"),
        (".", [], 1, "Is a directory"),
        ("a.wav", ["--sample-rate", 16000], 1, "8000 Hz, but --sample-rate is 16000"),
        ("a.wav\na.wav", ["labels=one.txt"], 1, "'one.txt' has 1 line, but 'list.txt' has 2"),
        ("a.wav", ["speech=one.txt"], 2, "both called 'speech'"),
        ("a.wav", ["--audio", "more=a.wav"], 2, "lists WAV files"),
        ("a.wav", ["--window", 2], 2, "--window"),
        ("a.wav", ["--decode"], 2, "--audio"),
    ],
)
def test_a_bad_list_or_option_is_explained(snug, names, options, status, message):
    snug.write(wav(), "a.wav")
    snug.write("word\n", "one.txt")
    assert message in convert(snug, names, *options, status=status).stderr


def test_memory_grows_neither_with_samples_nor_with_files(snug):
    snug.write(wav(bytes(2**22), bits=8), "long.wav")
    short = snug.write(wav(), "short" * 40 + ".wav").name
    output = snug.folder / "out.safetensors"

    def peak(names):
        words = ["dataset", "--audio", snug.write(names, "list.txt"), "-o", output]
        return machine.peak_memory(snug.folder, snug.path, *words)

    assert peak("long.wav\n" + f"{short}\n" * 60000) < peak(short) + 4 * 2**20
