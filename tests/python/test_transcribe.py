"""Transcribing from Python: a file, or samples in the forms that readers of sound give."""

import numpy as np
import pytest

import snug
from tests.harness import parrot
from tests.harness.parrot import RATE, assert_heard, chord, write_wav


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tokenizer = parrot.write_tokenizer(tmp_path_factory.mktemp("parrot"))
    return snug.compile(parrot.SOURCE, tokenizer=tokenizer)


def test_files_and_arrays_are_heard_alike(model, tmp_path):
    fast = chord(1, 2205)
    path = write_wav(tmp_path / "a.wav", fast, 2205)
    stereo = np.round(32768 * (fast[:, None] + [0.05, -0.05])).astype(np.int16)
    for arguments in [(path,), (str(path),), (fast, 2205), (stereo, 2205), (chord(1, RATE),)]:
        found = model.transcribe(*arguments)
        assert_heard([segment.tokens for segment in found.segments], chord(1, RATE))
        assert found == found.text == "".join(segment.text for segment in found.segments)
        assert (found.duration, found.language, found.segments[1][:2]) == (1, None, (0.2, 0.4))
    assert model.transcribe([]) == ""


def test_bad_sound_is_explained(model, tmp_path):
    for error, text, sound, options in [
        (snug.Error, "cannot read", tmp_path / "none.wav", {}),
        (snug.DataError, "not a finite", [0.0, np.nan], {}),
        (snug.DataError, "too loud", np.full(100, 1e30), {}),
        (snug.DataError, r"not \[2, 500\]", np.zeros((2, 500)), {}),
        (snug.DataError, "has a rate of 5 Hz", [0.0], {"rate": 5}),
        (snug.Error, "only transcribes English", [0.0], {"language": "de"}),
        (TypeError, "not int64", [1, 2], {}),
    ]:
        with pytest.raises(error, match=text):
            model.transcribe(sound, **options)
