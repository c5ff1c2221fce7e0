"""`transcribe` gives a model each window of a recording, at the model's rate."""

import json
import subprocess

import numpy as np
import pytest

from tests.harness import parrot
from tests.harness.compiler import Executable, attempt, compiler_path, require, run, snug
from tests.harness.machine import peak_memory
from tests.harness.parrot import RATE, SOURCE, assert_heard, chord, write_wav


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return parrot.write_tokenizer(tmp_path_factory.mktemp("parrot"))


@pytest.fixture(scope="module")
def program(tokenizer):
    return Executable.compile(SOURCE, tokenizer.with_name("parrot"), "--tokenizer", tokenizer).path


def transcript(program, path):
    return json.loads(run(program, "transcribe", path, "--json"))


def windows(found):
    return [segment["tokens"] for segment in found["segments"]]


@pytest.mark.parametrize("count", [0, 9, 10, 199, 200, 209, 210, 217, 226, 400, 403, 1234])
def test_any_length_is_padded_and_mirrored(count, program, tmp_path):
    samples = np.random.default_rng(count).uniform(-0.9, 0.9, count)
    found = transcript(program, write_wav(tmp_path / "a.wav", samples, RATE))
    assert_heard(windows(found), samples)
    assert found["duration"] == count / RATE
    assert found["text"] == "".join(segment["text"] for segment in found["segments"])


@pytest.mark.parametrize("rate", [400, 500, 999, 2000, 2205, 3000, 44101, 48000])
def test_any_rate_is_resampled(rate, program, tmp_path):
    stereo = chord(19, rate)[:, None] + [0.05, -0.05]
    found = transcript(program, write_wav(tmp_path / "a.wav", stereo, rate))
    assert_heard(windows(found), chord(19, RATE))


def test_a_pipe_without_a_length_gives_the_same(program, tmp_path):
    path = write_wav(tmp_path / "a.wav", chord(3, 2205), 2205)
    data = path.read_bytes()
    data = data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]
    printed = subprocess.check_output([program, "transcribe", "-"], input=data)
    assert printed.decode() == transcript(program, path)["text"] + "\n"


def test_timestamps_give_a_line_to_each_segment(tokenizer, tmp_path):
    path = write_wav(tmp_path / "a.wav", np.full(300, (ord("a") - 128) / 100), RATE)
    lines = snug("transcribe", SOURCE, path, "--tokenizer", tokenizer, "--timestamps").splitlines()
    assert lines[0] == "[00:00:00.000 --> 00:00:00.200] " + "a" * 206
    assert lines[1].startswith("[00:00:00.200 --> 00:00:00.300] aaa")


def test_memory_does_not_grow_with_the_recording(program, tmp_path):
    def peak(seconds):
        path = write_wav(tmp_path / "a.wav", np.zeros(seconds * 48000), 48000)
        return peak_memory(tmp_path, program, "transcribe", path, "--json")

    assert peak(200) < peak(20) + 2**20


def test_bad_input_is_explained(program, tmp_path):
    def refuses(status, text, *words):
        require(attempt(program, "transcribe", *words), status, [text])

    path = write_wav(tmp_path / "a.wav", chord(1, RATE), RATE)
    refuses(2, "takes one WAV file", path, path)
    refuses(2, "only transcribes English", path, "--language", "de")
    refuses(2, "only transcribes English", path, "--task", "translate")
    refuses(1, "cannot read", tmp_path / "none.wav")
    refuses(1, "is not a WAV file", SOURCE)
    refuses(1, "from 21 to 48000", write_wav(tmp_path / "b.wav", np.zeros(9), 48001))
    path.write_bytes(path.read_bytes()[:-100])
    refuses(1, "is cut short", path)


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("margin: 8", "margin: 9", "transcribe.margin as a number from 0 to 8"),
        ("most_ratio: 48", "most_ratio: 49", "transcribe.most_ratio"),
        ("timed: bool[]", "timed: i64[]", "lacks the entry begin(i64[?], bool[])"),
        ("{transcribe:", "{other:", "is no speech model"),
    ],
)
def test_a_source_that_does_not_suit_is_refused(old, new, text, tokenizer, tmp_path):
    source = tmp_path / "changed.snug"
    source.write_text(SOURCE.read_text().replace(old, new))
    words = ("transcribe", source, "a.wav", "--tokenizer", tokenizer)
    require(attempt(compiler_path(), *words), 1, [text])
