"""whisper-tiny gives transformers' text from sound, short and long, at the usual rates."""

import functools
import json

import numpy as np
import pytest
import transformers

from tests.architectures.speech import RATE, generated
from tests.harness.compiler import Executable, run
from tests.harness.parrot import write_wav
from tests.pretrained import voice

spoken = functools.cache(voice.spoken)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder, work = voice.whisper_tiny(), tmp_path_factory.mktemp("whisper")
    program = Executable.compile(folder, work / "whisper")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    processor = transformers.WhisperProcessor.from_pretrained(folder)

    def check(text, rate, **options):
        samples = np.round(voice.resampled(spoken(text), voice.VOICE_RATE, rate) * 32768) / 32768
        path = write_wav(work / "speech.wav", samples, rate)
        words = [f"--{name}={value}" for name, value in options.items()]
        found = json.loads(run(program.path, "transcribe", path, "--json", *words))
        heard = voice.resampled(samples, rate, RATE)
        segments = generated(model, processor.feature_extractor, heard, **options)
        tokens = [token for segment in segments for token in segment["tokens"].tolist()]
        assert found["text"] == processor.decode(tokens, skip_special_tokens=True).strip()
        assert found["language"] == options.get("language", "en")

    return check


@pytest.mark.parametrize("rate", [16000, 8000, 22050, 44100, 48000])
@pytest.mark.parametrize("text", [voice.SHORT, voice.LONG], ids=["short", "long"])
def test_text(text, rate, check):
    check(text, rate)


def test_another_language_and_task(check):
    check(voice.SHORT, RATE, language="de")
    check(voice.SHORT, RATE, language="ja", task="translate")
