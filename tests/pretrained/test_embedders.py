"""Downloaded encoders give the results of sentence-transformers and transformers, from text."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling
from transformers import pipeline

from tests.harness.compiler import snug

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LINES = [
    "Angela Merkel visited the United Nations in New York.",
    "",
    "  What a DREADFUL, boring film…  ",
    "Ça, c'est très bien! 東京は日本の首都です。 Привет, мир 😀",
    "def f(x): return x ** 2  # [SEP] </s> <mask>",
    "A wonderful story, and it goes on. " * 80,
]


def download(name):
    patterns = ["*.json", "model.safetensors", "*.txt"]
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["o*/*"]))


def write(work, lines):
    (work / "lines.txt").write_text("".join(f"{line}\n" for line in lines))
    return work / "lines.txt"


def rows_of(command, folder, work, lines, *options):
    snug(command, folder, write(work, lines), "-o", work / "rows.npy", *options)
    return np.load(work / "rows.npy")


def verdicts_of(folder, work, lines):
    printed = snug("classify", folder, write(work, lines), "--json")
    return [json.loads(line) for line in printed.splitlines()]


def assert_close(found, wanted):
    print(f"largest error {np.abs(np.subtract(found, wanted)).max():.1e}")
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", [MINILM, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_embedder(name, tmp_path):
    folder = download(name)
    wanted = SentenceTransformer(str(folder), device="cpu").encode(LINES, batch_size=1)
    assert_close(rows_of("embed", folder, tmp_path, LINES), wanted)


@pytest.mark.parametrize("pools_prompt", [True, False])
def test_a_folder_that_was_saved_with_other_modules(pools_prompt, tmp_path):
    prompts = dict(prompts={"query": "Find this: "}, default_prompt_name="query")
    model = SentenceTransformer(str(download(MINILM)), device="cpu", truncate_dim=20, **prompts)
    modes = ["cls"] if pools_prompt else ["weightedmean", "cls", "max"]
    model[1] = Pooling(384, modes, include_prompt=pools_prompt)
    model.append(Dense(384 * len(modes), 24, use_residual=True))
    model.max_seq_length = 30
    model.save(str(tmp_path / "folder"))
    assert_close(rows_of("embed", tmp_path / "folder", tmp_path, LINES), model.encode(LINES))


def test_reranker(tmp_path):
    folder = download("cross-encoder/ms-marco-MiniLM-L6-v2")
    pairs = [(query, text) for query in (LINES[0], LINES[-1][:2000]) for text in LINES if text]
    found = rows_of("classify", folder, tmp_path, map("\t".join, pairs))
    assert_close(found[:, 0], CrossEncoder(str(folder), device="cpu").predict(pairs, batch_size=1))


def test_classifier(tmp_path):
    folder = download("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    wanted = pipeline("text-classification", str(folder), device="cpu")(LINES, truncation=True)
    found = verdicts_of(folder, tmp_path, LINES)
    assert [each["label"] for each in found] == [each["label"] for each in wanted]
    assert_close([each["score"] for each in found], [each["score"] for each in wanted])


def test_named_entities(tmp_path):
    folder = download("dslim/bert-base-NER")
    wanted = pipeline("ner", str(folder), device="cpu", ignore_labels=[])(LINES[0])
    (found,) = verdicts_of(folder, tmp_path, LINES[:1])
    assert [(each["token"], each["label"]) for each in found] == [
        (each["word"], each["entity"]) for each in wanted
    ]
    assert_close([each["score"] for each in found], [each["score"] for each in wanted])
