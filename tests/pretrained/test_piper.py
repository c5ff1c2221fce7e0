"""One command makes speech from phoneme ids, with the samples that ONNX Runtime gives."""

import wave

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from tests.harness.compiler import snug

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
HELLO_WORLD = [20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 10]


def test_speech_without_noise(tmp_path):
    model = hf_hub_download("rhasspy/piper-voices", VOICE)
    ids = [1, 0, *[each for phoneme in HELLO_WORLD for each in (phoneme, 0)], 2]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    words = [f"{name}={np.asarray(value).tolist()}" for name, value in inputs.items()]
    path = tmp_path / "hello.wav"
    snug("run", model, "--max-size=1000", *words, "-o", path, "--sample-rate=22050")
    with wave.open(str(path)) as sound:
        found = np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / 2**15
    wanted = onnxruntime.InferenceSession(model).run(None, inputs)[0].ravel()
    np.testing.assert_allclose(found, wanted, atol=1e-3)
