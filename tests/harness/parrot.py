"""Sound for the toy speech model of parrot.snug, and what it should hear of that."""

from __future__ import annotations

import json
import wave
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tests.harness import language
from tests.harness.values import Array

SOURCE = Path(__file__).with_name("parrot.snug")
RATE, HOP, FRAMES, MARGIN, SAMPLES = 1000, 10, 20, 8, 206


def write_tokenizer(folder: Path) -> Path:
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(language.tokenizer()))
    return path


def write_wav(path: Path, samples: Array, rate: int) -> Path:
    """16 bits, from [samples] or [samples, channels]."""
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.round(samples * 32768).astype("<i2").tobytes())
    return path


def chord(seconds: float, rate: int) -> Array:
    """It fades in and out, so it is the same at any rate from 400 Hz."""
    time = np.arange(round(seconds * rate)) / rate
    tones = np.sin(2 * np.pi * 37 * time) + np.sin(2 * np.pi * 151.3 * time)
    return np.asarray(0.45 * tones * np.sin(np.pi * time / seconds) ** 2)


def assert_heard(windows: Sequence[Sequence[int]], samples: Array) -> None:
    """The samples are at the model's rate."""
    signal = np.pad(samples, (0, max(FRAMES * HOP - len(samples), 0)))
    signal = np.pad(np.pad(signal, MARGIN, "reflect"), (0, SAMPLES))
    starts = range(0, len(samples) // HOP * HOP, FRAMES * HOP)
    wanted = [100 * signal[start : start + SAMPLES] + 128 for start in starts]
    np.testing.assert_allclose(windows, wanted, rtol=0, atol=0.52)
