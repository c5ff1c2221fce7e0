"""The examples give right answers, and plan as little memory as their pages say."""

import gzip
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.harness.compiler import ROOT

EXAMPLES = ROOT / "examples"
MIB = 2**20

WORDS = ["man", "king", "woman", "queen", "café", "pear"]
VECTORS = np.array(
    [[1, 0, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1], [0.5, 0, -1, 1]], "<f4"
)


def analogy(snug, *words, status=0):
    script = EXAMPLES / "analogy" / "analogy.py"
    return snug.execute(sys.executable, script, *words, status=status, env={"SNUG": str(snug.path)})


def vectors_file(name):
    rows = list(zip(WORDS, VECTORS, strict=True))
    text = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows)
    binary = b"6 4\n" + b"".join(word.encode() + b" " + row.tobytes() + b"\n" for word, row in rows)
    return {
        "glove.txt": text.encode(),
        "word2vec.txt": ("6 4\n" + text).replace("\n", " \r\n").encode(),
        "word2vec.bin.gz": gzip.compress(binary),
        "cut.bin": binary[:-5],
        "raw.bf16": (VECTORS.view("<u4") >> 16).astype("<u2").tobytes(),
    }[name]


@pytest.mark.parametrize(
    "name", ["glove.txt", "word2vec.txt", "word2vec.bin.gz", "raw.bf16", "matrix.npy"]
)
def test_analogy_reads_each_format(snug, name):
    if name == "matrix.npy":
        np.save(snug.folder / name, VECTORS)
    else:
        snug.write(vectors_file(name), name)
    needs_words = name in ("raw.bf16", "matrix.npy")
    words = ["--words", snug.write("\n".join(WORDS), "words.txt")] if needs_words else []
    analogy(snug, "build", "my model", name, *words)
    np.testing.assert_array_equal(np.load(snug.folder / "my model/weights.npz")["vectors"], VECTORS)
    assert (snug.folder / "my model/words.txt").read_text("utf-8").split() == WORDS
    assert analogy(snug, "ask", "my model", "man", "king", "woman").stdout == "queen\n"


def test_analogy_scores_and_names_bad_input(snug):
    analogy(snug, "build", "model", snug.write(vectors_file("glove.txt"), "glove.txt"))
    questions = ": royal\nman king woman queen\nman king woman pear\nman king dog wolf\n"
    scored = analogy(snug, "score", "model", snug.write(questions, "questions.txt"))
    assert scored.stdout.startswith("1 of 2 right; 1 ")
    assert "'dog'" in analogy(snug, "ask", "model", "man", "king", "dog", status=1).stderr
    cut = snug.write(vectors_file("cut.bin"), "cut.bin")
    assert "5 of 6 words" in analogy(snug, "build", "other", cut, status=1).stderr


@pytest.mark.skipif(not os.environ.get("SNUG_DATA"), reason="SNUG_DATA is not set")
def test_analogy_on_the_news_vectors(snug):
    data = Path(os.environ["SNUG_DATA"]).resolve()
    vectors, words = data / "wordvec/vectors.8000x300.bf16le.gz", data / "wordvec/words.txt"
    analogy(snug, "build", "news", vectors, "--words", words)
    printed = analogy(snug, "score", "news", data / "analogy/questions-words.txt").stdout
    right, covered = map(int, re.match(r"(\d+) of (\d+)", printed).groups())
    assert (right, covered) == (3794, 4686)


@pytest.mark.parametrize(
    ("model", "field", "limit"),
    [
        ("analogy/analogy.snug", "total_bytes", 144 * MIB),
        ("nearest/nearest.snug", "arena_bytes", 64 * MIB),
        ("nearest/direct.snug", "arena_bytes", 64 * MIB),
        ("attention/attention.snug", "arena_bytes", 64 * MIB),
    ],
)
def test_the_large_intermediate_is_not_planned(snug, model, field, limit):
    plan = snug.plan(EXAMPLES / model, "--max-threads", 2)
    assert plan[field] < limit
    assert plan["total_bytes"] < 200 * MIB
    assert plan["naive_bytes"] > 1024 * MIB


@pytest.mark.parametrize("name", ["nearest", "direct"])
def test_nearest(snug, name):
    generator = np.random.default_rng(0)
    points, queries = (generator.integers(-9, 10, (n, 32)) for n in (30011, 301))
    np.savez(snug.folder / "points.npz", points=points.astype(np.float32))
    source = (EXAMPLES / "nearest" / f"{name}.snug").read_text()
    executable = snug.compile(source, "-D", "N=30011", "--weights", "points.npz")
    found = snug.call(executable, queries=queries.astype(np.float32))
    squared = (queries**2).sum(1, keepdims=True) - 2 * queries @ points.T + (points**2).sum(1)
    np.testing.assert_array_equal(found["indices"], squared.argsort(kind="stable")[:, :10])
    np.testing.assert_array_equal(found["distances"], np.sort(squared)[:, :10])


def test_attention(snug):
    executable = snug.compile((EXAMPLES / "attention" / "attention.snug").read_text())
    q, k, v = np.random.default_rng(0).normal(size=(3, 4, 1301, 64)).astype(np.float32)
    q, k = q / 8, k.transpose(0, 2, 1)
    shares = np.exp(q.astype(np.float64) @ k)
    wanted = shares / shares.sum(-1, keepdims=True) @ v
    np.testing.assert_allclose(snug.call(executable, q=q, k=k, v=v)["y"], wanted, 1e-5, 1e-6)
