"""Recordings of a short story, read by Piper's voice from LJ Speech, for whisper-tiny."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import piper
from huggingface_hub import hf_hub_download, snapshot_download
from scipy.signal import firwin, resample_poly

from tests.harness.values import Array

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
VOICE_RATE = 22050

SHORT = """The ferry left the harbour a little after six, while the town was still asleep. Most of
the passengers stayed inside, drinking coffee and reading the news."""
LONG = f"""{SHORT} A woman in a green coat stood at the rail and counted the islands as they passed.
She had made this trip every summer since she was a child. Her grandfather had kept the lighthouse
for thirty years. He taught her how to read the weather from the colour of the water. When the wind
came from the north, they stayed at home and repaired the nets. When it came from the west, they
took the small boat out before breakfast. Now the light was run by a machine, and the house had been
sold to strangers. But the path up the hill was the same, and so was the smell of the pine trees.
She planned to walk to the top, eat her lunch, and take the evening boat back. Nobody at the office
knew where she had gone. That was the part she liked best. At noon the clouds came in from the sea,
and the first drops fell on the rocks. She sat under the old wall and waited for the rain to stop.
A dog came up the path, looked at her for a moment, and went down again."""


def whisper_tiny() -> Path:
    return Path(
        snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.safetensors"])
    )


def spoken(text: str) -> Array:
    """At VOICE_RATE, and the same each time."""
    hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")
    voice = piper.PiperVoice.load(hf_hub_download("rhasspy/piper-voices", VOICE))
    steady = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.7)
    sentences = voice.synthesize(" ".join(text.split()), steady)
    return np.concatenate([np.pad(each.audio_float_array, (0, 5000)) for each in sentences])


def resampled(samples: Array, rate: int, new_rate: int) -> Array:
    """By SciPy, with a filter as sharp as those of the better libraries of sound."""
    if rate == new_rate:
        return samples
    up, down = (each // math.gcd(rate, new_rate) for each in (new_rate, rate))
    taps = firwin(160 * max(up, down) + 1, 0.955 / max(up, down), window=("kaiser", 10))
    return np.asarray(resample_poly(samples, up, down, window=taps))
