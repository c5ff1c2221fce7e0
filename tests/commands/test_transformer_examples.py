"""The transformer goes from parallel text to translations as its page says, at tiny sizes."""

import numpy as np
from safetensors.numpy import load_file

from tests.harness.compiler import ROOT
from tests.harness.rows import split_rows
from tests.harness.translator import Translator

MODEL = ROOT / "examples/transformer/transformer.snug"
SIZES = {"V": 8, "SOURCE_V": 8, "WIDTH": 32, "HIDDEN": 32, "LAYERS": 1, "TOKENS": 256}
RECIPE = {"SMALL": "true", "DROPOUT": 0, "RATE": 0.01, "STEPS": 500}
NOUNS = {"hund": "chien", "katze": "chat", "pferd": "cheval", "fisch": "poisson"}
ADJECTIVES = {"rot": "rouge", "blau": "bleu", "grün": "vert"}


def write_texts(snug, name, count, generator):
    """One to three phrases on a line. The target has each adjective after its noun."""
    sources, targets = "", ""
    for length in generator.integers(1, 4, count):
        words = [generator.choice(list(kind), length) for kind in (ADJECTIVES, NOUNS)]
        phrases = list(zip(*words, strict=True))
        sources += " ".join(f"{a} {n}" for a, n in phrases) + "\n"
        targets += " ".join(f"{NOUNS[n]} {ADJECTIVES[a]}" for a, n in phrases) + "\n"
    snug.write(sources, f"{name}.de")
    snug.write(targets, f"{name}.fr")
    return targets.splitlines()


def train_and_translate(snug, steps):
    """The lines of the translation, once NumPy has found the same."""
    data = ["--data", "train.safetensors", "--bucket", 1, "--threads", 1]
    snug.execute("./model", "train", *data, "--steps", steps, "--checkpoint", "run")
    data = ["--data", "test.safetensors", "--batch", 16, "-o", "out.safetensors"]
    snug.execute("./model", "run", "--entry", "translate", "--load", "run", *data)

    weights, test, found = (
        load_file(snug.folder / f"{name}.safetensors") for name in ("run/last", "test", "out")
    )
    wanted = [Translator(weights).translate(row) for row in split_rows(test, "source")]
    assert split_rows(found, "translation") == [tokens for tokens, _ in wanted]
    np.testing.assert_allclose(found["score"], [score for _, score in wanted], atol=1e-4)
    known = ["--name", "translation", "--vocabulary", "train.target.vocabulary.json"]
    return snug("dataset", "out.safetensors", *known, "--decode").stdout.splitlines()


def test_it_learns_to_translate_and_its_beam_search_is_numpys(snug):
    generator = np.random.default_rng(0)
    write_texts(snug, "train", 2000, generator)
    wanted = write_texts(snug, "test", 40, generator)
    texts = ["source=train.de", "target=train.fr", "--by", "words", "--end", "</s>"]
    snug("dataset", *texts, "-o", "train.safetensors")
    known = ["--name", "source", "--vocabulary", "train.source.vocabulary.json"]
    snug("dataset", "test.de", *known, "-o", "test.safetensors")
    options = [f"-D{name}={value}" for name, value in {**SIZES, **RECIPE}.items()]
    snug("compile", MODEL, *options, "--entry", "train", "--entry", "translate", "-o", "model")

    # An unsure model gives the search more to decide.
    assert np.mean(np.equal(train_and_translate(snug, 25), wanted)) < 0.5
    assert np.mean(np.equal(train_and_translate(snug, RECIPE["STEPS"]), wanted)) >= 0.95
