"""The examples that train go from data to a result as their pages say, at tiny sizes."""

import sys

import numpy as np

from tests.harness.compiler import ROOT
from tests.harness.training import read_log

EXAMPLES = ROOT / "examples"
TRAINED = ("--weights", "trained.safetensors")


def source(name):
    return EXAMPLES / name / f"{name}.snug"


def train(snug, name, sizes, *options):
    """The log's lines of steps and of validations."""
    snug("compile", source(name), *sizes, "-o", "model")
    files = ["--data", "data.npz", "--valid", "valid.npz", "--save", "trained.safetensors"]
    snug.execute("./model", "train", *files, "--log", "log.jsonl", *options)
    steps, validations = (read_log(snug.folder / "log.jsonl", k) for k in ("loss", "valid_loss"))
    assert validations[-1]["valid_loss"] < steps[0]["loss"] / 2
    return steps, validations


def test_char_lstm_learns_a_text_and_continues_it(snug):
    text = snug.write("abcadé\n" * 500, "text.txt")
    snug("dataset", text, "--window", 33, "-o", "data.npz", "--valid", "valid.npz")
    sizes = ["-DV=6", "-DH=16", "-DLENGTH=10"]
    train(snug, "char_lstm", sizes, "--steps", 120)
    known = ("--vocabulary", "data.vocabulary.json")
    snug("dataset", snug.write("abca\n"), *known, "--name", "prompt", "-o", "prompt.npz")
    inputs = ["prompt=prompt.npz", "temperature=0.1", "-o", "sample.npy"]
    snug("run", source("char_lstm"), *sizes, *TRAINED, "--entry", "sample", *inputs)
    assert snug("dataset", "sample.npy", *known, "--decode").stdout == "abcadé\nabcadé\n"


def test_word_lstm_counts_every_word_and_no_padding(snug):
    lengths = [82, *np.random.default_rng(0).integers(1, 30, 99)]
    text = snug.write("".join(" ".join(("abcde" * 20)[:n]) + "\n" for n in lengths), "text.txt")
    marks = ["--begin", "<eos>", "--end", "<eos>"]
    snug("dataset", text, "--by", "words", *marks, "-o", "data.npz", "--valid", "valid.npz")
    steps, _ = train(snug, "word_lstm", ["-DV=6", "-DH=16"], "--bucket", 10, "--epochs", 30)
    assert sum(step["count"] for step in steps) == 30 * sum(n + 1 for n in lengths[:90])


def test_the_classifier_learns_shapes_and_its_weights_predict(snug):
    for seed, (name, count) in enumerate([("data.npz", 640), ("valid.npz", 64)]):
        snug.execute(sys.executable, EXAMPLES / "classifier" / "shapes.py", name, count, seed)
    sizes = ["-DWIDTH=8", "-DRATE=0.01"]
    steps, validations = train(snug, "classifier", sizes, "--epochs", 8)
    assert np.allclose([step["rate"] for step in steps[:20]], np.arange(1, 21) / 2000)
    inputs = ["images=valid.npz", "-o", "classes.npy"]
    snug("run", source("classifier"), *sizes, *TRAINED, "--entry", "predict", *inputs)
    right = np.load(snug.folder / "classes.npy") == np.load(snug.folder / "valid.npz")["labels"]
    assert right.mean() == validations[-1]["valid_accuracy"] > 0.75
