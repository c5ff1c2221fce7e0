"""The transducer goes from WAV files to transcripts as its page says, with tones for digits."""

import itertools
import sys
import wave

import numpy as np

from tests.harness.compiler import ROOT

EXAMPLE = ROOT / "examples" / "transducer"
PARTS = ("train", "test")
RATE, STEPS = 2000, 800
SIZES = f"-DRATE={RATE} -DSTEPS={STEPS} -DFEATURES=8 -DENCODER=32 -DSTRIDES=[1] -DDROPOUT=0".split()


def record_tones(folder):
    """Each digit is two pitches, one after the other, in noise. No two recordings are alike."""
    generator = np.random.default_rng(0)
    tunes = list(itertools.permutations([120, 350, 600, 880], 2))
    folder.mkdir()
    for digit, index in np.ndindex(10, 60):
        times = np.arange(generator.integers(100, 140)) / RATE
        hertz = generator.normal(tunes[digit], 5)[:, None]
        tones = np.pad((np.hanning(len(times)) * np.sin(2 * np.pi * hertz * times)).ravel(), 50)
        sound = generator.uniform(0.3, 0.8) * tones + generator.normal(0, 0.02, len(tones))
        with wave.open(str(folder / f"{digit}_tone_{index}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((32767 * sound).astype("<i2").tobytes())


def word_errors(snug, *files, status=0):
    return snug.execute(sys.executable, EXAMPLE / "word_errors.py", *files, status=status)


def test_the_small_transducer_transcribes_tones_that_it_has_not_heard(snug):
    record_tones(snug.folder / "recordings")
    snug.execute(sys.executable, EXAMPLE / "digits.py", "recordings", "digits")
    heard, unheard = (set((snug.folder / f"digits/{p}.list").read_text().split()) for p in PARTS)
    assert len(unheard) == 50 and not heard & unheard
    labels = ["labels=digits/train.txt", "--by", "words", "--reserve", "<blank>"]
    snug("dataset", "--audio", "speech=digits/train.list", *labels, "-o", "train.npz")
    snug("dataset", "--audio", "speech=digits/test.list", "-o", "test.npz")

    entries = ["--entry", "train", "--entry", "transcribe"]
    snug("compile", EXAMPLE / "transducer.snug", "-DSMALL=true", *SIZES, *entries, "-o", "model")
    steps = ["--steps", STEPS, "--bucket", 1, "--threads", 1, "--save", "trained.safetensors"]
    snug.execute("./model", "train", "--data", "train.npz", *steps)

    def transcribe(*options):
        files = ["--load", "trained.safetensors", "--data", "test.npz", "-o", "found.npz"]
        snug.execute("./model", "run", "--entry", "transcribe", *files, *options)
        known = ["--vocabulary", "train.labels.vocabulary.json"]
        return snug("dataset", "found.npz", "--name", "y", *known, "--decode").stdout

    found = snug.write(transcribe(), "found.txt")
    assert float(word_errors(snug, "digits/test.txt", found).stdout.partition("%")[0]) <= 10
    assert transcribe("--batch", 1) == found.read_text()


def test_word_errors_are_replacements_insertions_and_deletions(snug):
    wanted = snug.write("a b c d\na b\nc\nd\n", "wanted.txt")
    report = word_errors(snug, wanted, snug.write("b x d e\n\nc\nd d\n", "found.txt")).stdout
    assert report == "75.00% word errors: 6 in 8 words; 1 of 4 lines are right\n"
    assert "4 lines" in word_errors(snug, wanted, snug.write("a\n", "short.txt"), status=2).stderr
