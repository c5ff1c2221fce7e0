"""whisper-tiny from sound to text in Snug and its peers: python3 -m bench.transcription

Needs tests/pretrained/requirements.txt and `pip install faster-whisper`. All decode greedily,
detect the language, and use timestamps only for the long recording. Loading is not timed. The peers
get samples in memory, and Snug reads a file.
"""

from __future__ import annotations

import argparse
import difflib
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ctranslate2
import faster_whisper
import numpy as np
import torch
import transformers

from bench.measure import CORES, MIB, alternate, best_and_median
from tests.architectures.speech import RATE, generated
from tests.harness.compiler import Executable, run
from tests.harness.machine import peak_memory
from tests.harness.parrot import write_wav
from tests.harness.values import Array
from tests.pretrained import voice

# From samples and their file to the text and its seconds.
Contender = Callable[[Array, Path], tuple[str, float]]

SNUG_OPTIONS = {"float32": [], "int8": ["--quantize", "int8", "--precision", "int8"]}


def timed(transcribe: Callable[[Array], str]) -> Contender:
    def contender(samples: Array, _: Path) -> tuple[str, float]:
        start = time.perf_counter()
        return transcribe(samples).strip(), time.perf_counter() - start

    return contender


def with_snug(program: Path, _: Array, path: Path) -> tuple[str, float]:
    found = json.loads(run(program, "transcribe", path, "--json"))
    return found["text"], found["transcribe_ms"] / 1e3


def with_transformers(folder: Path) -> Contender:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    processor = transformers.WhisperProcessor.from_pretrained(folder)

    def transcribe(samples: Array) -> str:
        segments = generated(model, processor.feature_extractor, samples)
        tokens = torch.cat([segment["tokens"] for segment in segments])
        return str(processor.decode(tokens, skip_special_tokens=True))

    return timed(transcribe)


def with_faster_whisper(folder: Path, precision: str, threads: int) -> Contender:
    model = faster_whisper.WhisperModel(str(folder), compute_type=precision, cpu_threads=threads)

    def transcribe(samples: Array) -> str:
        segments, _ = model.transcribe(
            samples,
            beam_size=1,
            temperature=0,
            condition_on_previous_text=False,
            without_timestamps=len(samples) <= 30 * RATE,
        )
        return "".join(segment.text for segment in segments)

    return timed(transcribe)


def compare(contenders: dict[str, Contender], text: str, path: Path, rounds: int) -> None:
    samples = voice.resampled(voice.spoken(text), voice.VOICE_RATE, RATE)
    samples = (np.round(samples * 32768) / 32768).astype(np.float32)
    write_wav(path, samples, RATE)
    words = {}

    def sample(name: str) -> float:
        time.sleep(0.2)  # The last contender's threads stop spinning.
        found, seconds = contenders[name](samples, path)
        words[name] = found.split()
        return seconds

    times = alternate({name: partial(sample, name) for name in contenders}, rounds)
    print(
        f"\n{len(samples) / RATE:4.1f} s of speech{'best ms':>20}{'median':>10}{'same words':>12}"
    )
    for name, seconds in times.items():
        best, median = best_and_median(seconds) * 1e3
        alike = difflib.SequenceMatcher(None, words[name], words["transformers"]).ratio()
        print(f"{name:26}{best:10.0f}{median:10.0f}{alike:12.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    transformers.logging.set_verbosity_error()
    folder = voice.whisper_tiny()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        converter = ctranslate2.converters.TransformersConverter(
            str(folder), copy_files=["tokenizer.json"]
        )
        converter.convert(str(work / "converted"))
        contenders = {"transformers": with_transformers(folder)}
        for precision, options in SNUG_OPTIONS.items():
            Executable.compile(folder, work / precision, "--max-threads", given.threads, *options)
            contenders[f"Snug, {precision}"] = partial(with_snug, work / precision)
            contenders[f"faster-whisper, {precision}"] = with_faster_whisper(
                work / "converted", precision, given.threads
            )
        for text in (voice.SHORT, voice.LONG):
            compare(contenders, text, work / "speech.wav", given.rounds)
        for precision in SNUG_OPTIONS:
            peak = peak_memory(work, work / precision, "transcribe", work / "speech.wav")
            print(f"Snug's peak memory, {precision}: {peak / MIB:.0f} MiB")


if __name__ == "__main__":
    main()
