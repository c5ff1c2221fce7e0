"""Embedding and classifying texts from Python."""

import numpy as np
import pytest

import snug
from tests.harness import encoder
from tests.harness.encoder import SOURCE, row


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    prompts = {"prompts": {"query": "Q: "}}
    return encoder.write_folder(
        tmp_path_factory.mktemp("toy"), config_sentence_transformers=prompts
    )


def test_embed(weights):
    model = snug.compile(SOURCE, weights=weights)
    texts = ["one", "", "two\nlines\0", *map(str, range(20_000))]
    assert model.embed(iter(texts)).tolist() == [row(text) for text in texts]
    assert model.embed("one", prompt_name="query").tolist() == row("Q: one")
    assert model.embed(np.array(["one"])).tolist() == [row("one")]
    assert model.embed([]).shape == (0, 3)
    with pytest.warns(match="1 of 2 texts was cut"):
        assert model.embed(["x" * 100, "y"]).tolist() == [row("x" * 100), row("y")]


def test_a_failure_leaves_nothing_behind(weights):
    model = snug.compile(SOURCE, weights=weights)
    with pytest.raises(snug.DataError, match="text 1 is a pair"):
        model.embed(["a", ("b", "c")])
    with pytest.raises(TypeError, match="not None"):
        model.embed(["a", None])
    with pytest.raises(UnicodeError):
        model.embed(["a", "\ud800"])
    with pytest.raises(snug.Error, match="cannot classify"):
        model.classify(["a"])
    assert model.embed(["z"]).tolist() == [row("z")]


def test_classify(weights):
    model = snug.compile(SOURCE, weights=weights, defines={"TASK": "classify"})
    texts, rows = ["a\tb", ("a", "b"), ["", ""]], [row("a\tb"), row("a", "b"), row("", "")]
    assert model.classify(texts) == [{"label": "sum é", "score": each[1] / 2} for each in rows]
    assert (2 * model.score(texts)).tolist() == model.embed(texts).tolist() == rows


def test_tags(weights):
    model = snug.compile(SOURCE, weights=weights, defines={"TASK": "tag"})
    assert model.classify(["c", ""]) == [[{"token": "c", "label": "length", "score": 0.5}], []]
    with pytest.raises(snug.Error, match="each token"):
        model.score(["c"])
