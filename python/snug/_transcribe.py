"""`Model.transcribe`, over the transcriber that executables have."""

import os
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from snug._errors import DataError
from snug._options import AnyPath
from snug._program import Program

Sound: TypeAlias = AnyPath | ArrayLike

MOST_CHANNELS = 64


class Segment(NamedTuple):
    """The times are in seconds."""

    start: float
    end: float
    text: str
    tokens: list[int]


class Transcript(str):
    """The text of a recording. Its attributes are members of the command's JSON."""

    language: str | None
    segments: list[Segment]
    duration: float

    @property
    def text(self) -> str:
        return str(self)


def one_channel(sound: ArrayLike) -> NDArray[np.float32]:
    """Scales integers and averages channels, as is done for a WAV file."""
    samples = np.asarray(sound)
    if samples.dtype in (np.uint8, np.int16, np.int32):
        half = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / np.float32(half) - (samples.dtype == np.uint8)
    elif samples.dtype.kind != "f":
        raise TypeError(f"samples are floats, or u8, i16 or i32, not {samples.dtype}")
    if samples.ndim == 2 and 1 <= samples.shape[1] <= MOST_CHANNELS:
        samples = samples.mean(axis=1)
    if samples.ndim != 1:
        raise DataError(f"sound is [samples] or [samples, channels], not {list(samples.shape)}")
    return np.ascontiguousarray(samples, np.float32)


def transcribe(
    program: Program,
    sound: Sound,
    rate: int | None,
    language: str | None,
    task: str | None,
    timestamps: bool,
) -> Transcript:
    if isinstance(sound, (str, os.PathLike)):
        if rate is not None:
            raise TypeError("a WAV file has its own rate; rate= is for an array")
        path, samples = os.fsencode(sound), np.empty(0, np.float32)
    else:
        path, samples = None, one_channel(sound)
    if rate is not None and rate <= 0:
        raise DataError(f"a rate is positive, not {rate}")
    segments = []
    with program.lock:
        context = program.store.context
        speech = context.begin_speech(path, samples, rate or 0, language, task, timestamps)
        while isinstance(part := context.next_speech(speech), tuple):
            segments.append(Segment(*part))
    result = Transcript("".join(segment.text for segment in segments))
    vars(result).update(part, segments=segments)
    return result
